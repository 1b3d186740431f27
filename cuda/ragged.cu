// The kernels that move segments of rows.
#include "reduce.cuh"
#include "words.cuh"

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
