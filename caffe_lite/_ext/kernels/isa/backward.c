#include "backward.h"

#include <string.h>

#include "runs.h"
#include "simd/activations.h"
#include "simd/special.h"

/* Activations */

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

static cl_slope find_slope(const char *wanted) {
#define MATCH(name, expression) if (!strcmp(wanted, #name)) return slope_##name;
    SLOPES(MATCH)
    return NULL;
}

/* Normalisations */

enum { BLOCK = 2048 /* items that are summed in floats */ };

CL_INLINE vf weighted(const float *dy, const float *gamma, int64_t at, int64_t left) {
    return gamma ? v_mul(v_load_some(dy + at, left), v_load_some(gamma + at, left)) : v_load_some(dy + at, left);
}

static cl_sums sums(const float *x, const float *dy, const float *gamma, int64_t count, float center) {
    cl_sums total = {0, 0};
    for (int64_t i = 0; i < count;) {
        vf plain[2] = {v_zero(), v_zero()}, products[2] = {v_zero(), v_zero()};
        int64_t end = cl_min(count, i + BLOCK);
#define ADD(k, at, left)                                                                           \
    {                                                                                              \
        vf item = weighted(dy, gamma, at, left);                                                   \
        plain[k] = v_add(plain[k], item);                                                          \
        products[k] = v_fma(item, v_sub(v_load_some(x + at, left), v_set(center)), products[k]);   \
    }
        for (; i + 2 * VL <= end; i += 2 * VL) { ADD(0, i, VL) ADD(1, i + VL, VL) }
        for (; i < end; i += VL) ADD(0, i, end - i)
        total.dy += v_sum(v_add(plain[0], plain[1]));
        total.products += v_sum(v_add(products[0], products[1]));
    }
    return total;
}

CL_INLINE vf mixed(vf x, vf dy, vf scale, vf center, vf slope, vf shift) {
    return v_fma(dy, scale, v_fma(v_sub(x, center), slope, shift));
}

static void mix(const float *x, const float *dy, const float *gamma, float *dx, int64_t count, cl_mix by) {
    vf scale = v_set(by.scale), center = v_set(by.center), slope = v_set(by.slope), shift = v_set(by.shift);
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf result = mixed(v_load_some(x + i, left), weighted(dy, gamma, i, left), scale, center, slope, shift);
        v_store_some(dx + i, result, left);
    }
}

static void column_sums(const float *x, const float *dy, int64_t rows, int64_t width, const float *centers,
                        float *totals) {
    enum { TOGETHER = 16 };
    for (int64_t top = 0; top < rows; top += TOGETHER)
        for (int64_t j = 0, left = width; left > 0; j += VL, left -= VL) {
            vf center = centers ? v_load_some(centers + j, left) : v_zero(), plain = v_zero(), products = v_zero();
            for (int64_t at = top * width + j; at < cl_min(rows, top + TOGETHER) * width; at += width) {
                vf item = v_load_some(dy + at, left);
                plain = v_add(plain, item);
                products = v_fma(item, v_sub(v_load_some(x + at, left), center), products);
            }
            v_store_some(totals + j, v_add(v_load_some(totals + j, left), plain), left);
            v_store_some(totals + width + j, v_add(v_load_some(totals + width + j, left), products), left);
        }
}

static void mix_columns(const float *x, const float *dy, float *dx, int64_t rows, int64_t width, const float *by) {
    for (; rows--; x += width, dy += width, dx += width)
        for (int64_t j = 0, left = width; left > 0; j += VL, left -= VL) {
#define TERM(index) v_load_some(by + index * width + j, left)
            vf result = mixed(v_load_some(x + j, left), v_load_some(dy + j, left), TERM(0), TERM(1), TERM(2), TERM(3));
            v_store_some(dx + j, result, left);
        }
}

static void softmax(const float *y, const float *dy, float *dx, int64_t rows, int64_t count) {
    for (; rows--; y += count, dy += count, dx += count) {
        vf mean = v_set((float)sums(y, dy, NULL, count, 0).products);
        for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL)
            v_store_some(dx + i, v_mul(v_load_some(y + i, left), v_sub(v_load_some(dy + i, left), mean)), left);
    }
}

