/* Winograd convolution along rows, for kernels of one row with stride 1 and any dilation.
 *
 * The kernel is cut into segments of `segment` taps, each with a transform of 8 points. A tile's outputs lie a dilation
 * apart, so `dilation` interleaved tiles fill a period, which is the unit of work. As in winograd.c, a tile whose inputs
 * differ hugely in size, or are not finite, is convolved directly.
 */
#include <float.h>
#include <string.h>

#include "curves.h"
#include "direct.h"
#include "panel.h"
#include "row_sums.h"
#include "simd/activation.h"
#include "weights.h"
#include "winograd_transforms.h"

enum { POINTS = MOST_POINTS };
static const float MOST_UNEVEN = 1 << 16; /* a tile's energy, over that of its quietest pixel */

static int64_t tile_of(const cl_layer *layer) { return POINTS + 1 - layer->segment; }
static int64_t segments_of(const cl_layer *layer) { return cl_ceil_div(layer->x.kernel, layer->segment); }
static int64_t period_of(const cl_layer *layer) { return tile_of(layer) * layer->x.dilation; }
static int64_t segmented_depth(const cl_layer *layer) { return segments_of(layer) * layer->inputs; }
static int64_t pixels_read(const cl_layer *layer, int64_t periods) {
    return periods * period_of(layer) + (segments_of(layer) * layer->segment - 1) * layer->x.dilation;
}

/* After the panels, the packed weights hold each input channel's gain; see winograd.c. */
static int64_t gains_at(const cl_layer *layer) { return POINTS * segmented_depth(layer) * cl_round_up(layer->outputs, VL); }

/* Scratch holds row pointers, whether each tile is uneven, the padded input, its pixels' energies, the transformed
 * inputs [position][tile][segment][channel] and the sums [position][tile][column]. */
typedef struct {
    int64_t tile_pitch, input_pitch, sum_pitch;
    int64_t uneven, staged, energies, inputs, sums, end;
} areas;

static areas areas_of(const cl_layer *layer, int64_t periods) {
    int64_t tiles = periods * layer->x.dilation, pixels = pixels_read(layer, periods);
    areas a = {.tile_pitch = cl_round_up(segmented_depth(layer), VL), .uneven = 2 * tiles};
    a.input_pitch = cl_odd_lines(tiles * a.tile_pitch);
    a.sum_pitch = cl_odd_lines(tiles * WIDEST_PANEL * VL);
    a.staged = cl_round_up(a.uneven + tiles, CL_LINE);
    a.energies = a.staged + cl_round_up(pixels * layer->inputs, CL_LINE);
    a.inputs = a.energies + cl_round_up(pixels + VL, CL_LINE);
    a.sums = a.inputs + POINTS * a.input_pitch;
    a.end = a.sums + POINTS * a.sum_pitch;
    return a;
}

static cl_layout layout(const cl_layer *layer) {
    return (cl_layout){
        .units_per_slab = cl_ceil_div(layer->x.steps, period_of(layer)),
        .parts = panel_count(layer->outputs),
        .scratch_floats = areas_of(layer, layer->block).end,
        .weight_floats = gains_at(layer) + cl_round_up(layer->inputs, VL),
        .unit_cost = 1 + layer->x.dilation * gains_at(layer) / (5 * VL),
    };
}

static void find_gains(const cl_layer *layer, const cl_weights *weights, float *gains) {
    float top = FLT_MIN, tap[VL];
    memset(gains, 0, (size_t)cl_round_up(layer->inputs, VL) * sizeof(float));
    for (int64_t c = 0; c < layer->inputs; c++) {
        vf largest = v_zero();
        for (int64_t first = 0; first < layer->outputs; first += VL)
            for (int64_t k = c * layer->x.kernel; k < (c + 1) * layer->x.kernel; k++) {
                read_weights(weights, first, layer->outputs - first, k, 1, tap, VL);
                largest = v_max(largest, v_abs(v_load(tap)));
            }
        gains[c] = v_largest(largest);
        if (gains[c] > top) top = gains[c];
    }
    for (int64_t c = 0; c < layer->inputs; c++) gains[c] = gains[c] / top * (gains[c] / top);
}

