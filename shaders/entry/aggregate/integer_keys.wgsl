{# The key of an integer is itself for a sum. Otherwise it is an unsigned one that sorts as the integer
   does for a maximum, and the other way round for a minimum. #}
{% set uint, type = "u%d" % job.result.width, bits_type(job.result) %}

const LEAST_KEY = {{ type }}();
const FLIPPED = {{ flipped }};

fn key_of(x: {{ type }}) -> {{ type }} { return x ^ FLIPPED; }

fn value_of(key: {{ type }}) -> {{ type }} { return key ^ FLIPPED; }

fn combined(x: {{ type }}, y: {{ type }}) -> {{ type }} {
{% if job.how == "add" %}
    return {{ uint }}_add(x, y);
{% else %}
    return select(x, y, {{ uint }}_less(x, y));
{% endif %}
}
