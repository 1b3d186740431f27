/* Loops over items of any dtype. They are plain C, which the compiler vectorizes for each instruction set. */
#ifndef CL_TYPED_H
#define CL_TYPED_H

#include "binary.h"

/* The codes of TensorProto.DataType. */
enum {
    CL_FLOAT32 = 1, CL_INT32 = 2, CL_BOOL = 5, CL_UINT8 = 6, CL_INT8 = 7, CL_UINT16 = 8, CL_INT16 = 9, CL_INT64 = 10,
    CL_FLOAT16 = 12, CL_FLOAT64 = 13, CL_DTYPES
};

/* y[i] = f(a[i], b[i]), where y may be a or b. Nonzero for an integer division by zero. */
typedef int (*cl_itemwise)(const void *a, const void *b, void *y, int64_t count);

/* `size` steps, of so many items in the source and in the target. */
typedef struct cl_steps {
    int64_t size, source, target;
} cl_steps;

enum { CL_PRODUCT_ROWS = 6 };

typedef struct cl_typed {
    /* NULL if the dtype has no such function. Comparisons give bools. */
    cl_itemwise (*find)(const char *name, int dtype);
    /* Gives what the function gives. */
    int (*broadcast)(cl_itemwise function, const cl_operands *operands, int64_t itemsize, int64_t y_itemsize);
    /* Between any two dtypes of numbers. A float that no integer of the target can hold converts as on x86. */
    void (*convert)(const void *x, int x_dtype, void *y, int y_dtype, int64_t count);
    /* Two nested loops of items of 1, 2, 4 or 8 bytes. x and y are the same items, or share none. */
    void (*copy)(const void *x, void *y, const cl_steps *outer, const cl_steps *inner, int64_t itemsize);
    /* y[i] = conditions[i] ? a[i] : b[i], for items of 1, 2, 4 or 8 bytes. y may be a or b. */
    void (*choose)(const uint8_t *conditions, const void *a, const void *b, void *y, int64_t count, int64_t itemsize);
    /* The largest or the least of one or more int32s or int64s. */
    int64_t (*extreme)(const void *x, int dtype, int64_t count, int largest);
    /* y[i] = start + i * step, in int32 or int64. */
    void (*ramp)(void *y, int dtype, int64_t start, int64_t step, int64_t count);
    /* a [rows, depth] times b [depth, width], for up to CL_PRODUCT_ROWS rows of float64, int32 or int64. */
    void (*multiply)(const void *a, const void *b, void *y, int dtype, int64_t rows, int64_t depth, int64_t width);
    /* The sum of the rows of x [., width] that `indices` names, times their weights, taken in float64. */
    void (*weigh_rows)(const float *x, const int64_t *indices, const double *weights, int64_t count, float *y,
                       int64_t width);
} cl_typed;

#endif
