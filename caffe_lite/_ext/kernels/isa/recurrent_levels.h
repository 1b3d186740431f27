/* A recurrent layer's product in 8 bits: hidden states that are rounded at every step, times integer weights. */
#ifndef CL_RECURRENT_LEVELS_H
#define CL_RECURRENT_LEVELS_H

#include "panel.h"

/* Rounds a row to whole steps of its largest size / 127, as words of `word_items` levels. Returns the step.
 * `words` has room for as many floats as the row, rounded up to 4 * VL. */
#define round_row CL_ISA_NAME(cl_round_row)
float round_row(const float *row, int64_t count, int word_items, float *words);

/* As multiply_panel without an epilogue, for such rows. The panel's words are followed by each column's sum of levels,
 * and then by its scale. */
#define multiply_levels CL_ISA_NAME(cl_multiply_levels)
void multiply_levels(const cl_product *product, const float *steps, int64_t rows, int word_items);

#endif
