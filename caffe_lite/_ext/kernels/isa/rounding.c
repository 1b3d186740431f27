#include "rounding.h"

#include <string.h>

#include "simd/activations.h"

/* x in steps. A step of zero leaves only the level 0. */
CL_INLINE vf in_steps(vf x, vf step) {
    return v_select(v_equal(step, v_zero()), v_mul(v_clip(x, -1, 1), step), v_div(x, step));
}

CL_INLINE vf level_of(vf x, vf step, float low, float high) { return v_round(v_clip(in_steps(x, step), low, high)); }

/* `then` where x rounds to one of the levels, and 0 where it is clipped or NaN. */
CL_INLINE vf if_within(vf x, vf step, float low, float high, vf then) {
    vf level = v_round(v_clip(v_select(v_equal(x, v_zero()), x, v_div(x, step)), low - 1, high + 1));
    return v_select(v_equal(level, v_clip(level, low, high)), then, v_zero());
}

#define LEVEL level_of(x, step, low, high)
#define WITHIN(then) if_within(x, step, low, high, then)

/* Each is a name and an expression in the vectors x, dy and step. A `_slope` is the gradient of x, and a `_term` is an
 * item's share of the gradient of the limit, which is `high` steps. */
#define FUNCTIONS(X)                                                                                    \
    X(quantize, LEVEL)                                                                                  \
    X(quantize_slope, WITHIN(in_steps(dy, step)))                                                       \
    X(quantize_term, WITHIN(v_div(in_steps(v_mul(dy, in_steps(x, step)), step), v_set(-high))))         \
    X(dequantize, v_mul(x, step))                                                                       \
    X(dequantize_slope, v_mul(dy, step))                                                                \
    X(dequantize_term, v_div(v_mul(dy, x), v_set(high)))                                                \
    X(round_trip, v_mul(LEVEL, step))                                                                   \
    X(round_trip_slope, WITHIN(dy))                                                                     \
    X(round_trip_term, v_div(v_mul(dy, v_sub(LEVEL, WITHIN(in_steps(x, step)))), v_set(high)))

#define DEFINE(name, expression)                                                                                    \
    CL_INLINE vf name##_of(vf x, vf dy, vf step, float low, float high) {                                           \
        return (void)x, (void)dy, (void)step, (void)low, (void)high, expression;                                    \
    }                                                                                                               \
    static void name(const float *x, const float *dy, float *y, int64_t count, const float *steps, int each,        \
                     float low, float high) {                                                                       \
        const vf common = v_set(steps[0]);                                                                          \
        for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {                                          \
            vf step = each ? v_load_some(steps + i, left) : common;                                                 \
            vf result = name##_of(v_load_some(x + i, left), v_load_some(dy + i, left), step, low, high);            \
            v_store_some(y + i, result, left);                                                                      \
        }                                                                                                           \
    }
FUNCTIONS(DEFINE)

static cl_level_map find(const char *wanted) {
#define MATCH(name, expression) if (!strcmp(wanted, #name)) return name;
    FUNCTIONS(MATCH)
    return NULL;
}

static void measure(const float *x, int64_t count, float *largest, int each) {
    vf most = v_set(largest[0]);
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf size = v_abs(v_load_some(x + i, left));
        size = v_select(v_less(size, v_set(INFINITY)), size, v_zero());
        if (each) v_store_some(largest + i, v_max(size, v_load_some(largest + i, left)), left);
        else most = v_max(most, size);
    }
    if (!each) largest[0] = v_largest(most);
}

const cl_rounding CL_ISA_NAME(cl_rounding) = {.find = find, .measure = measure};
