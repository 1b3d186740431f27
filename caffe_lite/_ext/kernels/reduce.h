/* Sums and extremes along the rows or the columns of a float matrix. */
#ifndef CL_REDUCE_H
#define CL_REDUCE_H

#include "half.h"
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

/* Larger for a larger value, with NaN above all, and among equal values for an earlier position. */
CL_INLINE uint64_t cl_ranking(float x, int64_t position) {
    uint32_t bits = cl_float_bits(x), magnitude = bits & 0x7FFFFFFF;
    uint32_t negative = 0 - (bits >> 31), is_nan = 0 - (uint32_t)(magnitude > 0x7F800000);
    uint32_t order = 0x80000000 + (magnitude ^ negative) - negative;
    return (uint64_t)(order | is_nan) << 32 | (uint32_t)~position;
}

enum { CL_FEW_PLACES = 4, CL_RANKED_LINES = 64, CL_LONGEST_LOCATED = 1 << 24 };

typedef struct cl_reduce {
    /* The term of this name; NULL if there is none. */
    const cl_term *(*find)(const char *name);
    /* Where each row of x [rows, count] first has its wanted item or a NaN. `count` is from 1 to CL_LONGEST_LOCATED. */
    void (*locate_in_rows)(const float *x, const float *wanted, int64_t count, int64_t rows, int64_t *places);
    /* best[place * CL_RANKED_LINES + i] are the CL_FEW_PLACES largest rankings of x[i * apart + j * stride], for j
     * below `count`, in each of up to CL_RANKED_LINES lines. */
    void (*rank_lines)(const float *x, int64_t lines, int64_t apart, int64_t count, int64_t stride, uint64_t *best);
} cl_reduce;

#endif
