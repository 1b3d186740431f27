/* Part of patches.c: max and average pools of channels-first images. A NaN anywhere in a window gives NaN.
 *
 * The rows under a row of windows are folded into one padded line, and the windows then slide along that. A band of
 * lines is written before any is read, since a load that straddles two recent stores waits for both.
 */
#include <math.h>

CL_INLINE vf pooled_with(int is_max, vf total, vf x, vf weight) {
    return is_max ? v_max_nan(total, x) : v_fma(x, weight, total);
}

/* An average's items are first multiplied by `shrink`, so that no sum overflows. */
CL_INLINE void fold_into_line(int is_max, const float *const *rows, int count, int64_t size, vf shrink, float *line) {
    for (int64_t next = 0; next < size; next += VL) {
        int64_t at = cl_max(0, cl_min(next, size - VL)); /* the last vector overlaps the others */
        vf total = v_load_some(rows[0] + at, size);
        if (!is_max) total = v_mul(total, shrink);
        for (int i = 1; i < count; i++) total = pooled_with(is_max, total, v_load_some(rows[i] + at, size), shrink);
        v_store_some(line + at, total, size);
    }
}

CL_INLINE vf slide(int is_max, const float *line, int64_t kernel) {
    vf total = v_load(line);
    for (int64_t j = 1; j < kernel; j++)
        total = is_max ? v_max_nan(total, v_load(line + j)) : v_add(total, v_load(line + j));
    return total;
}

CL_INLINE void slide_along(int is_max, const float *line, int64_t kernel, int64_t stride, int64_t steps,
                           const float *counts, float factor, float *y) {
    for (int64_t at = 0; at < steps; at += VL) {
        vf total = slide(is_max, line + at * stride, kernel);
        int needs_two = stride == 2 && 2 * (steps - at) > VL;
        if (stride == 2) total = v_evens(total, needs_two ? slide(is_max, line + 2 * at + VL, kernel) : total);
        if (!is_max) total = v_mul(total, v_mul(v_load(counts + at), v_set(factor)));
        v_store_some(y + at, total, steps - at);
    }
}

CL_INLINE cl_span pixels_under(const cl_slide *axis, int64_t step) {
    int64_t origin = step * axis->stride - axis->before;
    return (cl_span){cl_max(origin, 0), cl_min(origin + axis->kernel, axis->size)};
}

/* `kernel` and `stride` are those across, as constants where they are common. */
CL_INLINE void pool_bands(int is_max, int64_t kernel, int64_t stride, const cl_plane_pool *pool, const float *x,
                          float *y, cl_span rows, float *work) {
    const cl_slide deep = pool->path[0], down = pool->path[1], across = pool->path[2];
    const int64_t pitch = cl_plane_pool_pitch(pool), band = cl_min(cl_plane_pool_band(pool), rows.end - rows.first);
    const float shrink = 1.0f / (CL_MOST_POOLED_ROWS * CL_WIDEST_POOL);
    float *shares = work, *lines = work + pitch, factors[CL_POOLED_BAND];
    for (int64_t i = 0; i < (band + 1) * pitch; i += VL) v_store(work + i, v_set(is_max ? -INFINITY : 0));
    for (int64_t i = 0; i < across.steps && !is_max; i++) {
        cl_span taps = pixels_under(&across, i);
        shares[i] = 1.0f / (float)(pool->counts_padding ? kernel : taps.end - taps.first);
    }
    int64_t row = rows.first % down.steps, slice = rows.first / down.steps % deep.steps;
    x += rows.first / down.steps / deep.steps * deep.size * down.size * across.size;
    for (int64_t first = rows.first; first < rows.end; first += band) {
        int64_t height = cl_min(band, rows.end - first);
        for (int64_t i = 0; i < height; i++) {
            const float *sources[CL_MOST_POOLED_ROWS];
            cl_span slices = pixels_under(&deep, slice), taps = pixels_under(&down, row);
            int count = 0;
            for (int64_t d = slices.first; d < slices.end; d++)
                for (int64_t r = taps.first; r < taps.end; r++)
                    sources[count++] = x + (d * down.size + r) * across.size;
            float *line = lines + i * pitch + across.before;
            if (count == kernel) fold_into_line(is_max, sources, (int)kernel, across.size, v_set(shrink), line);
            else fold_into_line(is_max, sources, count, across.size, v_set(shrink), line);
            if (!is_max) factors[i] = 1 / shrink / (float)(pool->counts_padding ? deep.kernel * down.kernel : count);
            if (++row < down.steps) continue;
            row = 0;
            if (++slice == deep.steps) slice = 0, x += deep.size * down.size * across.size;
        }
        for (int64_t i = 0; i < height; i++)
            slide_along(is_max, lines + i * pitch, kernel, stride, across.steps, shares, is_max ? 1 : factors[i],
                        y + (first + i) * across.steps);
    }
}

CL_INLINE void pool_as(int is_max, const cl_plane_pool *pool, const float *x, float *y, cl_span rows, float *work) {
    int64_t kernel = pool->path[2].kernel, stride = pool->path[2].stride;
    if (kernel == 2 && stride == 2) pool_bands(is_max, 2, 2, pool, x, y, rows, work);
    else if (kernel == 3) pool_bands(is_max, 3, stride, pool, x, y, rows, work);
    else if (kernel == 5) pool_bands(is_max, 5, stride, pool, x, y, rows, work);
    else pool_bands(is_max, kernel, stride, pool, x, y, rows, work);
}

static void pool_planes(const cl_plane_pool *pool, const float *x, float *y, cl_span rows, float *work) {
    if (pool->is_max) pool_as(1, pool, x, y, rows, work);
    else pool_as(0, pool, x, y, rows, work);
}

/* Masks keep the choices out of branches, which the data would make unforeseeable. */
CL_INLINE void keep_larger_by(const float *CL_RESTRICT x, const int64_t *CL_RESTRICT given, int64_t first,
                              int64_t stride, float *CL_RESTRICT y, int64_t *CL_RESTRICT places, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float item = x[i * stride], best = y[i];
        int64_t place = given ? given[i * stride] : first + i * stride;
        int32_t is_larger = !(item <= best) & (best == best);
        places[i] += (place - places[i]) & (-(int64_t)is_larger | places[i] >> 63);
        y[i] = is_larger ? item : best;
    }
}

static void keep_larger(const float *x, const int64_t *given, int64_t first, int64_t stride, float *y, int64_t *places,
                        int64_t count) {
    if (given && stride == 1) keep_larger_by(x, given, 0, 1, y, places, count);
    else if (!given && stride == 1) keep_larger_by(x, NULL, first, 1, y, places, count);
    else if (!given && stride == 2) keep_larger_by(x, NULL, first, 2, y, places, count);
    else keep_larger_by(x, given, first, stride, y, places, count);
}
