/* What other convolutions share with the direct one. */
#ifndef CL_DIRECT_H
#define CL_DIRECT_H

#include "layers.h"
#include "simd/simd.h"

CL_INLINE int64_t depth_of(const cl_layer *layer) {
    return layer->inputs / layer->groups * layer->y.kernel * layer->x.kernel;
}
CL_INLINE int64_t staged_width(const cl_layer *layer) {
    return (layer->x.steps - 1) * layer->x.stride + cl_span(&layer->x);
}
CL_INLINE int64_t pointer_floats(const cl_layer *layer) { return cl_round_up(layer->block * 2, CL_LINE); }
CL_INLINE int64_t staged_floats(const cl_layer *layer) {
    if (layer->transposed) return cl_round_up(layer->block, VL) * cl_odd_lines(layer->inputs);
    return cl_round_up(layer->staged_rows * staged_width(layer) * layer->inputs, CL_LINE);
}

/* Copies pixels that lie `pitch` floats apart to contiguous ones, through the layer's prologue. */
#define copy_pixels CL_ISA_NAME(cl_copy_pixels)
void copy_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count);

/* Copies padded columns [left, right) of input row y to a slot of the staging area, which is [row][column][channel],
 * or [channel][row][column] for planar input. */
typedef void (*row_stager)(const cl_layer *layer, const cl_image *input, int64_t image, int64_t y, int64_t left,
                           int64_t right, float *staged, int64_t slot);

/* Points `windows` at the windows of up to `count` pixels from `first` on, and returns how many fit. The scratch memory
 * starts with those pointers and the staging area. */
#define find_windows CL_ISA_NAME(cl_find_windows)
int64_t find_windows(const cl_layer *layer, const cl_work *work, int64_t first, int64_t count, row_stager stage,
                     const float **windows);

#endif
