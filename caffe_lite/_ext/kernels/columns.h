/* Kernels for the columns of a batch of dense features. */
#ifndef CL_COLUMNS_H
#define CL_COLUMNS_H

#include "platform.h"

enum { CL_BAND = 32 };

/* The least value whose power is taken. */
#define CL_BOX_COX_FLOOR 1e-6

typedef struct cl_columns {
    /* How many of the ascending bounds are less than each of CL_BAND values. */
    void (*count_below)(const float *bounds, int64_t size, const float *x, int32_t *counts);
    /* y = ((x + shift)^power - 1) / power, or its limit log(x + shift) where the power is 0; y may be x. */
    void (*box_cox)(const float *x, const float *power, const float *shift, float *y, int64_t count);
} cl_columns;

#endif
