/* The gradients of Softmax and the normalisations. dx may be dy. */
#ifndef CL_NORM_GRADIENTS_H
#define CL_NORM_GRADIENTS_H

#include "platform.h"

/* Of dy, and of dy * (x - center). */
typedef struct cl_sums {
    double dy, products;
} cl_sums;

/* dx = dy * scale + (x - center) * slope + shift */
typedef struct cl_mix {
    double scale, center, slope, shift;
} cl_mix;

typedef struct cl_norm_gradients {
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
    int lanes;
} cl_norm_gradients;

#endif
