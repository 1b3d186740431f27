/* Kernels for recurrent cells and decoders. */
#ifndef CL_SEQUENCE_H
#define CL_SEQUENCE_H

#include "platform.h"

/* The most examples in one call, and the most floats by which packing pads a dimension. */
enum { CL_LSTM_EXAMPLES = 96, CL_LSTM_SLACK = 16 };

/* An LSTM over a sequence, whose gates at a time step are input + hidden x weights + bias. */
typedef struct {
    int64_t batch, width;
    float forget_bias;
    int drop_states;
    int is_gru; /* then the gates are the candidate's recurrent part, reset, update and the candidate's other part */
    const int64_t *lengths;
    const float *weights, *bias; /* packed, and with slack */
    const float *input;          /* [steps][batch][4 * width] */
    float **gates;               /* [batch][4 * width] for each time step */
    float *hidden, *cell;        /* [steps + 1][batch][width], from the initial state on */
    /* Backwards, for the hidden state and the cell: the gradients of their time steps, or NULL; and the gradients
     * [batch][width] that go from step to step. */
    const float *doutputs[2];
    float *dstates[2];
    float *dgates; /* as `input` */
} cl_lstm;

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
    /* Packs weights [4 * width][width] for one of the next two, which take the examples from `first` up to `stop`
     * through the time steps from `begin` up to `end`. The first is nonzero without memory. */
    void (*lstm_pack)(const float *weights, int64_t width, int backward, float *packed);
    int (*lstm_steps)(const cl_lstm *lstm, int64_t begin, int64_t end, int64_t first, int64_t stop);
    void (*lstm_steps_back)(const cl_lstm *lstm, int64_t begin, int64_t end, int64_t first, int64_t stop);
    /* Where a run of 1 to 2^24 floats first has its largest. A NaN counts as largest only in first place. */
    int32_t (*first_largest)(const float *x, int32_t count);
} cl_sequence;

#endif
