// Running sums and products along lines.
#include "reduce.cuh"

// Each lane takes one stretch of the line: it finds that stretch's total, and then goes on from the earlier lanes'.
template <class Total, class T>
DEVICE void cumulate(const Lines& lines, T* y, const T* x, int multiplies, int exclusive, int reverse) {
    auto merge = [=](Total a, Total b) { return multiplies ? a * b : a + b; };
    each_line(lines, [&](const Line& line) {
        const i64 share = (lines.length + line.lanes - 1) / line.lanes;
        const i64 first = line.lane * share, end = smaller(first + share, line.length);
        auto offset = [&](i64 i) { return line.start + (reverse ? line.length - 1 - i : i) * line.stride; };
        Total all = multiplies, running = multiplies;
        for (i64 i = first; line.lanes > 1 && i < end; i++) all = merge(all, (Total)x[offset(i)]);
        for (int distance = 1; distance < line.lanes; distance *= 2) {
            const Total other = exchange(all, distance);
            if (line.lane & distance) running = merge(running, other);
            all = merge(all, other);
        }
        for (i64 i = first; i < end; i++) {
            const Total next = merge(running, (Total)x[offset(i)]);
            y[offset(i)] = (T)(exclusive ? running : next), running = next;
        }
    });
}

#define CUMULATE(dtype, T, Total)                                                                        \
    KERNEL cumulate_##dtype(Lines lines, T* y, const T* x, int multiplies, int exclusive, int reverse) { \
        cumulate<Total>(lines, y, x, multiplies, exclusive, reverse);                                    \
    }
CUMULATE(float32, float, double)
CUMULATE(float64, double, double)
CUMULATE(int32, int, u64)
CUMULATE(int64, i64, u64)
