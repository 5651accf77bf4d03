//! ORs with a run-time zero, which keep a compiler from fusing, reordering or folding float arithmetic.
//! They are left out of a shader that is decorated with NoContraction instead.

// Hides the origin of a bit pattern from the compiler, constants included.
fn float_opaque(x: Bits) -> Bits {
    return x{% if barriers %} | Bits(runtime_zero){% endif %};
}

// Hides the origin of an integer from the compiler, constants included.
fn float_hidden(x: NativeInt) -> NativeInt {
    return x{% if barriers %} | NativeInt(runtime_zero){% endif %};
}

// Makes the compiler round x before it is used.
fn float_barrier(x: Float) -> Float {
{% if barriers %}
    return bitcast<Float>(bitcast<NativeUint>(x) | NativeUint(runtime_zero));
{% else %}
    return x;
{% endif %}
}
