/* The less common functions on vectors, accurate to a few units in the last place. */
#ifndef CL_SIMD_SPECIAL_H
#define CL_SIMD_SPECIAL_H

#include "functions.h"

#define HALF_PI 1.57079633f

#define POLYNOMIAL(x, coefficients) v_polynomial(x, coefficients, sizeof coefficients / sizeof(float))

CL_INLINE vf v_negate(vf x) { return v_mul(x, v_set(-1)); }
/* An odd function of x, from its value at |x|. */
CL_INLINE vf v_odd(vf x, vf y) { return v_select(v_less(x, v_zero()), v_negate(y), y); }

/* Of any magnitude, with ties to even: adding a number that leaves no bits for a fraction rounds so. */
CL_INLINE vf v_nearest(vf x) {
    vf whole = v_set(8388608), shift = v_odd(x, whole), near = v_sub(v_add(x, shift), shift);
    return v_select(v_less(v_abs(x), whole), near, x);
}

CL_INLINE vf v_floor(vf x) {
    vf near = v_nearest(x);
    return v_select(v_less(x, near), v_sub(near, v_set(1)), v_select(v_equal(x, near), x, near));
}

CL_INLINE vf v_cbrt(vf x) {
    vf a = v_abs(x), third = v_set(1.0f / 3), guess = v_exp(v_mul(v_log(a), third));
    vf root = v_fma(v_sub(v_div(a, v_mul(guess, guess)), guess), third, guess);
    return v_select(v_equal(root, root), v_odd(x, root), x); /* the step is NaN at zero and infinity */
}

/* ln(1 + x): the second term makes up for the rounding of the sum. */
CL_INLINE vf v_log1p(vf x) {
    vf sum = v_add(x, v_set(1)), lost = v_div(v_sub(x, v_sub(sum, v_set(1))), sum);
    return v_add(v_log(sum), v_select(v_equal(lost, lost), lost, v_zero()));
}

CL_INLINE vf v_logit(vf x) { return v_log(v_div(x, v_sub(v_set(1), x))); }

/* (e^|x| + sign * e^-|x|) / 2, which overflows only where the result does. */
CL_INLINE vf v_hyperbolic(vf x, float sign) {
    vf root = v_exp(v_mul(v_abs(x), v_set(0.5f))), half = v_mul(v_mul(root, v_set(0.5f)), root);
    return v_add(half, v_div(v_set(sign / 4), half));
}

CL_INLINE vf v_sinh(vf x) {
    static const float series[] = {1.0f / 362880, 1.0f / 5040, 1.0f / 120, 1.0f / 6, 1};
    vf z = v_mul(x, x);
    return v_select(v_less(z, v_set(1)), v_mul(x, POLYNOMIAL(z, series)), v_odd(x, v_hyperbolic(x, -1)));
}

/* The angle of the point (x, y) in the first quadrant, measured from the nearest multiple of pi / 4. */
CL_INLINE vf v_angle(vf y, vf x) {
    static const float series[] = {
        1.0f / 17, -1.0f / 15, 1.0f / 13, -1.0f / 11, 1.0f / 9, -1.0f / 7, 1.0f / 5, -1.0f / 3, 1};
    vmask steep = v_less(v_mul(x, v_set(2.41421356f)), y), flat = v_less(y, v_mul(x, v_set(0.41421356f)));
    vf rise = v_select(flat, y, v_select(steep, v_negate(x), v_sub(y, x)));
    vf t = v_div(rise, v_select(flat, x, v_select(steep, y, v_add(y, x))));
    vf base = v_select(flat, v_zero(), v_select(steep, v_set(HALF_PI), v_set(HALF_PI / 2)));
    return v_fma(t, POLYNOMIAL(v_mul(t, t), series), base);
}

CL_INLINE vf v_atan(vf x) { return v_odd(x, v_angle(v_abs(x), v_set(1))); }
CL_INLINE vf v_other_leg(vf x) { return v_sqrt(v_mul(v_sub(v_set(1), x), v_add(v_set(1), x))); }
CL_INLINE vf v_asin(vf x) { return v_odd(x, v_angle(v_abs(x), v_other_leg(x))); }
CL_INLINE vf v_acos(vf x) {
    vf angle = v_angle(v_other_leg(x), v_abs(x));
    return v_select(v_less(x, v_zero()), v_sub(v_set(2 * HALF_PI), angle), angle);
}

/* sin(x + quarters * pi / 2) for |x| up to 8192. pi / 2 is in parts whose multiples are then exact. */
CL_INLINE vf v_shifted_sin(vf x, float quarters) {
    static const float sine[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1};
    static const float cosine[] = {1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1};
    vf n = v_round(v_mul(x, v_set(1 / HALF_PI)));
    vf r = v_fnma(n, v_set(4.837512969970703e-4f), v_fnma(n, v_set(1.5703125f), x));
    r = v_fnma(n, v_set(2.56334415e-12f), v_fnma(n, v_set(7.549533620476723e-8f), r));
    vf z = v_mul(r, r), turn = v_add(n, v_set(quarters));
    vf quadrant = v_fnma(v_round(v_fma(turn, v_set(0.25f), v_set(-0.125f))), v_set(4), turn); /* -1 to 2 */
    vmask odd = v_equal(v_abs(quadrant), v_set(1));
    vf factor = v_select(odd, quadrant, v_mul(r, v_sub(v_set(1), quadrant)));
    return v_mul(factor, v_select(odd, POLYNOMIAL(z, cosine), POLYNOMIAL(z, sine)));
}

/* x less its whole turns, which MinGW's C library gets wrong for a large x. 1 / (2 pi) is in parts of 28 bits, whose
 * products with a float are exact. */
static inline double within_a_turn(float x) {
    static const double parts[] = {0x28be60dp-28, 0xb939105p-56, 0x4a7f09dp-84, 0x5f47d4dp-112,
                                   0x377036dp-140, 0x8a5664fp-168, 0x10e4107p-196};
    double turns = 0;
    for (int i = 0; i < 7; i++) {
        turns += x * parts[i] - rint(x * parts[i]);
        turns -= rint(turns);
    }
    return turns * 6.283185307179586;
}

/* y, but for the lanes where x is too large for v_shifted_sin: those go to the C library. */
CL_INLINE vf v_mend_large(vf x, vf y, double (*function)(double)) {
    float from[VL], to[VL];
    if (v_sum(v_select(v_less(v_set(8192), v_abs(x)), v_set(1), v_zero())) == 0) return y;
    v_store(from, x), v_store(to, y);
    for (int i = 0; i < VL; i++)
        if (fabsf(from[i]) > 8192) to[i] = (float)function(within_a_turn(from[i]));
    return v_load(to);
}

CL_INLINE vf v_sin(vf x) { return v_mend_large(x, v_shifted_sin(x, 0), sin); }
CL_INLINE vf v_cos(vf x) { return v_mend_large(x, v_shifted_sin(x, 1), cos); }
CL_INLINE vf v_tan(vf x) { return v_mend_large(x, v_div(v_shifted_sin(x, 0), v_shifted_sin(x, 1)), tan); }

#endif
