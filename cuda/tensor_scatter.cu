// Writing slices to the rows that indices name, and turning coordinates into such indices.
#include "groups.cuh"
#include "words.cuh"

// The last of a group wins.
template <class Word> DEVICE void assign(i64 count, const Groups& g, Word* table, const Word* slices) {
    EACH(i, count) {
        i64 slot = i;
        const i64 column = g.width.take(slot);
        const Entry entry = g.entries[slot];
        if (entry.key != LAST_KEY && (slot + 1 == g.count || g.entries[slot + 1].key != entry.key))
            table[entry.key * g.width.value + column] = slices[entry.position * g.width.value + column];
    }
}

#define ASSIGN(bytes, Word) \
    KERNEL assign_##bytes(i64 count, Groups g, Word* table, const Word* slices) { assign(count, g, table, slices); }
EACH_WORD(ASSIGN)

// As in ops/arrays/coordinates.py.
enum { ADD = 1, MULTIPLY, LARGEST, SMALLEST };

template <class T> DEVICE T merged(T old, T x, i64 how) {
    return how == ADD ? old + x : how == MULTIPLY ? old * x : how == LARGEST ? larger(x, old) : smaller(x, old);
}

// A `weight` multiplies the slices, and without slices it stands for them.
#define SCATTER(dtype, T)                                                                                  \
    KERNEL scatter_##dtype(i64 count, Groups g, T* table, const T* slices, const float* weight, i64 how) { \
        const T factor = weight ? (T)*weight : 1;                                                          \
        if (!slices && factor == 1) return;                                                                \
        g.each_item(count, [&](i64 to, i64 from) {                                                         \
            table[to] = merged(table[to], slices ? factor * slices[from] : factor, how);                   \
        });                                                                                                \
    }
SCATTER(float32, float)
SCATTER(float64, double)
SCATTER(int32, int)
SCATTER(int64, i64)

// Counted from the front. One that is refused counts as 0.
DEVICE i64 coordinate(i64 given, i64 size, const Check& check, bool& valid) {
    if (given >= -size && given < size) return given < 0 ? given + size : given;
    check.fail(given, size), valid = false;
    return 0;
}

// The slice that each tuple of `length` coordinates addresses, or -1. `each` tuples share an index of the batch.
KERNEL locate_tuples(i64 count, i64* places, Integers tuples, i64 length, const i64* sizes, Divisor each, Check check) {
    EACH(i, count) {
        i64 place = each.quotient(i);
        bool valid = true;
        for (i64 k = 0; k < length; k++)
            place = place * sizes[k] + coordinate(tuples[i * length + k], sizes[k], check, valid);
        places[i] = valid ? place : -1;
    }
}

// The item that each index addresses along an axis of `size` and `stride`; `others` has the other axes' strides.
KERNEL locate_items(i64 count, i64* places, Integers indices, Loops others, i64 size, i64 stride, Check check) {
    EACH(i, count) {
        bool valid = true;
        const i64 place = coordinate(indices[i], size, check, valid);
        places[i] = valid ? others.locate(i).a + place * stride : -1;
    }
}

// The coordinates [rank, found] of the items at which the running sums `before` grow.
KERNEL coordinates_of(i64 count, i64* y, const i64* before, const i64* shape, i64 rank) {
    EACH(i, count) {
        if (before[i + 1] == before[i]) continue;
        i64 rest = i;
        for (i64 axis = rank - 1; axis >= 0; rest /= shape[axis--])
            y[axis * before[count] + before[i]] = rest % shape[axis];
    }
}
