"""Writes LLVM IR with Python's operators.

The text is in SSA form as it stands, so no optimiser runs on it. Addresses are plain integers. It
keeps to the syntax that LLVM 15 to 22 all read.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from gpufma.core.rounding import Rounding


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's words."""

    architecture: str  # "x86_64" or "aarch64"
    name: str
    features: frozenset[str]

    @property
    def has_fma(self) -> bool:
        return self.architecture == "aarch64" or "fma" in self.features

    @property
    def widens_float16(self) -> bool:
        return self.architecture == "aarch64" or "f16c" in self.features

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512bw" in self.features else 32 if "avx2" in self.features else 16


class Kind(NamedTuple):
    """An LLVM type. With no lanes, it is a scalar."""

    width: int
    lanes: int = 0
    is_float: bool = False

    def __str__(self) -> str:
        element = (
            {16: "half", 32: "float", 64: "double"}[self.width]
            if self.is_float
            else f"i{self.width}"
        )
        return f"<{self.lanes} x {element}>" if self.lanes else element

    @property
    def suffix(self) -> str:
        """In the names of intrinsics."""
        return f"v{self.lanes}" * bool(self.lanes) + f"{'f' if self.is_float else 'i'}{self.width}"


WORD = Kind(64)
Term: TypeAlias = "Register | int"


def _binary(on_integers: str, on_floats: str = "") -> Callable[[Register, Term], Register]:
    def operate(x: Register, other: Term) -> Register:
        y = x.like(other)
        if x.kind.is_float:
            return x.code.rounded(on_floats, x.kind, x, y)
        return x.code.emit(x.kind, f"{on_integers} {x}, {y.name}")

    return operate


def _comparison(on_integers: str, on_floats: str) -> Callable[[Register, Term], Register]:
    def compare(x: Register, other: Term) -> Register:
        test = f"fcmp {on_floats}" if x.kind.is_float else f"icmp {on_integers}"
        return x.code.emit(Kind(1, x.kind.lanes), f"{test} {x}, {x.like(other).name}")

    return compare


class Register:
    """A value. Integers compare as signed, and `>>` shifts zeros in.

    A Python int beside a register stands for bits of its kind, also if that is a float.
    """

    __slots__ = ("code", "kind", "name")

    def __init__(self, code: Function, kind: Kind, name: str) -> None:
        self.code, self.kind, self.name = code, kind, name

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    def like(self, other: Term) -> Register:
        return other if isinstance(other, Register) else self.code.constant(self.kind, other)

    __add__, __sub__ = _binary("add", "fadd"), _binary("sub", "fsub")
    __mul__, __truediv__ = _binary("mul", "fmul"), _binary("udiv", "fdiv")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lshift__, __rshift__, shift_signed = _binary("shl"), _binary("lshr"), _binary("ashr")
    __mod__ = _binary("urem")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    equals, differs = _comparison("eq", "oeq"), _comparison("ne", "une")
    below = _comparison("ult", "olt")  # as unsigned

    def __invert__(self) -> Register:
        return self ^ -1

    def __neg__(self) -> Register:
        return (
            self.code.emit(self.kind, f"fneg {self}") if self.kind.is_float else self.like(0) - self
        )

    def __abs__(self) -> Register:
        return self.code.intrinsic("fabs", self)

    def min(self, other: Term) -> Register:
        return self.code.intrinsic("smin", self, self.like(other))

    def max(self, other: Term) -> Register:
        return self.code.intrinsic("smax", self, self.like(other))

    def choose(self, yes: Register, no: Term) -> Register:
        """Of a mask."""
        return self.code.emit(yes.kind, f"select {self}, {yes}, {yes.like(no)}")

    def cast(self, instruction: str, kind: Kind) -> Register:
        return (
            self if kind == self.kind else self.code.emit(kind, f"{instruction} {self} to {kind}")
        )

    def resized(self, width: int) -> Register:
        """An unsigned integer of another width."""
        return self.cast(
            "zext" if width > self.kind.width else "trunc", Kind(width, self.kind.lanes)
        )

    def bits(self) -> Register:
        return self.cast("bitcast", self.kind._replace(is_float=False))

    def floats(self) -> Register:
        return self.cast("bitcast", self.kind._replace(is_float=True))

    def lane(self, k: int) -> Register:
        return self.code.emit(self.kind._replace(lanes=0), f"extractelement {self}, i32 {k}")

    def shuffled(self, order: Sequence[int]) -> Register:
        places = f"<{len(order)} x i32> <{', '.join(f'i32 {k}' for k in order)}>"
        kind = self.kind._replace(lanes=len(order))
        return self.code.emit(kind, f"shufflevector {self}, {self.kind} undef, {places}")

    def any(self) -> Register:
        """Of a mask."""
        return self.cast("bitcast", Kind(self.kind.lanes)).differs(0)

    def reduced(self, name: str) -> Register:
        """Of all lanes, by LLVM's operation of that name on integers."""
        kind = self.kind._replace(lanes=0)
        call = self.code.declared(kind, f"vector.reduce.{name}.{self.kind.suffix}", [self])
        return self.code.emit(kind, call)

    def splat(self, lanes: int) -> Register:
        return self.code.vector([self]).shuffled([0] * lanes)

    def _pointer(self, kind: Kind) -> str:
        return f"{kind}* {self.code.emit(WORD, f'inttoptr {self} to {kind}*').name}"

    def load(self, kind: Kind = WORD, volatile: bool = False) -> Register:
        """From this address."""
        return self.code.emit(
            kind, f"load {'volatile ' * volatile}{kind}, {self._pointer(kind)}, align 1"
        )

    def store(self, value: Register) -> None:
        self.code.do(f"store {value}, {self._pointer(value.kind)}, align 1")

    def prefetch(self) -> None:
        """Ask for the cache line at this address, which need not be valid."""
        pointer = self._pointer(Kind(8))
        self.code.do(
            self.code.declared("void", "prefetch.p0i8", [pointer, "i32 0", "i32 3", "i32 1"])
        )

    def word(self, index: Term) -> Register:
        """The address of a word in the array at this one."""
        return self + index * 8


