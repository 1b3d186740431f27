/* The product of float rows with weights of 8 or 4 bits, which stay so narrow in memory. */
#include "coded_product.h"

#include "tile.h"

enum { CHAINS = 8 / PANEL_VECTORS };
enum { TILE = 4, MOST_TILED = 2 * TILE }; /* rows; more share a widened panel */

static int64_t pointer_floats(const cl_layer *layer) { return cl_round_up(layer->block * 2, CL_LINE); }

static cl_layout layout(const cl_layer *layer) {
    return coded_layout(layer, pointer_floats(layer) + layer->inputs * WIDTH, 3);
}

/* Vector v of a row of codes. With 4 bits, VL bytes hold an even vector in their low halves, and the next one. */
CL_INLINE vf v_load_codes(const uint8_t *row, int v, int bits) {
    if (bits == 8) return v_load_u8(row + v * VL);
    vi both = vi_load_bytes(row + v / 2 * VL), high = vi_shift_right(both, 4);
#ifdef V_LOOKS_UP
    static const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_look_up(numbers, vi_as_floats(v % 2 ? high : both));
#else
    return v % 2 ? vi_to_floats(high) : v_fnma(vi_to_floats(high), v_set(16), vi_to_floats(both));
#endif
}

CL_INLINE vf v_load_zeros(const uint8_t *group, int v) { return v_load_u8(zeros_of(group, v)); }

/* Adds each row of weights, times their items, to the sums of `height` rows. Without rows, it stores the weights as a
 * float panel of so many vectors instead. */
CL_INLINE void dequantize(const cl_layer *layer, const uint8_t *from, vf sums[][WIDEST_PANEL], const float *const *rows,
                          int height, float *to, int vectors, int bits) {
    const int row_bytes = WIDTH * bits / 8;
    for (int64_t k = 0, depth = layer->inputs, segment = layer->segment; k < depth;) {
        vf scales[PANEL_VECTORS], zeros[PANEL_VECTORS];
        CL_UNROLL for (int v = 0; v < vectors; v++)
            scales[v] = v_load_scales(from, v), zeros[v] = v_load_zeros(from, v);
        CL_UNROLL for (int line = 0; line < HEADER; line += 64) cl_prefetch(from + AHEAD + line);
        from += HEADER;
        for (int64_t end = cl_min(k + segment, depth); k < end; k++, from += row_bytes) {
            cl_prefetch(from + AHEAD);
            CL_UNROLL for (int v = 0; v < vectors; v++) {
                vf weight = v_mul(v_sub(v_load_codes(from, v, bits), zeros[v]), scales[v]);
                if (!height) v_store(to + (k * vectors + v) * VL, weight);
                CL_UNROLL for (int m = 0; m < height; m++) sums[m][v] = v_fma(v_set(rows[m][k]), weight, sums[m][v]);
            }
        }
    }
}

CL_INLINE void widen(const cl_layer *layer, const uint8_t *from, int columns, float *to, int bits) {
    CL_UNROLL for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++)
        if (vectors == (columns + VL - 1) / VL) dequantize(layer, from, NULL, NULL, 0, to, vectors, bits);
}

/* For a panel of whole width, with the result that widening it would give. */
CL_INLINE void multiply_tiles(const cl_layer *layer, const cl_product *p, int64_t count, const uint8_t *from,
                              int bits) {
    for (int64_t row = 0, taken; row < count; row += taken) {
        taken = count - row > TILE ? (count + 1) / 2 : count - row;
        CL_UNROLL for (int height = 2; height <= TILE; height++) {
            if (taken != height) continue;
            vf sums[TILE][WIDEST_PANEL];
            const float *rows[TILE];
            start_tile(p, sums, rows, p->bias, row, height, PANEL_VECTORS);
            dequantize(layer, from, sums, rows, height, NULL, PANEL_VECTORS, bits);
            finish_tile(p, sums, row, height, PANEL_VECTORS, 0);
        }
    }
}

CL_INLINE void add_row(vf *sums, float item, const uint8_t *row, int bits) {
    CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) sums[v] = v_fma(v_set(item), v_load_codes(row, v, bits), sums[v]);
}

