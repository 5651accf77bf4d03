"""Takes over calls on Dask arrays, and keeps them lazy. Each worker opens its own device."""

from gpufma.interop.dask.blockwise import by_blocks, elementwise, reduction
from gpufma.interop.dask.groups import bins, scan
from gpufma.interop.dask.summaries import reduced_terms, statistic

__all__ = ["bins", "by_blocks", "elementwise", "reduced_terms", "reduction", "scan", "statistic"]
