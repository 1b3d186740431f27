#include "patches.h"

#include "runs.h"
#include "plane_pools.h"

CL_INLINE void add_run(const float *from, float *to, int64_t count) {
    if (count < VL) {
        for (int64_t i = 0; i < count; i++) to[i] += from[i];
        return;
    }
    vf last = v_add(v_load(to + count - VL), v_load(from + count - VL));
    int64_t i = 0;
    for (; i + CL_LINE < count; i += CL_LINE) {
        cl_prefetch(from + i + AHEAD);
        CL_UNROLL for (int k = 0; k < CL_LINE; k += VL)
            v_store(to + i + k, v_add(v_load(to + i + k), v_load(from + i + k)));
    }
    cl_prefetch(from + i + AHEAD);
    for (; i + VL < count; i += VL) v_store(to + i, v_add(v_load(to + i), v_load(from + i)));
    v_store(to + count - VL, last);
}

/* The compiler vectorises this for a constant stride. */
CL_INLINE void gather_run(const float *CL_RESTRICT from, int64_t stride, float *CL_RESTRICT to, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i * stride];
}

CL_INLINE void copy_rows(const float *from, int64_t from_row, int64_t stride, float *to, int64_t to_row, int64_t rows,
                         int64_t count) {
    for (int64_t row = 0; row < rows; row++) {
        if (stride == 1) copy_run(from + row * from_row, to + row * to_row, count);
        else if (stride == 2) gather_run(from + row * from_row, 2, to + row * to_row, count);
        else gather_run(from + row * from_row, stride, to + row * to_row, count);
    }
}

CL_INLINE cl_span steps_inside(cl_slide path, int64_t tap) {
    return cl_inside(tap * path.dilation - path.before, path.stride, path.steps, path.size);
}

CL_INLINE cl_span taps_inside(cl_slide path, int64_t step) {
    return cl_inside(step * path.stride - path.before, path.dilation, path.kernel, path.size);
}

CL_INLINE int64_t place(cl_slide path, int64_t step, int64_t tap) {
    return step * path.stride + tap * path.dilation - path.before;
}

static void unfold_plane(const float *image, float *patches, const cl_slide *path) {
    cl_slide down = path[0], across = path[1];
    int64_t width = across.steps, area = down.steps * width;
    int one_run = down.stride == 1 && across.stride == 1 && width == across.size;
    for (int64_t i = 0; i < down.kernel; i++)
        for (int64_t j = 0; j < across.kernel; j++, patches += area) {
            cl_span rows = steps_inside(down, i), columns = steps_inside(across, j);
            int64_t height = rows.end - rows.first, count = columns.end - columns.first;
            if (!height || !count) {
                clear_run(patches, area);
                continue;
            }
            const float *from = image + place(down, rows.first, i) * across.size + place(across, columns.first, j);
            float *to = patches + rows.first * width + columns.first, *end = to + (height - 1) * width + count;
            clear_run(patches, to - patches);
            if (one_run) copy_run(from, to, end - to);
            else copy_rows(from, down.stride * across.size, across.stride, to, width, height, count);
            for (int64_t gap = count; gap < width; gap++)
                for (int64_t row = 0; row + 1 < height; row++) to[row * width + gap] = 0;
            clear_run(end, patches + area - end);
        }
}

static void fold_plane(const float *patches, float *image, const cl_slide *path) {
    cl_slide down = path[0], across = path[1];
    clear_run(image, down.size * across.size);
    for (int64_t i = 0; i < down.kernel; i++)
        for (int64_t j = 0; j < across.kernel; j++, patches += down.steps * across.steps) {
            cl_span rows = steps_inside(down, i), columns = steps_inside(across, j);
            int64_t count = columns.end - columns.first;
            for (int64_t row = rows.first; count && row < rows.end; row++) {
                const float *from = patches + row * across.steps + columns.first;
                float *to = image + place(down, row, i) * across.size + place(across, columns.first, j);
                if (across.stride == 1) add_run(from, to, count);
                else for (int64_t k = 0; k < count; k++) to[k * across.stride] += from[k];
            }
        }
}

static void unfold_rows(const float *image, float *patches, const cl_slide *path, int64_t channels, cl_span band) {
    cl_slide down = path[0], across = path[1];
    int64_t line = across.kernel * channels, patch = down.kernel * line;
    patches += band.first * across.steps * patch;
    for (int64_t row = band.first; row < band.end; row++) {
        cl_span rows = taps_inside(down, row);
        for (int64_t step = 0; step < across.steps; step++, patches += patch) {
            cl_span taps = taps_inside(across, step);
            int64_t count = taps.end - taps.first, left = place(across, step, taps.first);
            float *written = patches;
            for (int64_t i = rows.first; count && i < rows.end; i++) {
                const float *from = image + (place(down, row, i) * across.size + left) * channels;
                float *to = patches + i * line + taps.first * channels;
                clear_run(written, to - written), written = to + count * channels;
                if (across.dilation == 1) copy_run(from, to, count * channels);
                else copy_rows(from, across.dilation * channels, 1, to, channels, count, channels);
            }
            clear_run(written, patches + patch - written);
        }
    }
}

