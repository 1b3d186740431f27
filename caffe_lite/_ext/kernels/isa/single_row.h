/* The product of one row with packed panels, which takes as long as reading them does. It adds the same terms in the
 * same order as panel.h, but reads several panels at once and leaves out the weights that a zero would multiply. */
#ifndef CL_SINGLE_ROW_H
#define CL_SINGLE_ROW_H

#include "panel.h"

/* The row's items, and how far into a panel the weights of each lie. Both have ROW_SLACK items to spare. */
typedef struct {
    float *items;
    int32_t *places;
    int64_t count;
} cl_row_terms;

enum { ROW_SLACK = 32 };

/* From item `at` on of packed weights whose type is `narrow`. */
CL_INLINE vf v_load_weights(const void *weights, int64_t at, int narrow) {
    if (!narrow) return v_load((const float *)weights + at);
    const uint16_t *halves = (const uint16_t *)weights + at;
    return narrow == CL_BFLOAT16 ? v_load_bfloat(halves) : v_load_half(halves);
}

#define list_row CL_ISA_NAME(cl_list_row)
cl_row_terms list_row(const cl_product *product, int skips_zeros, float *scratch);

/* For `panels` consecutive panels that each have PANEL_VECTORS whole vectors. */
#define multiply_row CL_ISA_NAME(cl_multiply_row)
void multiply_row(const cl_product *product, const cl_row_terms *terms, const void *weights, int narrow, int64_t panels);

#endif
