/* The product of one row, or of a few, with packed panels, which takes as long as reading them does. It adds the same
 * terms in the same order as panel.h, but reads several panels at once and leaves out the weights that only zeros would
 * multiply. */
#ifndef CL_SINGLE_ROW_H
#define CL_SINGLE_ROW_H

#include "narrow.h"

/* The items as [term][row], and how far into a panel the weights of each term lie. Both have ROW_SLACK to spare. */
typedef struct {
    float *items;
    int32_t *places;
    int64_t count;
    int height;
} cl_row_terms;

enum { ROW_SLACK = 32, FEW_ROWS = 4 };

/* More than one row gains only where the weights would else be widened. */
CL_INLINE int most_streamed_rows(int narrow) { return narrow ? FEW_ROWS : 1; }

CL_INLINE int64_t row_terms_floats(const cl_layer *layer, int64_t depth) {
    return (most_streamed_rows(layer->narrow) + 1) * (depth + ROW_SLACK);
}

#define list_rows CL_ISA_NAME(cl_list_rows)
cl_row_terms list_rows(const cl_product *product, int height, int skips_zeros, float *scratch);

/* For `panels` consecutive panels that each have PANEL_VECTORS whole vectors. */
#define stream_panels CL_ISA_NAME(cl_stream_panels)
void stream_panels(const cl_layer *layer, const cl_product *product, const cl_row_terms *terms, int64_t panels);

#endif
