/* Sums and extremes along the rows or the columns of a float matrix. */
#ifndef CL_REDUCE_H
#define CL_REDUCE_H

#include "platform.h"

enum { CL_MAX_TOTALS = 1024 };

/* What a term's second operand holds: nothing, an item for each total, or an item for each of a's. */
enum { CL_UNUSED, CL_EACH_TOTAL, CL_EACH_ITEM };

/* totals[i], for i below `outputs` <= CL_MAX_TOTALS, folds the terms of a[i * stride + j] (rows) or
 * a[j * stride + i] (columns) for j below `count`. Sums pass to double every few dozen additions, so their error
 * does not grow with `count`. An extreme is NaN if any item is. */
typedef void (*cl_fold)(
    const float *a, const float *b, int64_t stride, int64_t count, int64_t outputs, double *totals);

typedef struct cl_term {
    const char *name;
    int operand;
    cl_fold rows, columns;
} cl_term;

typedef struct cl_reduce {
    /* The term of this name; NULL if there is none. */
    const cl_term *(*find)(const char *name);
} cl_reduce;

#endif
