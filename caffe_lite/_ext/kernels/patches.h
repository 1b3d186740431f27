/* Copying the patches that a window sees out of an image, adding them back, pooling them, and interleaving channels. */
#ifndef CL_PATCHES_H
#define CL_PATCHES_H

#include "platform.h"

/* A window's path along one dimension: tap k of step i is at i * stride + k * dilation - before. */
typedef struct cl_slide {
    int64_t size, steps, kernel, stride, dilation, before;
} cl_slide;

typedef struct cl_span {
    int64_t first, end;
} cl_span;

/* The i below `count` for which start + i * step lies from 0 up to `size`. */
CL_INLINE cl_span cl_inside(int64_t start, int64_t step, int64_t count, int64_t size) {
    cl_span span = {0, count};
    if (start < 0) span.first = cl_min(count, step == 1 ? -start : cl_ceil_div(-start, step));
    if (start + (count - 1) * step >= size)
        span.end = cl_max(span.first, step == 1 ? size - start : cl_ceil_div(size - start, step));
    return span;
}

enum { CL_MOST_POOLED_ROWS = 16, CL_WIDEST_POOL = 16, CL_POOLED_BAND = 32 };

/* A pool of [planes, depth, height, width] without dilation, whose windows all meet the image. One has at most
 * CL_MOST_POOLED_ROWS rows, of at most CL_WIDEST_POOL items. Across, the stride is 1 or 2 and `before` not negative. */
typedef struct cl_plane_pool {
    cl_slide path[3];
    int is_max, counts_padding;
} cl_plane_pool;

/* The floats of a padded line, and how many lines are worked on together. */
CL_INLINE int64_t cl_plane_pool_pitch(const cl_plane_pool *pool) {
    const cl_slide *across = &pool->path[2];
    int64_t reach = cl_round_up(across->steps * across->stride, CL_LINE) + across->kernel - 1;
    return cl_round_up(cl_max(reach, across->before + across->size), CL_LINE);
}
CL_INLINE int64_t cl_plane_pool_band(const cl_plane_pool *pool) {
    return cl_min(CL_POOLED_BAND, 1 + 2048 / cl_plane_pool_pitch(pool));
}

/* `path` is the way down, then the way across. Taps outside the image are zero, and are not added back. */
typedef struct cl_patches {
    /* Between one channel [height, width] and its patches [taps down, taps across, steps down, steps across]. */
    void (*unfold_plane)(const float *image, float *patches, const cl_slide *path);
    void (*fold_plane)(const float *patches, float *image, const cl_slide *path);
    /* Between [height, width, channels] and [steps down, steps across, taps down, taps across, channels].
     * Each writes a band of rows of its result. */
    void (*unfold_rows)(const float *image, float *patches, const cl_slide *path, int64_t channels, cl_span band);
    void (*fold_rows)(const float *patches, float *image, const cl_slide *path, int64_t channels, cl_span band);
    /* Between 2 to 4 planes of `count` items, which start `stride` apart, and [count, planes]. */
    void (*interleave)(const float *x, int64_t stride, float *y, int64_t count, int planes);
    void (*deinterleave)(const float *x, float *y, int64_t stride, int64_t count, int planes);
    /* Pools 2 x 2 pixels with stride 2, into `rows` rows that are `width` long. `work` has room for twice as much. */
    void (*halve)(int is_max, const float *x, float *y, int64_t rows, int64_t width, float *work);
    /* Some of the rows of y, counted through all planes. `work` has room for a band of lines, and one more. */
    void (*pool_planes)(const cl_plane_pool *pool, const float *x, float *y, cl_span rows, float *work);
    /* One tap of a maximum with its places: y[i] takes x[i * stride] if that is larger, or the first NaN. Its place is
     * given[i * stride], or without those first + i * stride. A negative place is always replaced. */
    void (*keep_larger)(const float *x, const int64_t *given, int64_t first, int64_t stride, float *y, int64_t *places,
                        int64_t count);
} cl_patches;

#endif
