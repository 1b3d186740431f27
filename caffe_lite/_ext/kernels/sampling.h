/* Interpolating images at computed places: GridSample and BilateralSlice. */
#ifndef CL_SAMPLING_H
#define CL_SAMPLING_H

#include "platform.h"

/* The points that are located at a time. */
enum { CL_POINTS = 128 };

enum { CL_ZEROS, CL_BORDER, CL_REFLECTION };

/* One image, and the points at which it is sampled. Sizes are at most 2^21, and `pixels` is below 2^31. */
typedef struct {
    int rank, nearest, padding, align_corners;
    int64_t sizes[3]; /* the width first, as in a point's coordinates */
    int64_t channels, pixels, points;
    int planar_input, planar_output; /* channels-first; for the gradients, and with `planar_input`, both are alike */
} cl_sampler;

/* One image [inputs][height][width], its guide, and its grid [rows][depth][columns][outputs][inputs + has_offset]. */
typedef struct {
    int64_t height, width, inputs, outputs, rows, depth, columns;
    int has_offset;
} cl_slicer;

typedef struct {
    const float *x, *grid, *guide, *dy;
} cl_slice_inputs;

CL_INLINE int64_t cl_coefficients(const cl_slicer *s) { return s->outputs * (s->inputs + s->has_offset); }
CL_INLINE int64_t cl_slicer_scratch(const cl_slicer *s) {
    return (s->depth * s->columns + CL_POINTS + 1) * cl_round_up(cl_coefficients(s), 16);
}

typedef struct cl_sampling {
    /* For the points from `begin` up to `end`. The scratch holds one pixel. `grid_gradient` is not for `nearest`. */
    void (*sample)(const cl_sampler *s, const float *x, const float *grid, float *y, int64_t begin, int64_t end,
                   float *scratch);
    void (*grid_gradient)(const cl_sampler *s, const float *x, const float *grid, const float *dy, float *dgrid,
                          int64_t begin, int64_t end);
    /* For the channels from `begin` up to `end`. */
    void (*image_gradient)(const cl_sampler *s, const float *grid, const float *dy, float *dx, int64_t begin,
                           int64_t end);

    /* For one row of the image. Each scratch has `cl_slicer_scratch` floats. */
    void (*slice)(const cl_slicer *s, const cl_slice_inputs *in, float *y, int64_t row, float *scratch);
    void (*pixel_gradients)(const cl_slicer *s, const cl_slice_inputs *in, float *dx, float *dguide, int64_t row,
                            float *scratch);
    /* For one row of the grid. */
    void (*cell_gradients)(const cl_slicer *s, const cl_slice_inputs *in, float *dgrid, int64_t row, float *scratch);
} cl_sampling;

#endif
