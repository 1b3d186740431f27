#include "norm.h"

#include "row_sums.h"
#include "simd/activations.h"
#include "softmax.h"

/* Sums are kept in floats over BLOCK items of a run or BAND rows of a column, and in doubles beyond. */
enum { BLOCK = 2048, BAND = 128, STRIP = 512, NARROW = 64 };

/* Per-channel maps */

typedef enum { AFFINE, CENTERED_AFFINE, PRELU } channel_rule;

CL_INLINE vf by_rule(channel_rule rule, vf x, vf center, vf scale, vf bias) {
    if (rule == PRELU) return v_select(v_less(x, v_zero()), v_mul(x, scale), x);
    return v_fma(rule == AFFINE ? x : v_sub(x, center), scale, bias);
}

/* Items of one channel. */
CL_INLINE void map_within(channel_rule rule, const float *x, float *y, int64_t count, const cl_channels *by,
                          int64_t c) {
    vf center = v_set(rule == CENTERED_AFFINE ? by->center[c] : 0), scale = v_set(by->scale[c]);
    vf bias = v_set(rule == PRELU ? 0 : by->bias[c]);
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store(y + i, by_rule(rule, v_load(x + i), center, scale, bias));
    int tail = (int)(count - i);
    if (tail) v_store_n(y + i, by_rule(rule, v_load_n(x + i, tail), center, scale, bias), tail);
}

/* Up to a vector of items, of the channels from c on. */
CL_INLINE void map_across(channel_rule rule, const float *x, float *y, int64_t left, cl_channels by, int64_t c) {
    vf center = rule == CENTERED_AFFINE ? v_load_some(by.center + c, left) : v_zero();
    vf bias = rule == PRELU ? v_zero() : v_load_some(by.bias + c, left);
    v_store_some(y, by_rule(rule, v_load_some(x, left), center, v_load_some(by.scale + c, left), bias), left);
}

static const float *repeated(const float *values, int64_t count, float *copies) {
    for (int copy = 0; copy < VL; copy++)
        for (int64_t i = 0; i < count; i++) copies[copy * count + i] = values[i];
    return copies;
}

CL_INLINE void map_channels(channel_rule rule, const float *x, float *y, int64_t at, int64_t end, cl_channels by) {
    if (at >= end) return;
    if (by.inner > 1) {
        int64_t c = at / by.inner % by.channels, left = by.inner - at % by.inner;
        for (; at < end; at += left, left = by.inner, c = c + 1 == by.channels ? 0 : c + 1)
            map_within(rule, x + at, y + at, cl_min(left, end - at), &by, c);
        return;
    }
    float copies[3][NARROW * VL]; /* VL narrow pixels make a whole number of vectors */
    if (by.channels <= NARROW && end - at >= 4 * VL * by.channels) {
        if (rule == CENTERED_AFFINE) by.center = repeated(by.center, by.channels, copies[0]);
        if (rule != PRELU) by.bias = repeated(by.bias, by.channels, copies[1]);
        by.scale = repeated(by.scale, by.channels, copies[2]);
        by.channels *= VL;
    }
    for (int64_t c = at % by.channels; at < end; c = 0) {
        int64_t stop = cl_min(end, at + by.channels - c);
        for (; at + VL <= stop; at += VL, c += VL) map_across(rule, x + at, y + at, VL, by, c);
        if (at < stop) map_across(rule, x + at, y + at, stop - at, by, c);
        at = stop;
    }
}

static void affine(const float *x, float *y, int64_t begin, int64_t end, const cl_channels *by) {
    map_channels(AFFINE, x, y, begin, end, *by);
}

static void centered_affine(const float *x, float *y, int64_t begin, int64_t end, const cl_channels *by) {
    map_channels(CENTERED_AFFINE, x, y, begin, end, *by);
}

static void prelu(const float *x, float *y, int64_t begin, int64_t end, const cl_channels *by) {
    map_channels(PRELU, x, y, begin, end, *by);
}

/* Sums and moments */

typedef enum { VALUES, MAGNITUDES, SQUARES } term;

CL_INLINE vf add_term(term kind, vf total, vf x) {
    return kind == SQUARES ? v_fma(x, x, total) : v_add(total, kind == MAGNITUDES ? v_abs(x) : x);
}

