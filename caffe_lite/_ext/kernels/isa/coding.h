/* What the layers on 8-bit images share. */
#ifndef CL_CODING_H
#define CL_CODING_H

#include <math.h>

#include "layers.h"
#include "simd/integers.h"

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

#endif
