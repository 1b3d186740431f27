/* Depthwise convolution on 8-bit integers, with exact sums.
 *
 * A word holds one channel of `word_items` rows, so that one instruction sums a column of the window. Each output row
 * stages its own words, `block` pixels at a time. If the window has one row, a word holds as many of its taps instead.
 */
#include "coding.h"

enum { RUN = 4 /* pixels whose results fill a vector of bytes */, MOST_HELD = 14 /* words of weights */ };

CL_INLINE int64_t bundles_of(const cl_layer *layer) { return cl_ceil_div(layer->y.kernel, layer->word_items); }
CL_INLINE int64_t taps_per_word(const cl_layer *layer) { return layer->y.kernel == 1 ? layer->word_items : 1; }
CL_INLINE int64_t words_across(const cl_layer *layer) {
    return layer->y.kernel > 1 ? layer->x.kernel : cl_ceil_div(layer->x.kernel, layer->word_items);
}
CL_INLINE int64_t word_gap(const cl_layer *layer) { return layer->x.dilation * taps_per_word(layer); }
CL_INLINE int64_t columns_for(const cl_layer *layer, int64_t pixels) {
    return (pixels - 1) * layer->x.stride + (words_across(layer) - 1) * word_gap(layer) + 1;
}

/* A wide window's columns would not fit in the few sets of the cache that a high power of two leaves them. */
CL_INLINE int64_t column_words(const cl_layer *layer) {
    return layer->inputs + (layer->x.kernel > 3 && layer->inputs % 128 == 0 ? CL_LINE : 0);
}

/* With room for whole vectors at its end. */
CL_INLINE int64_t bundle_words(const cl_layer *layer) {
    return cl_round_up(columns_for(layer, cl_round_up(layer->block, RUN)) * column_words(layer) + 4 * VL, CL_LINE);
}

static cl_layout layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 8 + bundles_of(layer) * words_across(layer));
    found.parts = 1, found.scratch_floats = bundles_of(layer) * bundle_words(layer);
    return found;
}

/* A row that is NULL is padding. Up to 4 * VL words after the last are spoilt. */
CL_INLINE void stage_items(const uint8_t *const rows[4], int64_t at, int64_t count, vi flips, vi padding, float *to,
                           int quads) {
    for (int64_t i = 0; i < count; i += 4 * VL) {
        vi bytes[4] = {vi_set(0), vi_set(0), vi_set(0), vi_set(0)}, words[4];
        CL_UNROLL for (int k = 0; k < 2 + 2 * quads; k++)
            bytes[quads ? k : 2 * k] = rows[k] ? vi_xor(vi_load_some(rows[k] + at + i, count - i), flips) : padding;
        vi_interleave(bytes, words);
        CL_UNROLL for (int k = 0; k < 4; k++) vi_store(to + i + k * VL, words[k]);
    }
}

CL_INLINE void stage_columns(const cl_layer *layer, const uint8_t *const rows[4], int64_t pitch, int64_t count,
                             float *staged, int quads) {
    const int64_t channels = layer->inputs, apart = column_words(layer);
    const int64_t together = pitch == channels && apart == channels ? count : 1;
    vi flips = vi_set_bytes(staging_flip(layer)), padding = vi_set_bytes(staged_zero(layer));
    for (int64_t x = 0; x < count; x += together)
        stage_items(rows, x * pitch, together * channels, flips, padding, staged + x * apart, quads);
}

/* The columns [left, right) of the input, for one output row. */
CL_INLINE void stage_rows(const cl_layer *layer, const cl_work *work, int64_t row, int64_t left, int64_t right,
                          int quads) {
    const int64_t apart = column_words(layer), pitch = work->input.pitch;
    int64_t from = cl_min(cl_max(left, 0), right), to = cl_max(from, cl_min(right, layer->x.size));
    taps down = taps_of(&layer->y, row % layer->y.steps);
    int64_t top = row / layer->y.steps * layer->y.size + down.origin;
    float *staged = work->scratch;
    for (int64_t tap = 0; tap < layer->y.kernel; staged += bundle_words(layer)) {
        const uint8_t *rows[4];
        CL_UNROLL for (int k = 0; k < 2 + 2 * quads; k++, tap++) {
            int inside = tap >= down.first && tap < down.end;
            rows[k] = inside ? byte_row(&work->input, top + tap * layer->y.dilation) + from * pitch : NULL;
        }
        fill_with_zero(layer, staged, (from - left) * apart);
        stage_columns(layer, rows, pitch, to - from, staged + (from - left) * apart, quads);
        fill_with_zero(layer, staged + (to - left) * apart, (right - to) * apart);
    }
}

/* The same for a window of one row, in runs of columns that have the same taps inside the image. */
CL_INLINE void stage_taps(const cl_layer *layer, const cl_work *work, int64_t row, int64_t left, int64_t right,
                          int quads) {
    taps down = taps_of(&layer->y, row % layer->y.steps);
    const int64_t size = down.first < down.end ? layer->x.size : 0, pitch = work->input.pitch;
    const int64_t top = row / layer->y.steps * layer->y.size + down.origin;
    for (int64_t x = left, count; x < right; x += count) {
        const uint8_t *rows[4];
        count = right - x;
        CL_UNROLL for (int k = 0; k < 2 + 2 * quads; k++) {
            int64_t at = x + k * layer->x.dilation;
            rows[k] = at >= 0 && at < size ? byte_row(&work->input, top) + at * pitch : NULL;
            if (at < size) count = cl_min(count, at < 0 ? -at : size - at);
        }
        stage_columns(layer, rows, pitch, count, work->scratch + (x - left) * column_words(layer), quads);
    }
}

