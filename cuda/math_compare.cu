// Comparisons of two tensors. The binding exchanges the inputs for `gt` and `ge`.
#include "elementwise.cuh"

#define COMPARISONS(dtype, T)           \
    BINARY(eq_##dtype, u8, T, a == b)   \
    BINARY(ne_##dtype, u8, T, a != b)   \
    BINARY(lt_##dtype, u8, T, a < b)    \
    BINARY(le_##dtype, u8, T, a <= b)

COMPARISONS(float32, float)
COMPARISONS(float64, double)
COMPARISONS(int32, int)
COMPARISONS(int64, i64)
COMPARISONS(bool, u8)
