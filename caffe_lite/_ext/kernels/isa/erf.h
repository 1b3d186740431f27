#ifndef CL_ERF_H
#define CL_ERF_H

#include "exp2.h"
#include "simd/special.h"

/* From a Chebyshev interpolant of erf(x) / x in x^2 on [0, 1], and a fit to log2 erfc(x) in x - 1 on [0, 3] that is
 * weighted by erfc(x). */
CL_INLINE vf v_erf(vf x) {
    static const float near[] = {
        7.87587508e-05f, -0.000801686429f, 0.00518908742f, -0.026854212f, 0.112835947f, -0.376126267f,
        1.12837917f};
    static const float far[] = {
        -0.00165977131f, 0.0130219674f, -0.0591880754f, -1.21651924f, -3.80721235f, -2.66841674f};
    vf z = v_mul(x, x), past = v_min(v_set(3), v_sub(v_abs(x), v_set(1)));
    vf tail = v_odd(x, v_sub(v_set(1), v_bounded_exp2(POLYNOMIAL(past, far))));
    return v_select(v_less(z, v_set(1)), v_mul(x, POLYNOMIAL(z, near)), tail);
}

#endif
