/* The gradients of activations, normalisations and pools. Everywhere dx may be dy, except in a pool. */
#ifndef CL_BACKWARD_H
#define CL_BACKWARD_H

#include "patches.h"

/* dx = dy * the slope of an activation with coefficients p and q, told from its input or its output `at`. */
typedef void (*cl_slope)(const float *at, const float *dy, float *dx, int64_t count, float p, float q);

/* Of dy, and of dy * (x - center). */
typedef struct cl_sums {
    double dy, products;
} cl_sums;

/* dx = dy * scale + (x - center) * slope + shift */
typedef struct cl_mix {
    float scale, center, slope, shift;
} cl_mix;

enum { CL_POOL_MAX, CL_POOL_AVERAGE, CL_POOL_PADDED_AVERAGE, CL_POOL_POWER };

typedef struct cl_pooled {
    int kind;
    float p;
    cl_slide path[3];
    int64_t pixels, steps; /* of one image's x and y */
} cl_pooled;

typedef struct cl_backward {
    /* NULL if there is none of this name. */
    cl_slope (*find_slope)(const char *name);
    void (*softmax)(const float *y, const float *dy, float *dx, int64_t rows, int64_t count);

    /* Over a run of items. Each dy is first multiplied by its gamma, unless that is NULL. */
    cl_sums (*sums)(const float *x, const float *dy, const float *gamma, int64_t count, float center);
    void (*mix)(const float *x, const float *dy, const float *gamma, float *dx, int64_t count, cl_mix by);
    /* The same for each column of [rows, width]. `sums` [2, width] is added to, and `by` is [4, width]. */
    void (*column_sums)(const float *x, const float *dy, int64_t rows, int64_t width, const float *centers,
                        float *sums);
    void (*mix_columns)(const float *x, const float *dy, float *dx, int64_t rows, int64_t width, const float *by);

    /* LRN on `count` items, whose neighbours lie up to `reach` times `step` to either side. x and `work` have that
     * margin, filled with zeros, and a vector more after it. `alpha` is already divided by the size. */
    void (*local_norm)(const float *x, const float *dy, float *dx, float *work, int64_t count, int64_t step,
                       int64_t reach, float alpha, float beta, float bias);

    /* Some channels of one image: interleaved, with `pitch` floats in a pixel, or as up to `lanes` planes. The planes
     * need 2 * lanes * (pixels + steps + 2 * lanes) floats of `work`. */
    void (*pool_pixels)(const cl_pooled *pool, const float *x, const float *y, const float *dy, float *dx,
                        int64_t pitch, int channels);
    void (*pool_planes)(const cl_pooled *pool, const float *x, const float *y, const float *dy, float *dx, int planes,
                        float *work);
    /* A max or average pool of 2 x 2 pixels with stride 2, on `rows` rows of y that are `width` long. `work` has room
     * for 4 * rows * width floats. */
    void (*pool_halved)(int is_max, const float *x, const float *y, const float *dy, float *dx, int64_t rows,
                        int64_t width, float *work);
    int lanes;
} cl_backward;

#endif
