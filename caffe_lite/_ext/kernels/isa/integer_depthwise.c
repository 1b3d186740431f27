/* Depthwise convolution on 8-bit integers, with exact sums.
 *
 * A word holds one channel of `word_items` rows, so that one instruction sums a column of the window. Each output row
 * stages its own words, `block` pixels at a time.
 */
#include "coding.h"

enum { RUN = 4 /* pixels whose results fill a vector of bytes */ };

static int64_t bundles_of(const cl_layer *layer) { return cl_ceil_div(layer->y.kernel, layer->word_items); }
static int64_t columns_for(const cl_layer *layer, int64_t pixels) {
    return (cl_round_up(pixels, RUN) - 1) * layer->x.stride + cl_span(&layer->x);
}

/* With room for whole vectors at its end. */
static int64_t bundle_words(const cl_layer *layer) {
    return cl_round_up(columns_for(layer, layer->block) * layer->inputs + 4 * VL, CL_LINE);
}

static cl_layout layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 8 + bundles_of(layer) * layer->x.kernel);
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

/* The columns [left, right) of the input, for one output row. */
CL_INLINE void stage(const cl_layer *layer, const cl_work *work, int64_t row, int64_t left, int64_t right, int quads) {
    int64_t channels = layer->inputs, pitch = work->input.pitch;
    int64_t from = cl_min(cl_max(left, 0), right), to = cl_max(from, cl_min(right, layer->x.size));
    int64_t together = pitch == channels ? to - from : 1, first_row = row / layer->y.steps * layer->y.size;
    taps down = taps_of(&layer->y, row % layer->y.steps);
    vi flips = vi_set_bytes(staging_flip(layer)), padding = vi_set_bytes(staged_zero(layer));
    float *staged = work->scratch;
    for (int64_t tap = 0; tap < layer->y.kernel; staged += bundle_words(layer)) {
        const uint8_t *rows[4];
        CL_UNROLL for (int k = 0; k < 2 + 2 * quads; k++, tap++) {
            int inside = tap >= down.first && tap < down.end;
            rows[k] = inside ? byte_row(&work->input, first_row + down.origin + tap * layer->y.dilation) : NULL;
        }
        fill_with_zero(layer, staged, (from - left) * channels);
        for (int64_t x = from; x < to; x += together)
            stage_items(rows, x * pitch, together * channels, flips, padding, staged + (x - left) * channels, quads);
        fill_with_zero(layer, staged + (to - left) * channels, (right - to) * channels);
    }
}

/* A window of three words, for pixels `stride` apart. Neighbouring pixels share their loads. */
CL_INLINE void add_three_quads(vi sums[RUN], const float *staged, int64_t channels, const vi weights[3], int stride) {
    CL_UNROLL for (int column = 0; column < (RUN - 1) * stride + 3; column++, staged += channels) {
        vi items = vi_load(staged);
        CL_UNROLL for (int i = 0; i < RUN; i++) {
            int tap = column - i * stride;
            if (tap >= 0 && tap < 3) sums[i] = vi_quads(sums[i], items, weights[tap]);
        }
    }
}

/* `present` channels from c on. The sums of a last run's missing pixels are of stale words, and are dropped.
 * A `stride` that isn't 0 is for add_three_quads. */
CL_INLINE void convolve(const cl_layer *layer, const float *staged, int64_t c, int64_t present, int64_t pixels,
                        uint8_t *to, int64_t pitch, cl_byte_output rounding, int64_t bundles, int64_t width,
                        int stride, int quads) {
    const int64_t channels = layer->inputs, step = layer->x.stride * channels, gap = layer->x.dilation * channels;
    const int64_t bundle = bundle_words(layer);
    const int32_t *weights = (const int32_t *)layer->table + c;
    vi start = vi_mul(vi_load(layer->weight_sums + c), vi_set(-staged_zero(layer)));
    vf scale = v_load(layer->scale + c), shift = v_load(layer->shift + c);
    vi held[3];
    CL_UNROLL for (int tap = 0; tap < 3; tap++) held[tap] = stride ? vi_load(weights + tap * channels) : start;
    for (staged += c, to += c; pixels > 0; pixels -= RUN, staged += RUN * step, to += RUN * pitch) {
        vi sums[RUN] = {start, start, start, start};
        if (stride) add_three_quads(sums, staged, channels, held, stride);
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
    const cl_layer copy = *given, *layer = &copy; /* the stores cannot change a copy */
    cl_byte_output rounding = byte_output_of(given);
    int64_t bundles = bundles_of(layer), width = layer->x.kernel, channels = layer->inputs, pitch = work->output.pitch;
    int usual = width == 3 && bundles == (quads ? 1 : 2) && channels >= VL;
    int shares = usual && quads && layer->x.dilation == 1;
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < layer->x.steps; x += layer->block) {
            int64_t pixels = cl_min(layer->block, layer->x.steps - x), left = x * layer->x.stride - layer->x.before;
            uint8_t *to = byte_row(&work->output, row) + x * pitch;
            stage(layer, work, row, left, left + (pixels - 1) * layer->x.stride + cl_span(&layer->x), quads);
            for (int64_t next = 0; next < channels; next += VL) {
                int64_t c = cl_max(0, cl_min(next, channels - VL)), present = cl_min(VL, channels);
#define CONVOLVE(present, ...) convolve(layer, work->scratch, c, present, pixels, to, pitch, rounding, __VA_ARGS__, quads)
                if (shares && layer->x.stride == 1) CONVOLVE(VL, 1, 3, 1);
                else if (shares && layer->x.stride == 2) CONVOLVE(VL, 1, 3, 2);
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
