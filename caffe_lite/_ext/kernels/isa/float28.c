#include "float28.h"

#include <math.h>

#ifdef V_FLOAT28

enum { BINADES = 15, MANTISSA_BITS = 23, MOST_SHIFT = 127 };
enum { SAMPLES = 1 << 16, RUN = 16, RAREST_EXCEPTION = 512 /* each one is a mispredicted branch */ };

CL_INLINE uint32_t bits_at(const float *item) {
    uint32_t bits;
    memcpy(&bits, item, sizeof bits);
    return bits;
}

float find_unit(const float *weights, int64_t count) {
    int64_t by_exponent[256] = {0}, runs = cl_min(SAMPLES, count) / RUN, nonzeros = 0, best = 0, most = -1;
    for (int64_t run = 0; run < runs; run++)
        for (int64_t i = 0, first = (count - RUN) * run / runs; i < RUN; i++) {
            uint32_t size = bits_at(weights + first + i) & 0x7FFFFFFF;
            by_exponent[size >> MANTISSA_BITS] += size != 0, nonzeros += size != 0;
        }
    for (int shift = 0; shift <= MOST_SHIFT; shift++) {
        int64_t held = 0;
        for (int exponent = 1; exponent <= BINADES; exponent++) held += by_exponent[shift + exponent];
        if (held >= most) best = shift, most = held;
    }
    return (nonzeros - most) * RAREST_EXCEPTION > runs * RUN ? 0 : ldexpf(1, (int)best);
}

/* Not a code: that has only 28 bits. */
static const uint32_t EXCEPTION = 1u << 31;

CL_INLINE uint32_t code_of(uint32_t bits, uint32_t shift) {
    const uint32_t least = 1u << MANTISSA_BITS, sign = bits >> 31 << 27, size = bits & 0x7FFFFFFF;
    if (!size) return sign;
    return size - shift - least < FIRST_EXCEPTION - least ? sign | (size - shift) : EXCEPTION;
}

int64_t encode_28(float *weights, int64_t count, const cl_float28 *format, int64_t room) {
    enum { CHUNK = 64 };
    const uint32_t shift = bits_at(&format->unit) - (127u << MANTISSA_BITS);
    uint8_t *to = (uint8_t *)weights;
    int64_t taken = 0;
    for (int64_t size; count > 0; count -= size, weights += size, to += size / 2 * 7) {
        uint32_t codes[CHUNK], seen = 0;
        size = cl_min(count, CHUNK);
        for (int64_t i = 0; i < size; i++) seen |= codes[i] = code_of(bits_at(weights + i), shift);
        for (int64_t i = 0; seen & EXCEPTION && i < size; i++) {
            if (codes[i] != EXCEPTION) continue;
            if (taken == room) return -1;
            format->exceptions[taken] = weights[i], codes[i] = FIRST_EXCEPTION + (uint32_t)taken++;
        }
        for (int64_t i = 0; i < size; i += 2) {
            uint64_t both = (uint64_t)codes[i + 1] << 28 | codes[i];
            memcpy(to + i / 2 * 7, &both, sizeof both);
        }
    }
    return taken;
}

void decode_28(const uint8_t *codes, int64_t count, const cl_float28 *given, float *weights) {
    const cl_float28 format = *given; /* the stores cannot change a copy */
    for (; count > 0; count -= VL, codes += VL / 2 * 7, weights += VL) v_store(weights, v_load_float28(codes, &format));
}

#endif