/* The patches are read in order, so a pixel's sum is the same whichever band it falls in. */
static void fold_rows(const float *patches, float *image, const cl_slide *path, int64_t channels, cl_span band) {
    cl_slide down = path[0], across = path[1];
    int64_t line = across.kernel * channels, patch = down.kernel * line, width = across.size * channels;
    image += band.first * width;
    down.before += band.first, down.size = band.end - band.first;
    int64_t cleared = 0;
    for (int64_t row = 0; row < down.steps; row++) {
        cl_span rows = taps_inside(down, row);
        if (rows.first == rows.end) continue;
        int64_t reach = cl_max(cleared, (place(down, row, rows.end - 1) + 1) * width);
        clear_run(image + cleared, reach - cleared), cleared = reach;
        for (int64_t step = 0; step < across.steps; step++) {
            cl_span taps = taps_inside(across, step);
            int64_t count = taps.end - taps.first, left = place(across, step, taps.first);
            for (int64_t i = rows.first; count && i < rows.end; i++) {
                const float *from = patches + (row * across.steps + step) * patch + i * line + taps.first * channels;
                float *to = image + place(down, row, i) * width + left * channels;
                if (across.dilation == 1) add_run(from, to, count * channels);
                else
                    for (int64_t j = 0; j < count; j++)
                        add_run(from + j * channels, to + j * across.dilation * channels, channels);
            }
        }
    }
    clear_run(image + cleared, down.size * width - cleared);
}

/* The compiler turns these into shuffles for a constant number of planes. */
CL_INLINE void zip(const float *CL_RESTRICT x, int64_t stride, float *CL_RESTRICT y, int64_t count, int planes) {
    for (int64_t i = 0; i < count; i++) {
        CL_UNROLL for (int k = 0; k < planes; k++) y[i * planes + k] = x[k * stride + i];
    }
}

CL_INLINE void unzip(const float *CL_RESTRICT x, float *CL_RESTRICT a, float *CL_RESTRICT b, float *CL_RESTRICT c,
                     float *CL_RESTRICT d, int64_t count, int planes) {
    for (int64_t i = 0; i < count; i++) {
        a[i] = x[i * planes], b[i] = x[i * planes + 1];
        if (planes > 2) c[i] = x[i * planes + 2];
        if (planes > 3) d[i] = x[i * planes + 3];
    }
}

static void interleave(const float *x, int64_t stride, float *y, int64_t count, int planes) {
    if (planes == 2) zip(x, stride, y, count, 2);
    else if (planes == 3) zip(x, stride, y, count, 3);
    else zip(x, stride, y, count, 4);
}

static void deinterleave(const float *x, float *y, int64_t stride, int64_t count, int planes) {
    if (planes == 2) unzip(x, y, y + stride, NULL, NULL, count, 2);
    else if (planes == 3) unzip(x, y, y + stride, y + 2 * stride, NULL, count, 3);
    else unzip(x, y, y + stride, y + 2 * stride, y + 3 * stride, count, 4);
}

static void halve(int is_max, const float *x, float *CL_RESTRICT y, int64_t rows, int64_t width,
                  float *CL_RESTRICT work) {
    for (int64_t row = 0, line = 2 * width; row < rows; row++, x += 2 * line)
        for (int64_t next = 0; next < line; next += VL) {
            int64_t j = cl_max(0, cl_min(next, line - VL)); /* the last vector overlaps the others */
            vf upper = v_load_some(x + j, line), lower = v_load_some(x + line + j, line);
            vf share = v_fma(upper, v_set(0.25f), v_mul(lower, v_set(0.25f))); /* a sum first could overflow */
            v_store_some(work + row * line + j, is_max ? v_max_nan(upper, lower) : share, line);
        }
    for (int64_t i = 0; i < rows * width; i++) {
        float left = work[2 * i], right = work[2 * i + 1];
        y[i] = !is_max ? left + right : ((left > right) | (left != left)) ? left : right;
    }
}

const cl_patches CL_ISA_NAME(cl_patches) = {
    .unfold_plane = unfold_plane,
    .fold_plane = fold_plane,
    .unfold_rows = unfold_rows,
    .fold_rows = fold_rows,
    .interleave = interleave,
    .deinterleave = deinterleave,
    .halve = halve,
    .pool_planes = pool_planes,
    .keep_larger = keep_larger,
};
