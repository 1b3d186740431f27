#ifndef CL_EXP2_H
#define CL_EXP2_H

#include "simd/functions.h"

/* 2 to a power from -126 to 127, within 2e-7. With V_SCALES, to any finite power. */
CL_INLINE vf v_bounded_exp2(vf power) {
    static const float fit[] = {1.3276472e-3f, 9.6755413e-3f, 5.5507133e-2f, 0.24022120f, 0.69314697f, 1.00000007f};
    vf whole = v_round(power), rest = v_polynomial(v_sub(power, whole), fit, 6);
#ifdef V_SCALES
    return v_times_pow2(rest, whole);
#else
    return v_mul(rest, v_pow2(whole));
#endif
}

#endif
