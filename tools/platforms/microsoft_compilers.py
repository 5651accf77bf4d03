"""Calls DXC and FXC with wgpu's flags. This script runs in Windows Python.

Its arguments are DXC's folder, a JSON file of jobs, and the JSON file in which to put each job's
error, or null.
"""

import ctypes
import json
import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from ctypes import HRESULT, POINTER, byref, c_char_p, c_size_t, c_uint, c_void_p, c_wchar_p
from functools import cache
from pathlib import Path

_DXC_COMPILER_CLASS = uuid.UUID("73e22d93-e6ce-47f3-b5bf-f0664f39c1b0").bytes_le
_IDXC_COMPILER3 = uuid.UUID("228b4687-5a6a-4730-900c-9702b2203f54").bytes_le
_IDXC_RESULT = uuid.UUID("58346cda-dde7-4497-9461-6f87af5e0659").bytes_le
_UTF8 = 65001
_ENABLE_STRICTNESS = 1 << 11


class _DxcBuffer(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("size", c_size_t), ("encoding", c_uint))


def _method(slot, result, *parameters):
    """A COM method, by its place in the interface's table. It takes the object first."""
    return ctypes.WINFUNCTYPE(result, *parameters)(slot, f"method {slot}")


_release = _method(2, c_uint)
_blob_pointer = _method(3, c_void_p)
_blob_size = _method(4, c_size_t)
_compile = _method(3, HRESULT, c_void_p, c_void_p, c_uint, c_void_p, c_char_p, c_void_p)
_get_status = _method(3, HRESULT, POINTER(ctypes.c_long))
_get_errors = _method(5, HRESULT, POINTER(c_void_p))


def _text(blob):
    return ctypes.string_at(_blob_pointer(blob), _blob_size(blob)).decode(errors="replace")


@cache
def _dxc_library():
    # DXC validates with dxil.dll only if it can find it by name.
    ctypes.WinDLL(str(Path(sys.argv[1], "dxil.dll")))
    return ctypes.OleDLL(str(Path(sys.argv[1], "dxcompiler.dll")))


def dxc(source, entry, profile, *flags):
    compiler, result, errors, status = c_void_p(), c_void_p(), c_void_p(), ctypes.c_long()
    _dxc_library().DxcCreateInstance(_DXC_COMPILER_CLASS, _IDXC_COMPILER3, byref(compiler))
    words = ["-E", entry, "-T", profile, "-HV", "2018", "-no-warnings", "-Ges", *flags]
    text, arguments = _DxcBuffer(source, len(source), _UTF8), (c_wchar_p * len(words))(*words)
    _compile(compiler, byref(text), arguments, len(words), None, _IDXC_RESULT, byref(result))
    _get_status(result, byref(status))
    _get_errors(result, byref(errors))
    # wgpu takes any message at all for a failure.
    message = _text(errors).strip("\0") if errors else ""
    _release(result)
    _release(compiler)
    return message or (f"status {status.value & 0xFFFFFFFF:#x}" if status.value else None)


def fxc(source, entry, profile):
    code, errors = c_void_p(), c_void_p()
    status = ctypes.windll.d3dcompiler_47.D3DCompile(
        source, c_size_t(len(source)), b"shader", None, None, entry.encode(), profile.encode(),
        _ENABLE_STRICTNESS, 0, byref(code), byref(errors),
    )  # fmt: skip
    if status == 0:
        return None
    lines = _text(errors).splitlines() if errors else []
    return "\n".join(
        [f"status {status & 0xFFFFFFFF:#x}", *(line for line in lines if "warning" not in line)]
    )


def _run(job):
    compiler = {"DXC": dxc, "FXC": fxc}[job["compiler"]]
    return compiler(job["source"].encode(), job["entry"], *job["options"])


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[2]).read_text())
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        Path(sys.argv[3]).write_text(json.dumps(list(threads.map(_run, jobs))))
