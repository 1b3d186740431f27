/* Winograd's inner product, for CPUs whose vector adders are apart from their multipliers.
 *
 * Of each three terms a0 b0 + a1 b1 + a2 b2, the first two are (a0 + b1)(a1 + b0), less a0 a1 and b0 b1. Those two
 * products are summed once for a row and once for a column: they are its `term`. Every other pair is
 * -(a0 - b1)(a1 - b0) instead, so that the products of items of one sign cancel and don't pile up. The terms after
 * the last six are plain.
 *
 * It is as accurate as the plain product only if rows and columns are of a like size; see balance.h.
 */
#ifndef CL_PAIRS_H
#define CL_PAIRS_H

#include "tile.h"

/* Whether a tile of this many vectors has the registers to gain by pairs. */
#define MAY_PAIR(vectors) (V_REGISTERS == 32 ? (vectors) > 1 : (vectors) == 2)

/* Pairs take weights faster than L2 gives them, so all rows go through one piece of the depth while that is in L1. */
enum { PAIRED_PIECE = 96 };

/* Rows for balanced weights, as [piece][row][PAIRED_PIECE]. Those that may be paired come first. */
typedef struct {
    cl_scaled_row *notes;
    float *items;
    int64_t piece_pitch;
    float *partial, *copy; /* room for their sums with one panel, and for one row in order */
    int64_t paired, count;
    const float *next; /* rows to fetch for later, one for each place; may be NULL */
    int64_t next_pitch;
    const cl_layer *narrow; /* the layer, if its weights have yet to be widened; or else NULL */
    float *widened;         /* room for a piece of them */
} cl_staged_rows;

/* As multiply_panel, on the first `count` of these rows, of which it pairs the first `paired`. It fetches ahead
 * evenly. */
#define multiply_staged CL_ISA_NAME(cl_multiply_staged)
void multiply_staged(const cl_product *product, const cl_staged_rows *rows, int64_t paired, int64_t count);

/* sum + a * b, or sum - a * b. Left to itself, GCC moves the sums from register to register. */
CL_INLINE vf v_accumulate(vf a, vf b, vf sum, int negated) {
#if defined(V_COMPRESSES) && defined(__GNUC__) && !defined(CL_EMULATED_IMMINTRIN_H)
    if (negated) __asm__("vfnmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    else __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return negated ? v_fnma(a, b, sum) : v_fma(a, b, sum);
#endif
}

/* Row m's items are at items + m * pitch. */
CL_INLINE void add_term(vf sums[][WIDEST_PANEL], const float *items, int64_t pitch, const float *weights, int height,
                        int vectors) {
    vf b[WIDEST_PANEL];
    CL_UNROLL for (int v = 0; v < vectors; v++) b[v] = v_load(weights + v * VL);
    CL_UNROLL for (int m = 0; m < height; m++) {
        vf a = v_set(items[m * pitch]);
        CL_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] = v_accumulate(a, b[v], sums[m][v], 0);
    }
    keep_order();
}

CL_INLINE void add_three_terms(vf sums[][WIDEST_PANEL], const float *items, int64_t pitch, const float *weights,
                               int height, int vectors, int negated) {
    vf b0[WIDEST_PANEL], b1[WIDEST_PANEL];
    CL_UNROLL for (int v = 0; v < vectors; v++)
        b0[v] = v_load(weights + v * VL), b1[v] = v_load(weights + (vectors + v) * VL);
    CL_UNROLL for (int m = 0; m < height; m++) {
        vf a0 = v_set(items[m * pitch]), a1 = v_set(items[m * pitch + 1]);
        CL_UNROLL for (int v = 0; v < vectors; v++)
            sums[m][v] = negated ? v_accumulate(v_sub(a0, b1[v]), v_sub(a1, b0[v]), sums[m][v], 1)
                                 : v_accumulate(v_add(a0, b1[v]), v_add(a1, b0[v]), sums[m][v], 0);
        keep_order();
    }
    add_term(sums, items + 2, pitch, weights + 2 * vectors * VL, height, vectors);
}