/* Each group's zero point and scale are applied to its sum. `totals` has the sum of the row's items in each group. */
CL_INLINE void multiply_row(const cl_layer *layer, const cl_product *p, const float *totals, const uint8_t *from,
                            int bits) {
    const int row_bytes = WIDTH * bits / 8;
    const float *items = p->rows[0];
    vf results[PANEL_VECTORS];
    start_row(p, results);
    for (int64_t left = layer->inputs, count; left > 0; left -= count, items += count, totals++) {
        const uint8_t *group = from;
        vf sums[CHAINS][PANEL_VECTORS];
        int64_t k = 0;
        count = cl_min(left, layer->segment), from += HEADER;
        CL_UNROLL for (int line = 0; line < HEADER; line += 64) cl_prefetch(group + AHEAD + line);
        CL_UNROLL for (int i = 0; i < CHAINS * PANEL_VECTORS; i++) sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = v_zero();
        for (; k + CHAINS <= count; k += CHAINS, from += CHAINS * row_bytes) {
            CL_UNROLL for (int line = 0; line < CHAINS * row_bytes; line += 64) cl_prefetch(from + AHEAD + line);
            CL_UNROLL for (int i = 0; i < CHAINS; i++) add_row(sums[i], items[k + i], from + i * row_bytes, bits);
        }
        for (; k < count; k++, from += row_bytes) add_row(sums[0], items[k], from, bits);
        CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
            CL_UNROLL for (int i = 1; i < CHAINS; i++) sums[0][v] = v_add(sums[0][v], sums[i][v]);
            vf centred = v_fnma(v_load_zeros(group, v), v_set(*totals), sums[0][v]);
            results[v] = v_fma(centred, v_load_scales(group, v), results[v]);
        }
    }
    finish_row(p, 0, results);
}

/* False if a sum of codes times items could overflow where the product itself would not. */
static int find_totals(const cl_layer *layer, const float *items, float *totals) {
    vf size = v_zero();
    for (int64_t first = 0; first < layer->inputs; first += layer->segment) {
        int64_t end = cl_min(first + layer->segment, layer->inputs);
        vf total = v_zero();
        for (int64_t k = first; k < end; k += VL) {
            vf item = v_load_some(items + k, end - k);
            total = v_add(total, item), size = v_add(size, v_abs(item));
        }
        *totals++ = v_sum(total);
    }
    return v_sum(size) < 1e35f;
}

/* `spare` has a single row's totals, and else room for a widened panel. */
CL_INLINE void multiply_part(const cl_layer *layer, const cl_product *p, int64_t count, int single, float *spare,
                             const uint8_t *panel, int bits) {
    if (single) multiply_row(layer, p, spare, panel, bits);
    else if (count > 1 && count <= MOST_TILED && p->columns == WIDTH) multiply_tiles(layer, p, count, panel, bits);
    else {
        cl_product product = *p;
        widen(layer, panel, p->columns, spare, bits);
        fetch_during(&product, count, (const float *)(panel + panel_bytes(layer)), panel_bytes(layer) / 4);
        multiply_panel(&product, count);
    }
}

static void run(const cl_layer *layer, const cl_work *work) {
    const float **rows = (const float **)work->scratch;
    float *spare = work->scratch + pointer_floats(layer);
    cl_product p = {.rows = rows, .offsets = layer->in_turn, .in_order = 1, .depth = layer->inputs, .weights = spare};
    for (int64_t first = work->begin, count; first < work->end; first += count) {
        count = next_block(work->end - first, layer->block);
        for (int64_t i = 0; i < count; i++) rows[i] = work->input.data + (first + i) * work->input.pitch;
        int single = layer->x.steps == 1 && find_totals(layer, rows[0], spare);
        for (int64_t part = work->first_part; part < work->end_part; part++) {
            const uint8_t *panel = aim_at_panel(&p, layer, work, first, part);
            if (layer->word_items == 4) multiply_part(layer, &p, count, single, spare, panel, 8);
            else multiply_part(layer, &p, count, single, spare, panel, 4);
            apply_curve(layer->activation.kind, p.output, count, p.output_pitch, p.columns);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_coded_product) = {layout, run, NULL};
