/* Rounds floats to 8 bits by their own largest size, as they come into a product. */
#ifndef CL_ROUNDED_ROWS_H
#define CL_ROUNDED_ROWS_H

#include <float.h>
#include <math.h>

#include "simd/integers.h"

enum { MIDDLE = 128 }; /* the level of zero, before any flip */

/* The step is the largest size / 127, or NaN unless all items are finite. `steps` is the sum of the items in steps. */
typedef struct {
    float step, steps;
} cl_rounded;

/* It writes whole vectors of bytes. */
CL_INLINE cl_rounded round_to_levels(const float *items, int64_t count, int flip, uint8_t *to) {
    vf sizes = v_set(127 * FLT_MIN), doubt = v_zero(), total = v_zero();
    for (int64_t at = 0; at < count; at += VL) {
        vf some = v_load_some(items + at, count - at);
        sizes = v_max(v_abs(some), sizes), doubt = v_fma(some, v_zero(), doubt);
    }
    const float step = v_largest(sizes) / 127;
    for (int64_t at = 0; at < count; at += 4 * VL) {
        vf steps[4];
        CL_UNROLL for (int i = 0; i < 4; i++) {
            int64_t left = count - at - i * VL;
            steps[i] = left > 0 ? v_round(v_div(v_load_some(items + at + i * VL, left), v_set(step))) : v_zero();
            total = v_add(total, steps[i]);
        }
        vi_store(to + at, vi_bytes(steps, (cl_rounding_to_bytes){MIDDLE, 0, 255, flip}));
    }
    return v_sum(doubt) == 0 ? (cl_rounded){step, v_sum(total)} : (cl_rounded){NAN, 0};
}

#endif
