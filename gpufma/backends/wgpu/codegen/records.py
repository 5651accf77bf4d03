"""Uniforms that are defined once, as a `NamedTuple` whose fields are all u32.

The shader's struct and the words that fill it both come from that class, so they
cannot disagree about the order of the fields.
"""

from typing import NamedTuple


def declaration(record_type: type[NamedTuple]) -> str:
    """Return the WGSL struct of a record class, under the name of the class."""
    members = "".join(f"    {field}: u32,\n" for field in record_type._fields)
    return f"struct {record_type.__name__} {{\n{members}}}\n"


def words(record: tuple[int, ...]) -> list[int]:
    """Return the words of a record, in the order of its struct."""
    return [int(value) for value in record]
