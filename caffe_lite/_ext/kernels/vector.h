/* Kernels over contiguous runs of floats. */
#ifndef CL_VECTOR_H
#define CL_VECTOR_H

#include "platform.h"

/* y[i] = f(x[i]; p, q), where y may be x. */
typedef void (*cl_map)(const float *x, float *y, int64_t count, float p, float q);

typedef struct cl_vector {
    /* The elementwise function of this name; NULL if there is none. */
    cl_map (*find_map)(const char *name);
    /* y[j * y_stride + i] = x[i * x_stride + j], for any four-byte items. */
    void (*transpose)(const float *x, int64_t x_stride, float *y, int64_t y_stride, int64_t rows, int64_t columns);
    /* Copies `count` four-byte items and writes `zeros` after them; for runs that follow one another in y. */
    void (*copy_padded)(const float *x, float *y, int64_t count, int64_t zeros);
} cl_vector;

#endif
