/* Scaled dot-product attention, which never stores more than a few rows of its scores. */
#ifndef CL_ATTENTION_H
#define CL_ATTENTION_H

#include "platform.h"

/* Where the rows of a [batch, heads, rows, items] operand lie, in floats. A row's items are contiguous. */
typedef struct {
    int64_t start, batch, head, row;
} cl_strides;

/* y = softmax(q x transposed k * scale + mask) x v. Query head h reads head h / key_group of k, and h / value_group of
 * v. A row of q or k has `depth` items, a row of v or y `width`, and a row of the mask one for each key. */
typedef struct {
    int64_t batch, heads, key_group, value_group, queries, keys, depth, width;
    cl_strides q, k, v, mask, y;
    float scale;
    float floor;    /* an item of the mask that is no higher takes the place of its score */
    int zeroes_nan; /* a query whose softmax is NaN, as under a mask of minus infinities, takes no values */
    int may_pair;   /* see isa/paired_scores.h */
} cl_attention_shape;

typedef struct cl_attention {
    /* On the pool. The mask may be NULL. Nonzero without memory, or if it was interrupted. */
    int (*attend)(const cl_attention_shape *shape, const float *q, const float *k, const float *v, const float *mask,
                  float *y);
} cl_attention;

#endif
