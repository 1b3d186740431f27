/* The optimizers' update rules, over a run of a dense parameter or one row of a sparse one. */
#ifndef CL_OPTIMIZER_H
#define CL_OPTIMIZER_H

#include "platform.h"

enum { CL_RULE_INPUTS = 4, CL_RULE_OPERANDS = 8 };

/* Each rule reads only some of these. */
typedef struct cl_rule_settings {
    float rate, epsilon, weight_decay;
    float momentum;   /* the share of the first moment that is kept */
    float decay;      /* the same for the second moment */
    float correction; /* multiplies the step */
    float beta, lambda1, lambda2;
    float low, high;
} cl_rule_settings;

/* A rule's inputs, and from CL_RULE_INPUTS on its outputs, in the order that isa/optimizer.c gives. An output may be
 * an input, and an optional operand NULL. A piece is a block of a dense parameter, or one index of a sparse update. */
typedef struct cl_update {
    cl_rule_settings settings;
    char *data[CL_RULE_OPERANDS];
    int64_t by_piece[CL_RULE_OPERANDS]; /* the bytes from one piece of an operand to the next */
    int64_t by_row[CL_RULE_OPERANDS];   /* the same, for an operand that the indices point into */
    const int64_t *rows;                /* each piece's index; NULL for a dense update */
    const int64_t *sources;             /* NULL, or for the sparse Adagrads each piece's row of the gradient */
    const float *factors;               /* NULL, or a number for each piece, which the rule explains */
    float *squares;                     /* NULL, or where `descend` puts each piece's sum of squared gradients */
} cl_update;

/* Updates `width` items in each of the listed pieces, in order. */
typedef void (*cl_rule)(const cl_update *update, const int64_t *pieces, int64_t count, int64_t width);

typedef struct cl_optimizer {
    /* The rule of this name; NULL if there is none. */
    cl_rule (*find_rule)(const char *name);
    float (*sum_of_squares)(const float *x, int64_t count);
    float (*dot)(const float *x, const float *y, int64_t count);
    /* Widens indices of 4 or 8 bytes each. Returns whether all are from 0 up to `limit`. */
    int (*copy_rows)(const void *indices, int index_bytes, int64_t count, int64_t limit, int64_t *rows);
    void (*count_up)(int64_t first, int64_t count, int64_t *pieces);
} cl_optimizer;

#endif
