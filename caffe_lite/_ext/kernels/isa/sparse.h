/* Matrix products that skip each zero of the left-hand matrix, for rows that have many and share few of them.
 *
 * They read the same packed panels as panel.h and add the same terms in the same order, so for finite weights the
 * result is the same, and the choice between the two can be made for each block of rows.
 */
#ifndef CL_SPARSE_H
#define CL_SPARSE_H

#include "panel.h"

/* Only for instruction sets that define V_COMPRESSES. */

/* The time that it takes for this many panels and this share of nonzero items, over multiply_panel's. The depth consists
 * of runs of `run` items that are contiguous in a row. */
#define sparse_cost CL_ISA_NAME(cl_sparse_cost)
double sparse_cost(double density, int64_t run, int64_t panels);

#define sparse_scratch_floats CL_ISA_NAME(cl_sparse_scratch_floats)
int64_t sparse_scratch_floats(int64_t rows, int64_t depth, int64_t run);

/* As multiply_panel, for `panels` consecutive panels that each have PANEL_VECTORS whole vectors. */
#define multiply_sparse CL_ISA_NAME(cl_multiply_sparse)
void multiply_sparse(const cl_product *product, int64_t rows, int64_t run, int64_t panels, float *scratch);

#endif