/* A row of a window's words, for pixels `stride` apart. Neighbouring pixels share their loads. */
CL_INLINE void add_shared_quads(vi sums[RUN], const float *staged, int64_t apart, const vi *weights, int width,
                                int stride) {
    CL_UNROLL for (int column = 0; column < (RUN - 1) * stride + width; column++, staged += apart) {
        vi items = vi_load(staged);
        CL_UNROLL for (int i = 0; i < RUN; i++) {
            int tap = column - i * stride;
            if (tap >= 0 && tap < width) sums[i] = vi_quads(sums[i], items, weights[tap]);
        }
    }
}

/* `present` channels from c on. The sums of a last run's missing pixels are of stale words, and are dropped.
 * A `stride` that isn't 0 is for add_shared_quads. */
CL_INLINE void convolve(const cl_layer *layer, const float *staged, int64_t c, int64_t present, int64_t pixels,
                        uint8_t *to, int64_t pitch, cl_byte_output rounding, int64_t bundles, int64_t width,
                        int stride, int quads) {
    const int64_t channels = layer->inputs, apart = column_words(layer), bundle = bundle_words(layer);
    const int64_t step = layer->x.stride * apart, gap = word_gap(layer) * apart;
    const int32_t *weights = (const int32_t *)layer->table + c;
    vi start = vi_mul(vi_load(layer->weight_sums + c), vi_set(-staged_zero(layer)));
    vf scale = v_load(layer->scale + c), shift = v_load(layer->shift + c);
    vi held[MOST_HELD];
    CL_UNROLL for (int tap = 0; tap < MOST_HELD; tap++)
        held[tap] = stride && tap < bundles * width ? vi_load(weights + tap * channels) : start;
    for (staged += c, to += c; pixels > 0; pixels -= RUN, staged += RUN * step, to += RUN * pitch) {
        vi sums[RUN] = {start, start, start, start};
        CL_UNROLL for (int b = 0; b < 2; b++)
            if (stride && b < bundles)
                add_shared_quads(sums, staged + b * bundle, apart, held + b * width, (int)width, stride);
        for (int64_t b = 0; !stride && b < bundles; b++)
            for (int64_t tap = 0; tap < width; tap++) {
                vi weight = vi_load(weights + (b * width + tap) * channels);
                CL_UNROLL for (int i = 0; i < RUN; i++) {
                    vi items = vi_load(staged + b * bundle + tap * gap + i * step);
                    sums[i] = quads ? vi_quads(sums[i], items, weight) : vi_pairs(sums[i], items, weight);
                }
            }
        vf results[RUN];
        uint8_t bytes[RUN * VL];
        CL_UNROLL for (int i = 0; i < RUN; i++) results[i] = v_fused(vi_to_floats(sums[i]), scale, shift);
        vi_store(bytes, vi_output_bytes(results, rounding));
        CL_UNROLL for (int i = 0; i < RUN; i++) {
            if (i >= pixels) break;
            if (present == VL) memcpy(to + i * pitch, bytes + i * VL, VL);
            else copy_few(to + i * pitch, bytes + i * VL, present);
        }
    }
}

CL_INLINE void run_rows(const cl_layer *given, const cl_work *work, int quads) {
    cl_layer copy = *given; /* the stores cannot change a copy, and what is set here needs no division */
    const cl_layer *layer = &copy;
    copy.word_items = quads ? 4 : 2;
    cl_byte_output rounding = byte_output_of(given);
    int64_t bundles = bundles_of(layer), width = words_across(layer), channels = layer->inputs;
    int64_t pitch = work->output.pitch, stride = layer->x.stride;
    int usual = width == 3 && bundles == (quads ? 1 : 2) && channels >= VL;
    int shares = quads && word_gap(layer) == 1 && channels >= VL && bundles == cl_ceil_div(width, 4) && stride <= 2;
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < layer->x.steps; x += layer->block) {
            int64_t pixels = cl_min(layer->block, layer->x.steps - x), left = x * stride - layer->x.before;
            uint8_t *to = byte_row(&work->output, row) + x * pitch;
            if (layer->y.kernel == 1) stage_taps(layer, work, row, left, left + columns_for(layer, pixels), quads);
            else stage_rows(layer, work, row, left, left + columns_for(layer, pixels), quads);
            for (int64_t next = 0; next < channels; next += VL) {
                int64_t c = cl_max(0, cl_min(next, channels - VL)), present = cl_min(VL, channels);
#define CONVOLVE(present, ...) convolve(layer, work->scratch, c, present, pixels, to, pitch, rounding, __VA_ARGS__, quads)
                if (shares && width == 3 && stride == 1) CONVOLVE(VL, 1, 3, 1);
                else if (shares && width == 3) CONVOLVE(VL, 1, 3, 2);
                else if (shares && width == 5 && stride == 1) CONVOLVE(VL, 2, 5, 1);
                else if (shares && width == 5) CONVOLVE(VL, 2, 5, 2);
                else if (shares && width == 7 && stride == 1) CONVOLVE(VL, 2, 7, 1);
                else if (usual) CONVOLVE(VL, quads ? 1 : 2, 3, 0);
                else CONVOLVE(present, bundles, width, 0);
            }
        }
}

static void run(const cl_layer *layer, const cl_work *work) {
    if (layer->word_items == 4) run_rows(layer, work, 1);
    else run_rows(layer, work, 0);
}

const cl_layer_kernel CL_ISA_NAME(cl_integer_depthwise) = {layout, run, NULL};
