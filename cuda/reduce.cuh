// Combining values across a block, and the reduction engine. Nothing is added atomically, so results repeat.
#pragma once

#include "common.cuh"

template <class T, int N> struct Sums {
    T at[N];

    DEVICE T& operator[](int i) { return at[i]; }
    DEVICE Sums operator+(Sums other) const {
        UNROLL for (int i = 0; i < N; i++) other.at[i] += at[i];
        return other;
    }
};

struct Add {
    template <class T> DEVICE T operator()(T a, T b) const { return a + b; }
};
struct Larger {
    template <class T> DEVICE T operator()(T a, T b) const { return larger(a, b); }
};
struct Smaller {
    template <class T> DEVICE T operator()(T a, T b) const { return smaller(a, b); }
};

// The value of the thread whose index differs in the one bit `distance`. The whole block must call it.
// Shuffles stay within aligned groups of 32 threads, which suits warps of 32 and of 64.
template <class T> DEVICE T exchange(T value, int distance) {
    __shared__ T board[MAX_THREADS];
    if (distance >= 32) {
        board[threadIdx.x] = value;
        __syncthreads();
        value = board[threadIdx.x ^ distance];
        __syncthreads();
        return value;
    }
    int words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
    UNROLL for (int i = 0; i < (int)sizeof(T) / 4; i++) {
#ifdef __HIPCC__
        words[i] = __shfl_xor(words[i], distance);
#else
        words[i] = __shfl_xor_sync(~0u, words[i], distance);
#endif
    }
    memcpy(&value, words, sizeof(T));
    return value;
}

// Gives each of `lanes` threads that lie `step` apart the merger of their values; both are powers of two.
// The whole block must call it.
template <class T, class Merge> DEVICE T combine(T value, Merge merge, int lanes, int step = 1) {
    for (int distance = step; distance < lanes * step; distance *= 2) value = merge(value, exchange(value, distance));
    return value;
}

// A tensor as [outer, length, inner]. Each of its `count` = outer * inner lines goes to a team of adjacent threads.
struct Lines {
    i64 count, length;
    Divisor inner;
    i64 lanes;
};

// A thread's share of one line. Past the last line it has no items, but still takes part in `total`.
struct Line {
    i64 index, start, stride, length;
    int lane, lanes;
    bool exists;

    DEVICE bool leads() const { return exists && lane == 0; }

    // Calls f(place in the line, offset in the tensor).
    template <class F> DEVICE void each(F f) const {
        _Pragma("unroll 4") for (i64 i = lane; i < length; i += lanes) f(i, start + i * stride);
    }

    template <class T, class Merge, class Term> DEVICE T total(T sum, Merge merge, Term term) const {
        each([&](i64 i, i64 at) { sum = merge(sum, (T)term(i, at)); });
        return combine(sum, merge, lanes);
    }
};

template <class F> DEVICE void each_line(const Lines& lines, F f) {
    const int lanes = (int)lines.lanes, teams = blockDim.x / lanes;
    for (i64 first = (i64)blockIdx.x * teams; first < lines.count; first += (i64)gridDim.x * teams) {
        const i64 index = first + threadIdx.x / lanes;
        const bool exists = index < lines.count;
        i64 outer = index;
        const i64 start = lines.inner.take(outer);
        f(Line{index, outer * lines.length * lines.inner.value + start, lines.inner.value, exists ? lines.length : 0,
               (int)threadIdx.x % lanes, lanes, exists});
    }
}

// `outputs` totals of `count` items each. Where outputs are too few to fill the card, `splits` blocks share each one
// and leave their totals in `partials`; the same kernel is then launched again, with those as `merged`.
struct Reduction {
    Loops kept, reduced;
    i64 outputs, count, splits;
    i64 lanes;     // the threads of a block that share an output
    int adjacent;  // whether they are neighbours, as they should be if the items are
    void* partials;
    const void* merged;
};

struct Item {
    i64 offset;  // in the tensor
    i64 first;   // the offset of the output's first item
    i64 output, index;
};

// The offsets of four items from `index` on. Past the end the last one repeats.
DEVICE Four<i64> locate4(const Reduction& r, i64 index) {
    const Loops::Loop& run = r.reduced.loops[0];
    i64 rest = index, place = r.reduced.count == 1 ? index : run.size.take(rest);
    Four<i64> offsets = four_of(r.reduced.locate(index).a);
    if (place + 4 <= run.size.value) {
        UNROLL for (int i = 1; i < 4; i++) offsets[i] += i * run.strides.a;
    } else {
        UNROLL for (int i = 1; i < 4; i++) offsets[i] = r.reduced.locate(smaller(index + i, r.count - 1)).a;
    }
    return offsets;
}

// One of `lanes` threads' share of an output. Nothing branches between a round's loads, so all are in flight at once.
template <class T, class Merge, class Term>
DEVICE T fold(const Reduction& r, T empty, Merge merge, Term term, i64 output, i64 lane, i64 lanes) {
    T total = empty;
    if (r.merged) {
        for (i64 i = lane; i < r.count; i += lanes) total = merge(total, ((const T*)r.merged)[i * r.outputs + output]);
        return total;
    }
    constexpr int FOURS = sizeof(T) > 16 ? 1 : 2;
    const i64 first = r.kept.locate(output).a;
    for (i64 start = 4 * lane; start < r.count; start += 4 * FOURS * lanes) {
        Four<i64> offsets[FOURS];
        UNROLL for (int k = 0; k < FOURS; k++) offsets[k] = locate4(r, smaller(start + 4 * k * lanes, r.count - 1));
        UNROLL for (int i = 0; i < 4 * FOURS; i++) {
            const i64 index = start + i / 4 * 4 * lanes + i % 4;
            const T found = term(Item{first + offsets[i / 4][i % 4], first, output, smaller(index, r.count - 1)});
            total = merge(total, index < r.count ? found : empty);
        }
    }
    return total;
}

// Calls finish(output, the merger of `empty` and each term(Item)), from one thread.
template <class T, class Merge, class Term, class Finish>
DEVICE void reduce(const Reduction& r, T empty, Merge merge, Term term, Finish finish) {
    const int lanes = (int)r.lanes, columns = blockDim.x / lanes, thread = threadIdx.x;
    const int lane = r.adjacent ? thread % lanes : thread / columns;
    const int column = r.adjacent ? thread / lanes : thread % columns;
    for (i64 first = (i64)blockIdx.x * columns; first < r.outputs; first += (i64)gridDim.x * columns) {
        const i64 output = first + column;
        T total = empty;
        if (output < r.outputs)
            total = fold(r, empty, merge, term, output, blockIdx.y * lanes + lane, r.splits * lanes);
        total = combine(total, merge, lanes, r.adjacent ? 1 : columns);
        if (output >= r.outputs || lane) continue;
        if (r.splits > 1) ((T*)r.partials)[blockIdx.y * r.outputs + output] = total;
        else finish(output, total);
    }
}

// Sums of the differences from one of the items, and of their squares. That shift and float64 keep a large mean from
// swamping the variance.
typedef Sums<double, 2> Deviations;

DEVICE double shift_for(float first) { return fabsf(first) <= FLT_MAX ? first : 0; }

DEVICE Deviations deviation(float x, float first) {
    const double difference = x - shift_for(first);
    return {{difference, difference * difference}};
}

struct Moments {
    double mean, variance;
};

DEVICE Moments moments_of(Deviations sums, float first, i64 count) {
    if (count == 0) return {0, 0};
    const double excess = sums[0] / count;
    return {shift_for(first) + excess, larger(sums[1] / count - excess * excess, 0.0)};
}
