/* What other convolutions share with the direct one. */
#ifndef CL_DIRECT_H
#define CL_DIRECT_H

#include "layers.h"
#include "simd/simd.h"

/* Copies pixels that lie `pitch` floats apart to contiguous ones, through the layer's prologue. */
#define copy_pixels CL_ISA_NAME(cl_copy_pixels)
void copy_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count);

#endif
