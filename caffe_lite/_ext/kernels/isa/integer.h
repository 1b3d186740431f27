/* What the integer Winograd convolution shares with the direct one. */
#ifndef CL_INTEGER_H
#define CL_INTEGER_H

#include "coding.h"
#include "panel.h"

enum { WIDTH = WIDEST_PANEL * VL };

/* The instruction that multiplies words: those of simd/integers.h, and vi_pairs on CL_BYTES. */
enum { PAIRS, QUADS, SMALL_QUADS, FUSED_PAIRS, NARROW_PAIRS };

typedef struct {
    uint8_t *output; /* the block's first pixel */
    const uint8_t *residual;
    int64_t output_pitch, residual_pitch; /* in bytes */
    cl_byte_output rounding;
    float own_low, own_high, own_factor, residual_factor, residual_shift; /* with a residual, in the output's steps */
    int rounds_own, residual_flip;
} cl_destination;

/* One panel's product with a block of windows, and what becomes of its sums. */
typedef struct job {
    cl_product product;
    int32_t starts[WIDTH];                 /* of the sums: what the input's zero point takes from them */
    float factors[WIDTH], shifts[WIDTH];   /* from the sums to the results */
    const int32_t *weight_zeros;           /* NULL if they are all 0 */
    int32_t *window_sums;                  /* then needed */
    int32_t *kept;                         /* if set, the sums go here, WIDTH to a row, and are not finished */
    cl_destination to;
    int fetched_bytes;
    void (*finish)(const struct job *job, const int32_t *sums, int64_t row, int height);
} job;

/* What holds for all panels. Returns the size of a step of the results that `finish` starts from. */
#define plan_finish CL_ISA_NAME(cl_plan_integer_finish)
float plan_finish(job *j, const cl_layer *layer, const cl_work *work);

/* Has the job's first row and column go to this pixel and channel. */
#define aim CL_ISA_NAME(cl_aim_integer_job)
void aim(job *j, const cl_layer *layer, const cl_work *work, int64_t pixel, int64_t channel, float step);

#define multiply_words CL_ISA_NAME(cl_multiply_words)
void multiply_words(job *j, int64_t rows, int instruction);

#endif
