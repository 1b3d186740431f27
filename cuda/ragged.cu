// The scan of a vector of lengths, and the kernels that move segments of rows.
#include "reduce.cuh"
#include "words.cuh"

constexpr i64 MOST_ROWS = 1ll << 59;

// Of some lengths. The sum stops just past MOST_ROWS, so it never overflows.
struct Extent {
    i64 sum, longest;
};

struct Join {
    DEVICE Extent operator()(Extent a, Extent b) const {
        return {smaller(a.sum + b.sum, MOST_ROWS + 1), larger(a.longest, b.longest)};
    }
};

// Each block takes `share` lengths. They count as no more than `limit`, and as 0 if negative.
struct Lengths {
    Integers values;
    i64 count, share, limit;

    DEVICE i64 end() const { return smaller(count, (blockIdx.x + 1) * share); }
    DEVICE Extent at(i64 i) const {
        const i64 length = i < end() ? clamped(values[i], 0ll, smaller(limit, MOST_ROWS + 1)) : 0;
        return {length, length};
    }
};

KERNEL lengths_totals(Lengths lengths, Extent* totals) {
    Extent total = {0, 0};
    for (i64 i = blockIdx.x * lengths.share + threadIdx.x; i < lengths.end(); i += blockDim.x)
        total = Join()(total, lengths.at(i));
    total = combine(total, Join(), blockDim.x);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Writes the count + 1 running sums, and then the longest length. `totals` is only read by blocks after the first.
// The sum must be `expected` unless that is negative, and no length may be above `most`.
KERNEL lengths_offsets(Lengths lengths, const Extent* totals, i64* offsets, i64 expected, i64 most, Check invalid,
                       Check mismatch, Check above) {
    const Join join;
    Extent before = {0, 0};
    for (int block = threadIdx.x; block < (int)blockIdx.x; block += blockDim.x) before = join(before, totals[block]);
    if (blockIdx.x) before = combine(before, join, blockDim.x);
    for (i64 round = blockIdx.x * lengths.share; round < lengths.end(); round += 4 * blockDim.x) {
        const i64 first = round + 4 * threadIdx.x;
        Extent own[4], all = {0, 0}, running = before;
        UNROLL for (int i = 0; i < 4; i++) own[i] = lengths.at(first + i), all = join(all, own[i]);
        for (int distance = 1; distance < (int)blockDim.x; distance *= 2) {
            const Extent other = exchange(all, distance);
            if (threadIdx.x & distance) running = join(running, other);
            all = join(all, other);
        }
        UNROLL for (int i = 0; i < 4; i++) {
            if (first + i >= lengths.end()) break;
            const i64 given = lengths.values[first + i];
            if (given < 0 || (running.sum <= MOST_ROWS && given > MOST_ROWS - running.sum))
                invalid.fail(given, first + i);
            if (given > most) above.fail(given, most);
            offsets[first + i] = running.sum;
            running = join(running, own[i]);
        }
        before = join(before, all);
    }
    __syncthreads();  // so that a bad length is named before the sum that it spoils
    if (blockIdx.x + 1 < gridDim.x || threadIdx.x) return;
    offsets[lengths.count] = before.sum, offsets[lengths.count + 1] = before.longest;
    if (expected >= 0 && before.sum != expected) mismatch.fail(before.sum, expected);
}

// Finds the segment of each of a rising series of rows, by doubling steps from the last answer.
struct Cursor {
    const i64* offsets;
    i64 count, segment;

    DEVICE i64 seek(i64 row) {
        i64 step = 1;
        for (; segment + step < count && offsets[segment + step] <= row; step *= 2) segment += step;
        while (step /= 2)
            if (segment + step < count && offsets[segment + step] <= row) segment += step;
        return segment;
    }
};

// Row j of segment i is the source's row i * `apart` + j * `advance`: LengthsTile, or UnpackSegments.
// From j = `apart` on, the latter's rows are zeros.
struct Spread {
    const i64* offsets;
    i64 segments, apart, advance;
    Divisor width;
};

template <class Word> DEVICE void spread(i64 count, const Spread& s, Word* y, const Word* x) {
    Cursor cursor = {s.offsets, s.segments, 0};
    move_words<Word>(count, [&](i64 i) {
        i64 row = i;
        const i64 column = s.width.take(row), segment = cursor.seek(row);
        const i64 place = s.advance ? row - s.offsets[segment] : 0, source = segment * s.apart + place;
        return Move<Word>{place < s.apart ? x + source * s.width.value + column : nullptr, y + i};
    });
}

// [rows, width] to [segments, places, width]. Lengths that were refused may reach past the rows.
struct Packing {
    const i64* offsets;
    i64 rows;
    Divisor places;

    // The row in a slot of [segments, places], or -1.
    DEVICE i64 row(i64 segment) const {
        const i64 place = places.take(segment), found = offsets[segment] + place;
        return found < smaller(offsets[segment + 1], rows) ? found : -1;
    }
};

template <class Word>
DEVICE void pack(i64 count, const Packing& p, Divisor width, Word* y, const Word* x, u64 padding) {
    auto route = [&](i64 i) {
        i64 slot = i;
        const i64 column = width.take(slot), row = p.row(slot);
        return Move<Word>{row < 0 ? nullptr : x + row * width.value + column, y + i};
    };
    move_words<Word>(count, route, padding);
}

KERNEL pack_mask(i64 count, Packing p, u8* mask) { EACH(slot, count) mask[slot] = p.row(slot) >= 0; }

#define MOVERS(bytes, Word)                                                                              \
    KERNEL spread_##bytes(i64 count, Spread s, Word* y, const Word* x) { spread(count, s, y, x); }       \
    KERNEL pack_##bytes(i64 count, Packing p, Divisor width, Word* y, const Word* x, u64 padding) {      \
        pack(count, p, width, y, x, padding);                                                            \
    }
EACH_WORD(MOVERS)