/* A panel is [position][segment][input channel][output channel]. */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    int64_t channels = layer->inputs, kernel = layer->x.kernel, depth = segmented_depth(layer);
    cl_panel panel = panel_at(layer->outputs, part);
    float matrix[POINTS][POINTS], taps[MOST_TAPS * VL];
    vf spoilt = v_zero();
    weight_matrix(POINTS, (int)layer->segment, matrix);
    if (part == 0) find_gains(layer, weights, packed + gains_at(layer));
    packed += panel.first * POINTS * depth;
    for (int64_t k = 0; k < depth; k++)
        for (int v = 0; v < panel.width; v += VL) {
            int64_t first = k / channels * layer->segment, count = cl_min(layer->segment, kernel - first);
            spoilt = v_add(spoilt, read_weights(weights, panel.first + v, panel.columns - v,
                                                k % channels * kernel + first, count, taps, VL));
            for (int position = 0; position < POINTS; position++) {
                vf sum = v_zero();
                for (int i = 0; i < count; i++) sum = v_fma(v_set(matrix[position][i]), v_load(taps + i * VL), sum);
                v_store(packed + (position * depth + k) * panel.width + v, sum);
            }
        }
    return v_sum(spoilt) == 0;
}

/* Copies `count` pixels of the padded row from `left` on. */
static void stage(const cl_layer *layer, const float *row, int64_t pitch, int64_t left, int64_t count, float *staged) {
    int64_t channels = layer->inputs, before = layer->x.before - left;
    int64_t from = cl_min(cl_max(before, 0), count), to = cl_max(from, cl_min(count, before + layer->x.size));
    memset(staged, 0, (size_t)(from * channels) * sizeof(float));
    if (to > from) copy_pixels(layer, row + (from - before) * pitch, pitch, staged + from * channels, to - from);
    memset(staged + to * channels, 0, (size_t)((count - to) * channels) * sizeof(float));
}

static void find_energies(const cl_layer *layer, const float *staged, int64_t count, float *energies) {
    const float *gains = layer->weights + gains_at(layer);
    int64_t channels = layer->inputs;
    for (int64_t first = 0; first < count; first += VL)
        v_store(energies + first, v_square_norms(staged + first * channels, count - first, channels, channels, gains));
}

/* A pixel of zeros has no scale of its own, and counts as one of energy 1. */
static int is_uneven(const float *energies, int64_t count, int64_t step) {
    float total = 0, least = INFINITY;
    for (; count--; energies += step) {
        float own = *energies == 0 ? 1 : *energies;
        total += *energies, least = own < least ? own : least;
    }
    return !(total < INFINITY && total <= least * MOST_UNEVEN);
}

/* Tile i of a block starts at this pixel of it. */
CL_INLINE int64_t start_of(int64_t tile, int64_t dilation, int64_t size) {
    return (uint32_t)tile / (uint32_t)dilation * dilation * (size - 1) + tile;
}

static void transform_inputs(const cl_layer *layer, const areas *a, float *scratch, int64_t tiles) {
    int64_t channels = layer->inputs, dilation = layer->x.dilation, step = dilation * channels, pitch = a->input_pitch;
    int64_t segments = segments_of(layer), segment = layer->segment, size = tile_of(layer);
    for (int64_t tile = 0; tile < tiles; tile++) {
        int64_t start = start_of(tile, dilation, size);
        int uneven = is_uneven(scratch + a->energies + start, segments * segment + size - 1, dilation);
        scratch[a->uneven + tile] = (float)uneven;
        for (int64_t s = 0; s < segments; s++) {
            const float *from = scratch + a->staged + start * channels + s * segment * step;
            float *to = scratch + a->inputs + tile * a->tile_pitch + s * channels;
            for (int64_t c = 0; c < channels; c += VL) {
                vf d[POINTS], t[POINTS];
                CL_UNROLL for (int i = 0; i < POINTS; i++) d[i] = v_load_some(from + i * step + c, channels - c);
                transform_input(d, t, POINTS);
                CL_UNROLL for (int i = 0; i < POINTS; i++) v_store_some(to + i * pitch + c, t[i], channels - c);
            }
        }
    }
}

/* A block's outputs and residuals for one panel, from its first pixel on, and the pixels left in the row. */
typedef struct {
    float *output;
    const float *residual;
    int64_t output_pitch, residual_pitch, left;
} target;

static void convolve_directly(const cl_layer *layer, const float *staged, cl_panel panel, target to, int64_t start,
                              int64_t count) {
    int64_t dilation = layer->x.dilation, depth = layer->x.kernel * layer->inputs;
    const float *windows[POINTS];
    for (int64_t i = 0; i < count; i++) windows[i] = staged + (start + i * dilation) * layer->inputs;
    cl_product product = {
        .rows = windows, .offsets = layer->offsets, .depth = depth, .weights = layer->direct + panel.first * depth,
        .columns = panel.columns, .channel = panel.first, .bias = layer->bias, .activation = &layer->activation,
        .output = to.output + start * to.output_pitch, .output_pitch = dilation * to.output_pitch,
        .residual = to.residual ? to.residual + start * to.residual_pitch : NULL,
        .residual_pitch = dilation * to.residual_pitch};
    multiply_panel(&product, count);
}

