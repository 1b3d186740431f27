#include "recurrent_levels.h"

#include <float.h>

#include "integer.h"

enum { MIDDLE = 128 }; /* the level of zero */

static int flip_for(int word_items) { return word_items == 4 ? QUADS_FLIP : 0; }

float round_row(const float *row, int64_t count, int word_items, float *words) {
    vf sizes = v_set(127 * FLT_MIN), doubt = v_zero();
    for (int64_t at = 0; at < count; at += VL) {
        vf items = v_load_some(row + at, count - at);
        sizes = v_max(v_abs(items), sizes), doubt = v_fma(items, v_zero(), doubt);
    }
    const float step = v_largest(sizes) / 127;
    const cl_rounding_to_bytes rounding = {MIDDLE, 0, 255, flip_for(word_items)};
    for (int64_t at = 0; at < count; at += 4 * VL, words += 4 * VL / word_items) {
        vf items[4];
        CL_UNROLL for (int i = 0; i < 4; i++) {
            int64_t left = count - at - i * VL;
            items[i] = left > 0 ? v_div(v_load_some(row + at + i * VL, left), v_set(step)) : v_zero();
        }
        uint8_t bytes[4 * VL];
        vi_store(word_items == 4 ? (uint8_t *)words : bytes, vi_bytes(items, rounding));
        for (int i = 0; word_items == 2 && i < 2; i++)
            vi_store(words + i * VL, vi_load_bytes_as_shorts(bytes + 2 * i * VL));
    }
    return step + v_sum(doubt); /* NaN unless all items are finite */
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
