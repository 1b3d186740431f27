/* Elementwise functions of two operands. */
#ifndef CL_BINARY_H
#define CL_BINARY_H

#include "platform.h"

/* y[i * columns + j] = f(a[i * a_stride + j * a_step], b[i * b_stride + j * b_step]).
 * The steps are 0 or 1, and not both 0. y may be an operand that is laid out as y is. */
typedef struct cl_operands {
    const void *a, *b;
    void *y;
    int64_t rows, columns, a_stride, b_stride, a_step, b_step;
} cl_operands;

typedef void (*cl_binary_function)(const cl_operands *operands);

typedef struct cl_binary {
    /* The float function of this name; NULL if there is none. */
    cl_binary_function (*find)(const char *name);
    /* y[i] = a[i] * a_weight + b[i] * b_weight, where y may be a or b. */
    void (*blend)(const float *a, float a_weight, const float *b, float b_weight, float *y, int64_t count);
} cl_binary;

#endif
