/* Statistics of floats, and the per-channel and per-row scalings that use them. Everywhere y may be x. */
#ifndef CL_NORM_H
#define CL_NORM_H

#include "platform.h"

/* Of `count` values; `squares` sums the squared distances from the mean. All zeros stand for no values. */
typedef struct cl_moments {
    double count, mean, squares;
} cl_moments;

/* Adds the moments of at least one more value, by Chan's pairwise rule. */
CL_INLINE void cl_merge_moments(cl_moments *into, cl_moments more) {
    double step = more.mean - into->mean, share = more.count / (into->count + more.count);
    into->squares += more.squares + step * step * into->count * share;
    into->mean += step * share;
    into->count += more.count;
}

/* Whether values that this factor standardises are so large or small that only doubles can work with them. */
CL_INLINE int cl_is_extreme(double factor) { return factor < 1e-9 || factor > 1e9; }

/* The same for LRN, given the largest magnitude. */
CL_INLINE int cl_is_extreme_locally(float largest, float bias) {
    return largest > 1e9f || (largest < 1e-9f && bias < 1e-18f);
}

/* Coefficients for a tensor [..., channels, inner], one of each for a channel. */
typedef struct cl_channels {
    int64_t channels, inner;
    const float *center, *scale, *bias;
} cl_channels;

/* Maps the tensor's items from `begin` up to `end`. */
typedef void (*cl_channel_map)(const float *x, float *y, int64_t begin, int64_t end, const cl_channels *by);

typedef struct cl_norm {
    /* x * scale + bias; (x - center) * scale + bias; and x * scale where x is negative. */
    cl_channel_map affine, centered_affine, prelu;
    /* Of `runs` runs of `count` items, which start `stride` apart. */
    cl_moments (*moments)(const float *x, int64_t runs, int64_t stride, int64_t count);
    /* Of each column of x [rows, width]. */
    void (*column_moments)(const float *x, int64_t rows, int64_t width, cl_moments *result);
    double (*sum_of_squares)(const float *x, int64_t count);
    /* (x - mean) * factor, then times gamma[i] plus beta[i] unless gamma is NULL. */
    void (*standardize)(const float *x, float *y, int64_t count, double mean, double factor, const float *gamma,
                        const float *beta);
    /* LayerNorm, or else RMSNorm, of up to `lanes` short rows; it writes that many statistics. Returns a bit for each
     * row that it leaves out, because floats won't do for it. */
    unsigned (*standardize_rows)(const float *x, float *y, int rows, int64_t width, int centered, float epsilon,
                                 const float *gamma, const float *beta, float *means, float *deviations);
    int lanes;
    /* Divides each row of x [rows, count] by its L1 or L2 norm, or by `least` if that is more. A zero row stays. */
    void (*unit_rows)(const float *x, float *y, int64_t rows, int64_t count, int p, double least);
    /* The same for each of `width` columns, whose items are `stride` apart. */
    void (*unit_columns)(const float *x, float *y, int64_t rows, int64_t stride, int64_t width, int p, double least);
    void (*softmax)(const float *x, float *y, int64_t rows, int64_t count);
    void (*log_softmax)(const float *x, float *y, int64_t rows, int64_t count);
    /* x * sigmoid(gates). */
    void (*gate)(const float *x, const float *gates, float *y, int64_t count);
} cl_norm;

#endif