static void local_norm(const float *x, const float *dy, float *dx, float *work, int64_t count, int64_t step,
                       int64_t reach, float alpha, float beta, float bias) {
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf squares = v_zero();
        for (int64_t k = -reach; k <= reach; k++)
            squares = v_fma(v_load(x + i + k * step), v_load(x + i + k * step), squares);
        vf base = v_fma(squares, v_set(alpha), v_set(bias));
        vf direct = v_mul(v_load_some(dy + i, left), v_exp(v_mul(v_log(base), v_set(-beta))));
        v_store_some(work + i, v_div(v_mul(direct, v_load(x + i)), base), left);
        v_store_some(dx + i, direct, left);
    }
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf total = v_zero();
        for (int64_t k = -reach; k <= reach; k++) total = v_add(total, v_load(work + i + k * step));
        vf indirect = v_mul(v_mul(total, v_load(x + i)), v_set(2 * alpha * beta));
        v_store_some(dx + i, v_sub(v_load_some(dx + i, left), indirect), left);
    }
}

/* Pools */

/* What one pixel of a window gets. Every pixel that ties for a maximum gets all of dy. */
CL_INLINE vf share_of(int kind, const float *x, int channels, vf y, vf dy, float p) {
    if (kind == CL_POOL_AVERAGE) return dy;
    vf item = v_load_some(x, channels);
    if (kind == CL_POOL_MAX) return v_select(v_equal(item, y), dy, v_zero());
    vf ratio = v_div(v_abs(item), y), power = p == 2 ? ratio : v_exp(v_mul(v_log(ratio), v_set(p - 1)));
    return v_select(v_equal(item, v_zero()), v_zero(), v_mul(dy, v_odd(item, power)));
}

typedef struct {
    int64_t first, count; /* the first pixel inside the image, and the taps from there on */
} taps_inside;

CL_INLINE taps_inside clipped(const cl_slide *axis, int64_t step) {
    int64_t origin = step * axis->stride - axis->before;
    cl_span taps = cl_inside(origin, axis->dilation, axis->kernel, axis->size);
    return (taps_inside){origin + taps.first * axis->dilation, taps.end - taps.first};
}

/* One row of windows. */
CL_INLINE void spread_row(int kind, const cl_pooled *pool, taps_inside deep, taps_inside down, const float *x,
                          const float *y, const float *dy, float *dx, int64_t pitch, int channels) {
    const cl_slide axis = pool->path[2];
    int64_t row = axis.size * pitch, slice = pool->path[1].size * row, corner = deep.first * slice + down.first * row;
    int64_t slice_step = pool->path[0].dilation * slice, row_step = pool->path[1].dilation * row;
    float whole = (float)pool->path[0].kernel * (float)pool->path[1].kernel * (float)axis.kernel, p = pool->p;
    int padded = pool->kind == CL_POOL_PADDED_AVERAGE;
    for (int64_t step = 0; step < axis.steps; step++) {
        taps_inside across = clipped(&axis, step);
        vf pooled = kind == CL_POOL_AVERAGE ? v_zero() : v_load_some(y + step * pitch, channels);
        vf given = v_load_some(dy + step * pitch, channels);
        if (kind == CL_POOL_AVERAGE)
            given = v_div(given, v_set(padded ? whole : (float)(deep.count * down.count * across.count)));
        for (int64_t i = 0; i < deep.count; i++)
            for (int64_t j = 0; j < down.count; j++) {
                int64_t at = corner + i * slice_step + j * row_step + across.first * pitch;
                for (int64_t k = 0; k < across.count; k++, at += axis.dilation * pitch) {
                    vf share = share_of(kind, x + at, channels, pooled, given, p);
                    v_store_some(dx + at, v_add(v_load_some(dx + at, channels), share), channels);
                }
            }
    }
}

