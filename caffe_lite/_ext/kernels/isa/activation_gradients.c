#include "activation_gradients.h"

#include <string.h>

#include "runs.h"
#include "erf.h"
#include "simd/activations.h"
#include "simd/special.h"

CL_INLINE vf if_positive(vf x, vf then, vf otherwise) { return v_select(v_less(v_zero(), x), then, otherwise); }
CL_INLINE vf if_between(vf x, vf high, vf then) {
    return if_positive(x, v_select(v_less(x, high), then, v_zero()), v_zero());
}

/* Of x * sigmoid(u), where u changes at this rate. */
CL_INLINE vf gated_slope(vf x, vf u, vf rate) {
    vf open = v_logistic(u);
    return v_fma(v_mul(v_mul(x, rate), v_sub(v_set(1), open)), open, open);
}

CL_INLINE vf fast_gelu_slope(vf x) {
    const float linear = 1.59576912f, cubic = linear * 0.044715f;
    vf square = v_mul(x, x), u = v_mul(x, v_fma(square, v_set(cubic), v_set(linear)));
    return gated_slope(x, u, v_fma(square, v_set(3 * cubic), v_set(linear)));
}

CL_INLINE vf gelu_slope(vf x) {
    vf density = v_mul(v_exp(v_mul(v_mul(x, x), v_set(-0.5f))), v_set(0.39894228f));
    return v_fma(x, density, v_fma(v_erf(v_mul(x, v_set(0.70710678f))), v_set(0.5f), v_set(0.5f)));
}

CL_INLINE vf mish_slope(vf x) {
    vf e = v_exp(v_min(v_set(20), x)), n = v_mul(e, v_add(e, v_set(2))), t = v_div(n, v_add(n, v_set(2)));
    return v_fma(v_mul(x, v_fnma(t, t, v_set(1))), v_div(e, v_add(e, v_set(1))), t);
}

CL_INLINE vf hard_swish_slope(vf x) {
    vf between = v_fma(x, v_set(1.0f / 3), v_set(0.5f)), outside = if_positive(x, v_set(1), v_zero());
    return v_select(v_less(v_abs(x), v_set(3)), between, outside);
}

CL_INLINE vf over_square(vf x, vf divisor) { return v_div(v_div(x, divisor), divisor); }

/* Each is a name and dx, in the vectors at, dy, p and q. Clipping gives the limits at infinity. */
#define SLOPES(X)                                                                             \
    X(relu, if_positive(at, dy, v_zero()))                                                    \
    X(leaky_relu, v_select(v_less(at, v_zero()), v_mul(dy, p), dy))                           \
    X(thresholded_relu, if_positive(v_abs(at), dy, v_zero()))                                 \
    X(clip, if_between(at, q, dy))                                                            \
    X(hard_sigmoid, if_between(at, v_set(1), v_mul(dy, p)))                                   \
    X(elu, v_select(v_less(at, v_zero()), v_mul(dy, v_add(at, q)), dy))                       \
    X(selu, v_mul(dy, if_positive(at, p, v_add(at, q))))                                      \
    X(sigmoid, v_mul(v_mul(dy, at), v_sub(v_set(1), at)))                                     \
    X(tanh, v_mul(dy, v_fnma(at, at, v_set(1))))                                              \
    X(softplus, v_fnma(dy, v_bounded_expm1(v_clip(v_sub(v_zero(), at), -80, 80)), v_zero())) \
    X(softsign, over_square(dy, v_add(v_abs(at), v_set(1))))                                  \
    X(swish, v_mul(dy, gated_slope(v_clip(at, -200, 200), at, v_set(1))))                     \
    X(hard_swish, v_mul(dy, hard_swish_slope(at)))                                            \
    X(mish, v_mul(dy, mish_slope(v_clip(at, -200, 20))))                                      \
    X(gelu, v_mul(dy, gelu_slope(v_clip(at, -20, 20))))                                       \
    X(fast_gelu, v_mul(dy, fast_gelu_slope(v_clip(at, -20, 20))))

#define DEFINE_SLOPE(name, expression)                                                                            \
    CL_INLINE vf name##_of(vf at, vf dy, vf p, vf q) { return (void)p, (void)q, expression; }                     \
    static void slope_##name(const float *at, const float *dy, float *dx, int64_t count, float p, float q) {      \
        for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {                                        \
            cl_prefetch(dx + i + AHEAD);                                                                          \
            vf result = name##_of(v_load_some(at + i, left), v_load_some(dy + i, left), v_set(p), v_set(q));      \
            v_store_some(dx + i, result, left);                                                                   \
        }                                                                                                         \
    }
SLOPES(DEFINE_SLOPE)

static cl_derivative find(const char *wanted) {
#define MATCH(name, expression) if (!strcmp(wanted, #name)) return slope_##name;
    SLOPES(MATCH)
    return NULL;
}

const cl_activation_gradients CL_ISA_NAME(cl_activation_gradients) = {.find = find};
