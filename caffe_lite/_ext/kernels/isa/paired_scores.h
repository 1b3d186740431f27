/* Attention's scores by Winograd's inner product (pairs.h). Their rounding error is in proportion to |q|² + |k|², so
 * the keys are first scaled to the queries' size. */
#ifndef CL_PAIRED_SCORES_H
#define CL_PAIRED_SCORES_H

#include <math.h>

#include "pairs.h"
#include "row_sums.h"

enum { SCORED_ROWS = 4, SCORED_WIDTH = PANEL_VECTORS * VL };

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
    for (int v = 0; v < width; v += VL) v_store(terms + v, pairs_of_columns(panel + v, width, depth, v_set(1)).terms);
}

static void find_query_terms(const float *const *queries, int64_t count, int64_t depth, float *terms) {
    for (int64_t first = 0; first + SCORED_ROWS <= count; first += SCORED_ROWS) {
        cl_pairs pairs[SCORED_ROWS];
        pairs_of_rows(queries + first, SCORED_ROWS, depth, pairs);
        CL_UNROLL for (int m = 0; m < SCORED_ROWS; m++) terms[first + m] = v_sum(pairs[m].terms);
    }
}

/* Whole tiles of queries against a whole panel. */
static void score_in_pairs(const float *queries, int64_t query_pitch, int64_t count, const float *query_terms,
                           const float *keys, const float *key_terms, int64_t depth, float *scores, int64_t pitch) {
    for (; count; count -= SCORED_ROWS, queries += SCORED_ROWS * query_pitch, query_terms += SCORED_ROWS) {
        vf sums[SCORED_ROWS][WIDEST_PANEL];
        CL_UNROLL for (int m = 0; m < SCORED_ROWS; m++)
            CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
                sums[m][v] = v_add(v_load(key_terms + v * VL), v_set(query_terms[m]));
        add_terms(sums, queries, query_pitch, keys, depth, SCORED_ROWS, PANEL_VECTORS, 1, &(cl_fetching){0});
        CL_UNROLL for (int m = 0; m < SCORED_ROWS; m++, scores += pitch)
            CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) v_store(scores + v * VL, sums[m][v]);
    }
}

#endif
