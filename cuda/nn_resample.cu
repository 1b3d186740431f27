// Resizing one axis of [outer, size, inner] by a sparse matrix, which the host has worked out.
#include "common.cuh"

// Step s is the sum of the taps from starts[s] up to starts[s + 1]; one without any is `fill`.
struct Taps {
    const i64 *starts, *indices;
    const float* weights;
    Divisor steps, inner;
    i64 size;
    float fill;
};

KERNEL resample(i64 count, Taps taps, float* y, const float* x) {
    EACH(i, count) {
        i64 outer = i;
        const i64 column = taps.inner.take(outer), step = taps.steps.take(outer);
        const float* line = x + outer * taps.size * taps.inner.value + column;
        const i64 first = taps.starts[step], end = taps.starts[step + 1];
        float sum = first < end ? -0.0f : taps.fill;
        for (i64 tap = first; tap < end; tap++) sum += taps.weights[tap] * line[taps.indices[tap] * taps.inner.value];
        y[i] = sum;
    }
}
