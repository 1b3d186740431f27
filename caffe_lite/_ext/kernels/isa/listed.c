#include "listed.h"

#include <math.h>

#include "simd/integers.h"
#include "tile.h"

#ifdef V_COMPRESSES

cl_density sample_density(const cl_product *p, int64_t rows, int64_t run, int height) {
    int64_t vectors = run / VL, samples = samples_for(vectors), counts[2] = {0, 0};
    int64_t middle = p->shift + p->offsets[p->depth / run / 2 * run];
    height = (int)cl_min(height, rows);
    for (int64_t sample = 0; sample < samples; sample++) {
        const float *const *tile = p->rows + (rows - height) * sample / (samples - 1);
        vf items[8];
        for (int m = 0; m < height; m++) items[m] = v_load(tile[m] + middle + vectors * sample / samples * VL);
        count_nonzeros(items, height, counts);
        if (counts[0] == height * VL && !sample) return (cl_density){1, 1}; /* no Relu came before */
    }
    return density_from(counts, samples * height);
}

CL_INLINE int32_t *list_vector(const float *const *rows, int height, int64_t at, int64_t present, vi terms, vf *squares,
                               int32_t *to) {
    vf any = v_zero();
    CL_UNROLL for (int m = 0; m < height; m++) {
        vf items = v_load_some(rows[m] + at, present);
        any = v_or(any, items), squares[m] = v_fma(items, items, squares[m]);
    }
    unsigned bits = v_nonzero_bits(any);
    v_store((float *)to, v_compress(vi_as_floats(terms), bits));
    return to + v_count_bits(bits);
}

/* A list is the number of its terms, and then those. A tile that is shorter than `most` repeats its last row. */
CL_INLINE int32_t *list_tile(const cl_product *p, int64_t row, int64_t height, int most, int64_t run, int64_t first,
                             int64_t end, vf *squares, int32_t *list) {
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const float *rows[8];
    CL_UNROLL for (int m = 0; m < most; m++) rows[m] = cl_opaque(p->rows[row + cl_min(m, height - 1)] + p->shift);
    int32_t *to = list + 1;
    for (int64_t count; first < end; first += count) {
        vi terms = vi_add(vi_load(lanes), vi_set((int32_t)first));
        count = p->in_order ? end - first : cl_min(end - first, run - first % run);
        int64_t at = p->offsets[first], stop = at + count;
        for (; at + VL <= stop; at += VL, terms = vi_add(terms, vi_set(VL)))
            to = list_vector(rows, most, at, VL, terms, squares, to);
        if (at < stop) to = list_vector(rows, most, at, stop - at, terms, squares, to);
    }
    *list = (int32_t)(to - list - 1);
    return to;
}

/* Each piece's lists follow the number of all their terms. */
CL_INLINE cl_term_lists list_tiles(const cl_product *p, int64_t rows, int64_t run, cl_listing listing, int most,
                                   float *scratch) {
    int64_t depth = p->depth, tiles = cl_ceil_div(rows, listing.height), total = 0;
    int64_t piece = cl_round_up(cl_ceil_div(depth, cl_ceil_div(depth, listing.piece)), VL);
    int32_t *start = (int32_t *)(scratch + rows * WIDEST_PANEL * VL);
    cl_term_lists lists = {start, rows, piece, 1 + tiles * (piece + 1) + VL,
                           tiling_by(rows, 1, (uint32_t)listing.height), .partial = scratch};
    vf squares[8];
    CL_UNROLL for (int m = 0; m < most; m++) squares[m] = v_zero();
    for (int64_t first = 0; first < depth; first += piece, start += lists.piece_pitch) {
        int32_t *to = start + 1;
        for (int64_t row = 0, own; row < rows; row += own) {
            own = lists.tiling.shape + 1 + (row < lists.tiling.split);
            to = list_tile(p, row, own, most, run, first, cl_min(first + piece, depth), squares, to);
        }
        total += *start = (int32_t)(to - start - 1 - tiles);
    }
    CL_UNROLL for (int m = 1; m < most; m++) squares[0] = v_add(squares[0], squares[m]);
    lists.any_large = !(v_sum(squares[0]) < 0x1p120f);
    lists.share = (double)total / (double)(tiles * depth);
    return lists;
}

