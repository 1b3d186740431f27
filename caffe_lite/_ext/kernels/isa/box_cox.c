#include "box_cox.h"

#include "simd/activations.h"

static void transform(const float *x, const float *power, const float *shift, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += VL) {
        vf shifted = v_add(v_load_some(x + i, count - i), v_load_some(shift + i, count - i));
        vf logarithm = v_log(v_max(v_set((float)CL_BOX_COX_FLOOR), shifted)), p = v_load_some(power + i, count - i);
        vf exponent = v_mul(p, logarithm), grown = v_bounded_expm1(v_clip(exponent, -80, 80));
        if (!(v_largest(exponent) <= 80)) grown = v_select(v_less(v_set(80), exponent), v_exp(exponent), grown);
        vf raised = v_div(grown, p);
        v_store_some(y + i, v_select(v_equal(p, v_zero()), logarithm, raised), count - i);
    }
}

const cl_box_cox CL_ISA_NAME(cl_box_cox) = {.transform = transform};
