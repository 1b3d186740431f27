/* Attention's scores by Winograd's inner product, for CPUs whose vector adders are apart from their multipliers.
 *
 * Of each three terms, two are (q0 + k1)(q1 + k0), less q0 q1 and k0 k1, which are summed once for a query or a key. The
 * rounding error is then in proportion to |q|² + |k|², so the keys are first scaled to the queries' size.
 */
#ifndef CL_PAIRED_SCORES_H
#define CL_PAIRED_SCORES_H

#include <math.h>

#include "panel.h"
#include "row_sums.h"

enum { PAIRED_ROWS = 4, PAIRED_WIDTH = PANEL_VECTORS * VL };

static float largest_square_norm(const float *rows, int64_t count, int64_t pitch, int64_t depth) {
    vf largest = v_zero();
    for (int64_t first = 0; first < count; first += VL)
        largest = v_max_nan(largest, v_square_norms(rows + first * pitch, count - first, pitch, depth, NULL));
    return isnan(v_sum(largest)) ? NAN : v_largest(largest);
}

/* The power of two to multiply the keys by; 0 if a score could be so large that its error would pass about 2e-5. */
static float key_factor(float query_square, float key_square, float scale) {
    int ordinary = query_square > 1e-10f && query_square < 1e10f && key_square > 1e-10f && key_square < 1e10f;
    if (!ordinary || sqrtf(query_square * key_square) * fabsf(scale) > 128) return 0;
    return exp2f(nearbyintf(log2f(query_square / key_square) / 2));
}

/* Scales a packed panel of keys, and writes their own terms. */
static void prepare_keys(float *panel, int width, int64_t depth, float factor, float *terms) {
    for (int64_t at = 0; at < depth * width; at += VL) v_store(panel + at, v_mul(v_load(panel + at), v_set(factor)));
    for (int v = 0; v < width; v += VL) {
        vf sum = v_zero();
        for (int64_t k = 0; k + 3 <= depth; k += 3)
            sum = v_fnma(v_load(panel + k * width + v), v_load(panel + (k + 1) * width + v), sum);
        v_store(terms + v, sum);
    }
}

static float query_term(const float *query, int64_t depth) {
    float sum = 0;
    for (int64_t k = 0; k + 3 <= depth; k += 3) sum -= query[k] * query[k + 1];
    return sum;
}

CL_INLINE void keep_order(void) {
#ifdef __GNUC__
    __asm__ volatile("" ::: "memory");
#endif
}

CL_INLINE void add_plain_term(vf sums[][PANEL_VECTORS], const float *const *rows, int64_t k, const float *keys) {
    vf columns[PANEL_VECTORS];
    CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) columns[v] = v_load(keys + v * VL);
    CL_UNROLL for (int m = 0; m < PAIRED_ROWS; m++)
        CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) sums[m][v] = v_fma(v_set(rows[m][k]), columns[v], sums[m][v]);
    keep_order();
}

/* PAIRED_ROWS queries against a whole panel. */
CL_INLINE void score_in_pairs(const float *const *queries, const float *query_terms, const float *keys,
                              const float *key_terms, int64_t depth, float *scores, int64_t pitch) {
    vf sums[PAIRED_ROWS][PANEL_VECTORS];
    const float *rows[PAIRED_ROWS];
    int64_t k = 0;
    CL_UNROLL for (int m = 0; m < PAIRED_ROWS; m++) {
        rows[m] = cl_opaque(queries[m]);
        CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
            sums[m][v] = v_add(v_load(key_terms + v * VL), v_set(query_terms[m]));
    }
    for (; k + 3 <= depth; k += 3, keys += 3 * PAIRED_WIDTH) {
        vf first[PANEL_VECTORS], second[PANEL_VECTORS];
        CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
            first[v] = v_load(keys + v * VL), second[v] = v_load(keys + PAIRED_WIDTH + v * VL);
        CL_UNROLL for (int m = 0; m < PAIRED_ROWS; m++) {
            vf a = v_set(rows[m][k]), b = v_set(rows[m][k + 1]);
            CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
                sums[m][v] = v_fma(v_add(a, second[v]), v_add(b, first[v]), sums[m][v]);
            keep_order();
        }
        add_plain_term(sums, rows, k + 2, keys + 2 * PAIRED_WIDTH);
    }
    for (; k < depth; k++, keys += PAIRED_WIDTH) add_plain_term(sums, rows, k, keys);
    CL_UNROLL for (int m = 0; m < PAIRED_ROWS; m++)
        CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) v_store(scores + m * pitch + v * VL, sums[m][v]);
}

#endif
