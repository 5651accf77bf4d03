"""Turns a shader into a function of this process: naga writes Metal source, and Clang builds it."""

import ctypes
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .. import naga
from ..cache import program

_FLAGS = (
    "-xc++", "-std=c++20", "-shared", "-fPIC", "-nostdlib", "-fno-strict-aliasing",
    f"-I{Path(__file__).parent / 'include'}", "-w",
    "-flax-vector-conversions=none",
    # wgpu leaves Metal's fast-math on, and Apple's GPUs fuse and flush.
    "-O2", "-ffast-math", "-fdenormal-fp-math=preserve-sign", "-mfma", "-mf16c",
)  # fmt: skip
_VECTOR = r"(?:metal::)?(?:u?int|u?long|half|float)[234]"
_LAUNCHER = """
extern "C" void launch(void **buffers, const uint *sizes, const uint *grid) {{
    const uint mode = __builtin_ia32_stmxcsr(), flush_subnormals = 0x8040;
    __builtin_ia32_ldmxcsr(mode | flush_subnormals);
    for (uint z = 0; z < grid[2]; z++)
        for (uint y = 0; y < grid[1]; y++)
            for (uint x = 0; x < grid[0]; x++)
                [[clang::noinline]] {name}({arguments});
    __builtin_ia32_ldmxcsr(mode);
}}
"""


class ClangError(RuntimeError):
    pass


def find_clang():
    return shutil.which("clang++-19") or program("clang++", "install Clang 19 or later")


def _as_cpp(metal):
    # naga gives an array of unknown length one element, beyond which C++ may not index.
    metal = re.sub(r"(typedef \S+ \w+)\[1\];", r"\1[];", metal)
    metal = re.sub(rf"\bstatic_cast<({_VECTOR})>\(", r"\1(", metal)
    return re.sub(rf"\b({_VECTOR})\(", r"metal::construct<\1>(", metal)


def _globals(wgsl):
    """The name and binding of each global, in the order by which naga numbers them."""
    declarations = re.findall(r"^(?:@group\(0\) @binding\((\d+)\)\s+)?var<.*?> (\w+):", wgsl, re.M)
    return [(name.rstrip("_"), binding and int(binding)) for binding, name in declarations]


def _argument(parameter, slots):
    if parameter.endswith("[[thread_position_in_grid]]"):
        return "metal::uint3{x, y, z}"
    buffer = re.fullmatch(r"(?:constant|device) ([\w:]+)(?: const)?& (\w+) .*", parameter)
    if buffer is None:
        raise ClangError(f"the launcher cannot supply the parameter `{parameter}`")
    kind, name = buffer.groups()
    if kind == "_mslBufferSizes":
        return f"*({kind} *)sizes"
    return f"*({kind} *)buffers[{slots[name.rstrip('_')]}]"


class Kernel:
    def __init__(self, clang, shader):
        metal = naga.translate(shader, naga.MSL).decode()
        # naga-cli leaves the bindings out of Metal source, but its WGSL has them.
        wgsl = naga.translate(shader, naga.WGSL).decode()
        variables = _globals(wgsl)
        self._bindings = [binding for _, binding in variables if binding != ""]
        self._sized = [variables[int(k)][1] for k in re.findall(r"uint size(\d+);", metal)]
        workgroup = re.search(r"@workgroup_size\((\d+), (\d+), (\d+)\)", wgsl)
        self._workgroup = [int(length) for length in workgroup.groups()]

        slots = {name: self._bindings.index(k) for name, k in variables if k != ""}
        name, parameters = re.search(r"kernel void (\w+)\((.*?)\) \{", metal, re.S).groups()
        lines = parameters.strip().splitlines()
        arguments = ", ".join(_argument(line.strip(", "), slots) for line in lines)
        cpp = _as_cpp(metal) + _LAUNCHER.format(name=name, arguments=arguments)
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "kernel.so")
            command = [clang, *_FLAGS, "-", "-o", library]
            done = subprocess.run(command, input=cpp, capture_output=True, text=True)
            if done.returncode:
                raise ClangError(f"Clang: {done.stderr}")
            self._launch = ctypes.CDLL(library).launch

    def run(self, bound, workgroups):
        """`bound` holds an array of bytes for each binding. Invocations run one after another."""

        def array(kind, values):
            return (kind * len(values))(*values)

        self._launch(
            array(ctypes.c_void_p, [bound[k].ctypes.data for k in self._bindings]),
            array(ctypes.c_uint, [bound[k].size for k in self._sized]),
            array(ctypes.c_uint, [n * size for n, size in zip(workgroups, self._workgroup)]),
        )
