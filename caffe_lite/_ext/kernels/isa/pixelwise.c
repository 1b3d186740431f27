/* Layers without a sliding window: per-channel maps, local response normalisation, space to depth and repeats. */
#include <string.h>

#include "curves.h"
#include "norm.h"
#include "simd/activation.h"
#include "simd/functions.h"
#include "window.h"

static cl_layout map_layout(const cl_layer *layer) { return rows_layout(layer, 4); }

CL_INLINE void map_vector(const cl_layer *layer, const float *from, const float *residual, float *to, int64_t c,
                          int present) {
    vf x = v_load_some(from + c, present);
    if (layer->scale) x = v_fma(x, v_load(layer->scale + c), v_load(layer->shift + c));
    if (residual) x = v_add(x, v_load_some(residual + c, present));
    v_activate(&x, 1, 1, &layer->activation, c);
    v_store_some(to + c, x, present);
}

CL_INLINE void map_run(const cl_layer *layer, const float *from, const float *residual, float *to, int64_t first,
                       int64_t end) {
    for (; first + VL <= end; first += VL) map_vector(layer, from, residual, to, first, VL);
    if (first < end) map_vector(layer, from, residual, to, first, (int)(end - first));
}

static const float *repeated(const float *values, int64_t channels, float *to) {
    for (int64_t at = 0; values && at < channels * VL; at += channels) memcpy(to + at, values, (size_t)channels * sizeof *to);
    return values ? to : NULL;
}

/* output = activation(input * scale + shift + residual). Where few channels lie densely, VL pixels count as one. */
static void run_map(const cl_layer *given, const cl_work *work) {
    cl_layer layer = *given; /* the stores cannot change a copy, so its fields stay in registers */
    float scale[VL * VL], shift[VL * VL], slopes[VL * VL];
    const int64_t channels = layer.outputs, first = first_channel(work), end = end_channel(&layer, work);
    const int dense = work->input.pitch == channels && work->output.pitch == channels &&
                      (!work->residual.data || work->residual.pitch == channels);
    const int64_t together = dense && channels < VL ? VL : 1;
    if (together > 1) {
        layer.scale = repeated(layer.scale, channels, scale), layer.shift = repeated(layer.shift, channels, shift);
        layer.activation.slopes = repeated(layer.activation.slopes, channels, slopes);
    }
    for (int64_t row = work->begin; row < work->end; row++) {
        const float *from = cl_row(&work->input, row);
        const float *residual = work->residual.data ? cl_row(&work->residual, row) : NULL;
        float *to = cl_row(&work->output, row);
        for (int64_t x = 0; x < layer.x.steps; x += together)
            map_run(&layer, from + x * work->input.pitch, residual ? residual + x * work->residual.pitch : NULL,
                    to + x * work->output.pitch, first, end * cl_min(together, layer.x.steps - x));
        apply_curve(layer.activation.kind, to + first, layer.x.steps, work->output.pitch, end - first);
    }
}

/* Two pixels' squares, each between zeros: one is written while the other is read, so no load waits for a store. */
static int64_t squares_floats(const cl_layer *layer) {
    return cl_round_up(layer->outputs + layer->neighbours + VL, CL_LINE);
}

static cl_layout norm_layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 16 + layer->neighbours);
    found.parts = 1;
    found.scratch_floats = 2 * squares_floats(layer);
    return found;
}

/* Returns the largest magnitude. */
CL_INLINE float square_pixel(const float *from, float *to, int64_t channels) {
    vf largest = v_zero();
    for (int64_t c = 0; c < channels; c += VL) {
        vf x = v_load_some(from + c, channels - c);
        v_store(to + c, v_mul(x, x));
        largest = v_max(v_abs(x), largest);
    }
    return v_largest(largest);
}

/* `copy` has the zeros that the squares lie between. */
static void normalise_in_doubles(const cl_layer *layer, const float *from, float *copy, float *to) {
    int64_t side = layer->neighbours / 2;
    memcpy(copy + side, from, (size_t)layer->outputs * sizeof(float));
    for (int64_t c = 0; c < layer->outputs; c++) {
        double sum = 0;
        for (int64_t i = c; i < c + layer->neighbours; i++) sum += (double)copy[i] * copy[i];
        double base = sum * layer->alpha + layer->norm_bias;
        to[c] = (float)(layer->gives_scale ? base : copy[side + c] * pow(base, -layer->beta));
    }
}

CL_INLINE void normalise_pixel(const cl_layer *layer, const float *from, const float *squares, float *to,
                               int64_t neighbours) {
    int64_t channels = layer->outputs;
    vf alpha = v_set(layer->alpha), bias = v_set(layer->norm_bias);
    float beta = layer->beta;
    int gives_scale = layer->gives_scale;
    for (int64_t c = 0; c < channels; c += VL) {
        vf sum = v_load(squares + c), x = v_load_some(from + c, channels - c);
        for (int64_t i = 1; i < neighbours; i++) sum = v_add(sum, v_load(squares + c + i));
        vf base = v_fma(sum, alpha, bias);
        if (gives_scale) {
            x = base;
        } else if (beta == 0.75f) {
            vf root = v_sqrt(base);
            x = v_div(x, v_mul(root, v_sqrt(root)));
        } else if (beta != 0) {
            x = v_mul(x, v_exp(v_mul(v_log(base), v_set(-beta))));
        }
        v_store_some(to + c, x, channels - c);
    }
}

