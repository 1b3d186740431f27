/* The matrix-product microkernel under convolution, FC and MatMul.
 *
 * The columns of the right-hand matrix are packed in panels of a few vectors: [depth][vectors * VL], padded with
 * zeros. The left-hand matrix is never packed: its item (m, k) is rows[m][shift + offsets[k]], which describes a
 * plain or transposed matrix, a convolution's window and a channel shuffle alike.
 */
#ifndef CL_PANEL_H
#define CL_PANEL_H

#include "dispatch.h"
#include "layers.h"
#include "simd/activation.h"

/* The usual width of a panel in vectors. With 16 registers an odd one out joins the last panel. */
enum { PANEL_VECTORS = V_REGISTERS == 32 ? 4 : 2, WIDEST_PANEL = V_REGISTERS == 32 ? 4 : 3 };

typedef struct {
    int64_t first; /* column */
    int columns;   /* that exist */
    int width;     /* in floats, with the padding */
} cl_panel;

CL_INLINE int64_t panel_count(int64_t columns) {
    int64_t vectors = cl_ceil_div(columns, VL);
    return WIDEST_PANEL > PANEL_VECTORS ? cl_max(vectors / PANEL_VECTORS, vectors > 0)
                                        : cl_ceil_div(vectors, PANEL_VECTORS);
}

/* The panels differ by one vector at most, and the wider ones come last. */
CL_INLINE cl_panel panel_at(int64_t columns, int64_t index) {
    int64_t vectors = cl_ceil_div(columns, VL), count = panel_count(columns);
    int64_t narrow = vectors / count, wide_from = count - vectors % count;
    int64_t first = (index * narrow + cl_max(0, index - wide_from)) * VL, width = (narrow + (index >= wide_from)) * VL;
    return (cl_panel){first, (int)cl_min(width, columns - first), (int)width};
}

/* Keeps a pointer in a register of its own: left alone, GCC recomputes it in the inner loop from what it shares. */
CL_INLINE const float *cl_opaque(const float *pointer) {
#ifdef __GNUC__
    __asm__("" : "+r"(pointer));
#endif
    return pointer;
}

/* Stops the compiler from loading later rows' items early, for which there are no registers. */
CL_INLINE void keep_order(void) {
#ifdef __GNUC__
    __asm__ volatile("" ::: "memory");
#endif
}

/* The most rows that a tile of this many vectors holds in registers. */
#define TILE_ROWS(vectors) (V_REGISTERS == 32 ? ((vectors) == 4 ? 6 : 8) : (vectors) == 1 ? 8 : 12 / (vectors))

/* X(form, height, vectors) for each shape. */
#define TILE_HEIGHTS(X, f, v) X(f, 1, v) X(f, 2, v) X(f, 3, v) X(f, 4, v) X(f, 5, v) X(f, 6, v) X(f, 7, v) X(f, 8, v)
#define TILE_SHAPES(X, f) TILE_HEIGHTS(X, f, 1) TILE_HEIGHTS(X, f, 2) TILE_HEIGHTS(X, f, 3) TILE_HEIGHTS(X, f, 4)
#define NAME_TILES(form, height, vectors) form##_##height##x##vectors,

/* The rows from `split` on take the tile with this index in TILE_SHAPES, and those before it the next. */
typedef struct {
    uint32_t shape, split;
} cl_tiling;

/* A short tile cannot keep the multipliers busy, so the remainder is spread over several. */
CL_INLINE cl_tiling tiling_by(int64_t rows, int vectors, uint32_t most) {
    uint32_t count = ((uint32_t)rows + most - 1) / most, height = (uint32_t)rows / count;
    return (cl_tiling){(uint32_t)(vectors - 1) * 8 + height - 1, (uint32_t)rows % count * (height + 1)};
}

CL_INLINE cl_tiling tiling_of(int64_t rows, int columns) {
    int vectors = (columns + VL - 1) / VL;
    return tiling_by(rows, vectors, TILE_ROWS(vectors));
}

/* A row of a product whose weights are balanced; see balance.h. */
typedef struct {
    float factor, term; /* as a column's */
    int64_t place;      /* its row in the output and the residual */
} cl_scaled_row;

static const cl_activation no_activation = {.kind = CL_IDENTITY};

/* output = activation(rows x weights + bias + residual), for one panel. */
typedef struct {
    const float *const *rows;
    const int32_t *offsets; /* may be NULL if they are in order and nothing is fetched ahead */
    int in_order;           /* the offsets are 0, 1, 2 and so on */
    int bfloats;            /* each item of both matrices is a pair of bfloat16s */
    int64_t shift, depth;
    const float *weights;
    int columns;
    int64_t channel; /* of the first column, in the bias and the activation */
    const float *bias, *residual;
    const cl_activation *activation;
    float *output;
    int64_t output_pitch, residual_pitch;
    const cl_scaled_row *scaled; /* one for each row if the weights are balanced, and else NULL */
    const cl_balance *balance;
    /* Weights to fetch for later: each step in depth of each tile moves this on by ahead_step bytes. */
    uintptr_t ahead, ahead_end, ahead_step;
} cl_product;

#define multiply_panel CL_ISA_NAME(cl_multiply_panel)
void multiply_panel(cl_product *product, int64_t rows);

/* A row's sums of balanced weights, from this channel on, as what they stand for, with the bias. */
CL_INLINE void restore_row(const cl_product *p, int64_t row, int64_t channel, vf *sums, int vectors) {
    vf factor = v_set(p->scaled[row].factor);
    CL_UNROLL for (int v = 0; v < vectors; v++, channel += VL)
        sums[v] = v_fma(v_mul(sums[v], v_load(p->balance->factors + channel)), factor, v_bias(p->bias, channel));
}

/* Packs one panel of a matrix [depth][columns], or of a transposed one, whose rows are `pitch` floats apart. From a
 * transposed one it writes the depth rounded up to whole vectors. */
#define pack_matrix CL_ISA_NAME(cl_pack_matrix)
void pack_matrix(const float *matrix, int64_t pitch, int transposed, cl_panel panel, int64_t depth, float *to);

/* The rows to take next so that the blocks come out about equal, in whole tiles, and none larger than `most`. */
CL_INLINE int64_t next_block(int64_t left, int64_t most) {
    return cl_min(cl_round_up(cl_ceil_div(left, cl_ceil_div(left, most)), 6), cl_min(left, most));
}

typedef struct {
    const float *first;
    int64_t floats;
} cl_stretch;

/* Has the next product over `rows` rows fetch these floats as it goes: in its first few tiles, if it has many. */
CL_INLINE void fetch_during(cl_product *product, int64_t rows, const float *from, int64_t floats) {
    int64_t vectors = cl_ceil_div(product->columns, VL), tiles = cl_ceil_div(rows, TILE_ROWS(vectors));
    product->ahead = (uintptr_t)from;
    product->ahead_end = product->ahead + (uintptr_t)floats * sizeof(float);
    product->ahead_step = (uintptr_t)cl_ceil_div(4 * floats, cl_max(1, product->depth * cl_min(tiles, 5)));
}

CL_INLINE void fetch_step(uintptr_t ahead, uintptr_t step) {
    uintptr_t at = 0;
    if (cl_fetches_to_l1) do cl_prefetch((const void *)(ahead + at)); while ((at += 64) < step);
    else do cl_prefetch_l2((const void *)(ahead + at)); while ((at += 64) < step);
}

#endif
