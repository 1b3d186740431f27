/* Attention's softmax: from rows of scores to their weights. */
#ifndef CL_ATTENTION_WEIGHTS_H
#define CL_ATTENTION_WEIGHTS_H

#include <string.h>

#include "attention.h"
#include "exp2.h"

enum { WEIGHED_TOGETHER = 4 }; /* rows, so that their waits overlap */

/* exp(x) for x <= 0, within 2e-7 of 1. Its relative error grows with -x, as that of the scores does. */
CL_INLINE vf v_weight(vf x) {
    vf power = v_mul(x, v_set(1.44269504f));
#ifdef V_SCALES
    return v_bounded_exp2(v_max(v_set(-200), power));
#else
    return v_select(v_less(power, v_set(-125)), v_zero(), v_bounded_exp2(v_max(v_set(-126), power)));
#endif
}

/* Scales and masks up to a vector of scores in place, with -infinity past the last. */
CL_INLINE vf bias_scores(float *scores, const float *mask, vf scale, vf floor, int64_t left) {
    vf bias = mask ? v_load_some(mask, left) : v_zero(), score = v_fma(v_load(scores), scale, bias);
    if (mask) score = v_select(v_less(floor, bias), score, bias);
    if (left < VL) score = v_select(v_less(v_lane_numbers(), v_set((float)left)), score, v_set(-INFINITY));
    v_store(scores, score);
    return score;
}

CL_INLINE void weigh_rows(const cl_attention_shape *s, float *scores, int64_t pitch, const float *mask, int64_t keys,
                          float *factors, int rows, int masked) {
    const int64_t mask_pitch = s->mask.row;
    vf scale = v_set(s->scale), floor = v_set(s->floor), tops[WEIGHED_TOGETHER], totals[WEIGHED_TOGETHER];
    int64_t at = 0;
#define EACH_ROW CL_UNROLL for (int m = 0; m < rows; m++)
#define BIAS_SCORES(left) \
    bias_scores(scores + m * pitch + at, masked ? mask + m * mask_pitch + at : NULL, scale, floor, left)
    EACH_ROW tops[m] = v_set(-INFINITY), totals[m] = v_zero();
    for (; at + VL <= keys; at += VL) EACH_ROW tops[m] = v_max(tops[m], BIAS_SCORES(VL));
    if (at < keys) EACH_ROW tops[m] = v_max(tops[m], BIAS_SCORES(keys - at));
    EACH_ROW tops[m] = v_set(v_largest(tops[m]));
    for (at = 0; at < keys; at += VL)
        EACH_ROW {
            vf weight = v_weight(v_sub(v_load(scores + m * pitch + at), tops[m]));
            v_store(scores + m * pitch + at, weight);
            totals[m] = v_add(totals[m], weight);
        }
    EACH_ROW factors[m] = v_sum(totals[m]);
#undef EACH_ROW
#undef BIAS_SCORES
}

/* Turns rows of scores, padded to whole vectors, into weights; gives the factors that make each row's sum 1. */
static void weigh(const cl_attention_shape *s, float *scores, int64_t pitch, const float *mask, int64_t rows,
                  int64_t keys, float *factors) {
    for (int64_t row = 0, taken; row < rows; row += taken) {
        float *first = scores + row * pitch;
        const float *own_mask = mask ? mask + row * s->mask.row : NULL;
        taken = rows - row < WEIGHED_TOGETHER ? 1 : WEIGHED_TOGETHER;
        if (taken == 1) weigh_rows(s, first, pitch, own_mask, keys, factors + row, 1, mask != NULL);
        else if (mask) weigh_rows(s, first, pitch, own_mask, keys, factors + row, WEIGHED_TOGETHER, 1);
        else weigh_rows(s, first, pitch, NULL, keys, factors + row, WEIGHED_TOGETHER, 0);
    }
    for (int64_t row = 0; row < rows; row++) {
        float sum = factors[row];
        if (sum != sum && s->zeroes_nan) memset(scores + row * pitch, 0, (size_t)keys * sizeof(float));
        factors[row] = sum > 0 ? 1 / sum : 1;
    }
}

#endif
