#include "single_row.h"

#include "tile.h"

enum { WIDTH = PANEL_VECTORS * VL, STREAMS = 4, AHEAD_BYTES = 2048 /* of each panel */ };

/* The panels whose sums fit in the registers. */
CL_INLINE int most_streams(int height) { return height == 1 ? STREAMS : 6 / height; }

CL_INLINE cl_row_terms list_terms(const cl_product *p, int height, int in_order, int skips_zeros, float *scratch) {
    cl_row_terms terms = {scratch, (int32_t *)(scratch + height * (p->depth + ROW_SLACK)), 0, height};
    for (int64_t k = 0; k < p->depth; k++) {
        int is_needed = !skips_zeros;
        for (int m = 0; m < height; m++) {
            float item = p->rows[m][p->shift + (in_order ? k : p->offsets[k])];
            terms.items[terms.count * height + m] = item, is_needed |= item != 0;
        }
        terms.places[terms.count] = (int32_t)k, terms.count += is_needed;
    }
    return terms;
}

cl_row_terms list_rows(const cl_product *p, int height, int skips_zeros, float *scratch) {
    if (height == 1 && p->in_order) return list_terms(p, 1, 1, skips_zeros, scratch);
    return list_terms(p, height, p->in_order, skips_zeros, scratch);
}

CL_INLINE void finish_row(const cl_product *p, int row, int64_t column, vf *sums, int vectors) {
    int64_t place = p->scaled ? p->scaled[row].place : row;
    if (p->scaled) restore_row(p, row, p->channel + column, sums, vectors);
    if (p->residual) {
        const float *residual = p->residual + place * p->residual_pitch + column;
        CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_add(sums[v], v_load(residual + v * VL));
    }
    v_activate_row(sums, vectors, p->activation, p->channel + column);
    CL_UNROLL for (int v = 0; v < vectors; v++) v_store(p->output + place * p->output_pitch + column + v * VL, sums[v]);
}

CL_INLINE void multiply_streams(const cl_product *p, const cl_row_terms *terms, cl_float28 format, int64_t first,
                                int narrow, int height, int streams) {
    const int term_bytes = (int)stored_bytes(WIDTH, narrow), vectors = streams * PANEL_VECTORS;
    const int64_t panel_bytes = p->depth * term_bytes, channel = p->channel + first * WIDTH;
    const int ahead = (int)cl_min(ROW_SLACK, AHEAD_BYTES / term_bytes);
    const char *weights = (const char *)p->weights + first * panel_bytes;
    vf sums[FEW_ROWS][STREAMS * PANEL_VECTORS], items[FEW_ROWS];
    /* The last terms fetch the start of the panels that follow. */
    for (int i = 0; i < ahead; i++) terms->places[terms->count + i] = (int32_t)(streams * p->depth + i);
    EACH_SUM sums[m][v] = p->scaled ? v_zero() : v_bias(p->bias, channel + v * VL);
    for (int64_t at = 0; at < terms->count; at++) {
        const char *now = weights + (int64_t)terms->places[at] * term_bytes;
        const char *later = weights + (int64_t)terms->places[at + ahead] * term_bytes;
        CL_UNROLL for (int m = 0; m < height; m++) items[m] = v_set(terms->items[at * height + m]);
        CL_UNROLL for (int s = 0; s < streams; s++, now += panel_bytes, later += panel_bytes) {
            CL_UNROLL for (int line = 0; line < term_bytes; line += 64) cl_prefetch(later + line);
            CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
                vf weight = v_load_weights(now + stored_bytes(v * VL, narrow), narrow, &format);
                CL_UNROLL for (int m = 0; m < height; m++)
                    sums[m][s * PANEL_VECTORS + v] = v_fma(items[m], weight, sums[m][s * PANEL_VECTORS + v]);
            }
        }
    }
    CL_UNROLL for (int m = 0; m < height; m++) finish_row(p, m, first * WIDTH, sums[m], vectors);
}

CL_INLINE void stream_type(const cl_layer *layer, const cl_product *product, const cl_row_terms *terms, int64_t first,
                           int64_t taken, int narrow) {
    CL_UNROLL for (int height = 1; height <= most_streamed_rows(narrow); height++) {
        CL_UNROLL for (int streams = 1; streams <= STREAMS; streams++)
            if (terms->height == height && taken == streams && streams <= most_streams(height))
                multiply_streams(product, terms, layer->float28, first, narrow, height, streams);
    }
}

void stream_panels(const cl_layer *layer, const cl_product *product, const cl_row_terms *terms, int64_t panels) {
    for (int64_t first = 0, passes = cl_ceil_div(panels, most_streams(terms->height)); passes; passes--) {
        int64_t taken = cl_ceil_div(panels - first, passes);
        CL_UNROLL for (int known = CL_FLOAT32; known <= LAST_FLOAT_TYPE; known++)
            if (layer->narrow == known) stream_type(layer, product, terms, first, taken, known);
        first += taken;
    }
}