CL_INLINE vf lane_sums(term kind, const float *x, int64_t count) {
    vf totals[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    int64_t i = 0;
    for (; i + 4 * VL <= count; i += 4 * VL) {
        CL_UNROLL for (int k = 0; k < 4; k++) totals[k] = add_term(kind, totals[k], v_load(x + i + k * VL));
    }
    for (; i < count; i += VL) totals[0] = add_term(kind, totals[0], v_load_some(x + i, count - i));
    return v_add(v_add(totals[0], totals[1]), v_add(totals[2], totals[3]));
}

CL_INLINE double sum_of(term kind, const float *x, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i += BLOCK) total += v_sum(lane_sums(kind, x + i, cl_min(BLOCK, count - i)));
    return total;
}

/* A float sum of squares outside this range may have overflowed or lost terms, and is redone in doubles. */
CL_INLINE int is_in_range(double squares) { return squares > 1e-24 && squares < INFINITY; }

static double sum_of_squares(const float *x, int64_t count) {
    double total = sum_of(SQUARES, x, count);
    if (is_in_range(total)) return total;
    total = 0;
    for (int64_t i = 0; i < count; i++) total += (double)x[i] * x[i];
    return total;
}

static cl_moments moments_in_doubles(const float *x, int64_t runs, int64_t stride, int64_t count) {
    cl_moments result = {(double)(runs * count), 0, 0};
    for (int64_t run = 0; run < runs; run++)
        for (int64_t i = 0; i < count; i++) result.mean += x[run * stride + i];
    result.mean /= result.count;
    for (int64_t run = 0; run < runs; run++)
        for (int64_t i = 0; i < count; i++) {
            double distance = x[run * stride + i] - result.mean;
            result.squares += distance * distance;
        }
    return result;
}

/* From the sums of the distances, and of their squares, to a center that is the mean but for rounding. */
CL_INLINE cl_moments about(double center, double count, double distances, double squares) {
    double error = distances * (1 / count), spread = squares - error * distances;
    return (cl_moments){count, center + error, spread < 0 ? 0 : spread};
}

/* Two passes. The second finds the block in the cache, and meanwhile fetches the one `ahead` items on. */
static cl_moments block_moments(const float *x, int64_t runs, int64_t stride, int64_t count, int64_t ahead) {
    vf total = v_zero();
    for (int64_t run = 0; run < runs; run++) total = v_add(total, lane_sums(VALUES, x + run * stride, count));
    float mean = v_sum(total) / (float)(runs * count);
    vf center = v_set(mean), sums[2] = {v_zero(), v_zero()}, squares[2] = {v_zero(), v_zero()};
    for (int64_t run = 0; run < runs; run++) {
        const float *from = x + run * stride;
        int64_t i = 0;
        for (; i + 2 * VL <= count; i += 2 * VL) {
            CL_UNROLL for (int k = 0; k < 2; k++) {
                if (k * VL % CL_LINE == 0) cl_prefetch(from + ahead + i + k * VL);
                vf distance = v_sub(v_load(from + i + k * VL), center);
                sums[k] = v_add(sums[k], distance), squares[k] = v_fma(distance, distance, squares[k]);
            }
        }
        for (; i < count; i += VL) {
            vf distance = v_first_lanes(v_sub(v_load_some(from + i, count - i), center), count - i, v_zero());
            sums[0] = v_add(sums[0], distance), squares[0] = v_fma(distance, distance, squares[0]);
        }
    }
    float spread = v_sum(v_add(squares[0], squares[1]));
    if (!is_in_range(spread)) return moments_in_doubles(x, runs, stride, count);
    return about(mean, (double)(runs * count), v_sum(v_add(sums[0], sums[1])), spread);
}

static cl_moments moments(const float *x, int64_t runs, int64_t stride, int64_t count) {
    cl_moments result = {0, 0, 0};
    int64_t together = runs > 1 && count && count < BLOCK ? cl_min(BLOCK / count, BAND) : 1;
    for (int64_t run = 0; run < runs; run += together)
        for (int64_t i = 0; i < count; i += BLOCK) {
            int64_t height = cl_min(together, runs - run), width = cl_min(BLOCK, count - i);
            int64_t ahead = i + width < count ? width : run + height < runs ? height * stride - i : 0;
            cl_merge_moments(&result, block_moments(x + run * stride + i, height, stride, width, ahead));
        }
    return result;
}

/* Adds to `sums` each column's values; or with `centers`, its distances from them, and their squares to `squares`.
 * That second pass also fetches the next band. */
