{# Reads the packets of operands that are contiguous along the last axis, at any alignment.

   A packet lies in one row, or in two. For each, a whole packet is read from where its first lane
   would lie in that row, and the row's own lanes are kept. So reads may stray outside the binding,
   which WebGPU makes harmless. #}
{% import "entry/elements.wgsl" as elements %}

{# Declares `name`_read0, ...: the words of a packet that starts at `name`_start. #}
{% macro read(x) %}
{% set narrow = x.width < 32 %}
{% set words = x.word_count + narrow %}
        let {{ x.name }}_first = {{ "%s_start * 2u" % x.name if x.width == 64 else "u32(i32(%s_start) >> %du)" % (x.name, x.per_word.bit_length() - 1) }};
{% for k in range(-(-(words + 4 - x.type.words) // 4)) %}
        let {{ x.name }}_vector{{ k }} = {{ "words_of" if x.int64 }}({{ x.name }}[u32(i32({{ x.name }}_first) >> 2u) + {{ k }}u]);
{% endfor %}
{% for k in range(words + 2 - x.type.words) %}
        let {{ x.name }}_even{{ k }} = select({{ x.name }}_vector{{ k // 4 }}[{{ k % 4 }}], {{ x.name }}_vector{{ (k + 2) // 4 }}[{{ (k + 2) % 4 }}], ({{ x.name }}_first & 2u) != 0u);
{% endfor %}
{% for k in range(words) %}
        let {{ x.name }}_{{ "loose" if narrow else "read" }}{{ k }} = {{ "%s_even%d" % (x.name, k) if x.width == 64 else "select(%s_even%d, %s_even%d, (%s_first & 1u) != 0u)" % (x.name, k, x.name, k + 1, x.name) }};
{% endfor %}
{% if narrow %}
        let {{ x.name }}_shift = {{ x.name }}_start % {{ x.per_word }}u * {{ x.width }}u;
{% for k in range(x.word_count) %}
        let {{ x.name }}_read{{ k }} = ({{ x.name }}_loose{{ k }} >> {{ x.name }}_shift) | bits_below({{ x.name }}_loose{{ k + 1 }}, {{ x.name }}_shift);
{% endfor %}
{% endif %}
{% endmacro %}

{# Declares `name`_word0, ... of each operand, from the coordinates at0, ... of the first lane. #}
{% macro load(operands, rank, lanes) %}
{% set last = rank - 1 %}
{% for x in operands %}
{% for k in range(x.word_count) %}
    var {{ x.name }}_word{{ k }} = 0u;
{% endfor %}
{% endfor %}
{% for axis in range(rank) %}
    var row{{ axis }} = at{{ axis }};
{% endfor %}
    var filled = 0u;
{# The test comes last, since Mesa 22.3 runs the rest of a loop's body after a break. #}
    {{ "loop " if last }}{
{% for x in operands %}
        let {{ x.name }}_start = params.{{ x.name }}_offset + {{ elements.offset("row", last, x.name ~ "_stride") }} + row{{ last }};
{{ read(x) -}}
{% for k in range(x.word_count) %}
{% if x.width < 32 %}
        let {{ x.name }}_kept{{ k }} = select(~(0xffffffffu << (filled % {{ x.per_word }}u * {{ x.width }}u)), 0xffffffffu, filled >= {{ (k + 1) * x.per_word }}u);
        {{ x.name }}_word{{ k }} = select(({{ x.name }}_word{{ k }} & {{ x.name }}_kept{{ k }}) | ({{ x.name }}_read{{ k }} & ~{{ x.name }}_kept{{ k }}), {{ x.name }}_read{{ k }}, filled < {{ k * x.per_word }}u);
{% else %}
        {{ x.name }}_word{{ k }} = select({{ x.name }}_read{{ k }}, {{ x.name }}_word{{ k }}, filled > {{ k // x.type.words }}u);
{% endif %}
{% endfor %}
{% endfor %}
{% if last %}
        filled = params.length{{ last }} - row{{ last }};
        row{{ last }} = row{{ last }} - params.length{{ last }};
        row{{ last - 1 }} += 1u;
{% for axis in range(last - 1, 0, -1) %}
        row{{ axis - 1 }} += u32(row{{ axis }} == params.length{{ axis }});
        row{{ axis }} = select(row{{ axis }}, 0u, row{{ axis }} == params.length{{ axis }});
{% endfor %}
        if filled >= {{ lanes }}u {
            break;
        }
{% endif %}
    }
{% endmacro %}
