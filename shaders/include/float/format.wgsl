//! The types and constants that tell the formats apart.
//!
//! Bits holds a float's bit pattern. A 16-bit format lies in its low half, with zeros above. Wide
//! holds the product of two significands. Double is a hardware float in which that product is exact.
//! Float and the Native types are the adapter's own, and serve float32 and float64 only.

{% if f.width == 16 %}
alias Bits = u32;
alias Wide = u32;
alias Double = f32;
{% elif f.width == 32 %}
alias Bits = u32;
alias Wide = vec2<u32>;
alias Double = f64;
{% else %}
alias Bits = vec2<u32>;
alias Wide = vec4<u32>;
{% endif %}
alias Float = {{ f.suffix }};
alias NativeInt = i{{ f.width }};
alias NativeUint = u{{ f.width }};

// The bits of the significand, with the hidden one.
const PRECISION = {{ f.precision }}u;
const EXPONENT_BITS = {{ f.exponent_bits }}u;
const FRACTION_BITS = PRECISION - 1u;
const MAX_FIELD = (1u << EXPONENT_BITS) - 1u;
const BIAS = MAX_FIELD >> 1u;

// Where the exponent field starts in the top word.
const FIELD_SHIFT = FRACTION_BITS % 32u;

//! Each of these is the top word of a number whose other word, if it has one, is 0.
const MIN_NORMAL = 1u << FIELD_SHIFT;
const ONE = BIAS << FIELD_SHIFT;
const INFINITY = MAX_FIELD << FIELD_SHIFT;
const NAN = INFINITY | (MIN_NORMAL >> 1u);
const SIGN = MIN_NORMAL << EXPONENT_BITS;
