"""How the elements of one invocation are read from and packed into whole words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpufma.backends.wgpu.codegen.layout import Access
from gpufma.backends.wgpu.codegen.templates import integer_type
from gpufma.core.types import MASK, Type


def _pick(choices: Sequence[str], index: str) -> str:
    """One of several expressions. Indexing would move them to memory."""
    if len(choices) == 1:
        return choices[0]
    half = 1 << (len(choices) - 1).bit_length() - 1
    lower, upper = _pick(choices[:half], index), _pick(choices[half:], index)
    return f"select({lower}, {upper}, ({index} & {half}u) != 0u)"


@dataclass
class Operand:
    """An input or output of a kernel.

    A loop's saved state starts at word `first_word` of each packet's share of its buffer.
    """

    name: str
    type: Type
    access: Access
    lanes: int
    buffer: str
    first_word: int = 0
    int64: bool = False  # whether whole vectors may move as u64

    def __post_init__(self) -> None:
        self.width = 8 * self.type.itemsize
        self.per_word = max(32 // self.width, 1)
        self.word_count = -(-self.lanes * self.width // 32)
        self.words = ["0u"] * self.word_count  # of an output: their first values
        self.in_packets = self.access in (Access.DENSE, Access.SAVED)
        self.vector_words = 1 if self.access == Access.SAVED else min(self.word_count, 4)
        self.vectors = self.word_count // self.vector_words
        self.int64 &= self.vector_words == 4 or self.access == Access.RUNS
        self.element = "vec2<u64>" if self.int64 else integer_type(32 * self.vector_words)
        if self.access == Access.RUNS:
            self.element = "vec2<u64>" if self.int64 else "vec4<u32>"
        elif not self.in_packets:
            self.element = "u32"

    def _vector(self, k: int, packet: str = "packet") -> str:
        if self.access == Access.SAVED:
            return f"{self.buffer}[{self.first_word + k}u * params.packets + packet]"
        index = packet if self.vectors == 1 else f"{self.vectors}u * {packet} + {k}u"
        return f"{self.buffer}[{index}]"

    def load(self, k: int, packet: str = "packet") -> str:
        vector = self._vector(k, packet)
        return f"words_of({vector})" if self.int64 else vector

    def _word(self, k: int) -> str:
        if self.access == Access.RUNS:
            return f"{self.name}_word{k}"
        vector, component = divmod(k, self.vector_words)
        return f"{self.name}_packet{vector}" + f".{'xyzw'[component]}" * (self.vector_words > 1)

    def _typed(self, bits: str) -> str:
        return f"({bits} != 0u)" if self.type is MASK else bits

    def _field(self, word: str, shift: str) -> str:
        return (
            word if self.per_word == 1 else f"(({word} >> {shift}) & {(1 << self.width) - 1:#x}u)"
        )

    def lane(self, lane: int) -> str:
        """An input's value in a given lane."""
        if self.access == Access.UNIFORM:
            value = f"params.{self.name}"
            return self._typed(value if self.width < 64 else f"vec2({value}, {value}_high)")
        if self.access == Access.STRIDED:
            return self._typed(f"{self.name}_{lane}")
        if self.width == 64:
            return f"vec2({self._word(2 * lane)}, {self._word(2 * lane + 1)})"
        word, place = divmod(lane, self.per_word)
        return self._typed(self._field(self._word(word), f"{place * self.width}u"))

    def any_lane(self, lane: str) -> str:
        """An input's value in the lane that a WGSL variable names."""
        if self.access == Access.UNIFORM:
            return self.lane(0)
        if self.access == Access.STRIDED or self.per_word == 1:
            return _pick([self.lane(k) for k in range(self.lanes)], lane)
        word = _pick(
            [self._word(k) for k in range(self.word_count)], f"({lane} / {self.per_word}u)"
        )
        return self._typed(self._field(word, self._shift(lane)))

    def _shift(self, lane: str) -> str:
        return f"({lane} % {self.per_word}u * {self.width}u)"

    def _bits(self, value: str) -> str:
        return f"u32({value})" if self.type is MASK else value

    def pack(self, values: Sequence[str]) -> None:
        """Start an output's words from one value for each lane."""
        if self.width == 64:
            self.words = [f"{value}.{component}" for value in values for component in "xy"]
            return
        fields = [
            f"({self._bits(value)} << {lane % self.per_word * self.width}u)"
            for lane, value in enumerate(values)
        ]
        self.words = [
            " | ".join(fields[k : k + self.per_word]) for k in range(0, self.lanes, self.per_word)
        ]

    def replace_lane(self, lane: str, value: str) -> list[str]:
        """Statements that put `value` into the lane of an output that a WGSL variable names."""
        lines = []
        for k in range(self.word_count):
            word, new = f"{self.name}_word{k}", self._bits(value)
            if self.width == 64:
                new += f".{'xy'[k % 2]}"
            elif self.per_word > 1:
                kept = f"{word} & ~({(1 << self.width) - 1:#x}u << {self._shift(lane)})"
                new = f"({kept}) | ({new} << {self._shift(lane)})"
            here = f"{lane} / {self.per_word}u == {k // self.type.words}u"
            lines.append(f"{word} = select({word}, {new}, {here});")
        return lines

    def written_lane(self, lane: int) -> str:
        """An output's bits in a given lane."""
        if self.width == 64:
            return f"vec2({self.name}_word{2 * lane}, {self.name}_word{2 * lane + 1})"
        word, place = divmod(lane, self.per_word)
        return self._field(f"{self.name}_word{word}", f"{place * self.width}u")

    def store(self) -> list[str]:
        size, lines = self.vector_words, []
        for k in range(self.vectors):
            words = ", ".join(f"{self.name}_word{k * size + j}" for j in range(size))
            vector = f"{integer_type(32 * size)}({words})"
            lines.append(f"{self._vector(k)} = {'doublewords_of' * self.int64}({vector});")
        return lines
