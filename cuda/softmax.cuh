// The softmax of one line. It is read three times, the last two from the cache.
#pragma once

#include "reduce.cuh"

struct Softmax {
    float largest, sum;

    DEVICE Softmax(const Line& line, const float* x) {
        largest = line.total(-INFINITY, Larger(), [&](i64, i64 at) { return x[at]; });
        sum = (float)line.total(0.0, Add(), [&](i64, i64 at) { return expf(x[at] - largest); });
    }

    // `y` may be `x`.
    DEVICE void write(const Line& line, float* y, const float* x) const {
        const float factor = 1 / sum;
        line.each([&](i64, i64 at) { y[at] = expf(x[at] - largest) * factor; });
    }
};
