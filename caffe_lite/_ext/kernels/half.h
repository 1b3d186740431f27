/* Scalar conversions for IEEE float16, stored as uint16_t. */
#ifndef CL_HALF_H
#define CL_HALF_H

#include <string.h>

#include "platform.h"

CL_INLINE uint32_t cl_float_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    return bits;
}

CL_INLINE float cl_bits_float(uint32_t bits) {
    float x;
    memcpy(&x, &bits, 4);
    return x;
}

CL_INLINE float cl_half_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7FFF;
    if (rest < 0x400) return cl_bits_float(sign | cl_float_bits((float)rest * (1.0f / 16777216)));
    return cl_bits_float(sign | ((rest << 13) + (rest >= 0x7C00 ? 224u << 23 : 112u << 23)));
}

/* Rounds to nearest, ties to even. */
CL_INLINE uint16_t cl_float_to_half(float x) {
    uint32_t sign = cl_float_bits(x) >> 16 & 0x8000, rest = cl_float_bits(x) & 0x7FFFFFFF;
    if (rest >= 143u << 23) return (uint16_t)(sign | (rest > 255u << 23 ? 0x7E00 : 0x7C00));
    if (rest < 113u << 23) return (uint16_t)(sign | (cl_float_bits(cl_bits_float(rest) + 0.5f) - (126u << 23)));
    return (uint16_t)(sign | (rest - (112u << 23) + 0xFFF + (rest >> 13 & 1)) >> 13);
}

#endif
