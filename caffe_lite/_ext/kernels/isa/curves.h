/* The activations that a layer applies to results that it has just stored, while they are still in cache. */
#ifndef CL_CURVES_H
#define CL_CURVES_H

#include "layers.h"
#include "simd/simd.h"

/* In place, on `rows` runs of `columns` floats. It does nothing for a kind before CL_FIRST_CURVE. */
#define apply_curve CL_ISA_NAME(cl_apply_curve)
void apply_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns);

/* The same after 8-bit products, whose Gelu is within 1e-6 but has no relative accuracy far below zero. */
#define apply_rough_curve CL_ISA_NAME(cl_apply_rough_curve)
void apply_rough_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns);

#endif
