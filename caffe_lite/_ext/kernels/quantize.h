/* Quantizing and restoring one row of floats. */
#ifndef CL_QUANTIZE_H
#define CL_QUANTIZE_H

#include "platform.h"

/* An item's code is the nearest whole number to (x - low) * factor, within what `bits` holds; NaN's is 0. */
typedef struct {
    float low, factor;
    int bits;
} cl_levels;

typedef struct cl_quantize {
    /* The least and the greatest item, or zeros for no items. The greatest is NaN if any item is not finite. */
    void (*bounds)(const float *x, int64_t count, float *low, float *high);

    /* Neighbouring items share a byte, lowest bits first. `bits` is 2, 4 or 8, and `count` fills whole bytes. */
    void (*pack)(const float *x, uint8_t *y, int64_t count, cl_levels levels);
    void (*unpack)(const uint8_t *x, float *y, int64_t count, int bits, float scale, float bias);

    /* The sum of the squared errors that `pack` and then `unpack`, with this scale, would make. */
    float (*squared_error)(const float *x, int64_t count, cl_levels levels, float scale);

    /* Item i is in byte i % bytes, lowest bits first. With a `key`, codes round up with the probability that leaves
     * them unbiased, and the same key gives the same draws. */
    void (*pack_planes)(const float *x, uint8_t *y, int64_t count, int64_t bytes, cl_levels levels,
                        const uint64_t *key);
    void (*unpack_planes)(const uint8_t *x, float *y, int64_t count, int64_t bytes, int bits, float scale, float bias);

    /* `to_half` first clips to [-limit, limit]; NaN stays NaN. */
    void (*to_half)(const float *x, uint16_t *y, int64_t count, float limit);
    void (*from_half)(const uint16_t *x, float *y, int64_t count);
} cl_quantize;

#endif
