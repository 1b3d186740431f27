/* Sums along VL rows at once, a row to a lane. */
#ifndef CL_ROW_SUMS_H
#define CL_ROW_SUMS_H

#include "simd/simd.h"

/* Lane i is the sum across sums[i]. It overwrites them. */
CL_INLINE vf v_sums(vf sums[VL]) {
    v_transpose(sums);
    CL_UNROLL for (int i = 1; i < VL; i++) sums[0] = v_add(sums[0], sums[i]);
    return sums[0];
}

/* Each row's sum of squares, times their columns' gains if there are any. The last row stands in for missing ones. */
CL_INLINE vf v_square_norms(const float *rows, int64_t count, int64_t pitch, int64_t columns, const float *gains) {
    vf sums[VL];
    CL_UNROLL for (int i = 0; i < VL; i++) sums[i] = v_zero();
    for (int64_t c = 0; c < columns; c += VL)
        CL_UNROLL for (int i = 0; i < VL; i++) {
            vf item = v_load_some(rows + cl_min(i, count - 1) * pitch + c, columns - c);
            sums[i] = gains ? v_fma(v_mul(item, item), v_load(gains + c), sums[i]) : v_fma(item, item, sums[i]);
        }
    return v_sums(sums);
}

#endif