class Module:
    def __init__(self, processor: Processor) -> None:
        self.processor = processor
        self.functions: dict[str, Function] = {}
        self.declarations: dict[str, None] = {}

    def __str__(self) -> str:
        parts = [*self.declarations, *map(str, self.functions.values())]
        return "\n".join([*parts, "attributes #0 = { noinline nounwind strictfp }"])


class Function:
    """It is entered and left with the processor rounding in `mode`, and subnormals kept."""

    def __init__(
        self,
        module: Module,
        name: str,
        kinds: Sequence[Kind],
        mode: Rounding = Rounding.NEAREST_EVEN,
    ) -> None:
        self.module, self.name, self.mode = module, name, mode
        self.parameters = [Register(self, kind, f"%p{k}") for k, kind in enumerate(kinds)]
        self.result = WORD
        self._entry_mode = mode
        # x86-64 moves its control register only through memory.
        self._lines = [
            "entry:",
            "%control = alloca i32",
            "%control_bytes = bitcast i32* %control to i8*",
        ]
        self._block = "entry"
        self._numbers = itertools.count()
        module.functions[name] = self

    def __str__(self) -> str:
        head = f"define {self.result} @{self.name}({', '.join(map(str, self.parameters))}) #0 {{"
        return "\n".join([head, *self._lines, "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, kind: Kind, instruction: str) -> Register:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return Register(self, kind, name)

    def constant(self, kind: Kind, bits: int) -> Register:
        if kind.is_float:
            return self.constant(kind._replace(is_float=False), bits).floats()
        lanes = ", ".join([f"i{kind.width} {bits}"] * kind.lanes)
        return Register(self, kind, f"<{lanes}>" if lanes else str(bits))

    def as_word(self, term: Term) -> Register:
        return term if isinstance(term, Register) else self.constant(WORD, term)

    def vector(self, scalars: Sequence[Register]) -> Register:
        found = Register(self, scalars[0].kind._replace(lanes=len(scalars)), "undef")
        for k, scalar in enumerate(scalars):
            found = self.emit(found.kind, f"insertelement {found}, {scalar}, i32 {k}")
        return found

    def lane_numbers(self, lanes: int) -> Register:
        return Register(self, Kind(64, lanes), f"<{', '.join(f'i64 {k}' for k in range(lanes))}>")

    def declared(self, result: object, name: str, arguments: Sequence[object]) -> str:
        """The text of a call. Each argument is a type, a space, and a value."""
        kinds = (x.kind if isinstance(x, Register) else str(x).split()[0] for x in arguments)
        self.module.declarations[f"declare {result} @llvm.{name}({', '.join(map(str, kinds))})"] = (
            None
        )
        return f"call {result} @llvm.{name}({', '.join(map(str, arguments))}) strictfp"

    def intrinsic(self, name: str, x: Register, *others: Register) -> Register:
        return self.emit(x.kind, self.declared(x.kind, f"{name}.{x.kind.suffix}", [x, *others]))

    def rounded(self, name: str, kind: Kind, *operands: Register) -> Register:
        """A float operation in the current mode. LLVM may not fold, fuse, move or merge these."""
        kinds = dict.fromkeys([kind.suffix, operands[0].kind.suffix])
        strict = ['metadata !"round.dynamic"', 'metadata !"fpexcept.strict"']
        full_name = ".".join(["experimental.constrained", name, *kinds])
        return self.emit(kind, self.declared(kind, full_name, [*operands, *strict]))

    def call(self, function: Function | Term, *arguments: Term) -> Register:
        """Of a function of this module, or of the one at an address, which gives a word."""
        given = list(map(self.as_word, arguments))
        if isinstance(function, Function):
            self.round(function._entry_mode)
            result, target = function.result, f"@{function.name}"
        else:
            address = self.as_word(function)
            signature = f"i64 ({', '.join(str(x.kind) for x in given)})*"
            result, target = WORD, self.emit(WORD, f"inttoptr {address} to {signature}").name
        return self.emit(result, f"call {result} {target}({', '.join(map(str, given))}) strictfp")

    def finish(self, result: Register | None = None) -> Function:
        self.round(self._entry_mode)
        self.result = result.kind if result else WORD
        self.do(f"ret {result or 'i64 0'}")
        return self

    def read_control(self) -> Register:
        """The register that holds the thread's rounding and flush modes."""
        if self.module.processor.architecture == "aarch64":
            return self.emit(WORD, self.declared(WORD, "aarch64.get.fpcr", []))
        self.do(self.declared("void", "x86.sse.stmxcsr", ["i8* %control_bytes"]))
        return self.emit(Kind(32), "load i32, i32* %control")

    def write_control(self, control: Register) -> None:
        if self.module.processor.architecture == "aarch64":
            self.do(self.declared("void", "aarch64.set.fpcr", [control]))
        else:
            self.do(f"store {control}, i32* %control")
            self.do(self.declared("void", "x86.sse.ldmxcsr", ["i8* %control_bytes"]))

    def set_control(self, mode: Rounding) -> None:
        """Round in `mode`, keep subnormals, and raise no trap."""
        if self.module.processor.architecture == "aarch64":
            self.write_control(self.constant(WORD, (0, 3, 1, 2)[mode] << 22))
        else:
            # The flags are set already, since changing one stalls the processor.
            self.write_control(self.constant(Kind(32), 0x1FBF | (0, 3, 2, 1)[mode] << 13))
        self.mode = mode

    def round(self, mode: Rounding) -> None:
        """From here on, round in `mode`."""
        if mode != self.mode:
            self.set_control(mode)

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _start(self, label: str) -> None:
        self._block = label
        self._lines.append(f"{label}:")

    @contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        """The code that is written meanwhile runs only if `condition` holds."""
        (yes, after), mode = self._labels(2), self.mode
        self.do(f"br {condition}, label %{yes}, label %{after}")
        self._start(yes)
        yield
        self.round(mode)
        self.do(f"br label %{after}")
        self._start(after)

    def finish_early(self, result: Term = 0) -> None:
        """As the last thing under `when`, in a function that gives a word."""
        mode = self.mode
        self.finish(self.as_word(result))
        self.mode = mode
        self._start(*self._labels(1))

    def repeat(
        self,
        state: Sequence[Register],
        goes_on: Callable[..., Register],
        body: Callable[..., Sequence[Register]],
    ) -> list[Register]:
        """`while goes_on(*state): state = body(*state)`, and then the state."""
        (head, turn, after), before, mode = self._labels(3), self._block, self.mode
        self.do(f"br label %{head}")
        self._start(head)
        currents = [Register(self, x.kind, f"%v{next(self._numbers)}") for x in state]
        self.do(f"br {goes_on(*currents)}, label %{turn}, label %{after}")
        self._start(turn)
        updates = body(*currents)
        self.round(mode)
        self.do(f"br label %{head}")
        place = self._lines.index(f"{head}:") + 1
        self._lines[place:place] = [
            f"{x.name} = phi {x.kind} [{first.name}, %{before}], [{update.name}, %{self._block}]"
            for x, first, update in zip(currents, state, updates, strict=True)
        ]
        self._start(after)
        return currents

    def loop(
        self,
        begin: Term,
        end: Term,
        body: Callable[..., Sequence[Register] | None],
        state: Sequence[Register] = (),
        step: Term = 1,
        goes_on: Callable[..., Register] | None = None,
    ) -> list[Register]:
        """`for i in range(begin, end, step): state = body(i, *state)`, and then the state.

        It ends early unless `goes_on(*state)`.
        """

        def test(i: Register, *currents: Register) -> Register:
            return (i < end) & goes_on(*currents) if goes_on else i < end

        def turn(i: Register, *currents: Register) -> list[Register]:
            updates = body(i, *currents) or ()
            return [i + step, *updates]

        return self.repeat([self.as_word(begin), *state], test, turn)[1:]
