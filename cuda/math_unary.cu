// Functions of each item, under the names that _ext/kernels/isa/vector.c gives them.
#include "elementwise.cuh"

// Each is an expression in the item x and the coefficients p and q.
#define UNARY(name, T, expression)                                  \
    KERNEL name(i64 count, T* y, const T* items, T p, T q) {        \
        map(count, [=](T x) { return expression; }, y, items);      \
    }
#define FLOAT(name, expression) UNARY(name##_float32, float, expression)
#define REALS(name, expression) FLOAT(name, expression) UNARY(name##_float64, double, expression)
#define NUMBERS(name, expression) \
    REALS(name, expression) UNARY(name##_int32, int, expression) UNARY(name##_int64, i64, expression)

DEVICE float logit(float p) { return p < 0.25f ? logf(p / (1 - p)) : log1pf((2 * p - 1) / (1 - p)); }
DEVICE float softsign(float x) { return x / (1 + fabsf(x)); }
// For a factor of something that is zero by then: minus infinity would make that NaN.
DEVICE float floored(float x) { return larger(x, -200.0f); }

NUMBERS(scale, x * p)
NUMBERS(cube, x * x * x)
NUMBERS(sign, (x > 0) - (x < 0))
REALS(sqrt, sqrt(x))
REALS(replace_nan, x == x ? x : p)
FLOAT(abs, fabsf(x))
FLOAT(square, x * x)
FLOAT(half_power, fabsf(x == -INFINITY ? x : sqrtf(x)))
FLOAT(rsqrt, 1 / sqrtf(x))
FLOAT(reciprocal, 1 / x)
FLOAT(cbrt, cbrtf(x))
FLOAT(floor, floorf(x))
FLOAT(ceil, ceilf(x))
FLOAT(nearest, rintf(x))
FLOAT(exp, expf(x))
FLOAT(log, logf(x))
FLOAT(log1p, log1pf(x))
FLOAT(logit, logit(clamped(x, p, q)))
FLOAT(erf, erff(x))
FLOAT(sin, sinf(x))
FLOAT(cos, cosf(x))
FLOAT(tan, tanf(x))
FLOAT(asin, asinf(x))
FLOAT(acos, acosf(x))
FLOAT(atan, atanf(x))
FLOAT(sinh, sinhf(x))
FLOAT(cosh, coshf(x))
FLOAT(tanh, tanhf(x))
FLOAT(relu, larger(x, 0.0f))
FLOAT(clip, clamped(x, p, q))
FLOAT(leaky_relu, x < 0 ? x * p : x)
FLOAT(thresholded_relu, x <= p ? 0 : x)
FLOAT(hard_sigmoid, clamped(fmaf(x, p, q), 0.0f, 1.0f))
FLOAT(sigmoid, sigmoid(x))
FLOAT(selu, x < 0 ? q * expm1f(x) : p * x)
FLOAT(softplus, softplus(x))
FLOAT(softsign, softsign(clamped(x, -1e30f, 1e30f)))
FLOAT(swish, floored(x) * sigmoid(x))
FLOAT(hard_swish, hard_swish(x))
FLOAT(mish, floored(x) * tanhf(softplus(x)))
FLOAT(gelu, floored(x) * (0.5f * erfcf(x * -0.707106781f)))
FLOAT(fast_gelu, floored(x) * sigmoid(1.59576912f * x * (1 + 0.044715f * x * x)))

template <class T> DEVICE void check_finite(i64 count, const T* x, T largest, Check check) {
    EACH(i, count)
        if (!(-largest <= x[i] && x[i] <= largest)) check.fail(i);
}

KERNEL check_finite_float32(i64 count, const float* x, Check check) { check_finite(count, x, FLT_MAX, check); }
KERNEL check_finite_float64(i64 count, const double* x, Check check) { check_finite<double>(count, x, DBL_MAX, check); }

// The divisors of SquareRootDivide. The scales are `reals` unless that is null.
KERNEL roots_of_scales(i64 count, float* y, const float* reals, Integers wholes, Check check) {
    EACH(i, count) {
        const double scale = reals ? (double)reals[i] : (double)wholes[i];
        if (!(scale >= 0)) check.fail(i);
        y[i] = scale ? (float)sqrt(scale) : 1;
    }
}
