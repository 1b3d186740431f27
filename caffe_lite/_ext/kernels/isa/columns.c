#include "columns.h"

#include "simd/activations.h"

/* Compares every bound with every value. */
static void scan(const float *bounds, int64_t size, const float *x, int32_t *counts) {
    enum { VECTORS = CL_BAND / VL };
    vf values[VECTORS], found[VECTORS];
    float results[CL_BAND];
    CL_UNROLL for (int k = 0; k < VECTORS; k++) values[k] = v_load(x + k * VL), found[k] = v_zero();
    for (int64_t i = 0; i < size; i++) {
        vf bound = v_set(bounds[i]);
        CL_UNROLL for (int k = 0; k < VECTORS; k++)
            found[k] = v_add(found[k], v_select(v_less(bound, values[k]), v_set(1), v_zero()));
    }
    CL_UNROLL for (int k = 0; k < VECTORS; k++) v_store(results + k * VL, found[k]);
    for (int i = 0; i < CL_BAND; i++) counts[i] = (int32_t)results[i];
}

/* Binary searches without branches, interleaved to hide each one's latency. */
static void bisect(const float *bounds, int64_t size, const float *x, int32_t *counts) {
    enum { WAYS = 8 };
    for (int first = 0; first < CL_BAND; first += WAYS) {
        int64_t found[WAYS] = {0};
        for (int64_t left = size + 1; left > 1; left -= left / 2) {
            int64_t half = left / 2;
            CL_UNROLL for (int k = 0; k < WAYS; k++)
                found[k] += half & -(int64_t)(bounds[found[k] + half - 1] < x[first + k]);
        }
        CL_UNROLL for (int k = 0; k < WAYS; k++) counts[first + k] = (int32_t)found[k];
    }
}

static void count_below(const float *bounds, int64_t size, const float *x, int32_t *counts) {
    (size <= 16 * VL ? scan : bisect)(bounds, size, x, counts);
}

static void box_cox(const float *x, const float *power, const float *shift, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += VL) {
        vf shifted = v_add(v_load_some(x + i, count - i), v_load_some(shift + i, count - i));
        vf logarithm = v_log(v_max(v_set((float)CL_BOX_COX_FLOOR), shifted)), p = v_load_some(power + i, count - i);
        vf exponent = v_mul(p, logarithm), grown = v_bounded_expm1(v_clip(exponent, -80, 80));
        vmask huge = v_less(v_set(80), exponent);
        if (v_largest(v_select(huge, exponent, v_zero())) > 0) grown = v_select(huge, v_exp(exponent), grown);
        vf raised = v_div(grown, p);
        v_store_some(y + i, v_select(v_equal(p, v_zero()), logarithm, raised), count - i);
    }
}

const cl_columns CL_ISA_NAME(cl_columns) = {.count_below = count_below, .box_cox = box_cox};
