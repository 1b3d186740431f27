/* Makes a 2-D convolution of one with more dimensions. Each step along the outer ones gives an image, which holds the
 * slices under their taps, or zeros for padding.
 *
 * Its channels are [group][tap][channel]. If there are no more of them than in the input, its rows are [row][tap].
 */
#include "window.h"

static int64_t tap_count(const cl_layer *layer) {
    int64_t count = 1;
    for (int64_t i = 0; i < layer->depth_count; i++) count *= layer->depths[i].kernel;
    return count;
}

static cl_layout layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 2);
    found.parts = 1;
    return found;
}

/* Row y of the slice under one of an image's taps, or NULL. */
static const float *source_row(const cl_layer *layer, const cl_image *input, int64_t image, int64_t tap, int64_t y) {
    int64_t slice = 0, slices = 1;
    for (const cl_axis *axis = layer->depths + layer->depth_count; axis-- != layer->depths;) {
        int64_t at = image % axis->steps * axis->stride - axis->before + tap % axis->kernel * axis->dilation;
        if (at < 0 || at >= axis->size) return NULL;
        slice += at * slices, slices *= axis->size;
        image /= axis->steps, tap /= axis->kernel;
    }
    return cl_row(input, (image * slices + slice) * layer->y.size + y);
}

/* A run of channels of each pixel in a row. Without a source, zeros. */
static void copy_channels(const float *from, int64_t from_pitch, float *to, int64_t to_pitch, int64_t pixels,
                          int64_t channels) {
    static const float zeros[VL];
    for (int64_t c = 0; c < channels; c += VL) {
        const float *source = from ? from + c : zeros;
        const int64_t step = from ? from_pitch : 0, left = channels - c;
        if (left >= VL) for (int64_t x = 0; x < pixels; x++) v_store(to + x * to_pitch + c, v_load(source + x * step));
        else if (left == 1) for (int64_t x = 0; x < pixels; x++) to[x * to_pitch + c] = source[x * step];
        else
            for (int64_t x = 0; x < pixels; x++)
                v_store_n(to + x * to_pitch + c, v_load_n(source + x * step, (int)left), (int)left);
    }
}

static void copy_row(const cl_layer *layer, const cl_work *work, const float *from, float *to, int64_t groups) {
    const int64_t channels = layer->inputs / groups, apart = layer->outputs / groups;
    for (int64_t group = 0; group < groups; group++)
        copy_channels(from ? from + group * channels : NULL, work->input.pitch, to + group * apart, work->output.pitch,
                      layer->x.steps, channels);
}

static void run(const cl_layer *layer, const cl_work *work) {
    const int64_t count = tap_count(layer), channels = layer->inputs / layer->groups;
    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t image = row / layer->y.steps, y = row % layer->y.steps;
        float *to = cl_row(&work->output, row);
        if (layer->outputs == layer->inputs)
            copy_row(layer, work, source_row(layer, &work->input, image, y % count, y / count), to, 1);
        else
            for (int64_t tap = 0; tap < count; tap++, to += channels)
                copy_row(layer, work, source_row(layer, &work->input, image, tap, y), to, layer->groups);
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_unfold) = {layout, run, NULL};
