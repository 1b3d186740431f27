// Arithmetic on two tensors of float64, integers or bools.
#include "elementwise.cuh"

// Dividing the lowest integer by -1 wraps, as the other functions do.
template <class T> DEVICE T quotient(T a, T b, Check check) {
    if (b == 0) return check.fail(), 0;
    return b == -1 ? (T)(0 - (u64)a) : a / b;
}

// The binding has refused a divisor of 0.
template <class T> DEVICE T modulo(T a, T b, bool floored) {
    const T rest = b == -1 ? 0 : a % b;
    return floored && rest && (rest ^ b) < 0 ? rest + b : rest;
}

#define NUMBERS(dtype, T)                       \
    BINARY(add_##dtype, T, T, a + b)            \
    BINARY(sub_##dtype, T, T, a - b)            \
    BINARY(mul_##dtype, T, T, a * b)            \
    BINARY(max_##dtype, T, T, larger(a, b))     \
    BINARY(min_##dtype, T, T, smaller(a, b))
#define BITS(dtype, T)                          \
    BINARY(and_##dtype, T, T, a & b)            \
    BINARY(or_##dtype, T, T, a | b)             \
    BINARY(xor_##dtype, T, T, a ^ b)
#define INTEGERS(dtype, T)                                  \
    NUMBERS(dtype, T) BITS(dtype, T)                        \
    BINARY(div_##dtype, T, T, quotient(a, b, check))        \
    BINARY(mod_##dtype, T, T, modulo(a, b, false))          \
    BINARY(floor_mod_##dtype, T, T, modulo(a, b, true))

NUMBERS(float64, double)
BINARY(div_float64, double, double, a / b)
BINARY(pow_float64, double, double, pow(a, b))
INTEGERS(int32, int)
INTEGERS(int64, i64)
BITS(bool, u8)
