// The dense gradient of taking slices. Repeated indices add up atomically, in no fixed order.
#include "common.cuh"

// dY [outer, taken, width] goes to dX [outer, size, width].
struct Selection {
    Integers indices;
    Divisor taken, width;
    i64 size;
    int wrap, match_outer;
    Check check;
};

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
        i64 slot = i;
        const i64 column = s.width.take(slot);
        i64 outer = slot;
        const i64 place = s.taken.take(outer), given = s.indices[s.match_outer ? slot : place];
        const i64 index = s.wrap && given < 0 ? given + s.size : given;
        if ((u64)index < (u64)s.size) add_to(dx + (outer * s.size + index) * s.width.value + column, dy[i]);
        else s.check.fail(given, s.size);
    }
}

KERNEL add_slices_float32(i64 count, Selection s, float* dx, const float* dy) { add_slices(count, s, dx, dy); }
KERNEL add_slices_float64(i64 count, Selection s, double* dx, const double* dy) { add_slices(count, s, dx, dy); }
