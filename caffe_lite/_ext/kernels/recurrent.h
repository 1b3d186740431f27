/* RNN, GRU and LSTM layers over whole sequences, after the product of their inputs. */
#ifndef CL_RECURRENT_H
#define CL_RECURRENT_H

#include "platform.h"

/* In the order of FUNCTIONS in ops/sequence/layers.py. */
enum {
    CL_CELL_SIGMOID,
    CL_CELL_TANH,
    CL_CELL_RELU,
    CL_CELL_AFFINE,
    CL_CELL_LEAKY_RELU,
    CL_CELL_THRESHOLDED_RELU,
    CL_CELL_SCALED_TANH,
    CL_CELL_HARD_SIGMOID,
    CL_CELL_ELU,
    CL_CELL_SOFTSIGN,
    CL_CELL_SOFTPLUS
};

typedef struct {
    int kind;
    float alpha, beta;
} cl_cell_function;

/* The functions are for the gates, the candidate and an LSTM's cell. What the first two take is clipped. */
typedef struct {
    cl_cell_function functions[3];
    float clip;
    int couples_gates;      /* an LSTM forgets as much as it lets in */
    const float *peepholes; /* [3][width], for the input, output and forget gates; or NULL */
} cl_cell;

/* An RNN has one gate; a GRU has update, reset and candidate; an LSTM has input, output, forget and candidate. */
typedef struct {
    int64_t steps, batch, width;
    int gates, directions;
    int reverse; /* of the only direction; the second of two always is */
    int batch_first, linear_before_reset;
    int word_items; /* 0 for float weights; or else an LSTM's are integers, so many to a word of 32 bits */
    cl_cell cells[2];
    const float *weights;   /* packed */
    const float *bias;      /* a GRU's, [directions][width], for the candidate's recurrent product */
    const int64_t *lengths; /* or NULL */
    const float *input;     /* [steps][batch][directions][gates * width], or with the batch first */
    float *output;          /* [steps][batch][directions][width], likewise */
    const float *initial[2]; /* the hidden state and an LSTM's cell, [directions][batch][width] */
    float *last[2];
} cl_recurrence;

typedef struct cl_recurrent {
    int64_t (*packed_floats)(const cl_recurrence *layer);
    /* From [directions][gates * width][width]. A row of integers is its words, their int32 sum and a float scale. */
    void (*pack)(const cl_recurrence *layer, const float *weights, float *packed);
    /* On the pool. Nonzero without memory, or if it was interrupted. */
    int (*run)(const cl_recurrence *layer);
} cl_recurrent;

#endif
