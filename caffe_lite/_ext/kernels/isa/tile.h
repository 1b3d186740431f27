/* What the float microkernels share: a tile's way into the registers and out of them. */
#ifndef CL_TILE_H
#define CL_TILE_H

#include "panel.h"

#define EACH_SUM CL_UNROLL for (int m = 0; m < height; m++) CL_UNROLL for (int v = 0; v < vectors; v++)

CL_INLINE void start_tile(const cl_product *p, vf sums[][WIDEST_PANEL], const float **rows, const float *bias,
                          int64_t row, int height, int vectors) {
    CL_UNROLL for (int m = 0; m < height; m++) rows[m] = cl_opaque(p->rows[row + m] + p->shift);
    CL_UNROLL for (int v = 0; v < vectors; v++) {
        vf start = v_bias(bias, p->channel + v * VL);
        CL_UNROLL for (int m = 0; m < height; m++) sums[m][v] = start;
    }
}

/* With BFLOATS, each item of both matrices is a pair of bfloat16s. With HALVED, the panel's last vector is half empty,
 * so two rows share one for their sums. */
enum { FLOATS, BFLOATS, HALVED };

#ifdef V_HALVES
#define MAY_HALVE(vectors) ((vectors) == 2 || (vectors) == 3)
#else
#define MAY_HALVE(vectors) 0
#endif

/* Defines a function that runs the including file's multiply_tile, whose first argument is a `state *`, over rows. */
#define DEFINE_FLOAT_TILES(state, most_rows, form, height, vectors)                          \
    static void form##_##height##x##vectors(state *own, int64_t row, int64_t end) {          \
        if (form == HALVED && !MAY_HALVE(vectors)) return;                                   \
        if (height <= most_rows(vectors) && vectors <= WIDEST_PANEL)                         \
            for (; row < end; row += height) multiply_tile(own, row, height, vectors, form); \
    }

CL_INLINE int suits_halves(int columns) { return MAY_HALVE((columns + VL - 1) / VL) && (columns - 1) % VL < VL / 2; }

CL_INLINE void join_halves(vf sums[][WIDEST_PANEL], int height, int vectors, int form) {
#ifdef V_HALVES
    CL_UNROLL for (int m = 1; form == HALVED && m < height; m += 2)
        sums[m - 1][vectors - 1] = v_blend_halves(sums[m - 1][vectors - 1], v_swap_halves(sums[m][vectors - 1]));
#endif
    (void)sums, (void)height, (void)vectors, (void)form;
}

CL_INLINE void part_halves(vf sums[][WIDEST_PANEL], int height, int vectors, int form) {
#ifdef V_HALVES
    CL_UNROLL for (int m = 1; form == HALVED && m < height; m += 2)
        sums[m][vectors - 1] = v_swap_halves(sums[m - 1][vectors - 1]);
#endif
    (void)sums, (void)height, (void)vectors, (void)form;
}

CL_INLINE vf v_add_product(vf a, vf b, vf sum, int form) {
#ifdef V_BFLOATS
    if (form == BFLOATS) return v_bfloat_dot(a, b, sum);
#endif
    return (void)form, v_fma(a, b, sum);
}

CL_INLINE void multiply_step(vf sums[][WIDEST_PANEL], const float *const *rows, int64_t at, const float *weights,
                             int height, int vectors, int form) {
    const int whole = vectors - (form == HALVED);
    vf columns[WIDEST_PANEL], items[8];
    CL_UNROLL for (int v = 0; v < whole; v++) columns[v] = v_load(weights + v * VL);
    CL_UNROLL for (int m = 0; m < height; m++) {
        items[m] = v_set(rows[m][at]);
        CL_UNROLL for (int v = 0; v < whole; v++) sums[m][v] = v_add_product(items[m], columns[v], sums[m][v], form);
#ifdef V_HALVES
        if (form != HALVED || (m % 2 == 0 && m + 1 < height)) continue;
        vf both = m % 2 ? v_blend_halves(items[m - 1], items[m]) : items[m];
        sums[m & -2][whole] = v_fma(both, v_load_repeated(weights + whole * VL, VL / 2), sums[m & -2][whole]);
#endif
    }
}

CL_INLINE void finish_tile(const cl_product *p, vf sums[][WIDEST_PANEL], int64_t row, int height, int vectors,
                           int balanced) {
    int last = vectors - 1, tail = p->columns - last * VL;
    int64_t places[8];
    CL_UNROLL for (int m = 0; m < height; m++) {
        places[m] = balanced ? p->scaled[row + m].place : row + m;
        if (balanced) restore_row(p, row + m, p->channel, sums[m], vectors);
    }
    if (p->residual)
        CL_UNROLL for (int m = 0; m < height; m++) {
            const float *residual = p->residual + places[m] * p->residual_pitch;
            CL_UNROLL for (int v = 0; v < last; v++) sums[m][v] = v_add(sums[m][v], v_load(residual + v * VL));
            sums[m][last] = v_add(sums[m][last], v_load_some(residual + last * VL, tail));
        }
    CL_UNROLL for (int v = 0; v < vectors; v++)
        v_activate(&sums[0][0] + v, height, WIDEST_PANEL, p->activation, p->channel + v * VL);
    int64_t pitch = p->output_pitch;
    float *output = p->output;
    if (tail == VL) {
        CL_UNROLL for (int m = 0; m < height; m++)
            CL_UNROLL for (int v = 0; v < vectors; v++) v_store(output + places[m] * pitch + v * VL, sums[m][v]);
#ifdef V_HALVES
    } else if (vectors == 1 && tail <= 4) {
        CL_UNROLL for (int m = 0; m < height; m++) v_store_few(output + places[m] * pitch, sums[m][0], tail);
#endif
    } else {
        CL_UNROLL for (int m = 0; m < height; m++) {
            CL_UNROLL for (int v = 0; v < last; v++) v_store(output + places[m] * pitch + v * VL, sums[m][v]);
            v_store_n(output + places[m] * pitch + last * VL, sums[m][last], tail);
        }
    }
}

#endif
