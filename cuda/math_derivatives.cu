// The gradients of math_unary.cu's functions, under the names that ops/math/backward/unary.py gives their slopes.
#include "elementwise.cuh"

// A slope of zero gives zero, whatever dy is.
DEVICE float gated(float slope, float dy) { return slope == 0 ? 0 : slope * dy; }
DEVICE float squared(float x) { return x * x; }

#define TIMES(name, slope) SLOPE(times_##name, gated(slope, dy))

TIMES(sign, (float)((x > 0) - (x < 0)))
TIMES(cos, cosf(x))
TIMES(cosh, coshf(x))
TIMES(sinh, sinhf(x))
TIMES(cos_slope, -sinf(x))
TIMES(tan_slope, 1 / squared(cosf(x)))
TIMES(asin_slope, 1 / sqrtf((1 - x) * (1 + x)))
TIMES(acos_slope, -1 / sqrtf((1 - x) * (1 + x)))
TIMES(atan_slope, 1 / fmaf(x, x, 1))
TIMES(erf_slope, 1.12837917f * expf(-x * x))
TIMES(log1p_slope, 1 / (x + 1))
TIMES(cube_slope, x * x * 3)
TIMES(cbrt_slope, (1.0f / 3) / (x * x))
TIMES(rsqrt_slope, x * x * (x * -0.5f))
TIMES(reciprocal_slope, -x * x)
TIMES(logit_slope, x == clamped(x, p, q) ? 1 / (x * (1 - x)) : 0)
TIMES(is_between, (float)(p < x && x < q))
TIMES(is_number, (float)(x == x))
