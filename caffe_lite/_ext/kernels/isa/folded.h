/* Products with so few columns that they would leave lanes empty, or load an item for each multiplication.
 *
 * Each column takes `fold` lanes, for that many consecutive terms, and those are added up at the end. A panel is
 * [depth / fold][column][fold], with each step padded to whole vectors.
 */
#ifndef CL_FOLDED_H
#define CL_FOLDED_H

#include "panel.h"

enum { WIDEST_FOLDED = 3 }; /* vectors */

/* Rearranges a plain panel of one vector in place. */
#define fold_panel CL_ISA_NAME(cl_fold_panel)
void fold_panel(float *panel, int64_t depth, int columns, int fold);

/* As multiply_panel. Each `fold` items of a row must be contiguous. */
#define multiply_folded CL_ISA_NAME(cl_multiply_folded)
void multiply_folded(const cl_product *product, int64_t rows, int fold);

#endif
