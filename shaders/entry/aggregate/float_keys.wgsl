{# The key of a float is an integer that sorts as the float does for a maximum, and as its negative
   does for a minimum. -0 lies below +0, and every NaN has the greatest key. #}
{% set directed = "" if job.how == "max" else "float_negative" %}
const LEAST_KEY = Bits();
const GREATEST_KEY = {{ all_ones }};

fn key_of(x: Bits) -> Bits { return select(float_order({{ directed }}(x)), GREATEST_KEY, float_isnan(x)); }

fn value_of(key: Bits) -> Bits {
    let ordered = select(key ^ GREATEST_KEY, float_negative(key), float_signbit(key));
    return float_canonical({{ directed }}(ordered));
}

fn combined(x: Bits, y: Bits) -> Bits { return select(x, y, bits_less(x, y)); }
