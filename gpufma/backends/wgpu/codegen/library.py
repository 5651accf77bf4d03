"""Links shader text with just those declarations of shaders/include/ that it uses."""

from __future__ import annotations

import re
from functools import cache, partial
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.plans import EMULATED, Plans
from gpufma.backends.wgpu.codegen.templates import bits_type, literal, render
from gpufma.core.types import FORMATS, Format

_DECLARATION = re.compile(r"^(?:fn|const|struct|var<private>) (\w+)", re.MULTILINE)
_COMMENT = re.compile(r"//.*")
# Not a member after a dot, nor the tail of a number.
_IDENTIFIER = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_FORMAT_OF_SUFFIX = {fmt.suffix: fmt for fmt in FORMATS.values()}
_FORMAT_TOPICS = ("exact", "hardware", "rounding", "emulated", "scaled")


class Declaration(NamedTuple):
    text: str
    uses: tuple[str, ...]


def identifiers(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_IDENTIFIER.findall(_COMMENT.sub("", text))))


def _declarations(text: str) -> dict[str, Declaration]:
    """Top-level declarations are separated by a blank line that an unindented one follows."""
    found = ((_DECLARATION.search(part), part.strip()) for part in re.split(r"\n\n+(?=\S)", text))
    return {match[1]: Declaration(part, identifiers(part)) for match, part in found if match}


@cache
def _shared() -> dict[str, Declaration]:
    return _declarations(render("include/integers.wgsl") + "\n" + render("include/common.wgsl"))


@cache
def _topic(
    topic: str, fmt: Format, guards: frozenset[str], barriers: bool
) -> dict[str, Declaration]:
    width = 32 * fmt.words
    text = render(
        f"include/{topic}.wgsl",
        f=fmt,
        t=fmt.suffix,
        B=bits_type(fmt),
        I=f"u{width}",
        N=width,
        F=fmt.fraction_bits % 32,
        top=lambda bits: bits >> (width - 32),
        literal=partial(literal, element=fmt),
        guards=guards,
        barriers=barriers,
    )
    return _declarations(text)


def _find(name: str, plans: Plans, barriers: bool) -> Declaration | None:
    suffix, separator, _ = name.partition("_")
    fmt = _FORMAT_OF_SUFFIX.get(suffix)
    if name in _shared() or fmt is None or not separator:
        return _shared().get(name)
    # Topics are rendered only until the name turns up, which shortens the first call.
    for topic in _FORMAT_TOPICS:
        declarations = _topic(topic, fmt, plans.get(fmt, EMULATED).guards, barriers)
        if name in declarations:
            return declarations[name]
    return None


def link(text: str, plans: Plans, *, prefix: str = "", barriers: bool = True) -> str:
    """The declarations that `text` needs, then `text`; `prefix` goes before their names."""
    needed: dict[str, str] = {}

    def include(names: tuple[str, ...], within: frozenset[str]) -> None:
        for name in names:
            if (
                name not in needed
                and name not in within
                and (found := _find(name, plans, barriers))
            ):
                include(found.uses, within | {name})
                needed[name] = found.text

    include(identifiers(text), frozenset())
    linked = "\n\n".join([*needed.values(), text.strip()]) + "\n"
    if not prefix:
        return linked
    return re.sub(
        f"{_COMMENT.pattern}|{_IDENTIFIER.pattern}",
        lambda match: prefix * (match[0] in needed) + match[0],
        linked,
    )
