// A stable merge sort of lines, in which each entry finds its own place by a binary search; and TopK and Unique on it.
#include "groups.cuh"

constexpr int CHUNK = 4 * MAX_THREADS;

// The lines of a tensor [outer, length, inner] as entries [outer * inner, pitch]. The pitch is a power of two up to
// CHUNK, or else a multiple of that; the entries that pad a line sort last.
struct Sorting {
    i64 length;
    Divisor inner, pitch;

    DEVICE i64 offset(i64 line, i64 place) const {
        const i64 start = inner.take(line);
        return (line * length + place) * inner.value + start;
    }
};

// In the order of the items. All NaNs are alike and come last, and both zeros are alike.
DEVICE i64 key_of(i64 x) { return x; }
DEVICE i64 key_of(int x) { return x; }
DEVICE i64 key_of(double x) {
    const i64 bits = __double_as_longlong(x);
    return x != x ? LAST_KEY : bits < 0 ? -(bits & LAST_KEY) : bits;
}

template <class Key> DEVICE void enter(i64 count, const Sorting& s, Entry* entries, Key key) {
    EACH(i, count) {
        i64 line = i;
        const i64 place = s.pitch.take(line);
        entries[i] = {place < s.length ? key(s.offset(line, place)) : LAST_KEY, place};
    }
}

#define ENTER(dtype, T)                                                                              \
    KERNEL enter_##dtype(i64 count, Sorting s, Entry* entries, const T* x, int descending) {         \
        enter(count, s, entries, [=](i64 at) { return descending ? ~key_of(x[at]) : key_of(x[at]); }); \
    }
ENTER(float32, float)
ENTER(float64, double)
ENTER(int32, int)
ENTER(int64, i64)

KERNEL enter_indices(i64 count, Sorting s, Entry* entries, Integers indices, i64 rows, Check check) {
    enter(count, s, entries, [&](i64 at) {
        if ((u64)indices[at] < (u64)rows) return indices[at];
        check.fail(indices[at], rows);
        return LAST_KEY;
    });
}

// The place of a line's entry once its sorted run of `run` entries, a power of two, is merged with its neighbour.
// Only the first `kept` entries of a run count.
DEVICE i64 merged_place(const Entry* line, i64 length, i64 place, i64 run, i64 kept) {
    const i64 other = (place ^ run) & -run, others = clamped(length - other, 0ll, smaller(run, kept));
    return (place & -(2 * run)) + (place & (run - 1)) + rank_among(line + other, others, line[place]);
}

// Sorts runs of `span` entries, which divides CHUNK and `count`. For blocks of MAX_THREADS.
KERNEL sort_chunks(i64 count, Entry* entries, i64 span) {
    __shared__ Entry chunk[CHUNK];
    for (i64 first = (i64)blockIdx.x * CHUNK; first < count; first += (i64)gridDim.x * CHUNK) {
        const int length = (int)smaller<i64>(count - first, CHUNK);
        for (int i = threadIdx.x; i < length; i += MAX_THREADS) chunk[i] = entries[first + i];
        __syncthreads();
        for (int run = 1; run < span; run *= 2) {
            Entry own[4];
            int places[4];
            UNROLL for (int k = 0; k < 4; k++) {
                const int i = smaller((int)threadIdx.x + k * MAX_THREADS, length - 1);
                own[k] = chunk[i], places[k] = (int)merged_place(chunk, length, i, run, run);
            }
            __syncthreads();
            UNROLL for (int k = 0; k < 4; k++)
                if ((int)threadIdx.x + k * MAX_THREADS < length) chunk[places[k]] = own[k];
            __syncthreads();
        }
        for (int i = threadIdx.x; i < length; i += MAX_THREADS) entries[first + i] = chunk[i];
        __syncthreads();
    }
}

KERNEL merge_runs(i64 count, Divisor pitch, Entry* merged, const Entry* entries, i64 run, i64 kept) {
    EACH(i, count) {
        i64 line = i;
        const i64 place = pitch.take(line), start = i - place;
        if ((place & (run - 1)) < kept)
            merged[start + merged_place(entries + start, pitch.value, place, run, kept)] = entries[i];
    }
}

// The outputs are [outer, k, inner], and all but `places` may be null.
KERNEL top_k(i64 count, Sorting s, Divisor k, const Entry* entries, const float* x, float* values, i64* places,
             i64* offsets) {
    EACH(i, count) {
        i64 outer = i;
        const i64 column = s.inner.take(outer), rank = k.take(outer), line = outer * s.inner.value + column;
        const i64 place = rank < s.length ? entries[line * s.pitch.value + rank].position : -1;
        places[i] = place;
        if (values) values[i] = place < 0 ? 0 : x[s.offset(line, place)];
        if (offsets) offsets[i] = place < 0 ? -1 : s.offset(line, place);
    }
}

// A thread takes one line of `dx`, which holds zeros.
KERNEL top_k_gradient(i64 count, Divisor inner, i64 k, i64 length, float* dx, const float* dy, Integers places,
                      Check check) {
    EACH(line, count) {
        i64 outer = line;
        const i64 column = inner.take(outer);
        for (i64 rank = 0; rank < k; rank++) {
            const i64 at = (outer * k + rank) * inner.value + column, place = places[at];
            if (place < -1 || place >= length) check.fail(place, length);
            else if (place >= 0) dx[(outer * length + place) * inner.value + column] += dy[at];
        }
    }
}

KERNEL mark_firsts(i64 count, int* firsts, const Entry* entries) {
    EACH(i, count) firsts[i] = !i || entries[i].key != entries[i - 1].key;
}

// `before` has the running sums of those marks. `remapping` may be null.
template <class T> DEVICE void distinct(i64 count, T* y, int* remapping, const Entry* entries, const i64* before) {
    EACH(i, count) {
        if (before[i + 1] > before[i]) y[before[i]] = (T)entries[i].key;
        if (remapping) remapping[entries[i].position] = (int)before[i + 1] - 1;
    }
}

KERNEL distinct_int32(i64 count, int* y, int* remapping, const Entry* entries, const i64* before) {
    distinct(count, y, remapping, entries, before);
}

KERNEL distinct_int64(i64 count, i64* y, int* remapping, const Entry* entries, const i64* before) {
    distinct(count, y, remapping, entries, before);
}

// Where each row's group starts, and then where the last one ends.
KERNEL group_offsets(i64 count, i64* offsets, Groups groups) {
    EACH(row, count) offsets[row] = rank_among(groups.entries, groups.count, Entry{row, 0});
}

KERNEL check_ids(i64 count, Integers ids, Check check) {
    EACH(i, count)
        if ((u64)ids[i] > 1ull << 59) check.fail(ids[i], i);
}
