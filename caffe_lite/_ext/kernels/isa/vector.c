#include "vector.h"

#include <string.h>

#include "curves.h"
#include "erf.h"
#include "runs.h"
#include "simd/activations.h"
#include "simd/special.h"

CL_INLINE vf v_inverse_square(vf x, float factor) { return v_div(v_set(factor), v_mul(x, x)); }
CL_INLINE vf v_logit_slope(vf x) { return v_div(v_set(1), v_mul(x, v_sub(v_set(1), x))); }

/* Each is a name and an expression in the vectors x, p and q. A slope's x may be the input or the output of the
 * function whose slope it is; ops/math/backward/unary.py says which. */
#define MAPS(X)                       \
    X(scale, v_mul(x, p))             \
    X(abs, v_abs(x))                  \
    X(square, v_mul(x, x))            \
    X(cube, v_mul(v_mul(x, x), x))    \
    X(sqrt, v_sqrt(x))                \
    X(half_power, v_select(v_equal(x, v_set(-INFINITY)), v_abs(x), v_abs(v_sqrt(x)))) \
    X(rsqrt, v_div(v_set(1), v_sqrt(x))) \
    X(reciprocal, v_div(v_set(1), x)) \
    X(cbrt, v_cbrt(x))                \
    X(sign, v_odd(x, v_select(v_less(v_zero(), v_abs(x)), v_set(1), v_zero()))) \
    X(floor, v_floor(x))              \
    X(ceil, v_negate(v_floor(v_negate(x)))) \
    X(nearest, v_nearest(x))          \
    X(replace_nan, v_select(v_equal(x, x), x, p)) \
    X(log1p, v_log1p(x))         \
    X(floored_log, v_log(v_max(p, x))) \
    X(logit, v_logit(v_min(q, v_max(p, x)))) \
    X(erf, v_erf(x))       \
    X(sin, v_sin(x))                  \
    X(cos, v_cos(x))                  \
    X(tan, v_tan(x))                  \
    X(asin, v_asin(x))                \
    X(acos, v_acos(x))                \
    X(atan, v_atan(x))                \
    X(sinh, v_sinh(x))                \
    X(cosh, v_hyperbolic(x, 1))       \
    X(relu, v_max(v_zero(), x))       \
    X(clip, v_min(q, v_max(p, x)))    \
    X(thresholded_relu, v_select(v_less(p, x), x, v_select(v_equal(x, x), v_zero(), x))) \
    X(hard_sigmoid, v_clip(v_fma(x, p, q), 0, 1)) \
    X(selu, v_selu(x, p, q))          \
    X(tanh, v_tanh(x))                \
    X(softplus, v_softplus(x))        \
    X(softsign, v_softsign(x))        \
    X(swish, v_swish(x))              \
    X(hard_swish, v_hard_swish(x))    \
    X(mish, v_mish(x))                \
    X(fast_gelu, v_fast_gelu(x))      \
    X(leaky_relu, v_select(v_less(x, v_zero()), v_mul(x, p), x)) \
    X(sigmoid, v_logistic(x))         \
    X(cos_slope, v_negate(v_sin(x)))  \
    X(tan_slope, v_inverse_square(v_cos(x), 1)) \
    X(asin_slope, v_div(v_set(1), v_other_leg(x))) \
    X(acos_slope, v_div(v_set(-1), v_other_leg(x))) \
    X(atan_slope, v_div(v_set(1), v_fma(x, x, v_set(1)))) \
    X(erf_slope, v_mul(v_set(1.12837917f), v_exp(v_negate(v_mul(x, x))))) \
    X(log1p_slope, v_div(v_set(1), v_add(x, v_set(1)))) \
    X(cube_slope, v_mul(v_mul(x, x), v_set(3))) \
    X(cbrt_slope, v_inverse_square(x, 1.0f / 3)) \
    X(rsqrt_slope, v_mul(v_mul(x, x), v_mul(x, v_set(-0.5f)))) \
    X(reciprocal_slope, v_negate(v_mul(x, x))) \
    X(logit_slope, v_select(v_equal(x, v_min(q, v_max(p, x))), v_logit_slope(x), v_zero())) \
    X(is_between, v_select(v_less(p, x), v_select(v_less(x, q), v_set(1), v_zero()), v_zero())) \
    X(is_number, v_select(v_equal(x, x), v_set(1), v_zero())) \
    X(exp, v_exp(x))                  \
    X(log, v_log(x))

