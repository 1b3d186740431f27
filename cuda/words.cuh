// Kernels that only move data come in five word sizes, named by their bytes, and know nothing of dtypes.
#pragma once

#include "common.cuh"

#define EACH_WORD(DEFINE) DEFINE(1, u8) DEFINE(2, u16) DEFINE(4, u32) DEFINE(8, u64) DEFINE(16, Four<u32>)

// The word that starts a repetition of these eight bytes.
template <class Word> DEVICE Word repeated(u64 pattern) {
    const u64 twice[2] = {pattern, pattern};
    Word word;
    memcpy(&word, twice, sizeof(Word));
    return word;
}

template <class Word> struct Move {
    const Word* source;  // null for padding
    Word* target;
};

// Carries out route(i) for each i below `count`. A block takes one stretch of them, a thread takes its own in rising
// order, and four loads are in flight before the first store.
template <class Word, class Route> DEVICE void move_words(i64 count, Route route, u64 padding = 0) {
    const i64 round = 4 * blockDim.x, share = (count + gridDim.x * round - 1) / (gridDim.x * round) * round;
    const i64 end = smaller(count, (blockIdx.x + 1) * share);
    for (i64 first = blockIdx.x * share + threadIdx.x; first < end; first += round) {
        Word words[4];
        Word* targets[4];
        UNROLL for (int i = 0; i < 4; i++) {
            if (first + i * blockDim.x >= end) break;
            const Move<Word> move = route(first + i * blockDim.x);
            words[i] = move.source ? *move.source : repeated<Word>(padding);
            targets[i] = move.target;
        }
        UNROLL for (int i = 0; i < 4; i++)
            if (first + i * blockDim.x < end) *targets[i] = words[i];
    }
}
