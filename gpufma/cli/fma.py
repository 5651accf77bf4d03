"""`gpufma fma`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np
import numpy.lib.format as npy

from gpufma.array import operations
from gpufma.array.array import asarray
from gpufma.array.hints import NDArray, RoundingName
from gpufma.cli import common, numbers
from gpufma.core import blocks
from gpufma.core.blocks import Shape
from gpufma.core.types import BFLOAT16, FORMATS, Format, find_type, format_of, promote
from gpufma.placement.device import HOST, Device
from gpufma.placement.selection import get_device

_CHUNK = 1 << 22


def _mapped(path: Path) -> NDArray:
    """The length is checked first, since Windows calls mapping past the end a lack of memory."""
    with path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        missing = file.tell() + math.prod(shape) * dtype.itemsize - path.stat().st_size
    if missing > 0 and not dtype.hasobject:
        raise ValueError(f"its last {missing:,} bytes are missing")
    return npy.open_memmap(path, mode="r")


def _load(text: str, dtype: str | None) -> NDArray:
    path = Path(text)
    if not path.is_file():
        raise ValueError(f"{text!r} is neither a number nor a .npy file")
    try:
        array = _mapped(path)
    except (ValueError, EOFError) as error:
        raise ValueError(f"{text} is not a complete .npy file of numbers: {error}") from error
    if array.dtype == "V2":
        if dtype != BFLOAT16.name:
            raise ValueError(
                f"{text} holds raw 2-byte items; if they are bfloat16, give --dtype bfloat16"
            )
        return array.view(BFLOAT16.dtype)
    if dtype is None or array.dtype.kind not in "iu":
        try:
            format_of(array.dtype)
        except TypeError:
            cure = "give --dtype to convert it" if array.dtype.kind in "iu" else "save it as one"
            raise TypeError(
                f"{text} holds {array.dtype}, not a format of gpufma's; {cure}"
            ) from None
    return array


def _in_format(array: NDArray, fmt: Format) -> NDArray:
    same = find_type(array.dtype) is fmt
    return array if same else np.asarray(asarray(array, fmt.dtype, HOST))


def _operands(
    texts: Sequence[str], dtype: str | None, rounding: RoundingName
) -> tuple[list[NDArray], Format]:
    files = {text: _load(text, dtype) for text in texts if not numbers.is_number(text)}
    fmt = FORMATS[dtype] if dtype else promote(format_of(x.dtype) for x in files.values())
    operands = [
        files[text] if text in files else numbers.parse(text, fmt, rounding != "nearest_even")
        for text in texts
    ]
    return operands, fmt


def _save(
    file: BinaryIO, operands: list[NDArray], fmt: Format, rounding: RoundingName, device: Device
) -> Shape:
    shape = blocks.broadcast([x.shape for x in operands])
    # Fortran-ordered files are read and written in their own order.
    fortran = any(x.shape == shape and not x.flags.c_contiguous for x in operands)
    walked = shape[::-1] if fortran else shape
    if fortran:
        operands = [blocks.transposed(x, range(len(shape))[::-1]) for x in operands]
    header = {
        "descr": npy.dtype_to_descr(fmt.dtype),
        "fortran_order": fortran,
        "shape": shape,
    }
    with common.progress("fma", math.prod(shape)) as advance:
        npy.write_array_header_1_0(file, header)
        for box in blocks.boxes(walked, _CHUNK) if math.prod(shape) else ():
            parts = [_in_format(blocks.part(x, box), fmt) for x in operands]
            result = operations.fma(*parts, rounding=rounding, device=device)
            file.write(np.ascontiguousarray(result).view(np.uint8).data)
            advance(result.size)
    return shape


def _comparison(
    operands: list[NDArray], fmt: Format, rounding: RoundingName, device: Device
) -> str:
    a, b, c = operands
    product = operations.multiply(a, b, rounding=rounding, device=HOST)
    rows = [
        ["fused", *numbers.show(operations.fma(a, b, c, rounding=rounding, device=device), fmt)],
        ["unfused", *numbers.show(operations.add(product, c, rounding=rounding, device=HOST), fmt)],
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)) for row in rows)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("texts", nargs=-1, metavar="A B C")
@click.option("--dtype", type=common.FORMAT_NAMES, help="Default: that of the files, else float64.")
@common.rounding_option
@common.device_option
@click.option("-o", "--output", type=common.OUTPUT_PATH, metavar="OUT.npy", help="Save the result.")
def fma(
    texts: tuple[str, ...],
    dtype: str | None,
    rounding: RoundingName,
    spec: str | None,
    output: Path | None,
) -> None:
    """Compute A*B+C with one rounding.

    Each operand is a .npy file or a number, such as 0.1, -3, 0x1.8p-4 or inf. Operands are first
    rounded to nearest in --dtype; under another --rounding, a number must be exact there.
    """
    if unknown := [text for text in texts if text.startswith("--")]:
        raise click.NoSuchOption(unknown[0])
    if len(texts) != 3:
        raise click.UsageError(f"give three operands, A B C, not {len(texts)}")
    operands, fmt = _operands(texts, dtype, rounding)
    has_files = not all(map(numbers.is_number, texts))
    device, say = get_device(spec), partial(click.echo, err=common.is_stdout(output))
    if not has_files:
        say(_comparison(operands, fmt, rounding, device))
    if output is not None:
        with common.replacing(output) as file:
            shape = _save(file, operands, fmt, rounding, device)
            del operands  # Windows does not replace a file while it is mapped
        say(f"wrote {output}: {fmt}, shape {shape}")
    elif has_files:
        if math.prod(blocks.broadcast([x.shape for x in operands])) > _CHUNK:
            raise click.UsageError("the result is too large to print; give -o OUT.npy")
        result = operations.fma(
            *(_in_format(x, fmt) for x in operands), rounding=rounding, device=device
        )
        say(np.array2string(np.asarray(result), floatmode="unique"))
    say(f"{fmt}, {rounding}, on {common.describe(device)}")