#define DEFINE_MAP(name, expression)                                                                      \
    CL_INLINE vf name##_of(vf x, vf p, vf q) { return (void)p, (void)q, expression; }                     \
    static void map_##name(const float *x, float *y, int64_t count, float p, float q) {                   \
        int64_t i = 0;                                                                                    \
        for (; i + VL <= count; i += VL) {                                                                \
            cl_prefetch(y + i + AHEAD);                                                                   \
            v_store(y + i, name##_of(v_load(x + i), v_set(p), v_set(q)));                                 \
        }                                                                                                 \
        int tail = (int)(count - i);                                                                      \
        if (tail) v_store_n(y + i, name##_of(v_load_n(x + i, tail), v_set(p), v_set(q)), tail);           \
    }
MAPS(DEFINE_MAP)

/* In place in y, by pieces that stay in cache, since curves.c has the faster loop. */
static void map_gelu(const float *x, float *y, int64_t count, float p, float q) {
    enum { PIECE = 768 };
    (void)p, (void)q;
    for (int64_t first = 0; first < count; first += PIECE) {
        int64_t taken = cl_min(count - first, PIECE);
        if (x != y) copy_run(x + first, y + first, taken);
        apply_curve(CL_GELU, y + first, 1, taken, taken);
    }
}

static cl_map find_map(const char *wanted) {
#define MATCH(name, expression) if (!strcmp(wanted, #name)) return map_##name;
    MAPS(MATCH)
    return strcmp(wanted, "gelu") ? NULL : map_gelu;
}

CL_INLINE void transpose_block(const float *x, int64_t x_stride, float *y, int64_t y_stride, int rows, int columns) {
    vf block[VL];
    v_load_transposed(block, x, x_stride, rows, columns);
    CL_UNROLL for (int j = 0; j < VL; j++) if (j < columns) v_store_some(y + j * y_stride, block[j], rows);
}

enum { SQUARE = 32 }; /* whole cache lines on both sides, and few enough for power-of-two strides */

/* Far-apart lines are more streams than the hardware follows, so each is fetched a little further along. */
CL_INLINE void fetch_along(const float *lines, int64_t stride, int64_t count) {
    if (stride <= 8 * SQUARE) return;
    for (int64_t i = 0; i < count; i++)
        CL_UNROLL for (int at = 2 * SQUARE; at < 3 * SQUARE; at += CL_LINE) cl_prefetch_l2(lines + i * stride + at);
}

CL_INLINE void transpose_square(const float *x, int64_t x_stride, float *y, int64_t y_stride, int64_t rows,
                                int64_t columns, int64_t top, int64_t left) {
    fetch_along(x + top * x_stride + left, x_stride, cl_min(SQUARE, rows - top));
    fetch_along(y + left * y_stride + top, y_stride, cl_min(SQUARE, columns - left));
    for (int64_t j = left; j < cl_min(columns, left + SQUARE); j += VL)
        for (int64_t i = top; i < cl_min(rows, top + SQUARE); i += VL) {
            /* The last whole block overlaps the one before it. */
            int64_t row = cl_max(0, cl_min(i, rows - VL)), column = cl_max(0, cl_min(j, columns - VL));
            const float *from = x + row * x_stride + column;
            float *to = y + column * y_stride + row;
            if (rows >= VL && columns >= VL) transpose_block(from, x_stride, to, y_stride, VL, VL);
            else transpose_block(from, x_stride, to, y_stride, (int)cl_min(VL, rows), (int)cl_min(VL, columns));
        }
}

static void transpose(const float *x, int64_t x_stride, float *y, int64_t y_stride, int64_t rows, int64_t columns) {
    for (int64_t top = 0; top < rows; top += SQUARE)
        for (int64_t left = 0; left < columns; left += SQUARE)
            transpose_square(x, x_stride, y, y_stride, rows, columns, top, left);
}

static void copy_padded(const float *x, float *y, int64_t count, int64_t zeros) {
    copy_run(x, y, count);
    clear_run(y + count, zeros);
}

const cl_vector CL_ISA_NAME(cl_vector) = {.find_map = find_map, .transpose = transpose, .copy_padded = copy_padded};
