// The dense gradient of taking slices. Repeated indices add up atomically, in no fixed order.
#include "selection.cuh"

DEVICE void add_to(float* total, float term) { atomicAdd(total, term); }

// Older cards have no atomic addition of doubles.
DEVICE void add_to(double* total, double term) {
    for (u64 seen = 0, before = 1; seen != before;) {
        double sum;
        u64 after;
        memcpy(&sum, &(before = seen), 8), sum += term, memcpy(&after, &sum, 8);
        seen = atomicCAS((u64*)total, before, after);
    }
}

template <class T> DEVICE void add_slices(i64 count, const Selection& s, T* dx, const T* dy) {
    EACH(i, count) {
        const i64 at = s.source(i);
        if (at >= 0) add_to(dx + at, dy[i]);
    }
}

KERNEL add_slices_float32(i64 count, Selection s, float* dx, const float* dy) { add_slices(count, s, dx, dy); }
KERNEL add_slices_float64(i64 count, Selection s, double* dx, const double* dy) { add_slices(count, s, dx, dy); }
