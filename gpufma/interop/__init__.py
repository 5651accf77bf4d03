"""Other libraries' arrays and tools. Importing this only registers them with the front end."""

from functools import partial
from pkgutil import resolve_name

from gpufma.array import plugins
from gpufma.core.plugins import NUMPY_FUNCTIONS

plugins.LAZY_ARRAYS.load = partial(resolve_name, "gpufma.interop.dask")
plugins.DLPACK.load = partial(resolve_name, "gpufma.interop.dlpack")
NUMPY_FUNCTIONS.load = partial(resolve_name, "gpufma.interop.numpy_functions")
