// Positions that are sorted by a key, and the groups of those that name one row of a table.
#pragma once

#include "common.cuh"

constexpr i64 LAST_KEY = 0x7FFFFFFFFFFFFFFF;

// Of equal keys the earlier position comes first, so no two entries tie.
struct alignas(16) Entry {
    i64 key, position;

    DEVICE bool operator<(const Entry& other) const {
        return key < other.key || (key == other.key && position < other.position);
    }
};

// How many of these sorted entries come before `entry`.
DEVICE i64 rank_among(const Entry* entries, i64 count, const Entry& entry) {
    i64 low = 0;
    while (low < count) {
        const i64 middle = (low + count) / 2;
        if (entries[middle] < entry) low = middle + 1;
        else count = middle;
    }
    return low;
}

// Indices into a table, sorted by row; one that was refused has LAST_KEY. Whoever takes a group's first entry goes
// through all of it, so repeated indices apply in their order, with no atomics.
struct Groups {
    const Entry* entries;
    i64 count;
    Divisor width;  // of a row

    // The row whose group starts at this entry, or -1.
    DEVICE i64 row_from(i64 slot) const {
        const i64 row = entries[slot].key;
        return row == LAST_KEY || (slot && entries[slot - 1].key == row) ? -1 : row;
    }

    template <class F> DEVICE void each_position(i64 slot, F f) const {
        const i64 row = entries[slot].key;
        for (; slot < count && entries[slot].key == row; slot++) f(entries[slot].position);
    }

    // Calls f(offset in the table, offset in the slices that go with the indices) for each item of those slices.
    template <class F> DEVICE void each_item(i64 items, F f) const {
        EACH(i, items) {
            i64 slot = i;
            const i64 column = width.take(slot), row = row_from(slot);
            if (row < 0) continue;
            each_position(slot, [&](i64 at) { f(row * width.value + column, at * width.value + column); });
        }
    }
};
