/* Sums along VL rows at once, a row to a lane. */
#ifndef CL_ROW_SUMS_H
#define CL_ROW_SUMS_H

#include "simd/simd.h"

/* Lane i is the sum of the i'th run of `run` lanes, a power of two, in up to that many vectors. It overwrites them. */
CL_INLINE vf v_run_sums(vf *sums, int vectors, int run) {
    CL_UNROLL for (int level = 0; level < 4; level++, vectors = (vectors + 1) / 2) {
        if (1 << level >= run) break;
        CL_UNROLL for (int i = 0; i < VL; i += 2)
            if (i < vectors) sums[i / 2] = v_add_neighbours(sums[i], sums[i + 1 < vectors ? i + 1 : i]);
    }
    return sums[0];
}

/* Lane i is the sum across sums[i]. It overwrites them. */
CL_INLINE vf v_sums(vf sums[VL]) { return v_run_sums(sums, VL, VL); }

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