static void pool_pixels(const cl_pooled *pool, const float *x, const float *y, const float *dy, float *dx,
                        int64_t pitch, int channels) {
    if (channels == pitch) clear_run(dx, pool->pixels * pitch);
    else for (int64_t i = 0; i < pool->pixels; i++) clear_run(dx + i * pitch, channels);
    for (int64_t i = 0, at = 0; i < pool->path[0].steps; i++)
        for (int64_t j = 0; j < pool->path[1].steps; j++, at += pool->path[2].steps * pitch)
            for (int c = 0; c < channels; c += VL) {
                taps_inside deep = clipped(pool->path, i), down = clipped(pool->path + 1, j);
#define SPREAD(kind, lanes) spread_row(kind, pool, deep, down, x + c, y + at + c, dy + at + c, dx + c, pitch, lanes)
                if (pool->kind == CL_POOL_MAX && channels - c >= VL) SPREAD(CL_POOL_MAX, VL);
                else if (pool->kind == CL_POOL_MAX) SPREAD(CL_POOL_MAX, channels - c);
                else if (pool->kind == CL_POOL_POWER) SPREAD(CL_POOL_POWER, channels - c);
                else SPREAD(CL_POOL_AVERAGE, channels - c);
            }
}

static void interleave_planes(const float *from, int planes, int64_t count, float *to) {
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf block[VL];
        v_load_transposed(block, from + i, count, planes, left);
        CL_UNROLL for (int k = 0; k < VL; k++) v_store(to + (i + k) * VL, block[k]);
    }
}

static void pool_planes(const cl_pooled *pool, const float *x, const float *y, const float *dy, float *dx, int planes,
                        float *work) {
    int64_t image = (pool->pixels + VL) * VL, pooled = (pool->steps + VL) * VL;
    float *own_x = work, *own_dx = own_x + image, *own_y = own_dx + image, *own_dy = own_y + pooled;
    if (pool->kind == CL_POOL_MAX || pool->kind == CL_POOL_POWER) {
        interleave_planes(x, planes, pool->pixels, own_x);
        interleave_planes(y, planes, pool->steps, own_y);
    }
    interleave_planes(dy, planes, pool->steps, own_dy);
    pool_pixels(pool, own_x, own_y, own_dy, own_dx, VL, VL);
    for (int64_t i = 0, count = pool->pixels, left = count; left > 0; i += VL, left -= VL) {
        vf block[VL];
        v_load_transposed(block, own_dx + i * VL, VL, VL, VL);
        CL_UNROLL for (int k = 0; k < VL; k++) if (k < planes) v_store_some(dx + k * count + i, block[k], left);
    }
}

static void twice_each(const float *CL_RESTRICT from, float factor, float *CL_RESTRICT to, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[2 * i] = to[2 * i + 1] = from[i] * factor;
}

static void pool_halved(int is_max, const float *x, const float *y, const float *dy, float *dx, int64_t rows,
                        int64_t width, float *work) {
    float *wide_dy = work, *wide_y = work + 2 * rows * width;
    twice_each(dy, is_max ? 1 : 0.25f, wide_dy, rows * width);
    if (is_max) twice_each(y, 1, wide_y, rows * width);
    for (int64_t row = 0, line = 2 * width; row < rows; row++)
        for (int64_t next = 0; next < line; next += VL) {
            int64_t j = cl_max(0, cl_min(next, line - VL)); /* the last vector overlaps the others */
            vf given = v_load_some(wide_dy + row * line + j, line);
            vf pooled = is_max ? v_load_some(wide_y + row * line + j, line) : given;
            CL_UNROLL for (int i = 0; i < 2; i++) {
                int64_t at = (2 * row + i) * line + j;
                int present = (int)cl_min(VL, line);
                v_store_some(dx + at, is_max ? share_of(CL_POOL_MAX, x + at, present, pooled, given, 0) : given, line);
            }
        }
}

const cl_backward CL_ISA_NAME(cl_backward) = {
    find_slope, softmax, sums, mix, column_sums, mix_columns, local_norm, pool_pixels, pool_planes, pool_halved, VL,
};