/* With each six terms, so many lines are fetched, `step` bytes apart. */
typedef struct {
    uintptr_t at, step;
    int64_t lines;
} cl_fetching;

CL_INLINE void fetch_some(cl_fetching *ahead) {
    for (int64_t i = 0; i < ahead->lines; i++, ahead->at += ahead->step) cl_prefetch_l2((const void *)ahead->at);
}

/* With `pairs`, the sums must hold their row's and column's terms. */
CL_INLINE void add_terms(vf sums[][WIDEST_PANEL], const float *items, int64_t pitch, const float *weights,
                         int64_t depth, int height, int vectors, int pairs, cl_fetching *ahead) {
    const int width = vectors * VL;
    const float *end = items + depth;
    for (; pairs && items + 6 <= end; items += 6, weights += 6 * width) {
        fetch_some(ahead);
        add_three_terms(sums, items, pitch, weights, height, vectors, 0);
        add_three_terms(sums, items + 3, pitch, weights + 3 * width, height, vectors, 1);
    }
    for (; !pairs && items + 6 <= end; items += 6, weights += 6 * width) {
        fetch_some(ahead);
        CL_UNROLL for (int k = 0; k < 6; k++) add_term(sums, items + k, pitch, weights + k * width, height, vectors);
    }
    for (; items < end; items++, weights += width) add_term(sums, items, pitch, weights, height, vectors);
}

/* The terms of a row or of VL columns, and the sums of their products' squares. A row's are still spread over lanes. */
typedef struct {
    vf terms, squares;
} cl_pairs;

CL_INLINE void add_products(cl_pairs *sums, vf first, vf second, vf signs) {
    vf products = v_mul(v_mul(first, signs), second);
    *sums = (cl_pairs){v_sub(sums->terms, products), v_fma(products, products, sums->squares)};
}

/* A vector takes an odd number of pairs at a time, so that each lane's signs alternate too. */
CL_INLINE void pairs_of_rows(const float *const *rows, int count, int64_t depth, cl_pairs *sums) {
    static const float in_turn[16] = {1, 0, 0, -1, 0, 0, 1, 0, 0, -1, 0, 0, 1};
    enum { STEP = VL == 16 ? 15 : VL == 8 ? 9 : 3 };
    vf signs = v_select(v_less(v_lane_numbers(), v_set(STEP)), v_load(in_turn), v_zero());
    int64_t k = 0, end = depth / 6 * 6 - 2;
    CL_UNROLL for (int m = 0; m < count; m++) sums[m] = (cl_pairs){v_zero(), v_zero()};
    for (; k + VL <= end; k += STEP, signs = v_sub(v_zero(), signs))
        CL_UNROLL for (int m = 0; m < count; m++)
            add_products(&sums[m], v_load(rows[m] + k), v_load(rows[m] + k + 1), signs);
    if (k < end)
        CL_UNROLL for (int m = 0; m < count; m++)
            add_products(&sums[m], v_load_n(rows[m] + k, (int)(end - k)), v_load_n(rows[m] + k + 1, (int)(end - k)),
                         signs);
}

/* With Kahan's sum, since a column's error is the same for all rows. */
CL_INLINE cl_pairs pairs_of_columns(const float *columns, int64_t width, int64_t depth, vf scales) {
    cl_pairs sums = {v_zero(), v_zero()};
    vf lost = v_zero();
    for (int64_t k = 0; k + 6 <= depth; k += 6, columns += 6 * width) {
        vf even = v_mul(v_mul(v_load(columns), scales), v_mul(v_load(columns + width), scales));
        vf odd = v_mul(v_mul(v_load(columns + 3 * width), scales), v_mul(v_load(columns + 4 * width), scales));
        vf step = v_sub(v_sub(odd, even), lost), terms = v_add(sums.terms, step);
        lost = v_sub(v_sub(terms, sums.terms), step);
        sums = (cl_pairs){terms, v_fma(even, even, v_fma(odd, odd, sums.squares))};
    }
    return sums;
}

#endif
