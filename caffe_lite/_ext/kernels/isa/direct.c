/* Convolution as a matrix product whose rows are the windows, read in place or from a padded copy. */
#include <string.h>

#include "panel.h"
#include "simd/activation.h"

static int64_t depth_of(const cl_layer *layer) { return layer->inputs / layer->groups * layer->y.kernel * layer->x.kernel; }
static int64_t staged_width(const cl_layer *layer) { return (layer->x.steps - 1) * layer->x.stride + cl_span(&layer->x); }
static int64_t pointer_floats(const cl_layer *layer) { return cl_round_up(layer->block * 2, 16); }

static cl_layout layout(const cl_layer *layer) {
    int64_t columns = layer->outputs / layer->groups;
    int64_t weights = layer->groups * cl_round_up(columns, VL) * depth_of(layer);
    return (cl_layout){
        .units_per_slab = layer->x.steps,
        .parts = layer->groups * panel_count(columns),
        .scratch_floats = pointer_floats(layer) + layer->staged_rows * staged_width(layer) * layer->inputs,
        .weight_floats = weights,
        .unit_cost = 1 + weights / (6 * VL),
    };
}

/* A panel is [tap][input channel][output channel]. */
static void pack(const cl_layer *layer, const float *weights, const float *scales, float *packed) {
    int64_t columns = layer->outputs / layer->groups, channels = layer->inputs / layer->groups;
    int64_t taps = layer->y.kernel * layer->x.kernel;
    for (int64_t group = 0; group < layer->groups; group++)
        for (int64_t index = 0; index < panel_count(columns); index++) {
            cl_panel panel = panel_at(columns, index);
            for (int64_t v = 0; v < panel.width; v += VL) {
                int64_t first = group * columns + panel.first + v, present = panel.columns - v;
                vf scale = scales ? v_load_some(scales + first, present) : v_set(1);
                for (int64_t k = 0, depth = channels * taps; k < depth; k += VL) {
                    vf block[VL];
                    for (int i = 0; i < VL; i++)
                        block[i] = i < present ? v_load_some(weights + (first + i) * depth + k, depth - k) : v_zero();
                    v_transpose(block);
                    for (int64_t i = 0, channel = k / taps, tap = k % taps; i < cl_min(VL, depth - k); i++) {
                        v_store(packed + (tap * channels + channel) * panel.width + v, v_mul(block[i], scale));
                        if (++tap == taps) tap = 0, channel++;
                    }
                }
            }
            packed += channels * taps * panel.width;
        }
}

static void copy_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count) {
    int64_t channels = layer->inputs, whole = channels / VL * VL;
    if (!layer->scale && pitch == channels) {
        memcpy(to, from, (size_t)(count * channels) * sizeof(float));
    } else if (!layer->scale) {
        for (; count--; from += pitch, to += channels) memcpy(to, from, (size_t)channels * sizeof(float));
    } else {
        const cl_layer own = *layer; /* the stores cannot change a copy, so its fields stay in registers */
        for (; count--; from += pitch, to += channels) {
            for (int64_t c = 0; c < whole; c += VL) v_store(to + c, v_prologue(&own, v_load(from + c), c));
            int tail = (int)(channels - whole);
            if (tail) v_store_n(to + whole, v_prologue(&own, v_load_n(from + whole, tail), whole), tail);
        }
    }
}

/* Copies padded columns [left, right) of input row y to a slot of the staging area, which is [row][column][channel],
 * or [channel][row][column] for planar input. */
static void stage_row(const cl_layer *layer, const cl_image *input, int64_t image, int64_t y, int64_t left,
                      int64_t right, float *staged, int64_t slot) {
    int64_t width = staged_width(layer), before = layer->x.before;
    int64_t from = cl_min(cl_max(left, before), right), to = cl_max(from, cl_min(right, before + layer->x.size));
    if (y < 0 || y >= layer->y.size) from = to = right;
    int64_t planes = layer->planar ? layer->inputs : 1, pixel = layer->planar ? 1 : layer->inputs;
    for (int64_t plane = 0; plane < planes; plane++) {
        float *row = staged + (plane * layer->staged_rows + slot) * width * pixel;
        if (from > left) memset(row + left * pixel, 0, (size_t)((from - left) * pixel) * sizeof(float));
        if (right > to) memset(row + to * pixel, 0, (size_t)((right - to) * pixel) * sizeof(float));
        if (from == to) continue;
        if (layer->planar) {
            const float *source = input->data + ((image * planes + plane) * layer->y.size + y) * layer->x.size;
            memcpy(row + from, source + from - before, (size_t)(to - from) * sizeof(float));
        } else {
            const float *source = cl_row(input, image * layer->y.size + y) + (from - before) * input->pitch;
            copy_pixels(layer, source, input->pitch, row + from * pixel, to - from);
        }
    }
}

