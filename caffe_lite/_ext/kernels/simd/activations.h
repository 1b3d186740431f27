/* Activation functions on vectors. They keep their relative accuracy near zero, and give their limits at infinity. */
#ifndef CL_SIMD_ACTIVATIONS_H
#define CL_SIMD_ACTIVATIONS_H

#include "functions.h"

CL_INLINE vf v_clip(vf x, float low, float high) { return v_min(v_set(high), v_max(v_set(low), x)); }

/* exp(x) - 1, for magnitudes up to 80. */
CL_INLINE vf v_bounded_expm1(vf x) {
    static const float series[] = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1};
    vf n = v_round(v_mul(x, v_set(1.44269504f))), power = v_pow2(n);
    vf r = v_fnma(n, v_set(LN2_LOW), v_fnma(n, v_set(LN2_HIGH), x));
    return v_fma(v_mul(v_polynomial(r, series, 7), r), power, v_sub(power, v_set(1)));
}

CL_INLINE vf v_tanh(vf x) {
    vf e = v_bounded_expm1(v_clip(v_add(x, x), -20, 20));
    return v_div(e, v_add(e, v_set(2)));
}

CL_INLINE vf v_selu(vf x, vf above, vf below) {
    return v_select(v_less(x, v_zero()), v_mul(below, v_bounded_expm1(v_clip(x, -20, 0))), v_mul(above, x));
}

CL_INLINE vf v_softplus(vf x) {
    static const float series[] = {2.0f / 15, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    vf e = v_exp(v_sub(v_zero(), v_abs(x))), s = v_div(e, v_add(e, v_set(2))); /* ln(1 + e) = 2 atanh s */
    return v_fma(v_polynomial(v_mul(s, s), series, 8), s, v_max(v_zero(), x));
}

CL_INLINE vf v_softsign(vf x) {
    x = v_clip(x, -1e30f, 1e30f);
    return v_div(x, v_add(v_set(1), v_abs(x)));
}

/* For a factor of something that is zero by then: minus infinity would make that NaN. */
CL_INLINE vf v_floored(vf x) { return v_max(v_set(-200), x); }

/* x * sigmoid(-negated). */
CL_INLINE vf v_gated(vf x, vf negated) { return v_div(x, v_add(v_set(1), v_exp(negated))); }
CL_INLINE vf v_logistic(vf x) { return v_gated(v_set(1), v_sub(v_zero(), x)); }

CL_INLINE vf v_swish(vf x) { return v_gated(v_floored(x), v_sub(v_zero(), x)); }

CL_INLINE vf v_hard_swish(vf x) {
    return v_mul(v_max(v_set(-3), x), v_clip(v_fma(x, v_set(1.0f / 6), v_set(0.5f)), 0, 1));
}

CL_INLINE vf v_mish(vf x) {
    vf e = v_exp(v_min(v_set(20), x)), n = v_mul(e, v_add(e, v_set(2))); /* tanh ln(1 + e) = n / (n + 2) */
    return v_mul(v_floored(x), v_div(n, v_add(n, v_set(2))));
}

CL_INLINE vf v_fast_gelu(vf x) {
    return v_gated(v_floored(x), v_mul(x, v_fma(v_mul(x, x), v_set(-1.59576912f * 0.044715f), v_set(-1.59576912f))));
}

/* The normal distribution's tail beyond |x| is t * exp(P(t) - x * x / 2) / 2, a Chebyshev fit good to 1.2e-7. */
CL_INLINE vf v_gelu_t(vf x) { return v_div(v_set(1), v_fma(v_abs(x), v_set(0.353553391f), v_set(1))); }

CL_INLINE vf v_gelu_exponent(vf x, vf t) {
    static const float fit[] = {0.17087277f,  -0.82215223f, 1.48851587f, -1.13520398f, 0.27886807f,
                                -0.18628806f, 0.09678418f,  0.37409196f, 1.00002368f,  -1.26551223f};
    return v_fnma(v_mul(x, v_set(0.5f)), x, v_polynomial(t, fit, 10));
}

CL_INLINE vf v_gelu_from(vf x, vf t, vf power) {
    vf tail = v_mul(v_mul(t, v_set(0.5f)), power);
    return v_mul(v_floored(x), v_select(v_less(x, v_zero()), tail, v_sub(v_set(1), tail)));
}

CL_INLINE vf v_gelu(vf x) {
    vf t = v_gelu_t(x);
    return v_gelu_from(x, t, v_exp(v_gelu_exponent(x, t)));
}

#endif
