{# One element of a long program, by a loop over a table of steps around one body for each kind of
   operation. Inlining the emulation at every operation would take minutes to compile.

   A step is (result | a << 12 | kind << 24, b | c << 12 | mode << 24, immediate low, high). #}
{% set R = "vec2<u32>" if wide else "u32" %}
var registers: array<{{ R }}, {{ registers }}>;
{% for register, value in preloaded %}
registers[{{ register }}] = {{ value }};
{% endfor %}
// From a literal 0, FXC would try to unroll the loop, which takes seconds.
var position = zero;
while position < {{ length }}u {
    let instruction = steps[position];
    position += 1u;
    let immediate = instruction.{{ "zw" if wide else "z" }};
{% for name, field in [("a", "(instruction.x >> 12u) & 0xfffu"), ("b", "instruction.y & 0xfffu"), ("c", "(instruction.y >> 12u) & 0xfffu")] %}
    let {{ name }}_register = {{ field }};
    let {{ name }} = select(registers[{{ name }}_register], immediate, {{ name }}_register == 0u);
{% endfor %}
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
