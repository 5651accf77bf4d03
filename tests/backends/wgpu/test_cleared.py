"""Our shaders use only what is known to survive translation to Metal and DX12.

Each entry below was read in naga 29's MSL and HLSL writers, and in what naga 30 changed there. To
use another, read those first, and give an integer one a canary in backends/wgpu/checks/integers.py.

These are known to be wrong, and stay out:

- firstLeadingBit of 0xffffffffu in MSL; atomicLoad, atanh and pack4xU8 in HLSL.
- Reading a `var` without an initialiser that is declared in a loop: it is zeroed only once.
- `&` and `|` of bools directly inside a constructor, and 64-bit vector shifts, in MSL. Clang
  refuses both, so tools/platforms finds them.
- Bit casts of f64 and overflow of i64 in HLSL, which no DX12 adapter has f64 for.
"""

import re

import jinja2
import pytest
from test_library import whole_library

import gpufma
from gpufma.backends.wgpu.checks import integers
from gpufma.backends.wgpu.codegen import templates
from gpufma.backends.wgpu.codegen.aggregate_shader import AggregateForm, aggregate_shader
from gpufma.backends.wgpu.codegen.group_shaders import (
    bin_shader,
    integer_scan_shader,
    prefix_shader,
    segment_shaders,
)
from gpufma.backends.wgpu.codegen.layout import Access, Layout
from gpufma.backends.wgpu.codegen.map_shader import kernel_shader
from gpufma.backends.wgpu.codegen.plans import GUARDS, Plan, variants_of
from gpufma.backends.wgpu.codegen.sum_shader import SumForm, settle_shader, sum_shader
from gpufma.core.rounding import Rounding
from gpufma.core.types import FORMATS, INT64, MASK
from gpufma.export.compute import compute_shader
from gpufma.export.include import build
from gpufma.ir.jobs import Aggregate, Binned, Segmented, Sum
from gpufma.ir.program import identity
from gpufma.ir.tables import TableKind
from gpufma.ir.tracing import trace_function

# Right for the operands that we give them: the bounds of clamp are in order.
INTEGER_BUILTINS = {
    *("abs", "clamp", "max", "min", "select", "countLeadingZeros", "firstTrailingBit"),
    *("atomicAdd", "atomicAnd", "atomicOr"),
}
# Translated as written, but for fma in HLSL, which may split. The canaries judge the rest.
FLOAT_BUILTINS = {"fma", "bitcast", "unpack2x16float"}
CONSTRUCTORS = {"array", "vec2", "vec3", "vec4", "u32", "i32", "u64", "i64", "f32", "f64"}
STATEMENTS = {
    *("fn", "let", "var", "const", "struct", "return", "if", "for", "while"),
    *("switch", "case", "default", "loop", "break"),
}
# Shift counts stay below the width. Only u32 is divided. naga makes i32 arithmetic wrap.
OPERATORS = {
    *("+", "-", "*", "/", "%", "&", "|", "^", "~", "!", "<<", ">>"),
    *("==", "!=", "<", "<=", ">", ">=", "=", "+=", "&=", "|=", "<<=", "++", "--"),
}

_KEYWORDS = STATEMENTS | {"alias", "continue", "continuing", "else", "override"}
# They only inform the probe's report, or are checked by their own results.
_DIAGNOSTICS = {"driver", "long_loop", "no_contraction", "integer_canary", "receipt"}


def constructs(source):
    """The builtins, constructors, statements and operators in WGSL."""
    text = re.sub(r"//.*|@\w+(\([^)]*\))?|->", " ", source)
    declared = set(re.findall(r"\b(?:fn|struct) (\w+)", text))
    for _ in range(3):  # the arguments of types nest
        text = re.sub(r"(?<=\w)<[\w, ]+>", "", text)
    called = set(re.findall(r"(\w+)\(", text)) - declared
    return called | set(re.findall(r"\w+", text)) & _KEYWORDS | operators(text)


