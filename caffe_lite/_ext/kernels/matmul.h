/* Matrix products whose operands are both used as they are. */
#ifndef CL_MATMUL_H
#define CL_MATMUL_H

#include "layers.h"

/* c [rows][columns] = a x b + bias, where a is [rows][depth] and b [depth][columns], unless transposed.
 * The bias may be NULL; it needs CL_CHANNEL_SLACK. */
typedef struct {
    int64_t rows, columns, depth;
    int transposed_a, transposed_b;
    const float *bias;
} cl_matrices;

typedef struct cl_matmul {
    /* One product for each of `count` pairs of float offsets into a and b, on the pool. Nonzero without memory,
     * or if it was interrupted. */
    int (*multiply)(const cl_matrices *shape, const float *a, const float *b, float *c, const int64_t *offsets,
                    int64_t count);
} cl_matmul;

#endif
