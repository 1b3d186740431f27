// Which slices a gather takes, for it and for its gradient.
#pragma once
#include "common.cuh"

// [outer, size, width] and indices [taken], or with `match_outer` [outer, taken], give [outer, taken, width].
struct Selection {
    Integers indices;
    Divisor taken, width;
    i64 size;
    int wrap, match_outer;
    Check check;

    // Where item i of the result comes from; negative if its index is refused.
    DEVICE i64 source(i64 i) const {
        i64 slot = i;
        const i64 column = width.take(slot);
        i64 outer = slot;
        const i64 place = taken.take(outer), given = indices[match_outer ? slot : place];
        const i64 index = wrap && given < 0 ? given + size : given;
        if ((u64)index < (u64)size) return (outer * size + index) * width.value + column;
        check.fail(given, size);
        return -1;
    }
};
