/* Float32 weights in 28 bits each, without loss, for products that take as long as reading their weights does.
 *
 * Nearly all of a matrix's weights lie within 15 binades. Divided by the matrix's unit, they have exponent fields of
 * 1 to 15, so a sign, four bits of exponent and the mantissa hold them, and zero too. Any other weight is an exception:
 * the largest positive codes are indices into a table of those.
 *
 * Two codes lie in seven bytes, the first in the low bits. They take the place of the floats, so a load that reaches a
 * few bytes past them is still inside their memory.
 */
#ifndef CL_FLOAT28_H
#define CL_FLOAT28_H

#include <string.h>

#include "layers.h"
#include "simd/simd.h"

#ifdef V_FLOAT28

enum { FIRST_EXCEPTION = (1 << 27) - CL_MOST_EXCEPTIONS };

CL_INLINE vf v_load_float28(const uint8_t *codes, const cl_float28 *format) {
    unsigned exceptions;
    vf bits = v_spread_28(codes, &exceptions);
    if (CL_LIKELY(!exceptions)) return v_mul(bits, v_set(format->unit));
    float weights[VL], given[VL];
    v_store(given, bits), v_store(weights, v_mul(bits, v_set(format->unit)));
    for (; exceptions; exceptions &= exceptions - 1) {
        int lane = v_count_bits(~exceptions & (exceptions - 1));
        uint32_t code;
        memcpy(&code, given + lane, sizeof code);
        weights[lane] = format->exceptions[code - FIRST_EXCEPTION];
    }
    return v_load(weights);
}

/* For cl_layers. */
#define find_unit CL_ISA_NAME(cl_find_unit)
float find_unit(const float *weights, int64_t count);
#define encode_28 CL_ISA_NAME(cl_encode_28)
int64_t encode_28(float *weights, int64_t count, const cl_float28 *format, int64_t room);
#define decode_28 CL_ISA_NAME(cl_decode_28)
void decode_28(const uint8_t *codes, int64_t count, const cl_float28 *format, float *weights);

#endif
#endif
