/* Part of typed.c: conversions between dtypes. */
#include <math.h>
#include <string.h>

#include "half.h"

/* x, or -limit if that is further from zero or NaN. Masks keep the conversion after it out of a branch. */
#define DEFINE_WITHIN(T, Bits, magnitude)                  \
    CL_INLINE T T##_within(T x, T limit) {                 \
        Bits bits, lowest, inside = -(Bits)(magnitude(x) < limit); \
        limit = -limit;                                    \
        memcpy(&bits, &x, sizeof x);                       \
        memcpy(&lowest, &limit, sizeof x);                 \
        bits = (bits & inside) | (lowest & ~inside);       \
        memcpy(&x, &bits, sizeof x);                       \
        return x;                                          \
    }
DEFINE_WITHIN(float, int32_t, fabsf)
DEFINE_WITHIN(double, int64_t, fabs)

#define CONVERT_EACH(T, Y, expression)      \
    for (int64_t i = 0; i < count; i++) {   \
        T x = ((const T *)source)[i];       \
        ((Y *)y)[i] = (Y)(expression);      \
    }                                       \
    return

/* `narrow` and `wide` are x as an integer of 32 and of 64 bits. */
#define DEFINE_CONVERSIONS(T, narrow, wide)                                                \
    static void convert_##T(const void *source, void *y, int dtype, int64_t count) {       \
        switch (dtype) {                                                                   \
        case CL_FLOAT32: CONVERT_EACH(T, float, x);                                        \
        case CL_FLOAT64: CONVERT_EACH(T, double, x);                                       \
        case CL_INT64: CONVERT_EACH(T, int64_t, wide);                                     \
        case CL_INT32: CONVERT_EACH(T, int32_t, narrow);                                   \
        case CL_INT16: case CL_UINT16: CONVERT_EACH(T, uint16_t, narrow);                  \
        case CL_INT8: case CL_UINT8: CONVERT_EACH(T, uint8_t, narrow);                     \
        case CL_BOOL: CONVERT_EACH(T, uint8_t, x != 0);                                    \
        default: CONVERT_EACH(T, uint16_t, cl_float_to_half((float)x));                    \
        }                                                                                  \
    }
#define FROM_REALS(T) \
    DEFINE_CONVERSIONS(T, (int32_t)T##_within(x, (T)2147483648.0), (int64_t)T##_within(x, (T)9223372036854775808.0))
FROM_REALS(float)
FROM_REALS(double)
DEFINE_CONVERSIONS(int8_t, x, x)
DEFINE_CONVERSIONS(uint8_t, x, x)
DEFINE_CONVERSIONS(int16_t, x, x)
DEFINE_CONVERSIONS(uint16_t, x, x)
DEFINE_CONVERSIONS(int32_t, x, x)
DEFINE_CONVERSIONS(int64_t, x, x)

static void convert_halves(const uint16_t *x, char *y, int dtype, int64_t count) {
    static const int64_t itemsizes[CL_DTYPES] = {
        [CL_FLOAT32] = 4, [CL_INT32] = 4, [CL_BOOL] = 1, [CL_UINT8] = 1, [CL_INT8] = 1, [CL_UINT16] = 2,
        [CL_INT16] = 2, [CL_INT64] = 8, [CL_FLOAT16] = 2, [CL_FLOAT64] = 8};
    enum { STAGED = 512 };
    float staged[STAGED];
    for (int64_t first = 0; first < count; first += STAGED) {
        int64_t taken = cl_min(count - first, STAGED);
        for (int64_t i = 0; i < taken; i++) staged[i] = cl_half_to_float(x[first + i]);
        convert_float(staged, y + first * itemsizes[dtype], dtype, taken);
    }
}

static void convert(const void *x, int x_dtype, void *y, int y_dtype, int64_t count) {
    switch (x_dtype) {
    case CL_FLOAT32: convert_float(x, y, y_dtype, count); break;
    case CL_FLOAT64: convert_double(x, y, y_dtype, count); break;
    case CL_FLOAT16: convert_halves(x, y, y_dtype, count); break;
    case CL_INT64: convert_int64_t(x, y, y_dtype, count); break;
    case CL_INT32: convert_int32_t(x, y, y_dtype, count); break;
    case CL_INT16: convert_int16_t(x, y, y_dtype, count); break;
    case CL_UINT16: convert_uint16_t(x, y, y_dtype, count); break;
    case CL_INT8: convert_int8_t(x, y, y_dtype, count); break;
    default: convert_uint8_t(x, y, y_dtype, count);
    }
}
