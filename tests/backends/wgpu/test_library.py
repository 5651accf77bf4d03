"""The linker, and the rules that shaders/include/ must keep."""

import re

import pytest
from support import tool

from gpufma.backends.wgpu.codegen import library
from gpufma.backends.wgpu.codegen.plans import GUARDS, Plan, variants_of
from gpufma.core.types import FLOAT16, FLOAT32, FLOAT64, Rounding
from gpufma.export import naga


def declared(text):
    return re.findall(r"^(?:fn|const|struct|var<private>) (\w+)", text, re.MULTILINE)


def whole_library(fmt, guards, barriers=True):
    """Every declaration that exists for a format."""
    variants = variants_of(fmt)
    absent = set() if "widened" in variants else {"float/widened.wgsl"}
    if "native" not in variants:
        absent |= {"float/native.wgsl", "float/scaled.wgsl"}
        absent |= {"float_barrier", "float_hidden"}
    names = [name for name, file in library._file_of().items() if not absent & {name, file}]
    text = library.specialise(" ".join(names), fmt)
    linked = library.link(f"/**/{text}", {fmt: Plan("native", guards)}, barriers=barriers)
    return linked.rpartition("/**/")[0]


@pytest.mark.parametrize(("guards", "barriers"), [(frozenset(), False), (GUARDS, True)])
def test_every_declaration_compiles(fmt, guards, barriers):
    tool("naga")
    assert naga.translate(whole_library(fmt, guards, barriers), "spirv")


def test_no_two_declarations_are_linked_under_one_name(fmt):
    written = [name for text in library._files().values() for name in declared(text)]
    linked = library.specialise(" ".join(written), fmt).split()
    assert sorted(linked) == sorted(set(linked))


def test_declarations_are_found_without_blank_lines():
    first = "// About a; {\nconst a = 1u;"
    second = "fn b() {\n\n// }\nif true { return; }\n}"
    third = "// About c.\n\nstruct c { x: u32 }"
    text = f"//! The file.\n{first}\n{second}{third}\n"
    assert library._parsed(text) == {"a": first, "b": second, "c": third}


def test_generic_names_are_specialised():
    text = "Bits Wide Normalised MIN_NORMAL float_class bits_add wide_add bits_below x.SIGN UP"
    assert library.specialise(f"{text} // Bits", FLOAT64) == (
        "vec2<u32> vec4<u32> f64_normalised f64_min_normal f64_class u64_add u128_add bits_below "
        "x.SIGN UP // Bits"
    )


def test_generic_names_mean_nothing_to_the_linker():
    text = "fn mine(float_class: u32, SIGN: u32, uint_sum: u32, Bits: u32) {}\n"
    assert library.link(text, {}, prefix="my_") == text


def test_each_format_has_its_own_guards():
    plans = {FLOAT16: Plan("widened", GUARDS), FLOAT32: Plan("native")}
    assert "risk" in declared(library.link("f16_admit", plans))
    assert "risk" not in declared(library.link("f32_admit", plans))


def test_the_rounding_modes_are_numbered_alike():
    for mode in Rounding:
        assert f"const {mode.name} = {mode.value}u;" in library.link(mode.name, {})
