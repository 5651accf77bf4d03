{# One element of a long program, by a loop over a table of steps around one body for each kind of
   operation. Inlining the emulation at every operation would take minutes to compile.

   A step is (result | a << 12 | kind << 24, b | c << 12 | mode << 24, immediate low, high), where
   result, a, b and c are registers. As an operand, register 0 stands for the immediate; as a result,
   it is never read. Kind 0 copies `a`. A jump holds its target in the last word. #}
var registers: array<{{ "vec2<u32>" if wide else "u32" }}, {{ registers }}>;
{% for register, value in preloaded %}
registers[{{ register }}] = {{ value }};
{% endfor %}
// From a literal 0, FXC would try to unroll the loop, which takes seconds.
var position = zero;
while position < {{ length }}u {
    let instruction = steps[position];
    position += 1u;
    let immediate = instruction.{{ "zw" if wide else "z" }};
    let a_register = (instruction.x >> 12u) & 0xfffu;
    let a = select(registers[a_register], immediate, a_register == 0u);
    let b_register = instruction.y & 0xfffu;
    let b = select(registers[b_register], immediate, b_register == 0u);
    let c_register = (instruction.y >> 12u) & 0xfffu;
    let c = select(registers[c_register], immediate, c_register == 0u);
    let mode = {{ "instruction.y >> 24u" if modes | length > 1 else modes[0].name }};
    var result = a;
    switch instruction.x >> 24u {
{% for statement in kinds %}
        case {{ loop.index }}u: { {{ statement }} }
{% endfor %}
        default: {}
    }
    registers[instruction.x & 0xfffu] = result;
}
