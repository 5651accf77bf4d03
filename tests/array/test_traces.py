"""A kernel never runs a stale trace, and neither traces nor compiles needlessly."""

import dataclasses
import enum
import functools
import math
import random
import sys
import types
import typing

import numpy as np
import pytest
from support import normal

import gpufma
from gpufma import kernel
from gpufma.array import kernel as kernels
from gpufma.testing import assert_same_bits

X = normal("f4", 9)
SCALE = 2.0


@pytest.fixture
def traces(monkeypatch):
    """A list that grows with each trace."""
    made, trace = [], kernels.trace_function
    monkeypatch.setattr(kernels, "trace_function", lambda *args: made.append(args) or trace(*args))
    return made


class Mode(enum.Enum):
    SCALED = {"scale": 2.0}  # noqa: RUF012

    def apply(self, x):
        return x * SCALE


class Plain:
    shared = 2.0

    def __init__(self):
        self.own, self.unused = 2.0, np.random.default_rng()

    @property
    def scale(self):
        return SCALE

    def __call__(self):
        return self.own

    def __float__(self):
        return SCALE

    @classmethod
    def of_class(cls):
        return cls.shared

    @kernel
    def scaled(self, x):
        return x * self.own


class Slotted:
    __slots__ = ("own",)


class Dynamic:
    def __getattr__(self, name):
        return SCALE


class Point(typing.NamedTuple):
    items: list


@dataclasses.dataclass
class Settings:
    own: float = 2.0
    data: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(10_000), compare=False)

    @kernel
    def scaled(self, x):
        return x * self.own


def sources(tmp_path):
    """Functions that give 2, and one function that changes that for all of them."""
    cell, items, array, table = 2.0, [2.0], np.full(1, 2, "f4"), {"scale": 2.0}
    plain, slotted, settings, space = Plain(), Slotted(), Settings(), types.SimpleNamespace(own=2.0)
    module, part, large = (
        types.ModuleType("settings"),
        functools.partial(abs),
        np.full(9999, 2, "f4"),
    )
    dynamic, point, two, ufunc = (
        Dynamic(),
        Point(items),
        Settings(),
        np.frompyfunc(lambda _: SCALE, 1, 1),
    )
    path, inner = tmp_path / "scale.txt", kernel(lambda x: x)

    def with_default(value=items):
        return value[0]

    def read_attribute(holder):
        return holder.own

    @functools.wraps(gpufma.fma)
    def disguised():
        return SCALE

    def change(value):
        nonlocal cell
        cell = items[0] = array[0] = large[0] = table["scale"] = Mode.SCALED.value["scale"] = value
        for holder in (plain, slotted, settings, space, module, part, inner, with_default):
            holder.own = value
        Plain.shared = globals()["SCALE"] = value
        np.savetxt(path, [value])

    change(2.0)
    return change, [
        *(lambda: cell, lambda: SCALE, lambda: items[0], lambda: array[0], lambda: large[0]),
        *(lambda: table["scale"], lambda: point.items[0], with_default, disguised, plain),
        *(lambda: plain.own, lambda: plain.scale, lambda: plain.shared, lambda: float(plain)),
        *(plain.of_class, lambda: Plain().own * SCALE / 2, lambda: vars(plain)["own"]),
        *(lambda: plain.__dict__["own"], lambda: getattr(plain, "o" + "wn"), lambda: dynamic.any),
        *(lambda: float("{0.own}".format(plain)), lambda: read_attribute(module)),  # noqa: UP030, UP032
        *(lambda: slotted.own, lambda: settings.own, lambda: 2 + (settings == two)),
        *(lambda: space.own, lambda: module.own, lambda: part.own, lambda: inner.own),
        *(
            lambda: with_default.own,
            lambda: Mode.SCALED.value["scale"],
            lambda: Mode.SCALED.apply(1),
        ),
        *(
            lambda: ufunc(0),
            lambda: float(np.genfromtxt(path)),
            lambda: sys.modules[__name__].SCALE,
        ),
    ]


