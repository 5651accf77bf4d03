"""Puts `NoContraction` on a SPIR-V module's floating-point arithmetic; naga does not."""

from __future__ import annotations

import numpy as np

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_EXT_INST_IMPORT, _EXT_INST, _ENTRY_POINT = 11, 12, 15
_FUNCTION, _FUNCTION_END, _FUNCTION_CALL = 54, 56, 57
_DECORATE, _GROUP_DECORATE, _EXECUTION_MODE_ID = 71, 74, 331
_NO_CONTRACTION, _GLSL_FMA, _FAST_MATH_DEFAULT = 42, 50, 6028
# OpFNegate, OpFAdd, OpFSub, OpFMul, OpFDiv, OpFRem to OpDot, and OpFmaKHR.
_ARITHMETIC = frozenset({127, 129, 131, 133, 136, *range(140, 149), 4427})
# Everything that the logical layout puts before the types: modes, debug names and annotations.
_PREAMBLE = frozenset(
    {*range(2, 8), 10, 11, *range(14, 18), *range(71, 76), 330, 331, 332, 5632, 5633}
)
# The fewest operands of the instructions that are looked into.
_OPERANDS = {
    **dict.fromkeys((*_ARITHMETIC, _FUNCTION_CALL), 3),
    **dict.fromkeys((_EXT_INST, _FUNCTION), 4),
    **dict.fromkeys(
        (_EXT_INST_IMPORT, _ENTRY_POINT, _DECORATE, _GROUP_DECORATE, _EXECUTION_MODE_ID), 2
    ),
}

Instruction = tuple[int, list[int]]  # the opcode and its operands


def _parse(module: bytes) -> tuple[str, list[Instruction]]:
    order = {_MAGIC.to_bytes(4, "little"): "<u4", _MAGIC.to_bytes(4, "big"): ">u4"}.get(module[:4])
    if order is None:
        raise ValueError("this is not a SPIR-V module: it does not start with the magic number")
    words = np.frombuffer(module, order, len(module) // 4).tolist()
    instructions, position = [], _HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        if length <= _OPERANDS.get(opcode, 0):
            raise ValueError(f"this SPIR-V module is damaged at word {position}")
        instructions.append((opcode, words[position + 1 : position + length]))
        position += length
    complete = position * 4 == len(module) and instructions and instructions[-1][0] == _FUNCTION_END
    if not complete or not _defines_what_it_calls(instructions):
        raise ValueError(f"this SPIR-V module is truncated after {len(module)} bytes")
    return order, instructions


def _defines_what_it_calls(instructions: list[Instruction]) -> bool:
    place = {_ENTRY_POINT: 1, _FUNCTION_CALL: 2}
    called = {operands[place[opcode]] for opcode, operands in instructions if opcode in place}
    return called <= {operands[1] for opcode, operands in instructions if opcode == _FUNCTION}


def _assemble(original: bytes, dtype: str, instructions: list[Instruction]) -> bytes:
    words = [
        w
        for opcode, operands in instructions
        for w in (len(operands) + 1 << 16 | opcode, *operands)
    ]
    return original[: 4 * _HEADER_WORDS] + np.array(words, dtype).tobytes()


def _is_no_contraction(instruction: Instruction) -> bool:
    return instruction[0] == _DECORATE and instruction[1][1] == _NO_CONTRACTION


def add_no_contraction(module: bytes) -> bytes:
    """`module` with the decoration on each floating-point arithmetic instruction and each `Fma`.

    A second call changes nothing. A truncated or foreign file raises ValueError.
    """
    dtype, instructions = _parse(module)
    glsl, decorated = set(), {i[1][0] for i in instructions if _is_no_contraction(i)}
    new: list[Instruction] = []
    for opcode, operands in instructions:
        if opcode == _EXECUTION_MODE_ID and operands[1] == _FAST_MATH_DEFAULT:
            raise ValueError("this module sets FPFastMathDefault, which rules NoContraction out")
        if opcode == _EXT_INST_IMPORT and np.array(operands[1:], "<u4").tobytes().startswith(
            b"GLSL.std.450"
        ):
            glsl.add(operands[0])
        elif opcode == _GROUP_DECORATE and operands[0] in decorated:
            decorated.update(operands[1:])
        is_fma = opcode == _EXT_INST and operands[2] in glsl and operands[3] == _GLSL_FMA
        if (is_fma or opcode in _ARITHMETIC) and operands[1] not in decorated:
            new.append((_DECORATE, [operands[1], _NO_CONTRACTION]))
    types = next(k for k, (opcode, _) in enumerate(instructions) if opcode not in _PREAMBLE)
    return _assemble(module, dtype, instructions[:types] + new + instructions[types:])


def remove_no_contraction(module: bytes) -> bytes:
    dtype, instructions = _parse(module)
    return _assemble(module, dtype, [i for i in instructions if not _is_no_contraction(i)])