CL_INLINE void add_rows(const float *x, int rows, int64_t stride, int64_t width, const float *centers, float *sums,
                        float *squares) {
    for (int64_t j = 0; j < width; j += VL) {
        vf sum = v_zero(), square = v_zero();
        CL_UNROLL for (int i = 0; i < rows; i++) {
            vf value = v_load_some(x + i * stride + j, width - j);
            if (centers) value = v_sub(value, v_load(centers + j)), square = v_fma(value, value, square);
            if (centers && j % CL_LINE == 0) cl_prefetch_l2(x + (BAND + i) * stride + j);
            sum = v_add(sum, value);
        }
        v_store(sums + j, v_add(v_load(sums + j), sum));
        if (centers) v_store(squares + j, v_add(v_load(squares + j), square));
    }
}

CL_INLINE void add_band(const float *x, int64_t rows, int64_t stride, int64_t width, const float *centers, float *sums,
                        float *squares) {
    int64_t i = 0;
    for (; i + 8 <= rows; i += 8) add_rows(x + i * stride, 8, stride, width, centers, sums, squares);
    for (; i < rows; i++) add_rows(x + i * stride, 1, stride, width, centers, sums, squares);
}

static void column_moments(const float *x, int64_t rows, int64_t width, cl_moments *result) {
    float centers[STRIP], sums[STRIP], squares[STRIP];
    for (int64_t j = 0; j < width; j++) result[j] = (cl_moments){0, 0, 0};
    for (int64_t top = 0; top < rows; top += BAND)
        for (int64_t left = 0; left < width; left += STRIP) {
            const float *band = x + top * width + left;
            int64_t height = cl_min(BAND, rows - top), count = cl_min(STRIP, width - left);
            for (int64_t j = 0; j < count; j += VL)
                v_store(centers + j, v_zero()), v_store(sums + j, v_zero()), v_store(squares + j, v_zero());
            add_band(band, height, width, count, NULL, centers, NULL);
            for (int64_t j = 0; j < count; j += VL)
                v_store(centers + j, v_div(v_load(centers + j), v_set((float)height)));
            add_band(band, height, width, count, centers, sums, squares);
            for (int64_t j = 0; j < count; j++)
                cl_merge_moments(result + left + j, is_in_range(squares[j])
                                                        ? about(centers[j], (double)height, sums[j], squares[j])
                                                        : moments_in_doubles(band + j, height, width, 1));
        }
}

/* Per-row maps */

CL_INLINE void scale_run(const float *x, float *y, int64_t count, float factor) {
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store(y + i, v_mul(v_load(x + i), v_set(factor)));
    int tail = (int)(count - i);
    if (tail) v_store_n(y + i, v_mul(v_load_n(x + i, tail), v_set(factor)), tail);
}

/* (x - center) * scale + rest, and then gamma and beta. */
CL_INLINE void standardize_run(const float *x, float *y, int64_t count, vf center, vf scale, vf rest,
                               const float *gamma, const float *beta) {
    int64_t i = 0;
    for (; gamma && i + VL <= count; i += VL)
        v_store(y + i, v_fma(v_fma(v_sub(v_load(x + i), center), scale, rest), v_load(gamma + i), v_load(beta + i)));
    for (; i < count; i += VL) {
        int64_t left = count - i;
        vf value = v_fma(v_sub(v_load_some(x + i, left), center), scale, rest);
        if (gamma) value = v_fma(value, v_load_some(gamma + i, left), v_load_some(beta + i, left));
        v_store_some(y + i, value, left);
    }
}

static void standardize(const float *x, float *y, int64_t count, double mean, double factor, const float *gamma,
                        const float *beta) {
    if (cl_is_extreme(factor)) {
        for (int64_t i = 0; i < count; i++) {
            double value = (x[i] - mean) * factor;
            y[i] = (float)(gamma ? value * gamma[i] + beta[i] : value);
        }
        return;
    }
    vf rest = v_set((float)(((float)mean - mean) * factor));
    standardize_run(x, y, count, v_set((float)mean), v_set((float)factor), rest, gamma, beta);
}

enum { TOGETHER = 4 }; /* rows, so that their waits overlap */

/* Each row's sum, in its lane. With `centers`, that of its distances from them, and in `spreads` of their squares. That
 * second pass also fetches the rows that follow. */