static void run_norm(const cl_layer *layer, const cl_work *work) {
    int64_t pitch = work->input.pitch, size = squares_floats(layer), side = layer->neighbours / 2;
    memset(work->scratch, 0, 2 * (size_t)size * sizeof(float));
    for (int64_t row = work->begin; row < work->end; row++) {
        const float *from = cl_row(&work->input, row);
        float *to = cl_row(&work->output, row);
        float largest = square_pixel(from, work->scratch + side, layer->outputs);
        for (int64_t x = 0; x < layer->x.steps; x++, from += pitch, to += work->output.pitch) {
            float *squares = work->scratch + x % 2 * size;
            int extreme = cl_is_extreme_locally(largest, layer->norm_bias);
            if (x + 1 < layer->x.steps)
                largest = square_pixel(from + pitch, work->scratch + (x + 1) % 2 * size + side, layer->outputs);
            if (extreme) normalise_in_doubles(layer, from, squares, to);
            else if (layer->neighbours == 5) normalise_pixel(layer, from, squares, to, 5);
            else normalise_pixel(layer, from, squares, to, layer->neighbours);
        }
    }
}

static cl_layout depth_layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 2 * VL);
    found.parts = 1, found.cuts_rows = 0;
    return found;
}

/* One input row's windows, or zeros for a NULL row. */
CL_INLINE void gather_windows(const cl_axis *ax, const float *from, float *to, int64_t pitch, int64_t kernel) {
    int64_t stride = ax->stride, steps = ax->steps, size = from ? ax->size : 0;
    for (int64_t x = 0, at = -ax->before; x < steps; x++, at += stride, to += pitch) {
        for (; x + 1 < steps && at >= 0 && at + kernel <= size; x++, at += stride, to += pitch)
            memcpy(to, from + at, (size_t)kernel * sizeof(float));
        for (int64_t j = 0; j < kernel; j++) to[j] = at + j >= 0 && at + j < size ? from[at + j] : 0;
    }
}

/* Channels-first input; output channel (c, i, j) of a pixel is channel c at tap (i, j) of its window, or zero. */
static void run_depth(const cl_layer *layer, const cl_work *work) {
    const cl_axis *ay = &layer->y, *ax = &layer->x;
    int64_t pitch = work->output.pitch;
    for (int64_t row = work->begin; row < work->end; row++) {
        float *to = cl_row(&work->output, row);
        for (int64_t c = 0; c < layer->inputs; c++)
            for (int64_t i = 0; i < ay->kernel; i++, to += ax->kernel) {
                int64_t y = row % ay->steps * ay->stride - ay->before + i, plane = row / ay->steps * layer->inputs + c;
                const float *from = y >= 0 && y < ay->size ? work->input.data + (plane * ay->size + y) * ax->size : NULL;
                if (ax->kernel == 1) gather_windows(ax, from, to, pitch, 1);
                else if (ax->kernel == 2) gather_windows(ax, from, to, pitch, 2);
                else if (ax->kernel == 4) gather_windows(ax, from, to, pitch, 4);
                else gather_windows(ax, from, to, pitch, ax->kernel);
            }
    }
}

static cl_layout repeat_layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 2);
    found.parts = 1;
    return found;
}

/* Each input channel makes as many output channels in a row, fewer than VL. */
static void run_repeat(const cl_layer *layer, const cl_work *work) {
    int64_t inputs = layer->inputs, times = layer->outputs / inputs;
    int32_t sources[VL * VL];
    for (int c = 0; c < VL * times; c++) sources[c] = c / (int)times;
    for (int64_t row = work->begin; row < work->end; row++) {
        const float *from = cl_row(&work->input, row);
        float *to = cl_row(&work->output, row);
        for (int64_t x = 0; x < layer->x.steps; x++, from += work->input.pitch, to += work->output.pitch)
            for (int64_t c = 0; c < inputs; c += VL) {
                int64_t count = cl_min(VL, inputs - c) * times;
#ifdef V_PICKS
                vf items = v_load_some(from + c, inputs - c);
                for (int64_t at = 0; at < count; at += VL)
                    v_store_some(to + c * times + at, v_pick(items, sources + at), count - at);
#else
                for (int64_t at = 0; at < count; at++) to[c * times + at] = from[c + sources[at]];
#endif
            }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_channel_map) = {map_layout, run_map, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_local_norm) = {norm_layout, run_norm, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_space_to_depth) = {depth_layout, run_depth, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_repeat_channels) = {repeat_layout, run_repeat, NULL};