def operators(text):
    return set(re.findall(r"<<=?|>>=?|\+\+|--|&&|\|\||[-+*/%&|^!=<>]=?|~", text))


def everything(a, b, mask, n):
    x = gpufma.loop(n, lambda i, s: gpufma.fma(s, a, i) - b, a + b)
    for _ in range(20):
        x = gpufma.where(mask ^ ~(a < b) | (a == b) & mask, gpufma.sqrt(x) / b, x * a)
    return x, mask


def shaders():
    for fmt in FORMATS.values():
        for guards in (frozenset(), GUARDS):
            yield whole_library(fmt, guards)
        short = trace_function(gpufma.fma, [fmt] * 3).program
        long = trace_function(everything, [fmt, fmt, MASK, int]).program
        for variant in variants_of(fmt):
            plans = {fmt: Plan(variant, GUARDS)}
            for program, access in [
                (short, "runs strided uniform"),
                (long, "dense " * 3 + "uniform"),
            ]:
                layout = Layout(tuple(map(Access, access.split())), 2)
                yield kernel_shader(program, plans, layout, int64=True).shader.source
            yield compute_shader(build([gpufma.fma], fmt.dtype, variant=variant), "gpufma").code
        job = Sum(identity(fmt, fmt), ((0, 1),), (fmt,), fmt, Rounding.DOWN)
        yield settle_shader(job).source
        for stage in ("whole", "segment"):
            for packed in (False, True):
                yield sum_shader(SumForm(job, stage, 2, 4, packed), packed).source
        yield from (shader.source for shader in segment_shaders(Segmented(job), True))
        plain = Sum(identity(fmt), ((0,),), (), fmt, Rounding.UP)
        yield from (prefix_shader(plain, on_digits, True).source for on_digits in (False, True))
        yield from (bin_shader(Binned(INT64, plain), stage).source for stage in ("rank", "move"))
    yield from (integer_scan_shader(INT64, first).source for first in (False, True))
    looking_up = trace_function(
        lambda y, j: gpufma.loop(2, lambda i, j: y[j] // j, j, until=lambda j: j < 0),
        [TableKind(INT64, 1), INT64],
    ).program
    access = ["table", "dense", *["uniform"] * (len(looking_up.inputs) - 2)]
    yield kernel_shader(looking_up, {}, Layout(tuple(map(Access, access)))).shader.source
    for element in (*FORMATS.values(), MASK, INT64):
        scattered = Layout((Access.STRIDED,), 2, (0,))
        yield kernel_shader(identity(element), {}, scattered).shader.source
        yield aggregate_shader(
            AggregateForm(Aggregate(identity(element), "min"), 2, 1), False
        ).source


def test_shaders_use_only_what_is_cleared(monkeypatch):
    rendered, load = set(), jinja2.Environment.get_template

    def recording(environment, name, *others):
        rendered.add(name)
        return load(environment, name, *others)

    monkeypatch.setattr(jinja2.Environment, "get_template", recording)
    used = set().union(*map(constructs, shaders()))
    assert used == INTEGER_BUILTINS | FLOAT_BUILTINS | CONSTRUCTORS | STATEMENTS | OPERATORS
    root = templates.SHADERS / "entry"
    entries = {path.relative_to(root).with_suffix("").as_posix() for path in root.rglob("*.wgsl")}
    covered = {name.removeprefix("entry/").removesuffix(".wgsl") for name in rendered}
    assert entries - covered == _DIAGNOSTICS


def test_each_integer_builtin_has_a_canary():
    assert {re.match(r"\w+", text)[0] for text in integers.TABLES[32]} >= INTEGER_BUILTINS


@pytest.mark.parametrize("text", ["firstLeadingBit(x)", "x && y", "x ^= y", "continue"])
def test_a_new_construct_is_noticed(text):
    cleared = INTEGER_BUILTINS | FLOAT_BUILTINS | CONSTRUCTORS | STATEMENTS | OPERATORS
    assert len(constructs(f"fn f(x: vec2<u32>) -> u32 {{ {text}; }}") - cleared) == 1