/* Points `windows` at the windows of up to `count` pixels from `first` on, and returns how many fit. */
static int64_t find_windows(const cl_layer *layer, const cl_work *work, int64_t first, int64_t count,
                            const float **windows) {
    const cl_axis *ay = &layer->y, *ax = &layer->x;
    float *staged = work->scratch + pointer_floats(layer);
    int64_t x = first % ax->steps, y = first / ax->steps % ay->steps, image = first / ax->steps / ay->steps;
    int64_t span = cl_span(ay), width = staged_width(layer), pixel = layer->planar ? 1 : layer->inputs;
    int64_t found = 0, slots = 0, shared = 0; /* `shared` staged rows serve the next output row too */
    while (found < count) {
        int64_t run = cl_min(ax->steps - x, count - found), step;
        const float *window;
        if (layer->staged_rows) {
            if (slots + span - shared > layer->staged_rows) break;
            int64_t left = span > ay->stride ? 0 : x * ax->stride;
            int64_t right = span > ay->stride ? width : (x + run - 1) * ax->stride + cl_span(ax);
            for (int64_t i = shared; i < span; i++)
                stage_row(layer, &work->input, image, y * ay->stride - ay->before + i, left, right, staged, slots++);
            step = ax->stride * pixel;
            window = staged + (slots - span) * width * pixel + x * step;
        } else {
            step = ax->stride * work->input.pitch;
            window = cl_row(&work->input, image * ay->size + y * ay->stride) + x * step;
        }
        for (int64_t i = 0; i < run; i++, window += step) windows[found++] = window;
        x = 0;
        shared = cl_max(0, span - ay->stride);
        if (++y == ay->steps) y = 0, shared = 0, image++;
    }
    return found;
}

enum { LONGEST_CHUNK = 64 };

/* All pixels of a block through some panels, a strip at a time. */
static void multiply_chunk(const cl_layer *layer, const cl_work *work, const float **windows, int64_t pixel,
                           int64_t count, int64_t first_part, int64_t end_part) {
    int64_t columns = layer->outputs / layer->groups, panels = panel_count(columns), depth = depth_of(layer);
    int64_t width = layer->x.steps, parts = end_part - first_part;
    float *output = cl_row(&work->output, pixel / width) + pixel % width * work->output.pitch;
    const float *residual = work->residual.data ? work->residual.data + pixel * work->residual.pitch : NULL;
    struct {
        const float *weights;
        const int32_t *offsets;
        int64_t channel;
        int columns;
        uintptr_t ahead_step;
    } chunk[LONGEST_CHUNK];
    cl_product product = {.depth = depth, .bias = layer->bias, .activation = &layer->activation,
                          .output_pitch = work->output.pitch, .residual_pitch = work->residual.pitch};
    for (int64_t i = 0; i < parts; i++) {
        int64_t group = (first_part + i) / panels;
        cl_panel panel = panel_at(columns, (first_part + i) % panels);
        chunk[i].weights = layer->weights + (group * cl_round_up(columns, VL) + panel.first) * depth;
        chunk[i].offsets = layer->offsets + group * depth;
        chunk[i].channel = group * columns + panel.first;
        chunk[i].columns = panel.columns;
        chunk[i].ahead_step = end_part < work->end_part ? fetch_step(panel.width, count) : 0;
        product.ahead = (uintptr_t)(chunk[i].weights + panel.width * depth);
    }
    if (end_part == work->end_part) product.ahead = (uintptr_t)windows;
    for (int64_t row = 0, rows; row < count; row += rows) {
        rows = count - row < layer->strip * 3 / 2 ? count - row : layer->strip;
        product.rows = windows + row;
        for (int64_t i = 0; i < parts; i++) {
            product.weights = chunk[i].weights;
            product.offsets = chunk[i].offsets;
            product.channel = chunk[i].channel;
            product.columns = chunk[i].columns;
            product.ahead_step = chunk[i].ahead_step;
            product.output = output + row * product.output_pitch + product.channel;
            if (residual) product.residual = residual + row * product.residual_pitch + product.channel;
            multiply_panel(&product, rows);
        }
    }
}

static void run(const cl_layer *layer, const cl_work *work) {
    const float **windows = (const float **)work->scratch;
    int64_t chunk = cl_min(layer->chunk, LONGEST_CHUNK);
    for (int64_t pixel = work->begin, count; pixel < work->end; pixel += count) {
        int64_t left = work->end - pixel, even = cl_round_up(cl_ceil_div(left, cl_ceil_div(left, layer->block)), 12);
        count = find_windows(layer, work, pixel, cl_min(cl_min(even, left), layer->block), windows);
        for (int64_t part = work->first_part; part < work->end_part; part += chunk)
            multiply_chunk(layer, work, windows, pixel, count, part, cl_min(part + chunk, work->end_part));
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_direct) = {layout, run, pack};
