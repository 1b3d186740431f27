/* The vector type `vf` of VL floats, its comparison result `vmask`, and their operations, for the instruction set
 * being compiled. Every simd/<isa>.h gives the same names:
 *
 *   v_load_n, v_store_n    touch only the first n lanes, 0 < n <= VL; the other lanes load as zero
 *   v_load_u8, v_load_half, v_load_bfloat, v_store_half    convert VL items
 *   v_load_u4, v_load_u2   convert VL items of four or two bits, lowest bits first; v_set_half converts one float16
 *   v_store_u8             rounds VL items in [0, 255] to the nearest, ties to even
 *   v_fma(a, b, c)         a * b + c; v_fnma is c - a * b
 *   v_max(a, b), v_min     give NaN when b is NaN, so put the data second; v_max_nan gives NaN for either
 *   v_select(m, a, b)      a where m, else b
 *   v_round                to the nearest integer, for magnitudes below 2^22
 *   v_pow2(n)              2^n for whole n in [-126, 127]
 *   v_exponent, v_mantissa of a positive normal x = mantissa * 2^exponent, with the mantissa in [1, 2)
 *   v_sum, v_largest       across the lanes
 *   v_evens(a, b)          the even lanes of a, then those of b
 *   v_add_neighbours(a, b) those plus the odd ones
 *   v_load_repeated(p, n)  n floats again and again, where n is a power of two from 2 to VL
 *   v_transpose            of VL vectors, in place
 *
 * A set that defines V_COMPRESSES also has v_bits and v_nonzero_bits (a bit for each lane), v_count_bits, v_or, and
 * v_compress, which moves the lanes whose bits are set to the front. One that defines V_PICKS has v_pick(x, lanes),
 * whose lane i is lane lanes[i] of x. One that defines V_LOOKS_UP has v_look_up(table, x): for each lane, the one of 16
 * floats that its lowest four bits number. One that defines V_SCALES has that, and v_times_pow2(x, n), which rounds any n down. One that
 * defines V_BFLOATS has, on a CPU for which cl_has_bfloat_products(), v_to_bfloats(a, b), whose lanes are pairs of
 * their items as bfloat16s, and v_bfloat_dot(a, b, c), which adds to c both products of such pairs. One that defines
 * V_HALVES has v_blend_halves(low, high) and v_swap_halves.
 * One that defines V_FLOAT28 has v_spread_28, which gives the floats of VL codes of isa/float28.h, and a bit for each
 * that is an exception.
 */
#ifndef CL_SIMD_H
#define CL_SIMD_H

#include "platform.h"

#if defined(CL_ISA_AVX512)
#include "avx512.h"
#elif defined(CL_ISA_AVX2)
#include "avx2.h"
#elif defined(CL_ISA_NEON)
#include "neon.h"
#else
#include "portable.h"
#endif

/* Up to `left` items: a whole vector, or the tail of a row. */
CL_INLINE vf v_load_some(const float *from, int64_t left) {
    return left >= VL ? v_load(from) : v_load_n(from, (int)left);
}
CL_INLINE void v_store_some(float *to, vf x, int64_t left) {
    if (left >= VL) v_store(to, x);
    else v_store_n(to, x, (int)left);
}

CL_INLINE vf v_lane_numbers(void) {
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_load(numbers);
}

/* The first `count` lanes of x, and `rest` in the others. */
CL_INLINE vf v_first_lanes(vf x, int64_t count, vf rest) {
    return v_select(v_less(v_lane_numbers(), v_set((float)count)), x, rest);
}

/* The first VL columns of a matrix's first VL rows, as vectors. What the matrix lacks is zero. */
CL_INLINE void v_load_transposed(vf block[VL], const float *from, int64_t pitch, int64_t rows, int64_t columns) {
    CL_UNROLL for (int i = 0; i < VL; i++) block[i] = i < rows ? v_load_some(from + i * pitch, columns) : v_zero();
    v_transpose(block);
}

#endif
