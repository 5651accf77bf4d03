"""The WGSL functions that an include offers for one traced function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from gpufma.backends.wgpu.codegen.inline import inline
from gpufma.backends.wgpu.codegen.operations import constant, value_type
from gpufma.backends.wgpu.codegen.plans import Plans, careful_plans, hardware_formats
from gpufma.core.types import INT32, Format, Type
from gpufma.export.signatures import Exported
from gpufma.ir.trees import leaves

Spelling = Callable[[Type], str]


class Group:
    """Values that travel as one: a vector or array if their types are alike, else a struct."""

    def __init__(self, tree: object, spell: Spelling = value_type, struct: str = "") -> None:
        self.types: list[Type] = leaves(tree)
        self._members = [spell(element) for element in self.types]
        first, count = self._members[0], len(self._members)
        self.is_struct = len(set(self._members)) > 1
        if count == 1 or self.is_struct:
            self.name = struct if self.is_struct else first
        else:
            self.name = (
                f"vec{count}<{first}>"
                if count <= 4 and "<" not in first
                else f"array<{first}, {count}>"
            )

    def declaration(self) -> list[str]:
        members = "".join(f"    r{k}: {member},\n" for k, member in enumerate(self._members))
        return [f"struct {self.name} {{\n{members}}}"] if self.is_struct else []

    def parts(self, value: str) -> list[str]:
        if len(self.types) == 1:
            return [value]
        return [
            f"{value}.r{k}" if self.is_struct else f"{value}[{k}]" for k in range(len(self.types))
        ]

    def make(self, parts: Sequence[str]) -> str:
        return parts[0] if len(parts) == 1 else f"{self.name}({', '.join(parts)})"


def _function(name: str, parameters: dict[str, Group], result: Group, lines: Sequence[str]) -> str:
    listed = ", ".join(f"{key}: {group.name}" for key, group in parameters.items())
    return "\n".join(
        [f"fn {name}({listed}) -> {result.name} {{", *(f"    {line}" for line in lines), "}"]
    )


def _float_type(element: Type) -> str:
    """WGSL's own type, where it has one."""
    if element is INT32:
        return "i32"
    return "f32" if isinstance(element, Format) and element.width <= 32 else value_type(element)


def _from_float(value: str, element: Type) -> str:
    if _float_type(element) == value_type(element):
        return value
    bits = f"bitcast<u32>({value})"
    return bits if element.itemsize == 4 else f"{element.suffix}_from_f32({bits}, NEAREST_EVEN)"


def _to_float(bits: str, element: Type) -> str:
    if _float_type(element) == value_type(element):
        return bits
    single = bits if element.itemsize == 4 else f"f32_from_{element.suffix}({bits}, NEAREST_EVEN)"
    return f"bitcast<{_float_type(element)}>({single})"


class Functions:
    def __init__(self, exported: Exported, prefix: str) -> None:
        self.exported = exported
        self.name = f"{prefix}_{exported.name}"
        self.bits_name = f"{self.name}_bits"
        # The user's own names could be WGSL's keywords, or shadow what the body needs.
        count = len(exported.parameters)
        keys = "abc"[:count] if count <= 3 else [f"x{k}" for k in range(count)]
        self._trees = dict(zip(keys, exported.parameters.values()))
        self.parameters = {key: Group(tree) for key, tree in self._trees.items()}
        self.operand_types = [t for group in self.parameters.values() for t in group.types]
        self.result = Group(exported.result, struct=f"{self.bits_name}_result")

    def call(self, words: Sequence[str], name: str = "") -> str:
        """A call of the `_bits` form on one expression for each word of its parameters."""
        remaining = iter(words)
        arguments = (
            group.make([next(remaining) for _ in group.types]) for group in self.parameters.values()
        )
        return f"{name or self.bits_name}({', '.join(arguments)})"

    def _words(self, groups: dict[str, Group]) -> list[tuple[str, Type]]:
        return [
            pair for key, group in groups.items() for pair in zip(group.parts(key), group.types)
        ]

    def _body(self, plans: Plans) -> tuple[list[str], str]:
        program, words = self.exported.program, self._words(self.parameters)

        def load(k: int, lane: int) -> str:
            position, bits = self.exported.sources[k]
            if position is None:
                return constant(bits, program.inputs[k].type)
            word, element = words[position]
            return f"{word} & 0xffffu" if element.itemsize == 2 else word

        lines, results = inline(program, plans, 1, load)
        return lines, f"return {self.result.make([name for (name,) in results])};"

    def bits_form(self, plans: Plans) -> Iterator[str]:
        yield from self.result.declaration()
        lines, returning = self._body(plans)
        if any(plans[fmt].guards for fmt in hardware_formats(self.exported.program, plans)):
            careful, returning_careful = self._body(careful_plans(plans))
            name = f"{self.bits_name}_careful"
            yield _function(name, self.parameters, self.result, [*careful, returning_careful])
            again = f"return {name}({', '.join(self.parameters)});"
            lines = ["risk = false;", *lines, "if risk {", f"    {again}", "}"]
        signature = f"// {self.exported.name}({', '.join(self.exported.parameters)})"
        yield f"{signature}\n" + _function(
            self.bits_name, self.parameters, self.result, [*lines, returning]
        )

    def float_form(self) -> Iterator[str]:
        parameters = {key: Group(tree, _float_type) for key, tree in self._trees.items()}
        result = Group(self.exported.result, _float_type, f"{self.name}_result")
        yield from result.declaration()
        bits = self.call([_from_float(*word) for word in self._words(parameters)])
        values = [_to_float(*part) for part in zip(self.result.parts("bits"), result.types)]
        yield _function(
            self.name, parameters, result, [f"let bits = {bits};", f"return {result.make(values)};"]
        )

    def packed_form(self) -> Iterator[str]:
        """Two elements in each u32, where all are of one 16-bit format."""
        words = self._words(self.parameters)
        types = {*(element for _, element in words), *self.result.types}
        if len(types) > 1 or types.pop().itemsize != 2:
            return
        halves = zip(self.result.parts("low"), self.result.parts("high"))
        lines = [
            f"let low = {self.call([word for word, _ in words])};",
            f"let high = {self.call([f'{word} >> 16u' for word, _ in words])};",
            f"return {self.result.make([f'{low} | ({high} << 16u)' for low, high in halves])};",
        ]
        yield _function(f"{self.name}x2", self.parameters, self.result, lines)
