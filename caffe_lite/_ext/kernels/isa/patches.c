#include "patches.h"

#include <string.h>

#include "simd/simd.h"

/* Runs are mostly too short for a call of memcpy or memset to pay. The last vector of a run overlaps the others. */

CL_INLINE void clear_run(float *to, int64_t count) {
    if (count < VL) {
        if (count > 0) v_store_n(to, v_zero(), (int)count);
        return;
    }
    for (int64_t i = 0; i + VL < count; i += VL) v_store(to + i, v_zero());
    v_store(to + count - VL, v_zero());
}

CL_INLINE void copy_run(const float *from, float *to, int64_t count) {
    if (count < VL) {
        if (count > 0) v_store_n(to, v_load_n(from, (int)count), (int)count);
        return;
    }
    for (int64_t i = 0; i + VL < count; i += VL) v_store(to + i, v_load(from + i));
    v_store(to + count - VL, v_load(from + count - VL));
}

CL_INLINE void add_run(const float *from, float *to, int64_t count) {
    if (count < VL) {
        for (int64_t i = 0; i < count; i++) to[i] += from[i];
        return;
    }
    vf last = v_add(v_load(to + count - VL), v_load(from + count - VL));
    for (int64_t i = 0; i + VL < count; i += VL) v_store(to + i, v_add(v_load(to + i), v_load(from + i)));
    v_store(to + count - VL, last);
}

/* The compiler vectorises this for a constant stride. */
CL_INLINE void gather_run(const float *CL_RESTRICT from, int64_t stride, float *CL_RESTRICT to, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] = from[i * stride];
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
            if (one_run) memcpy(to, from, (size_t)(end - to) * sizeof(float));
            for (int64_t row = 0; row < height; row++, from += down.stride * across.size, to += width) {
                if (row && count < width) clear_run(to - (width - count), width - count);
                if (one_run) continue;
                if (across.stride == 1) copy_run(from, to, count);
                else if (across.stride == 2) gather_run(from, 2, to, count);
                else gather_run(from, across.stride, to, count);
            }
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

static void unfold_row(const float *image, float *patches, const cl_slide *path, int64_t channels, int64_t row) {
    cl_slide down = path[0], across = path[1];
    cl_span rows = taps_inside(down, row);
    int64_t line = across.kernel * channels, patch = down.kernel * line;
    patches += row * across.steps * patch;
    for (int64_t step = 0; step < across.steps; step++, patches += patch) {
        cl_span taps = taps_inside(across, step);
        int64_t count = taps.end - taps.first;
        if (count < across.kernel || rows.end - rows.first < down.kernel) clear_run(patches, patch);
        for (int64_t i = rows.first; count && i < rows.end; i++) {
            const float *from = image + (place(down, row, i) * across.size + place(across, step, taps.first)) * channels;
            float *to = patches + i * line + taps.first * channels;
            if (across.dilation == 1) copy_run(from, to, count * channels);
            else
                for (int64_t j = 0; j < count; j++)
                    copy_run(from + j * across.dilation * channels, to + j * channels, channels);
        }
    }
}

static void fold_row(const float *patches, float *image, const cl_slide *path, int64_t channels, int64_t row) {
    cl_slide down = path[0], across = path[1];
    int64_t line = across.kernel * channels, patch = down.kernel * line;
    image += row * across.size * channels;
    clear_run(image, across.size * channels);
    for (int64_t i = 0; i < down.kernel; i++) {
        int64_t distance = row - place(down, 0, i), step_down = distance / down.stride;
        if (distance < 0 || distance % down.stride || step_down >= down.steps) continue;
        for (int64_t step = 0; step < across.steps; step++) {
            cl_span taps = taps_inside(across, step);
            int64_t count = taps.end - taps.first;
            if (!count) continue;
            const float *from = patches + (step_down * across.steps + step) * patch + i * line + taps.first * channels;
            float *to = image + place(across, step, taps.first) * channels;
            if (across.dilation == 1) add_run(from, to, count * channels);
            else
                for (int64_t j = 0; j < count; j++)
                    add_run(from + j * channels, to + j * across.dilation * channels, channels);
        }
    }
}

const cl_patches CL_ISA_NAME(cl_patches) = {
    .unfold_plane = unfold_plane,
    .fold_plane = fold_plane,
    .unfold_row = unfold_row,
    .fold_row = fold_row,
};
