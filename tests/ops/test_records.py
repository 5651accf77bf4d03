"""Every record is complete, agrees with its oracle on every device, and has its generated lines."""

import inspect
import pickle

import gmpy2
import numpy as np
import oracle
import pytest

import gpufma
from gpufma import ops
from gpufma.array.elementwise import kernel_of
from gpufma.backends.llvm.codegen import primitives as llvm
from gpufma.backends.reference import primitives as reference
from gpufma.backends.reference.backend import REFERENCE
from gpufma.backends.wgpu.codegen import primitives as wgsl
from gpufma.core.rounding import ROUNDINGS
from gpufma.core.types import FLOAT64, INTEGERS
from gpufma.ir.tracing import program_of
from gpufma.ir.trees import leaves
from gpufma.ir.values import active
from gpufma.ops import rules
from gpufma.ops.arithmetic import CONVERT
from gpufma.ops.integers import VIEW
from gpufma.ops.record import Operation
from gpufma.ops.selection import WHERE
from gpufma.placement.device import on_host
from gpufma.testing import assert_same_bits
from tools import records

OPERATIONS = [
    op for op in ops.OPERATIONS.values() if op not in (CONVERT, VIEW)
]  # casts have their own tests
OF_FLOATS = [op for op in OPERATIONS if op.takes(FLOAT64)]


@pytest.mark.parametrize("table", [reference, llvm, wgsl])
def test_a_back_end_has_exactly_the_primitives(table):
    assert set(table.PRIMITIVES) == set(ops.PRIMITIVES)


def test_a_record_needs_a_derivative_or_a_definition():
    with pytest.raises(TypeError, match="either a derivative"):
        Operation("new", ("x",), "Doc.", rule=rules.arithmetic, oracle=abs)


def by_oracle(op, operands, fmt, rounding):
    columns = [x.tolist() if x.dtype.kind in "biu" else oracle.to_mpfr(x) for x in operands]
    with gmpy2.context(precision=FLOAT64.precision):  # in which Python's operators are exact
        mpfr = oracle.context(fmt, rounding)
        rows = [leaves(op.oracle(mpfr, *row)) for row in zip(*columns)]
    types = program_of(op, op.operand_types(fmt)).output_types
    return [
        oracle.from_mpfr(column, fmt) if element is fmt else np.array(column, element.dtype)
        for column, element in zip(zip(*rows), types, strict=True)
    ]


def check_against_oracle(device, fmt, op):
    types = op.operand_types(fmt)
    operands = [x.view(t.dtype) for x, t in zip(op.hard_operands(fmt, 600), types)]
    # MPFR's NaN has no sign and no payload; test_exact_operations.py follows those.
    if op.moves_bits:
        numbers = ~np.any([np.isnan(oracle.doubles(x)) for x in operands], axis=0)
        operands = [x[numbers] for x in operands]
    for name in ROUNDINGS if op.rounded else ["nearest_even"]:
        actual = kernel_of(op, ROUNDINGS[name])(*operands, device=device)
        assert_same_bits(tuple(leaves(actual)), tuple(by_oracle(op, operands, fmt, name)))


@pytest.mark.parametrize("op", OF_FLOATS, ids=str)
def test_an_operation_agrees_with_its_oracle(device, fmt, op):
    check_against_oracle(device, fmt, op)


@pytest.mark.parametrize("op", OF_FLOATS, ids=str)
def test_so_does_the_reference(fmt, op):
    check_against_oracle(on_host(REFERENCE), fmt, op)


def check_on_integers(device, element):
    """All operations share one kernel, since each is short."""
    chosen = [op for op in OPERATIONS if op.takes(element) and op is not WHERE]
    operands = element.hard_cases(3000).view(element.dtype)

    def each(*values):
        return [active().apply(op, values[: len(op.parameters)]) for op in group]

    for first in range(0, len(chosen), 4):
        group = chosen[first : first + 4]
        for op, actual in zip(group, gpufma.kernel(each)(*operands, device=device)):
            own = operands[: len(op.parameters)]
            with np.errstate(all="ignore"):
                if op.numpy:
                    expected = getattr(np, op.numpy[0])(*own)
                elif op.name == "clip":
                    expected = np.clip(*own)
                else:
                    exact = np.array([op.oracle(None, *row) for row in own.T.tolist()], object)
                    expected = (exact % (1 << 64)).astype(np.uint64)
            assert_same_bits(actual, expected.astype(actual.dtype) if not op.numpy else expected)


@pytest.mark.parametrize("element", INTEGERS.values(), ids=str)
def test_integers_give_numpys_values(device, element):
    check_on_integers(device, element)


@pytest.mark.parametrize("element", INTEGERS.values(), ids=str)
def test_so_do_those_of_the_reference(element):
    check_on_integers(on_host(REFERENCE), element)


@pytest.mark.parametrize("op", ops.PUBLIC.values(), ids=str)
def test_a_public_operation_has_its_function(op):
    function = getattr(gpufma, op.name)
    options = ["out", *["rounding"] * op.rounded, "device"]
    assert list(inspect.signature(function).parameters) == [*op.parameters, *options]
    assert function.__doc__ == op.doc
    assert op.name in gpufma.__all__
    assert pickle.loads(pickle.dumps((function, op))) == (function, op)


def test_each_alias_is_a_ufunc_of_one_operation():
    aliases = [(alias, op) for op in ops.OPERATIONS.values() for alias in op.numpy]
    assert len(aliases) == len(ops.BY_UFUNC)
    assert all(getattr(np, alias).nin == len(op.parameters) for alias, op in aliases)


def test_the_generated_files_are_up_to_date():
    for path, text in records.generated().items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m tools.records`"
