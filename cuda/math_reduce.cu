// Reductions over any axes, under the names of ops/engines/reduction.py's terms. Totals are float64 or int64.
#include "reduce.cuh"

// `term` is an expression in the item x, and `result` one in the total.
#define REDUCE(name, T, Total, empty, Merge, term, result)                                           \
    KERNEL name(Reduction r, T* y, const T* items, i64 divisor) {                                    \
        reduce(r, (Total)(empty), Merge(), [=](Item item) { const Total x = items[item.offset]; return term; }, \
               [=](i64 output, Total total) { y[output] = (T)(result); });                           \
    }

template <class Total> struct Candidate {
    Total value;
    i64 index;  // negative for none
};

// A NaN beats every number, and the earlier of equals wins.
template <bool LARGEST> struct Better {
    template <class Total> DEVICE Candidate<Total> operator()(Candidate<Total> a, Candidate<Total> b) const {
        if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
        const Candidate<Total> early = a.index < b.index ? a : b, late = a.index < b.index ? b : a;
        const bool holds = LARGEST ? early.value >= late.value : early.value <= late.value;
        return holds || early.value != early.value ? early : late;
    }
};

#define LOCATE(name, T, Total, LARGEST)                                                     \
    KERNEL name(Reduction r, i64* y, const T* items) {                                      \
        reduce(r, Candidate<Total>{0, -1}, Better<LARGEST>(),                               \
               [=](Item item) { return Candidate<Total>{items[item.offset], item.index}; }, \
               [=](i64 output, Candidate<Total> best) { y[output] = best.index; });         \
    }

#define NUMBERS(dtype, T, Total, lowest, highest)                    \
    REDUCE(sum_##dtype, T, Total, 0, Add, x, total / divisor)        \
    REDUCE(max_##dtype, T, Total, lowest, Larger, x, total)          \
    REDUCE(min_##dtype, T, Total, highest, Smaller, x, total)        \
    LOCATE(arg_max_##dtype, T, Total, true)                          \
    LOCATE(arg_min_##dtype, T, Total, false)

constexpr i64 HIGHEST = 0x7FFFFFFFFFFFFFFF;

NUMBERS(float32, float, double, -INFINITY, INFINITY)
NUMBERS(float64, double, double, -INFINITY, INFINITY)
NUMBERS(int32, int, i64, -HIGHEST - 1, HIGHEST)
NUMBERS(int64, i64, i64, -HIGHEST - 1, HIGHEST)
REDUCE(square_float32, float, double, 0, Add, x * x, total / divisor)
REDUCE(square_float64, double, double, 0, Add, x * x, total / divisor)
REDUCE(abs_float32, float, double, 0, Add, fabs(x), total)
REDUCE(norm_float32, float, double, 0, Add, x * x, sqrt(total))

KERNEL sum_float16(Reduction r, __half* y, const __half* items, i64 divisor) {
    reduce(r, 0.0, Add(), [=](Item item) { return (double)widened(items[item.offset]); },
           [=](i64 output, double total) { y[output] = __float2half((float)(total / divisor)); });
}

// Of two tensors of one shape.
KERNEL product_float32(Reduction r, float* y, const float* a, const float* b) {
    reduce(r, 0.0, Add(), [=](Item item) { return (double)a[item.offset] * b[item.offset]; },
           [=](i64 output, double total) { y[output] = (float)total; });
}

// `axes` is the first launch's `kept`, which finds an output's first item in the second launch too.
KERNEL moments(Reduction r, float* means, float* variances, const float* x, Loops axes, i64 count) {
    reduce(r, Deviations{}, Add(), [=](Item item) { return deviation(x[item.offset], x[item.first]); },
           [&](i64 output, Deviations sums) {
               const Moments found = moments_of(sums, x[axes.locate(output).a], count);
               means[output] = (float)found.mean, variances[output] = (float)found.variance;
           });
}
