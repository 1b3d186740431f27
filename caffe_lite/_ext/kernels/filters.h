/* The gradient of a convolution's filters. No sum's order depends on the number of threads. */
#ifndef CL_FILTERS_H
#define CL_FILTERS_H

#include "layers.h"

/* dw [groups * columns][rows], from x and dy. An output channel is a column, and each of its weights a row. */
typedef struct {
    int64_t batch, groups, rows, columns;

    /* Directly, in any number of dimensions: at a pixel of dy, a weight has multiplied the item of an already padded x
     * at image * image_floats + group * group_floats + windows[pixel] + taps[row]. */
    int64_t pixels, image_floats, group_floats;
    const int32_t *windows;
    const int64_t *taps;
    int channels_last; /* dy is */
    int depthwise;     /* there is one group, and each column reads x that many floats further on */

    /* By Winograd's transforms, if there are points: x and dy are channels-last, and x is not padded. A weight's row
     * is channel * channel_step + tap * tap_step. */
    int64_t points, channel_step, tap_step;
    cl_axis y, x;
} cl_correlation;

typedef struct cl_filters {
    int64_t (*work_floats)(const cl_correlation *shape);
    /* On the pool. Nonzero without scratch memory, or if it was interrupted. */
    int (*correlate)(const cl_correlation *shape, const float *x, const float *dy, float *dw, float *work);
} cl_filters;

#endif
