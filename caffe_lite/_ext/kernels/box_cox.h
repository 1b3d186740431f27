/* The Box-Cox transform. */
#ifndef CL_BOX_COX_H
#define CL_BOX_COX_H

#include "platform.h"

/* The least value whose power is taken. */
#define CL_BOX_COX_FLOOR 1e-6

typedef struct cl_box_cox {
    /* y = ((x + shift)^power - 1) / power, or its limit log(x + shift) where the power is 0; y may be x. */
    void (*transform)(const float *x, const float *power, const float *shift, float *y, int64_t count);
} cl_box_cox;

#endif
