/* Kernels for recurrent cells and decoders. */
#ifndef CL_SEQUENCE_H
#define CL_SEQUENCE_H

#include "platform.h"

typedef struct cl_sequence {
    /* One example's step. The gates are four runs of `width`: input, forget, output and candidate. */
    void (*lstm)(const float *gates, const float *cell, float *new_hidden, float *new_cell, int64_t width,
                 float forget_bias);
    /* The same with three runs: reset, which has been applied already, update and candidate. */
    void (*gru)(const float *gates, const float *hidden, float *new_hidden, int64_t width);
    /* Their gradients. */
    void (*lstm_gradient)(const float *gates, const float *cell, const float *new_cell, const float *dnew_hidden,
                          const float *dnew_cell, float *dcell, float *dgates, int64_t width, float forget_bias);
    void (*gru_gradient)(const float *gates, const float *hidden, const float *dnew_hidden, float *dhidden,
                         float *dgates, int64_t width);
    /* Where a run of 1 to 2^24 floats first has its largest. A NaN counts as largest only in first place. */
    int32_t (*first_largest)(const float *x, int32_t count);
} cl_sequence;

#endif
