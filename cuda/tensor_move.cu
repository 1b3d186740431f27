// Strided copies, transposes, joins, gathers, choices and constant fills.
#include "selection.cuh"
#include "words.cuh"

// The loops' first strides are the source's, and their second the target's.
template <class Word> DEVICE void strided(i64 count, const Loops& loops, Word* y, const Word* x) {
    move_words<Word>(count, [&](i64 i) {
        const Offsets at = loops.locate(i);
        return Move<Word>{x + at.a, y + at.b};
    });
}

// A stack of matrices whose rows are contiguous in the source, and whose columns are contiguous in the target.
struct Transpose {
    Loops stack;
    i64 tiles, rows, columns;
    Divisor tiles_down, tiles_across;
    i64 source_stride, target_stride;
};

constexpr int SQUARE = 64;

// Through shared memory, so that both sides are coalesced. For blocks of MAX_THREADS.
template <class Word> DEVICE void transpose(const Transpose& t, Word* y, const Word* x) {
    __shared__ Word square[SQUARE][SQUARE + 1];
    constexpr int STEP = MAX_THREADS / SQUARE;
    const int lane = threadIdx.x % SQUARE, line = threadIdx.x / SQUARE;
    for (i64 tile = blockIdx.x; tile < t.tiles; tile += gridDim.x) {
        i64 matrix = tile;
        const i64 left = t.tiles_across.take(matrix) * SQUARE, top = t.tiles_down.take(matrix) * SQUARE;
        const int height = (int)smaller<i64>(t.rows - top, SQUARE), width = (int)smaller<i64>(t.columns - left, SQUARE);
        const Offsets start = t.stack.locate(matrix);
        const Word* from = x + start.a + (top + line) * t.source_stride + left + lane;
        Word* to = y + start.b + (left + line) * t.target_stride + top + lane;
        Word words[SQUARE / STEP];
        UNROLL for (int i = 0; i < SQUARE; i += STEP)
            words[i / STEP] = line + i < height && lane < width ? from[i * t.source_stride] : 0;
        UNROLL for (int i = 0; i < SQUARE; i += STEP) square[line + i][lane] = words[i / STEP];
        __syncthreads();
        UNROLL for (int i = 0; i < SQUARE; i += STEP)
            if (line + i < width && lane < height) to[i * t.target_stride] = square[lane][line + i];
        __syncthreads();
    }
}

// Matrices that lie side by side in `span` columns of a whole one. None is empty.
struct Pieces {
    struct Piece {
        void* data;
        i64 start, width;
    };
    i64 count;
    Piece pieces[8];
    Divisor span;
    i64 whole_width;
};

template <class Word> DEVICE void interleave(i64 count, const Pieces& all, Word* whole, int splitting) {
    move_words<Word>(count, [&](i64 row) {
        const i64 column = all.span.take(row);
        Pieces::Piece piece = all.pieces[0];
        UNROLL for (int k = 1; k < 8; k++) {
            if (k == all.count || column < all.pieces[k].start) break;
            piece = all.pieces[k];
        }
        Word* apart = (Word*)piece.data + row * piece.width + column - piece.start;
        Word* together = whole + row * all.whole_width + column;
        return splitting ? Move<Word>{together, apart} : Move<Word>{apart, together};
    });
}

template <class Word> DEVICE void gather(i64 count, const Selection& s, Word* y, const Word* x) {
    move_words<Word>(count, [&](i64 i) {
        const i64 at = s.source(i);
        return Move<Word>{at < 0 ? nullptr : x + at, y + i};
    });
}

// A condition chooses `width` words.
template <class Word>
DEVICE void choose(i64 count, Divisor width, Word* y, const u8* conditions, const Word* if_true, const Word* if_false) {
    move_words<Word>(count, [&](i64 i) {
        return Move<Word>{(conditions[width.quotient(i)] ? if_true : if_false) + i, y + i};
    });
}

#define MOVERS(bytes, Word)                                                                                  \
    KERNEL strided_##bytes(i64 count, Loops loops, Word* y, const Word* x) { strided(count, loops, y, x); }  \
    KERNEL gather_##bytes(i64 count, Selection s, Word* y, const Word* x) { gather(count, s, y, x); }        \
    KERNEL interleave_##bytes(i64 count, Pieces all, Word* whole, int splitting) {                           \
        interleave(count, all, whole, splitting);                                                            \
    }                                                                                                        \
    KERNEL choose_##bytes(i64 count, Divisor width, Word* y, const u8* c, const Word* a, const Word* b) {    \
        choose(count, width, y, c, a, b);                                                                    \
    }                                                                                                        \
    KERNEL fill_##bytes(i64 count, Word* y, u64 pattern) { EACH(i, count) y[i] = repeated<Word>(pattern); }
EACH_WORD(MOVERS)

KERNEL transpose_1(Transpose t, u8* y, const u8* x) { transpose(t, y, x); }
KERNEL transpose_2(Transpose t, u16* y, const u16* x) { transpose(t, y, x); }
KERNEL transpose_4(Transpose t, u32* y, const u32* x) { transpose(t, y, x); }
KERNEL transpose_8(Transpose t, u64* y, const u64* x) { transpose(t, y, x); }
