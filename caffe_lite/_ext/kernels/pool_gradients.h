/* The gradients of the pools. */
#ifndef CL_POOL_GRADIENTS_H
#define CL_POOL_GRADIENTS_H

#include "patches.h"

enum { CL_POOL_MAX, CL_POOL_AVERAGE, CL_POOL_PADDED_AVERAGE, CL_POOL_POWER };

typedef struct cl_pooled {
    int kind;
    float p;
    cl_slide path[3];
    int64_t pixels, steps; /* of one image's x and y */
} cl_pooled;

typedef struct cl_pool_gradients {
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
} cl_pool_gradients;

#endif
