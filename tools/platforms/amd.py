"""Builds gpufma's shaders with Mesa's compiler for an RDNA 2 card. None of them runs there."""

import re

from . import dispatched, naga, radv
from .verdict import conclude

_FAMILY = "navi21"
# Scratch memory is no sign of a spill: an array that is indexed at run time lives there.
_SPILLS = ("Spilled VGPRs", "Spilled SGPRs")


def _crowded_shader(index):
    """More live values than the card has registers. `index` decides of which kind they are."""
    count = 400
    loads = "".join(f"var v{k} = given[{index} + {k}];" for k in range(count))
    steps = "".join(f"v{k} = v{k} * v{(k + 1) % count} + n;" for k in range(count))
    return f"""
        @group(0) @binding(1) var<storage, read> given: array<u32>;
        @group(0) @binding(2) var<storage, read_write> made: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
            {loads}
            for (var n = 0u; n < given[0]; n++) {{ {steps} }}
            made[id.x] = v0;
        }}"""


def _describe(number, shader):
    buffers = re.findall(r"var<storage.*> (\w+: .*);", str(shader))
    return f"shader {number} ({', '.join(buffers)})"


def main():
    naga.require()
    ((shaders, failures),) = dispatched.on_adapters_with(
        {"shader-f16", "shader-f64", "shader-int64"}
    )
    compiler = radv.Compiler(_FAMILY)

    def statistics(shader):
        return compiler.statistics(naga.translate(shader, naga.SPIRV))

    for kind, index in zip(_SPILLS, ("id.x", "0")):
        if not statistics(_crowded_shader(index))[kind]:
            failures.append(f"this Mesa reports no {kind} even for a shader that must have them")
    built = list(map(statistics, shaders))
    for number, (shader, found) in enumerate(zip(shaders, built)):
        failures += [
            f"{_describe(number, shader)} has {found[kind]} {kind}"
            for kind in _SPILLS
            if found[kind]
        ]
    summary = (
        f"{len(built)} shaders built for {_FAMILY}, with at most "
        f"{max(found['VGPRs'] for found in built)} VGPRs and "
        f"{max(found['Scratch size'] for found in built):,} bytes of scratch for a wave"
    )
    conclude("amd", summary, failures)


if __name__ == "__main__":
    main()
