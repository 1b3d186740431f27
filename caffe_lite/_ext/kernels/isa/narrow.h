/* Packed float weights that are stored in fewer bits. A few rows read them as they are; more have them widened. */
#ifndef CL_NARROW_H
#define CL_NARROW_H

#include "float28.h"
#include "panel.h"

#ifdef V_FLOAT28
enum { LAST_FLOAT_TYPE = CL_FLOAT28 };
#else
enum { LAST_FLOAT_TYPE = CL_FLOAT16 };
#endif

/* Of a multiple of VL packed weights whose type is `narrow`. */
CL_INLINE int64_t stored_bytes(int64_t count, int narrow) {
    return narrow == CL_FLOAT28 ? count / 2 * 7 : count * (narrow ? 2 : 4);
}

CL_INLINE vf v_load_weights(const char *weights, int narrow, const cl_float28 *format) {
#ifdef V_FLOAT28
    if (narrow == CL_FLOAT28) return v_load_float28((const uint8_t *)weights, format);
#endif
    if (!narrow) return (void)format, v_load((const float *)weights);
    return narrow == CL_BFLOAT16 ? v_load_bfloat((const uint16_t *)weights) : v_load_half((const uint16_t *)weights);
}

/* So that the memory stays busy, widening fetches this many of the floats that a product of so many rows will want. */
CL_INLINE int64_t fetched_by_widening(int64_t floats, int64_t rows) { return floats * 4 / (4 + rows); }

/* Meanwhile it fetches `later`, which must not be longer than these weights as they are stored. */
#define widen_weights CL_ISA_NAME(cl_widen_weights)
void widen_weights(const cl_layer *layer, const float *weights, int64_t count, float *to, cl_stretch later);

#endif
