#include "pool_gradients.h"

#include "runs.h"
#include "simd/activations.h"
#include "simd/special.h"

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

const cl_pool_gradients CL_ISA_NAME(cl_pool_gradients) = {pool_pixels, pool_planes, pool_halved, VL};
