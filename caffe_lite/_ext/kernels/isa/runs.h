/* Copying and clearing runs of four-byte items, for kernels that write their output in order.
 *
 * Runs are mostly too short for a call of memcpy or memset to pay, and a store to a line that was fetched early is
 * quicker than one that misses, or that goes around the caches. The last vector of a run overlaps the others. */
#ifndef CL_RUNS_H
#define CL_RUNS_H

#include "simd/simd.h"

enum { AHEAD = 512 }; /* memory is fetched this many items early */

CL_INLINE void clear_run(float *to, int64_t count) {
    if (count < VL) {
        if (count > 0) v_store_n(to, v_zero(), (int)count);
        return;
    }
    int64_t i = 0;
    for (; i + CL_LINE <= count; i += CL_LINE) {
        cl_prefetch(to + i + AHEAD);
        CL_UNROLL for (int k = 0; k < CL_LINE; k += VL) v_store(to + i + k, v_zero());
    }
    if (i == count) return;
    CL_UNROLL for (int k = 0; k < CL_LINE; k += VL) v_store(to + cl_min(i + k, count - VL), v_zero());
}

CL_INLINE void copy_run(const float *from, float *to, int64_t count) {
    if (count < VL) {
        if (count > 0) v_store_n(to, v_load_n(from, (int)count), (int)count);
        return;
    }
    int64_t i = 0;
    for (; i + CL_LINE <= count; i += CL_LINE) {
        cl_prefetch(to + i + AHEAD);
        CL_UNROLL for (int k = 0; k < CL_LINE; k += VL) v_store(to + i + k, v_load(from + i + k));
    }
    if (i == count) return;
    cl_prefetch(to + i + AHEAD);
    CL_UNROLL for (int k = 0; k < CL_LINE; k += VL) {
        const int64_t at = cl_min(i + k, count - VL);
        v_store(to + at, v_load(from + at));
    }
}

#endif
