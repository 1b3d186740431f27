#include "pairs.h"

#include "narrow.h"

#ifdef V_COMPRESSES

#define PAIRED_ROWS(vectors) (V_REGISTERS < 32 || (vectors) == 4 ? 4 : (vectors) == 3 ? 6 : 8)

typedef struct {
    cl_product product; /* with the piece's weights and depth */
    const float *items;
    float *partial;
    int first, last;
    cl_fetching ahead;
    const float *next; /* this piece of the rows to fetch, or NULL */
    int64_t next_pitch;
} piece;

/* The last piece would otherwise wait for all of these lines at once. */
CL_INLINE void fetch_ends(const cl_product *p, int64_t row, int height, int vectors) {
    CL_UNROLL for (int m = 0; m < height; m++) {
        int64_t place = p->scaled[row + m].place;
        const float *end = p->residual ? p->residual + place * p->residual_pitch : p->output + place * p->output_pitch;
        CL_UNROLL for (int at = 0; at < vectors * VL; at += CL_LINE) cl_prefetch_l2(end + at);
    }
}

CL_INLINE void multiply_tile(piece *part, int64_t row, int height, int vectors, int pairs) {
    const cl_product *p = &part->product;
    float *partial = part->partial + row * vectors * VL;
    cl_fetching ahead = part->ahead;
    vf sums[8][WIDEST_PANEL];
    if (part->first) fetch_ends(p, row, height, vectors);
    if (part->next)
        CL_UNROLL for (int m = 0; m < height; m++)
            for (int64_t k = 0; k < p->depth; k += CL_LINE)
                cl_prefetch_l2(part->next + (row + m) * part->next_pitch + k);
    if (!part->first) EACH_SUM sums[m][v] = v_load(partial + (m * vectors + v) * VL);
    else if (!pairs) EACH_SUM sums[m][v] = v_zero();
    else EACH_SUM sums[m][v] = v_add(v_set(p->scaled[row + m].term), v_load(p->balance->terms + p->channel + v * VL));
    add_terms(sums, part->items + row * PAIRED_PIECE, PAIRED_PIECE, p->weights, p->depth, height, vectors, pairs,
              &ahead);
    part->ahead.at = ahead.at;
    if (part->last) finish_tile(p, sums, row, height, vectors, 1);
    else EACH_SUM v_store(partial + (m * vectors + v) * VL, sums[m][v]);
}

typedef void (*tiles_function)(piece *part, int64_t row, int64_t end);

enum { UNPAIRED, PAIRED };

#define DEFINE_TILES(form, height, vectors)                                               \
    static void form##_##height##x##vectors(piece *part, int64_t row, int64_t end) {      \
        if (height > PAIRED_ROWS(vectors) || vectors > WIDEST_PANEL) return;              \
        if (form == PAIRED && !MAY_PAIR(vectors)) return;                                 \
        for (; row < end; row += height) multiply_tile(part, row, height, vectors, form); \
    }
TILE_SHAPES(DEFINE_TILES, UNPAIRED)
TILE_SHAPES(DEFINE_TILES, PAIRED)
static const tiles_function tiles[][32] = {{TILE_SHAPES(NAME_TILES, UNPAIRED)}, {TILE_SHAPES(NAME_TILES, PAIRED)}};

static cl_fetching fetching_of(const cl_product *p, int64_t all_bytes, int64_t tile_count) {
    int64_t bytes = cl_ceil_div(all_bytes, tile_count * cl_max(1, p->depth / 6));
    int64_t lines = cl_min(cl_ceil_div(bytes, 64), 12);
    return (cl_fetching){p->ahead, (uintptr_t)cl_min(64, cl_ceil_div(bytes, cl_max(lines, 1))), lines};
}

CL_INLINE void run_tiles(piece *part, int form, cl_tiling t, int64_t first, int64_t end) {
    if (t.split) tiles[form][t.shape + 1](part, first, first + t.split);
    if (first < end) tiles[form][t.shape](part, first + t.split, end);
}

void multiply_staged(const cl_product *product, const cl_staged_rows *rows, int64_t paired, int64_t count) {
    int vectors = (product->columns + VL - 1) / VL, height = PAIRED_ROWS(vectors);
    cl_tiling of_paired = tiling_by(cl_max(paired, 1), vectors, height);
    cl_tiling of_others = tiling_by(cl_max(count - paired, 1), vectors, height);
    int64_t wanted = (int64_t)(product->ahead_end - product->ahead) / 4;
    int64_t by_widening = rows->narrow ? fetched_by_widening(wanted, count) : 0;
    int64_t tile_count = cl_ceil_div(paired, height) + cl_ceil_div(count - paired, height);
    cl_fetching ahead = fetching_of(product, 4 * (wanted - by_widening), tile_count);
    const float *weights = product->weights;
    piece part = {*product, rows->items, rows->partial, .first = 1, .ahead = ahead,
                  .next = rows->next, .next_pitch = rows->next_pitch};
    part.product.scaled = rows->notes;
    for (int64_t left = product->depth; left > 0; left -= PAIRED_PIECE, part.first = 0) {
        part.product.depth = cl_min(left, PAIRED_PIECE), part.last = left <= PAIRED_PIECE;
        int64_t floats = part.product.depth * vectors * VL;
        part.product.weights = rows->narrow ? rows->widened : weights;
        if (rows->narrow) {
            cl_stretch later = {(const float *)part.ahead.at, by_widening * part.product.depth / product->depth};
            widen_weights(rows->narrow, weights, floats, rows->widened, later);
            part.ahead.at += 4 * (uintptr_t)later.floats;
        }
        run_tiles(&part, PAIRED, of_paired, 0, paired);
        run_tiles(&part, UNPAIRED, of_others, paired, count);
        weights += stored_bytes(floats, rows->narrow ? rows->narrow->narrow : CL_FLOAT32) / 4;
        part.items += rows->piece_pitch;
        if (part.next) part.next += PAIRED_PIECE;
    }
}

#endif
