#include "recurrent_levels.h"

#include "integer.h"
#include "rounded_rows.h"

static int flip_for(int word_items) { return word_items == 4 ? QUADS_FLIP : 0; }

float round_row(const float *row, int64_t count, int word_items, float *words) {
    if (word_items == 4) return round_to_levels(row, count, QUADS_FLIP, (uint8_t *)words).step;
    const int64_t pairs = cl_round_up(count, 2 * VL) / 2;
    uint8_t *bytes = (uint8_t *)(words + pairs);
    const float step = round_to_levels(row, count, 0, bytes).step;
    for (int64_t at = 0; at < pairs; at += VL) vi_store(words + at, vi_load_bytes_as_shorts(bytes + 2 * at));
    return step;
}

typedef struct {
    job integers;
    const float *steps, *scales;
} scaled_job;

static void scale_sums(const job *j, const int32_t *sums, int64_t row, int height) {
    const scaled_job *own = (const scaled_job *)j;
    for (; height--; row++, sums += WIDTH) {
        float *to = j->product.output + row * j->product.output_pitch;
        vf step = v_set(own->steps[row]);
        CL_UNROLL for (int at = 0; at < PANEL_VECTORS * VL; at += VL)
            v_store(to + at, v_mul(vi_to_floats(vi_load(sums + at)), v_mul(v_load(own->scales + at), step)));
    }
}

void multiply_levels(const cl_product *product, const float *steps, int64_t rows, int word_items) {
    const float *sums = product->weights + product->depth * PANEL_VECTORS * VL;
    scaled_job own; /* too large to clear */
    job *j = &own.integers;
    own.steps = steps, own.scales = sums + PANEL_VECTORS * VL;
    j->product = *product, j->kept = NULL, j->fetched_bytes = 0, j->finish = scale_sums;
    CL_UNROLL for (int at = 0; at < PANEL_VECTORS * VL; at += VL)
        vi_store(j->starts + at, vi_mul(vi_load(sums + at), vi_set(flip_for(word_items) - MIDDLE)));
    multiply_words(j, rows, word_items == 4 ? QUADS : PAIRS);
}