cl_term_lists list_terms(const cl_product *p, int64_t rows, int64_t run, cl_listing listing, float *scratch) {
    if (listing.height > 6) return list_tiles(p, rows, run, listing, 8, scratch);
    if (listing.height > 4) return list_tiles(p, rows, run, listing, 6, scratch);
    return list_tiles(p, rows, run, listing, 4, scratch);
}

typedef struct {
    const cl_product *product;
    const int32_t *list; /* the next tile's */
    float *partial;
    int first, last;
    uintptr_t ahead, ahead_step;
} piece;

CL_INLINE void multiply_tile(piece *part, int64_t row, int height, int vectors, int form) {
    const cl_product *p = part->product;
    const int32_t *offsets = p->offsets, *term = part->list + 1, *end = term + term[-1];
    const float *rows[8], *weights = p->weights;
    float *partial = part->partial + row * vectors * VL;
    vf sums[8][WIDEST_PANEL];
    start_tile(p, sums, rows, p->scaled ? NULL : p->bias, row, height, vectors);
    if (!part->first) EACH_SUM sums[m][v] = v_load(partial + (m * vectors + v) * VL);
    join_halves(sums, height, vectors, form);
    if (part->ahead_step) {
        uintptr_t ahead = part->ahead, ahead_step = part->ahead_step;
        for (; term != end; term++, ahead += ahead_step) {
            fetch_step(ahead, ahead_step);
            multiply_step(sums, rows, offsets[*term], weights + (int64_t)*term * vectors * VL, height, vectors, form);
        }
        part->ahead = ahead;
    }
    for (; term != end; term++)
        multiply_step(sums, rows, offsets[*term], weights + (int64_t)*term * vectors * VL, height, vectors, form);
    part->list = end;
    part_halves(sums, height, vectors, form);
    if (part->last) finish_tile(p, sums, row, height, vectors, p->scaled != NULL);
    else EACH_SUM v_store(partial + (m * vectors + v) * VL, sums[m][v]);
}

typedef void (*tiles_function)(piece *part, int64_t row, int64_t end);

#define DEFINE_TILES(form, height, vectors) DEFINE_FLOAT_TILES(piece, LISTED_ROWS, form, height, vectors)
TILE_SHAPES(DEFINE_TILES, FLOATS)
TILE_SHAPES(DEFINE_TILES, HALVED)
static const tiles_function all_tiles[][32] = {{TILE_SHAPES(NAME_TILES, FLOATS)}, {TILE_SHAPES(NAME_TILES, HALVED)}};

void multiply_listed(const cl_product *p, const cl_term_lists *lists, cl_stretch later) {
    int64_t width = cl_round_up(p->columns, VL);
    uint32_t shape = (uint32_t)(width / VL - 1) * 8 + lists->tiling.shape, split = lists->tiling.split;
    const tiles_function *tiles = all_tiles[suits_halves(p->columns)];
    const int32_t *start = lists->items;
    for (int64_t first = 0, end; first < p->depth; first = end, start += lists->piece_pitch) {
        end = first + lists->piece;
        cl_stretch next = {later.first, cl_min(later.floats, PIECE_FLOATS)};
        if (end < p->depth) next = (cl_stretch){p->weights + end * width, cl_min(lists->piece, p->depth - end) * width};
        uint32_t terms = (uint32_t)*start + !*start, step = ((uint32_t)next.floats * 4 + terms - 1) / terms;
        piece part = {p, start + 1, lists->partial, first == 0, end >= p->depth, (uintptr_t)next.first, step};
        if (split) tiles[shape + 1](&part, 0, split);
        tiles[shape](&part, split, lists->rows);
    }
}

#endif
