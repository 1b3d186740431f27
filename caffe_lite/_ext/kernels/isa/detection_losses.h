/* The losses of detection.h. Callers pass a few thousand items at most, so a float32 sum in each lane is enough. */
#ifndef CL_DETECTION_LOSSES_H
#define CL_DETECTION_LOSSES_H

#include <float.h>

#include "detection.h"
#include "simd/activations.h"

/* With p the probability that a logit gives its right answer: the weighted -(1 - p)^gamma ln p, or its slope. */
CL_INLINE vf focal_term(const cl_focus *focus, vf x, vf labels, int slope) {
    vmask hit = v_equal(labels, v_set(focus->target));
    vf right = v_select(hit, x, v_sub(v_zero(), x)), tail = v_softplus(v_sub(v_zero(), v_abs(x)));
    vf surprise = v_add(tail, v_max(v_zero(), v_sub(v_zero(), right))); /* -ln p */
    vf doubt = v_add(tail, v_clip(right, 0, FLT_MAX));                  /* -ln(1 - p) */
    vf focused = v_exp(v_mul(doubt, v_set(-focus->gamma))), term;
    if (slope) {
        vf p_surprise = v_mul(v_logistic(right), v_min(v_set(FLT_MAX), surprise));
        term = v_fma(p_surprise, v_set(focus->gamma), v_logistic(v_sub(v_zero(), right)));
    } else {
        term = surprise;
    }
    term = v_mul(v_mul(term, focused), v_select(hit, v_set(slope ? -focus->hit : focus->hit), v_set(focus->miss)));
    return v_select(v_less(labels, v_zero()), v_zero(), term);
}

static double focal(const cl_focus *given, const float *x, const float *labels, float *dx, int64_t count) {
    const cl_focus focus = *given;
    vf sum = v_zero();
    for (int64_t i = 0; i < count; i += VL) {
        int64_t left = count - i;
        vf logits = v_load_some(x + i, left), kinds = v_load_some(labels + i, left);
        if (left < VL) kinds = v_select(v_less(v_lane_numbers(), v_set((float)left)), kinds, v_set(-1));
        if (dx) v_store_some(dx + i, focal_term(&focus, logits, kinds, 1), left);
        else sum = v_add(sum, focal_term(&focus, logits, kinds, 0));
    }
    return v_sum(sum);
}

static double huber(const float *x, const float *y, const float *inside, const float *outside, float beta,
                    float factor, float *dx, int64_t count) {
    vf sum = v_zero();
    for (int64_t i = 0; i < count; i += VL) {
        int64_t left = count - i;
        vf inner = inside ? v_load_some(inside + i, left) : v_set(1);
        vf outer = outside ? v_mul(v_load_some(outside + i, left), v_set(factor)) : v_set(factor);
        vf error = v_mul(inner, v_sub(v_load_some(x + i, left), v_load_some(y + i, left)));
        vf near = v_clip(error, -beta, beta), slope = v_div(near, v_set(beta));
        if (dx) v_store_some(dx + i, v_mul(v_mul(outer, inner), slope), left);
        else sum = v_fma(outer, v_mul(slope, v_fnma(near, v_set(0.5f), error)), sum);
    }
    return v_sum(sum);
}

#endif
