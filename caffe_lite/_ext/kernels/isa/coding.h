/* What the layers on 8-bit images share. */
#ifndef CL_CODING_H
#define CL_CODING_H

#include <math.h>

#include "layers.h"
#include "simd/integers.h"
#include "window.h"

/* An 8-bit image is never a ring, and its pitches count bytes. */
CL_INLINE uint8_t *byte_row(const cl_image *image, int64_t row) { return (uint8_t *)image->data + row * image->row_pitch; }

CL_INLINE int flip_of(const cl_coding *coding) { return coding->type == CL_INT8 ? 0x80 : 0; }

static inline int level_of(float value, const cl_coding *coding) {
    return (int)fminf(fmaxf(nearbyintf(value / coding->scale) + (float)coding->zero, 0), 255);
}

/* Rounding is monotonic, so CL_RELU and CL_CLAMP become bounds on the levels. */
static inline cl_rounding_to_bytes rounding_of(const cl_coding *coding, const cl_activation *activation) {
    cl_rounding_to_bytes found = {coding->zero, activation->kind == CL_RELU ? coding->zero : 0, 255, flip_of(coding)};
    if (activation->kind == CL_CLAMP)
        found.low = level_of(activation->low, coding), found.high = level_of(activation->high, coding);
    return found;
}

/* For the convolutions, whose rounded results may go through a table. */
typedef struct {
    cl_rounding_to_bytes rounding;
    const uint8_t *entries;
} cl_byte_output;

static inline cl_byte_output byte_output_of(const cl_layer *layer) {
    return (cl_byte_output){rounding_of(&layer->output, &layer->activation), layer->entries};
}

CL_INLINE vi vi_output_bytes(const vf x[4], cl_byte_output output) {
    vi bytes = vi_bytes(x, output.rounding);
    return output.entries ? vi_look_up(output.entries, bytes) : bytes;
}

/* Staged bytes are the input's, with this flipped. */
CL_INLINE int staging_flip(const cl_layer *layer) {
    return flip_of(&layer->input) ^ (layer->word_items == 4 ? QUADS_FLIP : 0);
}

CL_INLINE int staged_zero(const cl_layer *layer) {
    return layer->input.zero - (layer->word_items == 4 ? QUADS_FLIP : 0);
}

CL_INLINE void fill_with_zero(const cl_layer *layer, float *to, int64_t words) {
    if (layer->word_items == 4) memset(to, staged_zero(layer), (size_t)words * 4);
    else for (int64_t i = 0; i < 2 * words; i++) ((int16_t *)to)[i] = (int16_t)staged_zero(layer);
}

/* Byte 4 * i + k of the result is byte i of run k, flipped. */
static inline void interleave_runs(const uint8_t *const runs[4], vi flips, int64_t count, uint8_t *to) {
    for (int64_t i = 0; i < count; i += 4 * VL) {
        vi bytes[4], words[4];
        CL_UNROLL for (int k = 0; k < 4; k++) bytes[k] = vi_xor(vi_load_some(runs[k] + i, count - i), flips);
        vi_interleave(bytes, words);
        CL_UNROLL for (int k = 0; k < 4; k++)
            if (i + k * VL < count) vi_store_some(to + 4 * (i + k * VL), words[k], 4 * (count - i - k * VL));
    }
}

/* Dense rows are one long pixel, unless the channels differ. */
CL_INLINE int is_flat(const cl_layer *layer, const cl_work *work) {
    int whole = first_channel(work) == 0 && end_channel(layer, work) == layer->outputs;
    int dense = work->input.pitch == layer->inputs && work->output.pitch == layer->outputs;
    return whole && dense && !layer->scale && (!work->residual.data || work->residual.pitch == layer->outputs);
}

#endif
