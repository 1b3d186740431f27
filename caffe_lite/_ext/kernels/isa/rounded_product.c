/* The product with 4-bit weights in integers: each group of a row is rounded to 8 bits by itself.
 *
 * A word of a panel holds eight codes of one column: four in the low halves of its bytes, and the next four in the
 * high ones. Groups are whole words. It needs vi_quads, or with `small_quads` vi_small_quads.
 */
#include "coded_product.h"
#include "rounded_rows.h"

enum { TILE = V_REGISTERS == 32 ? 6 : 4 }; /* rows */

typedef struct {
    float step;
    int32_t less; /* minus the sum of its levels */
} group_of_row;

/* In scratch, a row is its signed levels, room for a vector, and its groups. */
static int64_t level_floats(const cl_layer *layer) { return layer->inputs / 4 + VL; }
static int64_t row_floats(const cl_layer *layer) { return cl_odd_lines(level_floats(layer) + 2 * group_count(layer)); }

static cl_layout layout(const cl_layer *layer) { return coded_layout(layer, layer->block * row_floats(layer), 12); }

static void round_row(const cl_layer *layer, const float *items, float *to) {
    group_of_row *group = (group_of_row *)(to + level_floats(layer));
    for (int64_t k = 0; k < layer->inputs; k += layer->segment) {
        cl_rounded found = round_to_levels(items + k, cl_min(layer->segment, layer->inputs - k), 0x80, (uint8_t *)to + k);
        *group++ = (group_of_row){found.step, -(int32_t)found.steps};
    }
}

#define EACH_SUM CL_UNROLL for (int m = 0; m < height; m++) CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)

CL_INLINE void add_quads(vi sums[][PANEL_VECTORS], const float *levels, int64_t pitch, const uint8_t *words, int high,
                         int height, int small) {
    vi codes[PANEL_VECTORS];
    CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        vi both = vi_load(words + 4 * v * VL);
        codes[v] = vi_and(high ? vi_shift_right(both, 4) : both, vi_set(0x0F0F0F0F));
    }
    EACH_SUM {
        int32_t word;
        memcpy(&word, levels + m * pitch, 4);
        sums[m][v] = small ? vi_small_quads(sums[m][v], codes[v], vi_set(word))
                           : vi_quads(sums[m][v], codes[v], vi_set(word));
    }
}

CL_INLINE void multiply_tile(const cl_layer *layer, const cl_product *p, const uint8_t *from, const float *levels,
                             int64_t row, int height, int small) {
    const int64_t pitch = row_floats(layer), segment = layer->segment;
    const group_of_row *groups = (const group_of_row *)(levels + level_floats(layer));
    vf results[TILE][PANEL_VECTORS];
    CL_UNROLL for (int m = 0; m < height; m++) start_row(p, results[m]);
    for (int64_t left = layer->inputs; left > 0; left -= segment, groups++) {
        const uint8_t *header = from;
        vi sums[TILE][PANEL_VECTORS];
        CL_UNROLL for (int line = 0; line < HEADER; line += 64) cl_prefetch(header + AHEAD + line);
        EACH_SUM sums[m][v] = vi_mul(vi_load_bytes(zeros_of(header, v)), vi_set(groups[m * pitch / 2].less));
        from += HEADER;
        for (const float *end = levels + cl_min(left, segment) / 4; levels < end; levels += 2, from += 4 * WIDTH) {
            CL_UNROLL for (int line = 0; line < 4 * WIDTH; line += 64) cl_prefetch(from + AHEAD + line);
            add_quads(sums, levels, pitch, from, 0, height, small);
            keep_order();
            add_quads(sums, levels + 1, pitch, from, 1, height, small);
        }
        EACH_SUM {
            vf scales = v_mul(v_load_scales(header, v), v_set(groups[m * pitch / 2].step));
            results[m][v] = v_fma(vi_to_floats(sums[m][v]), scales, results[m][v]);
        }
    }
    for (int m = 0; m < height; m++) finish_row(p, row + m, results[m]);
}

static void multiply_rows(const cl_layer *layer, const cl_product *p, const uint8_t *panel, const float *levels,
                          int64_t count) {
    for (int64_t row = 0, taken; row < count; row += taken, levels += taken * row_floats(layer)) {
        taken = cl_ceil_div(count - row, cl_ceil_div(count - row, TILE));
        CL_UNROLL for (int height = 1; height <= TILE; height++) {
            if (taken == height && layer->small_quads) multiply_tile(layer, p, panel, levels, row, height, 1);
            else if (taken == height) multiply_tile(layer, p, panel, levels, row, height, 0);
        }
    }
}

static void run(const cl_layer *layer, const cl_work *work) {
    cl_product p;
    for (int64_t first = work->begin, count; first < work->end; first += count) {
        count = next_block(work->end - first, layer->block);
        for (int64_t i = 0; i < count; i++)
            round_row(layer, work->input.data + (first + i) * work->input.pitch, work->scratch + i * row_floats(layer));
        for (int64_t part = work->first_part; part < work->end_part; part++) {
            const uint8_t *panel = aim_at_panel(&p, layer, work, first, part);
            multiply_rows(layer, &p, panel, work->scratch, count);
            apply_curve(layer->activation.kind, p.output, count, p.output_pitch, p.columns);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_rounded_product) = {layout, run, NULL};
