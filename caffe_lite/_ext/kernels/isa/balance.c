/* Balances packed weights. */
#include "balance.h"

#include <math.h>

#include "direct.h"
#include "row_sums.h"

#ifdef V_COMPRESSES

/* A column's spikiness is the root mean square of its products over the mean square of its weights; 1 is usual. */
static const float MOST_SPIKINESS = 5, MOST_MEAN_SPIKINESS = 1.6f;
static const float MOST_NEGLIGIBLE = 0.1f; /* share of a column's weights */

/* Scales VL columns, and notes their factors and terms. Returns the sum of their spikiness; infinity if one won't do.
 * No weight is scaled down, which could lose its bits. */
static float balance_columns(float *columns, int64_t width, int64_t depth, float *factors, float *terms) {
    const vf one = v_set(1), thirds = v_set((float)(depth / 6 * 2));
    vf largest = v_zero(), squares = v_zero();
    for (int64_t k = 0; k < depth; k++) largest = v_max_nan(largest, v_abs(v_load(columns + k * width)));
    vmask empty = v_equal(largest, v_zero());
    largest = v_select(v_less(v_set(0x1p-96f), largest), v_min(largest, v_set(0x1p96f)), one);
    vf rough = v_pow2(v_sub(v_zero(), v_exponent(largest))); /* keeps the fourth powers in range */
    for (int64_t k = 0; k < depth; k++) {
        vf weight = v_mul(v_load(columns + k * width), rough);
        squares = v_fma(weight, weight, squares);
    }
    cl_pairs pairs = pairs_of_columns(columns, width, depth, rough);
    vf mean = v_select(empty, one, v_div(squares, v_set((float)depth)));
    vf size = v_max(v_sqrt(v_div(pairs.squares, thirds)), mean);
    int suits = isfinite(v_sum(size)) && !any_less(size, v_set(0x1p-24f));
    vf fine = suits ? v_pow2(v_round(v_fma(v_exponent(size), v_set(-0.5f), v_set(-0.25f)))) : one;
    fine = v_mul(fine, v_set(BALANCED));
    vf scales = v_mul(rough, fine), spikiness = v_div(size, mean);
    suits = suits && !any_less(scales, one) && !any_less(v_set(MOST_SPIKINESS), spikiness) &&
            !any_less(v_mul(v_mul(v_mul(size, size), thirds), v_set(MOST_DRIFT)), v_mul(pairs.terms, pairs.terms));
    if (!suits) scales = one;
    for (int64_t k = 0; suits && k < depth; k++)
        v_store(columns + k * width, v_mul(v_load(columns + k * width), scales));
    v_store(factors, v_select(empty, v_zero(), v_div(one, scales)));
    v_store(terms, v_mul(pairs.terms, v_mul(fine, fine)));
    return suits ? v_sum(spikiness) : INFINITY;
}

/* Whether few of each column's weights are far smaller than the other columns' for the same input. */
static int are_dense(const float *columns, int64_t width, int64_t depth, const float *factors, const float *gains) {
    vf count = v_zero();
    for (int64_t k = 0; k < depth; k++) {
        vf weight = v_load(columns + k * width);
        count = v_count(count, v_less(v_mul(weight, weight), v_set(NEGLIGIBLE * FOURTH_POWER * gains[k])));
    }
    count = v_select(v_equal(v_load(factors), v_zero()), v_zero(), count);
    return !any_less(v_set(2 + MOST_NEGLIGIBLE * (float)depth), count);
}

void balance_panel(const cl_layer *layer, int64_t part, float *packed, const cl_balance *balance) {
    cl_panel panel = panel_at(layer->outputs, part);
    int64_t depth = depth_of(layer);
    float *factors = balance->factors + panel.first, *terms = balance->terms + panel.first;
    float *gains = balance->gains + part * depth;
    float spikiness = 0;
    int used = 0;
    packed += panel.first * depth;
    for (int v = 0; v < panel.width; v += VL)
        spikiness += balance_columns(packed + v, panel.width, depth, factors + v, terms + v);
    for (int column = 0; column < panel.width; column++) used += factors[column] != 0;
    for (int64_t k = 0; k < depth; k += VL) {
        vf squares = v_square_norms(packed + k * panel.width, depth - k, panel.width, panel.width, NULL);
        v_store_some(gains + k, v_div(squares, v_set(FOURTH_POWER * (float)cl_max(used, 1))), depth - k);
    }
    int pairs = MAY_PAIR(panel.width / VL) && spikiness <= MOST_MEAN_SPIKINESS * (float)panel.width;
    for (int v = 0; pairs && v < panel.width; v += VL)
        pairs = are_dense(packed + v, panel.width, depth, factors + v, gains);
    balance->pairs[part] = pairs && used;
}

#endif
