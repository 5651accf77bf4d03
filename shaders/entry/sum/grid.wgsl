{# The grid on which exact sums lie, and the two forms that a sum takes. All arithmetic is in u32.

   A term is an integer at a position on the grid, whose position 0 is worth 2^UNIT. A sum is either
   a window of a few words, or a row of signed 16-bit digits that spans the whole grid. Neither loses
   a bit. `Grid` in codegen/sum_shader.py derives the constants. #}
const UNIT: i32 = {{ grid.unit }};
const ORIGIN: i32 = {{ grid.origin }};
const MARGIN: i32 = {{ margin }};
const DIGITS: i32 = {{ grid.digits }};
const WINDOW_WORDS: i32 = {{ grid.window_words }};

// A row of `totals` holds its digits, and then its flags.
const FLAGS_SLOT = u32(DIGITS);
const ROW_SLOTS = FLAGS_SLOT + 1u;

// The flags say which special terms, and which signs, a sum has met.
{% for name, flag in flags.items() %}
const MET_{{ name }} = {{ flag }}u;
{% endfor %}

// A two's complement integer, low word first, whose last bit stands at position `base`.
struct Window {
    words: array<u32, WINDOW_WORDS>,
    base: i32,
    flags: u32,
}
