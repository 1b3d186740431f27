#include "narrow.h"

CL_INLINE void widen(cl_float28 format, const char *from, int64_t count, float *to, cl_stretch later, int narrow) {
    uintptr_t ahead = (uintptr_t)later.first, step = (uintptr_t)cl_ceil_div(4 * later.floats, count / VL);
    CL_UNROLL_4 for (; count > 0; count -= VL, from += stored_bytes(VL, narrow), to += VL, ahead += step) {
        cl_prefetch_l2((const void *)ahead);
        v_store(to, v_load_weights(from, narrow, &format));
    }
}

void widen_weights(const cl_layer *layer, const float *weights, int64_t count, float *to, cl_stretch later) {
    if (!later.floats) later.first = weights;
    CL_UNROLL for (int known = CL_BFLOAT16; known <= LAST_FLOAT_TYPE; known++)
        if (layer->narrow == known) widen(layer->float28, (const char *)weights, count, to, later, known);
}
