/* The optimizers' update rules, over a run of a dense parameter or one row of a sparse one. */
#ifndef CL_OPTIMIZER_H
#define CL_OPTIMIZER_H

#include "platform.h"

enum { CL_RULE_INPUTS = 4, CL_RULE_OUTPUTS = 4 };

/* Each rule reads only some of these. */
typedef struct cl_rule_settings {
    float rate, epsilon, weight_decay;
    float momentum;   /* the share of the first moment that is kept */
    float decay;      /* the same for the second moment */
    float correction; /* multiplies the step */
    float beta, lambda1, lambda2;
    float low, high;
} cl_rule_settings;

/* In the order that isa/optimizer.c gives for each rule. An output may be an input, and an optional one NULL. */
typedef struct cl_rule_operands {
    const void *in[CL_RULE_INPUTS];
    void *out[CL_RULE_OUTPUTS];
} cl_rule_operands;

/* Updates `count` items. Returns the sum of the gradient's squares if the optimizer needs that, and otherwise 0. */
typedef float (*cl_rule)(const cl_rule_operands *operands, int64_t count, const cl_rule_settings *settings);

typedef struct cl_optimizer {
    /* The rule of this name; NULL if there is none. */
    cl_rule (*find_rule)(const char *name);
    float (*sum_of_squares)(const float *x, int64_t count);
} cl_optimizer;

#endif
