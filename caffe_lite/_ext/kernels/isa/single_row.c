#include "single_row.h"

#include "simd/activation.h"

enum { WIDTH = PANEL_VECTORS * VL, STREAMS = 4, AHEAD_BYTES = 2048 /* of each panel */ };

cl_row_terms list_row(const cl_product *p, int skips_zeros, float *scratch) {
    cl_row_terms terms = {scratch, (int32_t *)(scratch + p->depth + ROW_SLACK), 0};
    const float *row = p->rows[0] + p->shift;
    for (int64_t k = 0; k < p->depth; k++) {
        float item = row[p->offsets[k]];
        terms.items[terms.count] = item, terms.places[terms.count] = (int32_t)k;
        terms.count += item != 0 || !skips_zeros;
    }
    return terms;
}

CL_INLINE void multiply_streams(const cl_product *p, const cl_row_terms *terms, const char *weights, int64_t first,
                                int narrow, int streams) {
    const int itemsize = narrow ? 2 : 4, vectors = streams * PANEL_VECTORS;
    const int64_t panel_bytes = p->depth * WIDTH * itemsize, channel = p->channel + first * WIDTH;
    const int ahead = (int)cl_min(ROW_SLACK, AHEAD_BYTES / (WIDTH * itemsize));
    vf sums[STREAMS * PANEL_VECTORS];
    /* The last terms fetch the start of the panels that follow. */
    for (int i = 0; i < ahead; i++) terms->places[terms->count + i] = (int32_t)(streams * p->depth + i);
    weights += first * panel_bytes;
    CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = p->scaled ? v_zero() : v_bias(p->bias, channel + v * VL);
    for (int64_t at = 0; at < terms->count; at++) {
        const char *now = weights + (int64_t)terms->places[at] * WIDTH * itemsize;
        const char *later = weights + (int64_t)terms->places[at + ahead] * WIDTH * itemsize;
        vf item = v_set(terms->items[at]);
        CL_UNROLL for (int s = 0; s < streams; s++) {
            CL_UNROLL for (int line = 0; line < WIDTH * itemsize; line += 64) cl_prefetch(later + s * panel_bytes + line);
            CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
                vf weight = v_load_weights(now + s * panel_bytes, v * VL, narrow);
                sums[s * PANEL_VECTORS + v] = v_fma(item, weight, sums[s * PANEL_VECTORS + v]);
            }
        }
    }
    if (p->scaled) restore_row(p, 0, channel, sums, vectors);
    if (p->residual)
        CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_add(sums[v], v_load(p->residual + first * WIDTH + v * VL));
    v_activate_row(sums, vectors, p->activation, channel);
    CL_UNROLL for (int v = 0; v < vectors; v++) v_store(p->output + first * WIDTH + v * VL, sums[v]);
}

void multiply_row(const cl_product *product, const cl_row_terms *terms, const void *weights, int narrow,
                  int64_t panels) {
    for (int64_t first = 0, passes = cl_ceil_div(panels, STREAMS); passes; passes--) {
        int64_t taken = cl_ceil_div(panels - first, passes);
        CL_UNROLL for (int streams = 1; streams <= STREAMS; streams++) {
            CL_UNROLL for (int known = CL_FLOAT32; known <= CL_FLOAT16; known++)
                if (taken == streams && narrow == known) multiply_streams(product, terms, weights, first, known, streams);
        }
        first += taken;
    }
}
