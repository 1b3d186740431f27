#include "folded.h"

#include <string.h>

#include "row_sums.h"
#include "tile.h"

void fold_panel(float *panel, int64_t depth, int columns, int fold) {
    const int width = (int)cl_round_up(columns * fold, VL);
    for (int64_t step = 0; step < depth / fold; step++) {
        const float *from = panel + step * fold * VL;
        float folded[WIDEST_FOLDED * VL] = {0};
        for (int column = 0; column < columns; column++)
            for (int k = 0; k < fold; k++) folded[column * fold + k] = from[k * VL + column];
        memcpy(panel + step * width, folded, (size_t)width * sizeof(float));
    }
}

CL_INLINE void multiply_tile(const cl_product *p, int64_t row, int height, int vectors, int fold) {
    vf sums[8][WIDEST_PANEL], columns[WIDEST_PANEL];
    const float *rows[8], *weights = p->weights;
    start_tile(p, sums, rows, NULL, row, height, vectors);
    for (const int32_t *offset = p->offsets, *end = offset + p->depth; offset != end; offset += fold) {
        CL_UNROLL for (int v = 0; v < vectors; v++, weights += VL) columns[v] = v_load(weights);
        CL_UNROLL for (int m = 0; m < height; m++) {
            vf items = v_load_repeated(rows[m] + *offset, fold);
            CL_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] = v_fma(items, columns[v], sums[m][v]);
        }
    }
    vf bias = v_bias(p->bias, p->channel);
    CL_UNROLL for (int m = 0; m < height; m++) sums[m][0] = v_add(v_run_sums(sums[m], vectors, fold), bias);
    finish_tile(p, sums, row, height, 1, 0);
}

typedef void (*tiles_function)(const cl_product *product, int64_t row, int64_t end);

enum { BY_2 = 2, BY_4 = 4, BY_8 = 8, BY_16 = 16 };

#define DEFINE_TILES(fold, height, vectors)                                                           \
    static void fold##_##height##x##vectors(const cl_product *p, int64_t row, int64_t end) {          \
        if (fold + 0 > VL || vectors > fold || vectors > WIDEST_FOLDED || height > TILE_ROWS(vectors)) return; \
        for (; row < end; row += height) multiply_tile(p, row, height, vectors, fold);                \
    }
#define EACH_FOLD(X) X(BY_2) X(BY_4) X(BY_8) X(BY_16)
#define DEFINE_SHAPES(fold) TILE_SHAPES(DEFINE_TILES, fold)
#define NAME_SHAPES(fold) {TILE_SHAPES(NAME_TILES, fold)},
EACH_FOLD(DEFINE_SHAPES)
static const tiles_function all_tiles[][32] = {EACH_FOLD(NAME_SHAPES)};

void multiply_folded(const cl_product *product, int64_t rows, int fold) {
    const tiles_function *tiles = all_tiles[(fold > 2) + (fold > 4) + (fold > 8)];
    cl_tiling t = tiling_of(rows, product->columns * fold);
    if (t.split) tiles[t.shape + 1](product, 0, t.split);
    tiles[t.shape](product, t.split, rows);
}
