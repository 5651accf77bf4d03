{# Reads the packets of operands that are contiguous along the last axis, at any alignment.

   That axis is no shorter than a packet, so a packet lies in one row or in two. For each row, a whole
   packet is read from where its first lane would lie, and the row's own lanes are kept. So reads may
   stray outside the binding, or before it, which WebGPU makes harmless. #}
{% import "entry/elements.wgsl" as elements %}

{# Declares read0, ...: the words of a packet that starts at element `start`, which may be negative.
   Aligned vectors are loaded, then moved down by two words, by one word, and by part of a word. #}
{% macro read(operand) %}
{% set narrow = operand.width < 32 %}
{% set wide = operand.width == 64 %}
{% set words = operand.word_count + narrow %}
{% if wide %}
let first = start * 2u;
{% else %}
let first = u32(i32(start) >> {{ operand.per_word.bit_length() - 1 }}u);
{% endif %}
{% for vector in range((words + 7 - operand.type.words) // 4) %}
let vector{{ vector }} = {{ "words_of" if operand.int64 }}({{ operand.name }}[u32(i32(first) >> 2u) + {{ vector }}u]);
{% endfor %}
{% for word in range(words + 2 - operand.type.words) %}
let even{{ word }} = select({{ loaded(word) }}, {{ loaded(word + 2) }}, (first & 2u) != 0u);
{% endfor %}
{% for word in range(words) %}
{% if wide %}
let read{{ word }} = even{{ word }};
{% else %}
let {{ "loose" if narrow else "read" }}{{ word }} = select(even{{ word }}, even{{ word + 1 }}, (first & 1u) != 0u);
{% endif %}
{% endfor %}
{% if narrow %}
let shift = start % {{ operand.per_word }}u * {{ operand.width }}u;
{% for word in range(operand.word_count) %}
let read{{ word }} = (loose{{ word }} >> shift) | bits_below(loose{{ word + 1 }}, shift);
{% endfor %}
{% endif %}
{% endmacro %}

{% macro loaded(word) %}vector{{ word // 4 }}[{{ word % 4 }}]{% endmacro %}

{# Takes read0, ... into the operand's words, in every lane from `filled` on. #}
{% macro merge(operand) %}
{% set per_word = operand.per_word %}
{% for word in range(operand.word_count) %}
{% set own = operand.name ~ "_word" ~ word %}
{% if per_word > 1 %}
let kept{{ word }} = select(~(0xffffffffu << (filled % {{ per_word }}u * {{ operand.width }}u)), 0xffffffffu, filled >= {{ (word + 1) * per_word }}u);
{{ own }} = select(({{ own }} & kept{{ word }}) | (read{{ word }} & ~kept{{ word }}), read{{ word }}, filled < {{ word * per_word }}u);
{% else %}
{{ own }} = select(read{{ word }}, {{ own }}, filled > {{ word // operand.type.words }}u);
{% endif %}
{% endfor %}
{% endmacro %}

{# Declares `name`_word0, ... of each operand, from the coordinates at0, ... of the first lane. #}
{% macro load(operands, rank) %}
{% set last = rank - 1 %}
{% for operand in operands %}
{% for word in range(operand.word_count) %}
    var {{ operand.name }}_word{{ word }} = 0u;
{% endfor %}
{% endfor %}
{% for axis in range(rank) %}
    var row{{ axis }} = at{{ axis }};
{% endfor %}
    var filled = 0u;
{# The test comes last, since Mesa 22.3 runs the rest of a loop's body after a break. #}
    {{ "loop " if last }}{
{% for operand in operands %}
        {
            let start = params.{{ operand.name }}_offset + {{ elements.offset("row", last, operand.name ~ "_stride") }} + row{{ last }};
{{ (read(operand) ~ merge(operand)) | indent(12, first=True) -}}
{{ "        }" }}
{% endfor %}
{% if last %}
        filled = params.length{{ last }} - row{{ last }};
        row{{ last }} = row{{ last }} - params.length{{ last }};
        {{ elements.advance("row", last) | indent(4) }}
        if filled >= LANES {
            break;
        }
{% endif %}
    }
{% endmacro %}