CL_INLINE void finish_tile(const cl_layer *layer, const float *sums, int64_t sum_pitch, cl_panel panel, target to,
                           int64_t start, int64_t count, int size) {
    int64_t dilation = layer->x.dilation;
    for (int v = 0; v < panel.columns; v += VL) {
        vf m[POINTS], out[POINTS], bias = v_bias(layer->bias, panel.first + v);
        CL_UNROLL for (int i = 0; i < POINTS; i++) m[i] = v_load(sums + i * sum_pitch + v);
        transform_output(m, out, POINTS, size);
        CL_UNROLL for (int i = 0; i < size; i++) {
            out[i] = v_add(out[i], bias);
            int64_t at = (start + i * dilation) * to.residual_pitch + v;
            if (to.residual && i < count) out[i] = v_add(out[i], v_load_some(to.residual + at, panel.columns - v));
        }
        v_activate(out, size, 1, &layer->activation, panel.first + v);
        CL_UNROLL for (int i = 0; i < size; i++)
            if (i < count)
                v_store_some(to.output + (start + i * dilation) * to.output_pitch + v, out[i], panel.columns - v);
    }
}

CL_INLINE void transform_outputs(const cl_layer *given, const areas *a, const float *scratch, cl_panel panel, target to,
                                 int64_t tiles, int size) {
    const cl_layer layer = *given; /* the stores cannot change a copy, so its fields stay in registers */
    int64_t dilation = layer.x.dilation, sum_pitch = a->sum_pitch;
    for (int64_t tile = 0; tile < tiles; tile++) {
        int64_t start = start_of(tile, dilation, size), count = size;
        const float *sums = scratch + a->sums + tile * panel.width;
        if (start >= to.left) break;
        if (start + (size - 1) * dilation >= to.left) count = cl_ceil_div(to.left - start, dilation);
        if (scratch[a->uneven + tile]) convolve_directly(given, scratch + a->staged, panel, to, start, count);
        else finish_tile(&layer, sums, sum_pitch, panel, to, start, count, size);
    }
}

static void run_block(const cl_layer *layer, const cl_work *work, int64_t row, int64_t left, int64_t periods) {
    areas a = areas_of(layer, periods);
    float *scratch = work->scratch;
    const float **rows = (const float **)scratch;
    int64_t tiles = periods * layer->x.dilation, pixels = pixels_read(layer, periods), depth = segmented_depth(layer);
    stage(layer, cl_row(&work->input, row), work->input.pitch, left, pixels, scratch + a.staged);
    find_energies(layer, scratch + a.staged, pixels, scratch + a.energies);
    transform_inputs(layer, &a, scratch, tiles);
    for (int64_t tile = 0; tile < tiles; tile++) rows[tile] = scratch + a.inputs + tile * a.tile_pitch;
    cl_product product = {
        .rows = rows, .offsets = layer->in_turn, .in_order = 1, .depth = depth, .activation = &no_activation};
    for (int64_t part = work->first_part; part < work->end_part; part++) {
        cl_panel panel = panel_at(layer->outputs, part);
        int64_t matrix_floats = depth * panel.width;
        product.weights = layer->weights + panel.first * POINTS * depth;
        product.output_pitch = product.columns = panel.width;
        for (int position = 0; position < POINTS; position++, product.weights += matrix_floats) {
            fetch_during(&product, tiles, product.weights + matrix_floats, gains_at(layer) > 1 << 17 ? matrix_floats : 0);
            product.shift = position * a.input_pitch;
            product.output = scratch + a.sums + position * a.sum_pitch;
            multiply_panel(&product, tiles);
        }
        target to = {cl_row(&work->output, row) + left * work->output.pitch + panel.first, NULL, work->output.pitch,
                     work->residual.pitch, layer->x.steps - left};
        if (work->residual.data) to.residual = cl_row(&work->residual, row) + left * to.residual_pitch + panel.first;
        CL_UNROLL for (int segment = 2; segment <= MOST_TAPS; segment++)
            if (layer->segment == segment) transform_outputs(layer, &a, scratch, panel, to, tiles, POINTS + 1 - segment);
        int64_t written = cl_min(to.left, tiles * (POINTS + 1 - layer->segment));
        apply_curve(layer->activation.kind, to.output, written, to.output_pitch, panel.columns);
    }
}

static void run(const cl_layer *layer, const cl_work *work) {
    int64_t across = cl_ceil_div(layer->x.steps, period_of(layer));
    for (int64_t unit = work->begin, count; unit < work->end; unit += count) {
        int64_t left = cl_min(work->end - unit, across - unit % across);
        count = cl_ceil_div(left, cl_ceil_div(left, layer->block));
        run_block(layer, work, unit / across, unit % across * period_of(layer), count);
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_winograd_rows) = {layout, run, pack};
