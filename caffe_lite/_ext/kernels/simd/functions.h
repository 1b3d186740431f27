/* Elementary functions on vectors, accurate to a few units in the last place. */
#ifndef CL_SIMD_FUNCTIONS_H
#define CL_SIMD_FUNCTIONS_H

#include <math.h>

#include "simd.h"

/* ln 2, split so that a small whole multiple of the first part is exact. */
#define LN2_HIGH 0.693359375f
#define LN2_LOW -2.12194440e-4f

/* The coefficients start with the highest power's. */
CL_INLINE vf v_polynomial(vf x, const float *coefficients, int count) {
    vf result = v_set(coefficients[0]);
    CL_UNROLL for (int i = 1; i < count; i++) result = v_fma(result, x, v_set(coefficients[i]));
    return result;
}

CL_INLINE vf v_exp(vf x) {
    x = v_min(v_set(89), v_max(v_set(-104), x));
#ifdef V_SCALES
    static const float sixteenths[16] = { /* of an octave */
        1,          1.0442737f, 1.0905077f, 1.1387886f, 1.1892071f, 1.2418578f, 1.2968396f, 1.3542556f,
        1.4142135f, 1.4768262f, 1.5422108f, 1.6104903f, 1.6817929f, 1.7562522f, 1.8340081f, 1.9152066f};
    vf steps = v_fma(x, v_set(1.44269504f), v_set(0x1.8p19f)), n = v_sub(steps, v_set(0x1.8p19f));
    vf r = v_fnma(n, v_set(LN2_LOW), v_fnma(n, v_set(LN2_HIGH), x)), power = v_look_up(sixteenths, steps);
    vf series = v_fma(v_fma(r, v_set(1.0f / 6), v_set(0.5f)), r, v_set(1));
    return v_times_pow2(v_fma(v_mul(power, r), series, power), n);
#else
    vf n = v_round(v_mul(x, v_set(1.44269504f)));
    vf r = v_fnma(n, v_set(LN2_LOW), v_fnma(n, v_set(LN2_HIGH), x));
    vf series = v_fma(r, v_set(1.0f / 5040), v_set(1.0f / 720));
    series = v_fma(series, r, v_set(1.0f / 120));
    series = v_fma(series, r, v_set(1.0f / 24));
    series = v_fma(series, r, v_set(1.0f / 6));
    series = v_fma(series, r, v_set(0.5f));
    series = v_fma(series, r, v_set(1));
    series = v_fma(series, r, v_set(1));
    vf half = v_round(v_mul(n, v_set(0.5f))); /* two factors reach both infinity and the denormals */
    return v_mul(v_mul(series, v_pow2(half)), v_pow2(v_sub(n, half)));
#endif
}

CL_INLINE vf v_log(vf x) {
    vmask tiny = v_less(x, v_set(1.17549435e-38f));
    vf normal = v_select(tiny, v_mul(x, v_set(8388608)), x);
    vf m = v_mantissa(normal), n = v_sub(v_exponent(normal), v_select(tiny, v_set(23), v_zero()));
    vmask high = v_less(v_set(1.41421356f), m);
    m = v_select(high, v_mul(m, v_set(0.5f)), m);
    n = v_select(high, v_add(n, v_set(1)), n);
    vf s = v_div(v_sub(m, v_set(1)), v_add(m, v_set(1))), s2 = v_mul(s, s); /* ln m = 2 atanh s */
    vf series = v_fma(s2, v_set(2.0f / 9), v_set(2.0f / 7));
    series = v_fma(series, s2, v_set(2.0f / 5));
    series = v_fma(series, s2, v_set(2.0f / 3));
    series = v_fma(series, s2, v_set(2));
    vf result = v_fma(n, v_set(LN2_HIGH), v_fma(series, s, v_mul(n, v_set(LN2_LOW))));
    result = v_select(v_less(x, v_set(INFINITY)), result, x);
    result = v_select(v_equal(x, v_zero()), v_set(-INFINITY), result);
    return v_select(v_less(x, v_zero()), v_set(NAN), result);
}

#endif
