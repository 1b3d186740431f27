/* Products that leave out of each tile the terms whose items are zero in all of its rows.
 *
 * After a Relu, neighbouring pixels tend to be zero in the same channels, so a tile can skip nearly as much as each of
 * its rows could, and still shares its loads of the weights. The other terms are added as in panel.h, so for finite
 * weights the result is the same, and the choice can be made for each block of rows.
 *
 * A depth consists of runs of `run` items that are contiguous in a row.
 */
#ifndef CL_LISTED_H
#define CL_LISTED_H

#include "panel.h"

/* The terms that each tile of some rows needs, for any panel. */
typedef struct {
    const int32_t *items; /* NULL if there are no lists */
    int64_t rows, piece, piece_pitch;
    cl_tiling tiling;
    float *partial; /* room for the rows' sums with one panel */
    double share;   /* of all terms */
    int any_large;  /* some item is above 2^60, or NaN */
} cl_term_lists;

/* Short tiles take weights faster than L2 gives them, so all rows go through one piece of a panel while it is in L1. */
enum { PIECE_FLOATS = 8192, SHORTEST_TILE = 3 };

CL_INLINE int64_t term_list_floats(int64_t rows, int64_t depth) {
    int64_t pieces = cl_ceil_div(depth, PIECE_FLOATS / (WIDEST_PANEL * VL)), tiles = cl_ceil_div(rows, SHORTEST_TILE);
    return rows * WIDEST_PANEL * VL + (tiles + 1) * (depth + pieces * (2 * VL + 1));
}

#ifdef V_COMPRESSES

#define LISTED_ROWS(vectors) ((vectors) > 1 && TILE_ROWS(vectors) > 6 ? 6 : TILE_ROWS(vectors))

/* How the terms of a product with this many columns in all are listed. */
typedef struct {
    int height;    /* of the tallest tile */
    int64_t piece; /* terms at most */
} cl_listing;

/* A shorter tile skips more, and takes longer to start and to finish. */
CL_INLINE cl_listing listing_for(int64_t depth, int64_t columns) {
    int width = panel_at(columns, panel_count(columns) - 1).width;
    return (cl_listing){width == 4 * VL && depth >= 64 ? 4 : LISTED_ROWS(width / VL), PIECE_FLOATS / width};
}

/* The shares of the items that aren't zero, and of the terms that a tile needs. */
typedef struct {
    double items, terms;
} cl_density;

enum { FEWEST_SAMPLES = 6, MOST_SAMPLES = 16 }; /* each of one vector of a tile */

CL_INLINE int64_t samples_for(int64_t vectors) { return cl_min(cl_max(vectors, FEWEST_SAMPLES), MOST_SAMPLES); }

/* Counts towards both, for one vector of each of a tile's rows. */
CL_INLINE void count_nonzeros(const vf *items, int height, int64_t counts[2]) {
    unsigned any = 0;
    for (int m = 0; m < height; m++) {
        unsigned bits = v_nonzero_bits(items[m]);
        counts[0] += v_count_bits(bits), any |= bits;
    }
    counts[1] += height * v_count_bits(any);
}

CL_INLINE cl_density density_from(const int64_t counts[2], int64_t vectors) {
    return (cl_density){(double)counts[0] / (double)(vectors * VL), (double)counts[1] / (double)(vectors * VL)};
}

/* The share of an axis' taps that meet the image. */
CL_INLINE double share_inside(const cl_axis *axis) {
    int64_t outside = 0, after = (axis->steps - 1) * axis->stride - axis->before + cl_span(axis) - axis->size;
    for (int64_t far = axis->before, tap = 0; far > 0 && tap < axis->kernel; far -= axis->dilation, tap++)
        outside += cl_min(cl_ceil_div(far, axis->stride), axis->steps);
    for (int64_t far = after, tap = 0; far > 0 && tap < axis->kernel; far -= axis->dilation, tap++)
        outside += cl_min(cl_ceil_div(far, axis->stride), axis->steps);
    return outside ? 1 - (double)outside / (double)(axis->kernel * axis->steps) : 1;
}

/* Of a layer's windows, given that of its image. A tile lies along a row, so it meets more of the taps across. */
CL_INLINE cl_density with_padding(cl_density density, const cl_layer *layer) {
    double down = share_inside(&layer->y), across = share_inside(&layer->x);
    return (cl_density){density.items * down * across, density.terms * down * (1 + across) / 2};
}

#define sample_density CL_ISA_NAME(cl_sample_density)
cl_density sample_density(const cl_product *product, int64_t rows, int64_t run, int height);

/* Times are over that of the plain product. */
static const double MOST_SKIPPING_COST = 0.97;

CL_INLINE double listed_cost(double share, int64_t depth, int64_t columns) {
    return 1.04 * share + 0.25 * VL / (double)cl_round_up(columns, VL) + 1.0 / (double)depth;
}

#define list_terms CL_ISA_NAME(cl_list_terms)
cl_term_lists list_terms(const cl_product *product, int64_t rows, int64_t run, cl_listing listing, float *scratch);

/* As multiply_panel. It fetches each piece of the weights ahead, and after them a piece's worth of `later`. */
#define multiply_listed CL_ISA_NAME(cl_multiply_listed)
void multiply_listed(const cl_product *product, const cl_term_lists *lists, cl_stretch later);

#endif
#endif
