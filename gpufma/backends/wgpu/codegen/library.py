"""Links shader text with just those declarations of shaders/include/ that it uses.

A declaration there may be generic: `float_round` is linked as `f32_round`, and `uint_sum` as
`u64_sum`. The README in that folder gives the rules.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from gpufma.backends.wgpu.codegen.plans import EMULATED, Plans
from gpufma.backends.wgpu.codegen.templates import SHADERS, render
from gpufma.core.types import FORMATS, Format

_DECLARED = re.compile(r"^(?:fn|const|struct|var<private>) (\w+)", re.MULTILINE)
_ALIAS = re.compile(r"^alias (\w+) = (.+);", re.MULTILINE)
_FILE_COMMENT = re.compile(r"^//!.*\n", re.MULTILINE)
_COMMENT_OR_BOUNDARY = re.compile(r"//.*|[{};]")
# A name is not a member after a dot, nor the tail of a number.
_COMMENT_OR_NAME = re.compile(r"//.*|(?<![\w.])([A-Za-z_]\w*)")

_FORMAT_OF_SUFFIX = {fmt.suffix: fmt for fmt in FORMATS.values()}
_INTEGERS = {"u32": "u32", "u64": "vec2<u32>", "u128": "vec4<u32>"}
_STEM_OF_INTEGER = {wgsl: stem for stem, wgsl in _INTEGERS.items()}
_FORMAT_FILE = "float/format.wgsl"


class _Declaration(NamedTuple):
    text: str
    uses: tuple[str, ...]


def identifiers(text: str) -> tuple[str, ...]:
    """The names in WGSL, in order of first use, without members and comments."""
    return tuple(dict.fromkeys(filter(None, _COMMENT_OR_NAME.findall(text))))


def _renamed(text: str, rename: Callable[[str], str]) -> str:
    return _COMMENT_OR_NAME.sub(lambda match: rename(match[1]) if match[1] else match[0], text)


def _split(text: str) -> Iterator[str]:
    """Each top-level declaration, with the comments before it."""
    text = _FILE_COMMENT.sub("", text)
    start = depth = 0
    for token in _COMMENT_OR_BOUNDARY.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0 and token[0] in ("}", ";"):
            yield text[start : token.end()].strip()
            start = token.end()


@cache
def _files() -> dict[str, str]:
    root = SHADERS / "include"
    return {p.relative_to(root).as_posix(): p.read_text("utf-8") for p in root.rglob("*.wgsl")}


@cache
def _file_of() -> dict[str, str]:
    """Where each name is declared. This renders and parses nothing."""
    return {name: file for file, text in _files().items() for name in _DECLARED.findall(text)}


@cache
def _per_format() -> dict[str, str]:
    """What follows the suffix in a linked name, for each name that float/ declares."""
    names = (name for name, file in _file_of().items() if file.startswith("float/"))
    return {name: name.removeprefix("float_").lower() for name in names}


@cache
def _generic_names() -> dict[str, str]:
    return {tail: name for name, tail in _per_format().items()}


@cache
def _source(file: str, fmt: Format | None, guards: frozenset[str], barriers: bool) -> str:
    text = _files()[file]
    if "{%" not in text and "{{" not in text:
        return text
    return render(f"include/{file}", f=fmt, guards=guards, barriers=barriers)


@cache
def _parsed(text: str) -> dict[str, str]:
    return {match[1]: part for part in _split(text) if (match := _DECLARED.search(part))}


@cache
def _aliases(fmt: Format) -> dict[str, str]:
    return dict(_ALIAS.findall(_source(_FORMAT_FILE, fmt, frozenset(), True)))


def _resolved(name: str, aliases: Mapping[str, str]) -> str:
    """If Bits is vec2<u32>, then `Bits` becomes that, and `bits_add` becomes `u64_add`."""
    family, _, member = name.partition("_")
    target = aliases.get(family.capitalize())
    if target is None or not member:
        return aliases.get(name, name)
    return f"{_STEM_OF_INTEGER.get(target, target)}_{member}"


def specialise(text: str, fmt: Format) -> str:
    """Rewrites WGSL that uses the generic names of shaders/include/float/ for one format."""
    tails, declared, aliases = _per_format(), _file_of(), _aliases(fmt)

    def rename(name: str) -> str:
        if name in tails:
            return f"{fmt.suffix}_{tails[name]}"
        return name if name in declared else _resolved(name, aliases)

    return _renamed(text, rename)


@lru_cache(maxsize=4096)  # bounded, since it is also asked for every local name
def _find(name: str, guards: frozenset[str], barriers: bool) -> _Declaration | None:
    """The declaration of a linked name, under the guards of that name's format."""
    stem, _, tail = name.partition("_")
    fmt = _FORMAT_OF_SUFFIX.get(stem)

    def written(name: str) -> str:
        return _parsed(_source(_file_of()[name], fmt, guards, barriers))[name]

    if name in _file_of() and name not in _per_format() and stem != "uint":
        text = written(name)
    elif fmt and tail in _generic_names():
        text = specialise(written(_generic_names()[tail]), fmt)
    elif stem in _INTEGERS and f"uint_{tail}" in _file_of():
        aliases = {"Uint": _INTEGERS[stem]}
        text = _renamed(written(f"uint_{tail}"), lambda used: _resolved(used, aliases))
    else:
        return None
    return _Declaration(text, identifiers(text))


def link(text: str, plans: Plans, *, prefix: str = "", barriers: bool = True) -> str:
    """The declarations that `text` needs, then `text`; `prefix` goes before their names."""
    guards = {fmt.suffix: plan.guards for fmt, plan in plans.items()}
    seen: set[str] = set()
    needed: dict[str, str] = {}

    def include(names: tuple[str, ...]) -> None:
        for name in names:
            if name not in seen:
                seen.add(name)
                own_guards = guards.get(name.partition("_")[0], EMULATED.guards)
                if found := _find(name, own_guards, barriers):
                    include(found.uses)
                    needed[name] = found.text

    include(identifiers(text))
    linked = "\n\n".join([*needed.values(), text.strip()]) + "\n"
    return _renamed(linked, lambda name: prefix * (name in needed) + name) if prefix else linked
