#include "tile.h"

CL_INLINE void multiply_tile(cl_product *p, int64_t row, int height, int vectors, int form) {
    vf sums[8][WIDEST_PANEL];
    const float *rows[8];
    start_tile(p, sums, rows, p->bias, row, height, vectors);
    join_halves(sums, height, vectors, form);
    const float *weights = p->weights;
    const int32_t *offset = p->offsets;
    /* The leaner loops leave more of the core to a thread that shares it. */
    if (p->ahead < p->ahead_end) {
        uintptr_t ahead = p->ahead, ahead_step = p->ahead_step;
        const int32_t *end = offset + p->depth;
        for (; offset != end; offset++, weights += vectors * VL, ahead += ahead_step) {
            fetch_step(ahead, ahead_step);
            multiply_step(sums, rows, *offset, weights, height, vectors, form);
        }
        p->ahead = ahead;
    } else if (p->in_order) {
        int64_t depth = p->depth;
        CL_UNROLL_4 for (int64_t k = 0; k < depth; k++, weights += vectors * VL)
            multiply_step(sums, rows, k, weights, height, vectors, form);
    } else {
        const int32_t *end = offset + p->depth;
        CL_UNROLL_4 for (; offset != end; offset++, weights += vectors * VL)
            multiply_step(sums, rows, *offset, weights, height, vectors, form);
    }
    part_halves(sums, height, vectors, form);
    finish_tile(p, sums, row, height, vectors, 0);
}

typedef void (*tiles_function)(cl_product *product, int64_t row, int64_t end);

#define DEFINE_TILES(form, height, vectors) DEFINE_FLOAT_TILES(cl_product, TILE_ROWS, form, height, vectors)
TILE_SHAPES(DEFINE_TILES, FLOATS)
static const tiles_function float_tiles[] = {TILE_SHAPES(NAME_TILES, FLOATS)};

TILE_SHAPES(DEFINE_TILES, HALVED)
static const tiles_function halved_tiles[] = {TILE_SHAPES(NAME_TILES, HALVED)};

#ifdef V_BFLOATS
TILE_SHAPES(DEFINE_TILES, BFLOATS)
static const tiles_function bfloat_tiles[] = {TILE_SHAPES(NAME_TILES, BFLOATS)};
#else
#define bfloat_tiles float_tiles
#endif

void multiply_panel(cl_product *product, int64_t rows) {
    const tiles_function *tiles = suits_halves(product->columns) ? halved_tiles : float_tiles;
    cl_tiling t = tiling_of(rows, product->columns);
    if (product->bfloats) tiles = bfloat_tiles;
    if (t.split) tiles[t.shape + 1](product, 0, t.split);
    tiles[t.shape](product, t.split, rows);
}

void pack_matrix(const float *matrix, int64_t pitch, int transposed, cl_panel panel, int64_t depth, float *to) {
    if (!transposed) {
        for (int64_t k = 0; k < depth; k++)
            for (int v = 0; v < panel.width; v += VL)
                v_store(to + k * panel.width + v, v_load_some(matrix + k * pitch + panel.first + v, panel.columns - v));
        return;
    }
    for (int v = 0; v < panel.width; v += VL)
        for (int64_t k = 0; k < depth; k += VL) {
            vf block[VL];
            v_load_transposed(block, matrix + (panel.first + v) * pitch + k, pitch, panel.columns - v, depth - k);
            CL_UNROLL for (int i = 0; i < VL; i++) v_store(to + (k + i) * panel.width + v, block[i]);
        }
}