def test_every_change_is_seen(tmp_path):
    change, readers = sources(tmp_path)
    scalings = [kernel(lambda x, read=read: x * read()) for read in readers]
    by_static = kernel(lambda x, read: x * read(), static="read")
    by_mode = kernel(lambda x, mode: mode.apply(x), static="mode")
    for value in (2.0, 3.0, 0.0, -0.0, 2.0):
        change(value)
        for k, (scaling, read) in enumerate(zip(scalings, readers)):
            expected = X * np.float32(read())
            assert scaling(X).tobytes() == by_static(X, read).tobytes() == expected.tobytes(), k
        assert_same_bits(by_mode(X, Mode.SCALED), X * value)


def test_changes_to_a_function_itself_are_seen():
    scope = {"items": [2.0]}
    exec("def scale(k=2.0): return k * len(items)\ndef other(k=2.0): return k + 5", scope)
    scale = scope["scale"]
    scaling = kernel(lambda x: x * scale())
    for change in [
        lambda: None,
        lambda: setattr(scale, "__defaults__", (3.0,)),
        lambda: scope["items"].append(1.0),
        lambda: scope.update(len=lambda items: 7),
        lambda: setattr(scale, "__code__", scope["other"].__code__),
    ]:
        change()
        for _ in range(2):
            assert_same_bits(scaling(X), X * scale())


@pytest.mark.parametrize("noise", [lambda x: x + random.random(), lambda x: x + np.random.rand()])
def test_noise_is_fresh(noise):
    noisy = kernel(noise)
    assert (noisy(X) != noisy(X)).any()


def test_static_values_that_compare_equal_stay_apart():
    times = kernel(lambda x, factor: x * factor, static="factor")
    for factor in (0.0, -0.0, 1, np.float64(1)):
        assert_same_bits(times(X, factor), X * factor)


def test_an_unchanged_kernel_is_traced_once(traces):
    scaled, point = kernel(lambda x: x * SCALE), Point([1.0, gpufma.DoubleWord("0.1")])

    @kernel(static="mode")
    def formula(x, s, mode):
        total = sum(gpufma.two_sum(scaled(x), np.float32(s.dtype == np.float64)))
        total = gpufma.fma(total, s, np.sqrt(x * x) * math.pi) * point.items[1]
        return functools.reduce(gpufma.add, [mode.apply(total) for _ in range(2)]).astype("f4")

    formula(X, 1.0, Mode.SCALED)
    formula(X, 1.0, Mode.SCALED)  # by now the first call has loaded gpufma's names
    traces.clear()
    formula(X, 2.0, Mode.SCALED)
    assert not traces


@pytest.mark.parametrize("kind", [Plain, Settings])
def test_a_method_is_traced_once_for_each_value(traces, kind):
    first, second = kind(), kind()
    first.own, second.own = 5.0, 7.0
    for _ in range(3):
        assert_same_bits((first.scaled(X), second.scaled(X)), (X * 5, X * 7))
    assert len(traces) == 2


def test_a_changed_number_is_not_compiled_again(gpufma_device, compiled):
    dt = 0.5
    step = kernel(lambda x: gpufma.loop(2, lambda i, s: s + (dt / 2) * (x * 0.25 + dt), x))
    step(X, device=gpufma_device)
    compiled.clear()
    for dt in (0.25, 0.1, 0.0):
        change = (dt / 2) * (X * 0.25 + dt)
        assert_same_bits(step(X, device=gpufma_device), X + change + change)
    assert not compiled


def test_nor_one_among_many_after_it_has_changed_once(gpufma_device, compiled):
    terms = [k / 8 for k in range(100)]
    total = kernel(lambda x: sum(terms, x))
    for turn in range(4):
        terms[70] = turn / 3
        compiled.clear()
        assert_same_bits(total(X, device=gpufma_device), sum(terms, X))
        assert bool(compiled) == (turn < 2)
