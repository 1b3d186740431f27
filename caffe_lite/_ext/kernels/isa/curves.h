/* The activations that a layer applies to results that it has just stored, while they are still in cache. */
#ifndef CL_CURVES_H
#define CL_CURVES_H

#include "layers.h"
#include "simd/simd.h"

/* In place, on `rows` runs of `columns` floats. It does nothing for a kind before CL_FIRST_CURVE. */
#define apply_curve CL_ISA_NAME(cl_apply_curve)
void apply_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns);

#endif
