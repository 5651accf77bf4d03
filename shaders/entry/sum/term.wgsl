{# A term is one factor, or the exact product of two. The generic names are those of the working
   format. An infinity or NaN has a position on the grid too, and its flag overrules its digits. #}
const FACTOR_BITS = PRECISION + {{ grid.pad }}u;
const WORKING_BIAS = i32(BIAS);
const TERM_WORDS: i32 = {{ grid.term_words }};

struct Factor {
    significand: Bits,
    position: i32,
    zero: bool,
    negative: bool,
    // It is below 0 for a finite number, 0 for an infinity, and above 0 for NaN.
    excess: i32,
}

struct Term {
    magnitude: array<u32, TERM_WORDS>,
    position: i32,
    zero: bool,
    negative: bool,
    excess: i32,
}

{% set words %}{% for k in range(grid.term_words) %}magnitude{{ [k] if grid.term_words > 1 }}, {% endfor %}{% endset %}
{% if grid.products %}
fn product_term(x: Factor, y: Factor) -> Term {
    let magnitude = wide_product(x.significand, y.significand);
    let position = x.position + y.position + ORIGIN;
    let zero = x.zero | y.zero;
    return Term(array({{ words }}), position, zero, x.negative != y.negative, max(x.excess, y.excess));
}

fn single_term(x: Factor) -> Term { return product_term(x, factor_{{ grid.working.suffix }}({{ one }})); }
{% else %}
fn single_term(x: Factor) -> Term {
    let magnitude = x.significand;
    return Term(array({{ words }}), x.position + ORIGIN, x.zero, x.negative, x.excess);
}
{% endif %}

// A term's magnitude, shifted left by 0 to 31.
fn spread(term: Term, shift: u32) -> array<u32, TERM_WORDS + 1> {
    return array(
        term.magnitude[0] << shift,
{% for k in range(1, grid.term_words) %}
        (term.magnitude[{{ k }}] << shift) | bits_above(term.magnitude[{{ k - 1 }}], shift),
{% endfor %}
        bits_above(term.magnitude[TERM_WORDS - 1], shift),
    );
}
