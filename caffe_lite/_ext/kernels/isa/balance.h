/* Brings the rows and columns of a product to a like size by powers of two, and finds those that pairs.h can take.
 *
 * A plain sum's error grows with its partial sums, at each term that isn't zero. A paired sum rounds two times in
 * three, but its partial sums also hold the row's and the column's own products. Whatever would make that error about
 * twice the plain one stays plain: a row with many zeros, or whose size lies in a few items, or that isn't finite; and
 * a panel with a column of that kind. An image's own items and the weights alone decide, so threads don't change a
 * result.
 */
#ifndef CL_BALANCE_H
#define CL_BALANCE_H

#include "pairs.h"

#ifdef V_COMPRESSES

/* The root mean square of a balanced row or column. It is above that of usual weights, since none is scaled down. */
static const float BALANCED = 0x1p8f, FOURTH_POWER = 0x1p32f;

/* Other sizes are in units of that. */
static const float NEGLIGIBLE = 0x1p-14f; /* an item's square that counts as zero */
static const float MOST_DRIFT = 36;       /* the square of a term, over the squares of its products */

CL_INLINE int any_less(vf a, vf b) { return v_bits(v_less(a, b)) != 0; }
CL_INLINE int all_less(vf a, vf b) { return v_bits(v_less(a, b)) == (1u << VL) - 1; }
CL_INLINE vf v_count(vf counts, vmask where) { return v_select(where, v_add(counts, v_set(1)), counts); }

/* For cl_layers.balance. */
#define balance_panel CL_ISA_NAME(cl_balance_panel)
void balance_panel(const cl_layer *layer, int64_t part, float *packed, const cl_balance *balance);

#define sorting_floats CL_ISA_NAME(cl_sorting_floats)
int64_t sorting_floats(const cl_layer *layer);

/* Stages the rows to pair, of the windows from pixel `first` on. It leaves the product with the others and their
 * `scaled` notes. */
#define sort_rows CL_ISA_NAME(cl_sort_rows)
cl_staged_rows sort_rows(const cl_layer *layer, const cl_image *input, cl_product *product, int64_t first, int64_t rows,
                         float *scratch);

/* Whether one of those others has an item whose sums would overflow. Then they must be staged, which scales it down. */
#define has_huge_row CL_ISA_NAME(cl_has_huge_row)
int has_huge_row(const cl_layer *layer, const cl_product *product, int64_t rows);

/* Stages those others too. */
#define stage_plain_rows CL_ISA_NAME(cl_stage_plain_rows)
void stage_plain_rows(const cl_layer *layer, const cl_product *product, int64_t rows, cl_staged_rows *staged);

#endif
#endif
