/* What the two ways to a filter gradient share. Each leaves sums [share][group][panel][row][column], where the shares
 * are parts of the batch. */
#ifndef CL_CORRELATION_H
#define CL_CORRELATION_H

#include "filters.h"
#include "panel.h"

CL_INLINE int64_t share_floats(const cl_correlation *shape) {
    return shape->groups * cl_round_up(shape->columns, VL) * shape->rows;
}

CL_INLINE float *panel_sums(const cl_correlation *shape, float *sums, int64_t group, cl_panel panel) {
    return sums + (group * cl_round_up(shape->columns, VL) + panel.first) * shape->rows;
}

/* One share, followed by this many floats of working memory. */
#define tiles_floats CL_ISA_NAME(cl_tiles_floats)
int64_t tiles_floats(const cl_correlation *shape);

#define correlate_tiles CL_ISA_NAME(cl_correlate_tiles)
int correlate_tiles(const cl_correlation *shape, const float *x, const float *dy, float *sums);

#endif