CL_INLINE vf sums_of_rows(const float *x, int rows, int64_t width, const float *centers, vf *spreads) {
    vf all_sums[VL], all_squares[VL];
    for (int m = rows; m < VL; m++) all_sums[m] = all_squares[m] = v_zero();
    for (int first = 0; first < rows; first += TOGETHER) {
        const float *from[TOGETHER];
        vf sums[TOGETHER], squares[TOGETHER], own[TOGETHER];
        CL_UNROLL for (int m = 0; m < TOGETHER; m++) {
            from[m] = x + cl_min(first + m, rows - 1) * width, sums[m] = squares[m] = v_zero();
            own[m] = centers ? v_set(centers[first + m]) : v_zero();
        }
        for (int64_t i = 0, left = width; left > 0; i += VL, left -= VL)
            CL_UNROLL for (int m = 0; m < TOGETHER; m++) {
                vf item = v_load_some(from[m] + i, left);
                if (centers) item = left < VL ? v_first_lanes(v_sub(item, own[m]), left, v_zero()) : v_sub(item, own[m]);
                if (centers) squares[m] = v_fma(item, item, squares[m]), cl_prefetch(from[m] + rows * width + i);
                sums[m] = v_add(sums[m], item);
            }
        CL_UNROLL for (int m = 0; m < TOGETHER; m++) all_sums[first + m] = sums[m], all_squares[first + m] = squares[m];
    }
    if (centers) *spreads = v_sums(all_squares);
    return v_sums(all_sums);
}

/* By block_moments' two passes. */
static unsigned standardize_rows(const float *x, float *y, int rows, int64_t width, int centered, float epsilon,
                                 const float *gamma, const float *beta, float *means, float *deviations) {
    float centers[VL], scales[VL], rests[VL], spreads[VL];
    vf count = v_set((float)width), spread;
    v_store(centers, centered ? v_div(sums_of_rows(x, rows, width, NULL, NULL), count) : v_zero());
    vf distances = sums_of_rows(x, rows, width, centers, &spread);
    vf error = centered ? v_div(distances, count) : v_zero();
    spread = v_fnma(error, distances, spread);
    vf deviation = v_sqrt(v_add(v_div(spread, count), v_set(epsilon))), scale = v_div(v_set(1), deviation);
    v_store(means, v_add(v_load(centers), error)), v_store(deviations, deviation), v_store(spreads, spread);
    v_store(scales, scale), v_store(rests, v_fnma(error, scale, v_zero()));
    unsigned left_out = 0;
    for (int m = 0; m < rows; m++, x += width, y += width)
        if (!is_in_range(spreads[m]) || cl_is_extreme(scales[m])) left_out |= 1u << m;
        else standardize_run(x, y, width, v_set(centers[m]), v_set(scales[m]), v_set(rests[m]), gamma, beta);
    return left_out;
}

CL_INLINE double inverse_norm(double total, int p, double least) {
    double norm = p == 2 ? sqrt(total) : total;
    return norm == 0 ? 0 : 1 / (norm < least ? least : norm);
}

/* In doubles, where no float's square overflows. */
static void unit_columns(const float *x, float *y, int64_t rows, int64_t stride, int64_t width, int p, double least) {
    double totals[STRIP];
    for (int64_t left = 0; left < width; left += STRIP) {
        int64_t count = cl_min(STRIP, width - left);
        for (int64_t j = 0; j < count; j++) totals[j] = 0;
        for (int64_t i = 0; i < rows; i++) {
            const float *row = x + i * stride + left;
            if (p == 2) for (int64_t j = 0; j < count; j++) totals[j] += (double)row[j] * row[j];
            else for (int64_t j = 0; j < count; j++) totals[j] += fabs(row[j]);
        }
        for (int64_t j = 0; j < count; j++) totals[j] = inverse_norm(totals[j], p, least);
        for (int64_t i = 0, at = left; i < rows; i++, at += stride)
            for (int64_t j = 0; j < count; j++) y[at + j] = (float)(x[at + j] * totals[j]);
    }
}

static void unit_rows(const float *x, float *y, int64_t rows, int64_t count, int p, double least) {
    for (int64_t row = 0; row < rows; row++, x += count, y += count) {
        double total = p == 2 ? sum_of(SQUARES, x, count) : sum_of(MAGNITUDES, x, count);
        if (total > 1e30 || (total > 0 && total < 1e-30)) unit_columns(x, y, count, 1, 1, p, least);
        else scale_run(x, y, count, (float)inverse_norm(total, p, least));
    }
}

static void gate(const float *x, const float *gates, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i += VL) {
        int64_t left = count - i;
        v_store_some(y + i, v_gated(v_load_some(x + i, left), v_sub(v_zero(), v_load_some(gates + i, left))), left);
    }
}

const cl_norm CL_ISA_NAME(cl_norm) = {
    .affine = affine,
    .centered_affine = centered_affine,
    .prelu = prelu,
    .moments = moments,
    .column_moments = column_moments,
    .sum_of_squares = sum_of_squares,
    .standardize = standardize,
    .standardize_rows = standardize_rows,
    .lanes = VL,
    .unit_rows = unit_rows,
    .unit_columns = unit_columns,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .gate = gate,
};
