{# What the entry points share: their uniform, their status word, and access to single elements.

   Storage buffers are arrays of words. An element of 8 bytes is two words, the low one first, and
   narrower elements fill a word from its low end. Indices count elements, and are below 2**32. #}

{% macro load(buffer, type, index) -%}
{% if type.itemsize == 8 -%}
vec2({{ buffer }}[2u * ({{ index }})], {{ buffer }}[2u * ({{ index }}) + 1u])
{%- elif type.itemsize == 4 -%}
{{ buffer }}[{{ index }}]
{%- else -%}
{% set per_word, width = 4 // type.itemsize, 8 * type.itemsize -%}
(({{ buffer }}[({{ index }}) / {{ per_word }}u] >> (({{ index }}) % {{ per_word }}u * {{ width }}u)) & {{ (2 ** width - 1) | hex }})
{%- endif %}
{%- endmacro %}

{# Invocations share words where elements are narrower. #}
{% macro word(type) %}{{ "atomic<u32>" if type.itemsize < 4 else "u32" }}{% endmacro %}

{% macro store(buffer, type, index, value) -%}
{% if type.itemsize == 8 -%}
{{ buffer }}[2u * {{ index }}] = {{ value }}.x;
    {{ buffer }}[2u * {{ index }} + 1u] = {{ value }}.y;
{%- elif type.itemsize == 4 -%}
{{ buffer }}[{{ index }}] = {{ value }};
{%- else -%}
{% set per_word, width = 4 // type.itemsize, 8 * type.itemsize -%}
let shift = {{ index }} % {{ per_word }}u * {{ width }}u;
    atomicAnd(&{{ buffer }}[{{ index }} / {{ per_word }}u], ~({{ (2 ** width - 1) | hex }} << shift));
    atomicOr(&{{ buffer }}[{{ index }} / {{ per_word }}u], {{ value }} << shift);
{%- endif %}
{%- endmacro %}

{# Declares `name`0, `name`1, ...: the C-order coordinates of `index`, from params.length1, ... #}
{% macro coordinates(name, index, rank, lengths="length") -%}
var {{ name }}_rest = {{ index }};
{% for axis in range(rank - 1, 0, -1) %}
    let {{ name }}_outer{{ axis }} = {{ name }}_rest / params.{{ lengths }}{{ axis }};
    var {{ name }}{{ axis }} = {{ name }}_rest - {{ name }}_outer{{ axis }} * params.{{ lengths }}{{ axis }};
    {{ name }}_rest = {{ name }}_outer{{ axis }};
{% endfor %}
    var {{ name }}0 = {{ name }}_rest;
{%- endmacro %}

{# Steps the coordinates `name`0, `name`1, ... on to the next in C order. `name`0 does not wrap. #}
{% macro advance(name, rank) -%}
{{ name }}{{ rank - 1 }} += 1u;
{%- for axis in range(rank - 1, 0, -1) +%}
    {{ name }}{{ axis - 1 }} += u32({{ name }}{{ axis }} == params.length{{ axis }});
    {{ name }}{{ axis }} = select({{ name }}{{ axis }}, 0u, {{ name }}{{ axis }} == params.length{{ axis }});
{%- endfor %}
{%- endmacro %}

{# Strides may be negative; the sum wraps to the right element. #}
{% macro offset(name, rank, strides) -%}
{% for axis in range(rank) %}{{ name }}{{ axis }} * params.{{ strides }}{{ axis }}{{ " + " if not loop.last }}{% else %}0u{% endfor %}
{%- endmacro %}

{% macro parameters(names) -%}
struct Params {
{% for name in names %}
    {{ name }}: u32,
{% endfor %}
}

@group(0) @binding(0) var<uniform> params: Params;
{%- endmacro %}

{% macro storage(bindings, first=1) -%}
{% for binding in bindings %}
@group(0) @binding({{ first + loop.index0 }}) var<storage, {{ "read_write" if binding.writable else "read" }}> {{ binding.name }}: array<{{ binding.element }}>;
{% endfor %}
{{ status(first + bindings | length) }}
{%- endmacro %}

{# The status word, which is bound after a shader's own buffers. #}
{% macro status(binding) -%}
struct Status {
    done: atomic<u32>,
    copied: u32,
    signals: atomic<u32>,
}

@group(0) @binding({{ binding }}) var<storage, read_write> status: Status;
{%- endmacro %}

{# The first statement of an entry point. Mesa 22.3 pays least for an atomic in an untaken branch. #}
{% macro count_dispatch() -%}
if id.x == 0u {
        atomicAdd(&status.done, 1u);
    }
{%- endmacro %}
