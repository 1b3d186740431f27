/* Part of norm.c: Softmax and its logarithm, along rows.
 *
 * The logarithm is x - largest - log1p(rest), where the rest is the sum of the powers but for one largest item's 1. So
 * a result near zero keeps its digits.
 */
#ifndef CL_SOFTMAX_H
#define CL_SOFTMAX_H

#include "simd/activations.h"
#include "simd/special.h"

enum {
    SUMMED_IN_FLOATS = 2048, /* items of a row */
    LONGEST_SHARED = 512     /* a row that goes through each pass with others, since the passes wait for each other */
};

/* For the logarithm, the powers of the largest items are counted apart. */
typedef struct {
    vf powers, ones;
} power_sums;

CL_INLINE vf add_power(power_sums *sums, vf shifted, int logarithm) {
    vf power = v_exp(shifted);
    vf one = logarithm ? v_select(v_equal(shifted, v_zero()), power, v_zero()) : v_zero();
    sums->powers = v_add(sums->powers, logarithm ? v_sub(power, one) : power);
    if (logarithm) sums->ones = v_add(sums->ones, one);
    return power;
}

/* Up to VL rows of up to VL items, a row to a lane. */
CL_INLINE void softmax_by_lanes(const float *x, float *y, int64_t rows, int64_t count, int logarithm) {
    vf columns[VL];
    power_sums sums = {v_zero(), v_zero()};
    v_load_transposed(columns, x, count, rows, count);
    vf largest = columns[0];
    CL_UNROLL for (int i = 1; i < VL; i++) if (i < count) largest = v_max(largest, columns[i]);
    CL_UNROLL for (int i = 0; i < VL; i++) {
        if (i >= count) break;
        vf shifted = v_sub(columns[i], largest), power = add_power(&sums, shifted, logarithm);
        columns[i] = logarithm ? shifted : power;
    }
    vf common = logarithm ? v_log1p(v_add(sums.powers, v_sub(sums.ones, v_set(1)))) : v_div(v_set(1), sums.powers);
    CL_UNROLL for (int i = 0; i < VL; i++) columns[i] = logarithm ? v_sub(columns[i], common) : v_mul(columns[i], common);
    v_transpose(columns);
    CL_UNROLL for (int i = 0; i < VL; i++) if (i < rows) v_store_some(y + i * count, columns[i], count);
}

/* What follows a row's whole vectors. */
CL_INLINE vf tail_of(const float *x, int64_t count) {
    int tail = (int)(count % VL);
    return tail ? v_first_lanes(v_load_n(x + count - tail, tail), tail, v_set(-INFINITY)) : v_set(-INFINITY);
}

CL_INLINE float largest_of(const float *x, int64_t count, vf top) {
    const float *end = x + count / VL * VL;
    for (; end - x >= 4 * VL; x += 4 * VL) {
        vf later = v_max(v_load(x + 2 * VL), v_load(x + 3 * VL));
        top = v_max(top, v_max(v_max(v_load(x), v_load(x + VL)), later));
    }
    for (; x < end; x += VL) top = v_max(top, v_load(x));
    return v_largest(top);
}

/* Returns the sum of exp(x - largest), or for the logarithm the rest. Softmax's powers go to y and to the `tail`. */
CL_INLINE float sum_powers(const float *x, float *y, int64_t count, vf largest, vf *tail, int logarithm) {
    int64_t whole = count / VL * VL;
    double total = 0, ones = 0;
    for (int64_t first = 0; first < count; first += SUMMED_IN_FLOATS) {
        power_sums sums = {v_zero(), v_zero()};
        for (int64_t i = first; i < cl_min(whole, first + SUMMED_IN_FLOATS); i += VL) {
            vf power = add_power(&sums, v_sub(v_load(x + i), largest), logarithm);
            if (!logarithm) v_store(y + i, power);
        }
        if (whole < count && count <= first + SUMMED_IN_FLOATS) {
            vf power = add_power(&sums, v_sub(*tail, largest), logarithm);
            if (!logarithm) *tail = power;
        }
        total += v_sum(sums.powers);
        if (logarithm) ones += v_sum(sums.ones);
    }
    return (float)(logarithm ? total + (ones - 1) : total);
}

CL_INLINE vf normalized(vf item, vf largest, vf common, int logarithm) {
    return logarithm ? v_sub(v_sub(item, largest), common) : v_mul(item, common);
}

/* Up to VL rows. */
CL_INLINE void softmax_by_rows(const float *x, float *y, int64_t rows, int64_t count, int logarithm) {
    const int64_t whole = count / VL * VL;
    float largest[VL], common[VL] = {0};
    vf tails[VL];
    for (int64_t row = 0, at = 0; row < rows; row++, at += count)
        largest[row] = largest_of(x + at, count, tails[row] = tail_of(x + at, count));
    for (int64_t row = 0, at = 0; row < rows; row++, at += count) {
        float sum = sum_powers(x + at, y + at, count, v_set(largest[row]), &tails[row], logarithm);
        common[row] = logarithm ? sum : 1 / sum;
    }
    if (logarithm) v_store(common, v_log1p(v_load(common)));
    for (int64_t row = 0; row < rows; row++, x += count, y += count) {
        vf top = v_set(largest[row]), own = v_set(common[row]);
        for (int64_t i = 0; i < whole; i += VL)
            v_store(y + i, normalized(v_load((logarithm ? x : y) + i), top, own, logarithm));
        if (whole < count) v_store_n(y + whole, normalized(tails[row], top, own, logarithm), (int)(count - whole));
    }
}

CL_INLINE void softmax_or_logarithm(const float *x, float *y, int64_t rows, int64_t count, int logarithm) {
    int64_t most = count <= VL ? VL : count <= LONGEST_SHARED ? cl_min(VL, 8) : 1;
    for (; count && rows > 0; rows -= most, x += most * count, y += most * count)
        if (count <= VL) softmax_by_lanes(x, y, cl_min(rows, most), count, logarithm);
        else softmax_by_rows(x, y, cl_min(rows, most), count, logarithm);
}

static void softmax(const float *x, float *y, int64_t rows, int64_t count) { softmax_or_logarithm(x, y, rows, count, 0); }

static void log_softmax(const float *x, float *y, int64_t rows, int64_t count) {
    softmax_or_logarithm(x, y, rows, count, 1);
}

#endif
