/* Convolution with one input and one output channel in each group. */
#include "simd/activation.h"
#include "weights.h"
#include "window.h"

enum { LONGEST_RUN = V_REGISTERS == 32 ? 14 : 8, LARGEST_KERNEL = 5 };

static cl_layout layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 2 + layer->y.kernel * layer->x.kernel);
    found.weight_floats = cl_round_up(layer->outputs, VL) * layer->y.kernel * layer->x.kernel;
    return found;
}

/* [vector of channels][tap][lane] */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    int64_t count = layer->y.kernel * layer->x.kernel;
    vf spoilt = v_zero();
    for (int64_t c = part * PART_CHANNELS; c < cl_min(layer->outputs, (part + 1) * PART_CHANNELS); c += VL)
        spoilt = v_add(spoilt, read_weights(weights, c, layer->outputs - c, 0, count, packed + c * count, VL));
    return v_sum(spoilt) == 0;
}

enum { GROUP = 4 /* vectors at a time */ };

/* Some vectors of one pixel, for any window. */
CL_INLINE void any_vectors(const cl_layer *layer, const cl_image *input, int64_t top, taps down, taps across, float *to,
                           int64_t c, int vectors, int present) {
    int64_t count = layer->y.kernel * layer->x.kernel, step = layer->x.dilation * input->pitch;
    vf sums[GROUP];
    CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_bias(layer->bias, c + v * VL);
    for (int64_t i = down.first; i < down.end; i++) {
        const float *row = cl_row(input, top + i * layer->y.dilation) + c;
        const float *weights = layer->weights + c * count + i * layer->x.kernel * VL;
        for (int64_t j = across.first, at = across.origin * input->pitch + j * step; j < across.end; j++, at += step)
            CL_UNROLL for (int v = 0; v < vectors; v++) {
                vf item = v_load_some(row + at + v * VL, present);
                sums[v] = v_fma(item, v_load(weights + (v * count + j) * VL), sums[v]);
            }
    }
    v_activate_row(sums, vectors, &layer->activation, c);
    CL_UNROLL for (int v = 0; v < vectors; v++) v_store_some(to + c + v * VL, sums[v], present);
}

static void any_pixel(const cl_layer *layer, const cl_work *work, int64_t image, taps down, int64_t x, float *to) {
    taps across = taps_of(&layer->x, x);
    int64_t c = first_channel(work), end = end_channel(layer, work), top = image * layer->y.size + down.origin;
    for (; c + GROUP * VL <= end; c += GROUP * VL)
        any_vectors(layer, &work->input, top, down, across, to, c, GROUP, VL);
    for (; c < end; c += VL) any_vectors(layer, &work->input, top, down, across, to, c, 1, (int)cl_min(VL, end - c));
}

/* Neighbouring outputs of one row, which share their loads. Of the columns that they read, only the first and last
 * kernel / 2 may lie outside the image. */
typedef struct {
    const float *rows[LARGEST_KERNEL]; /* those inside the image */
    int row_count;
    const float *weights; /* of rows[0] */
    int64_t weight_pitch; /* per channel */
    int64_t origin, width, input_pitch, output_pitch, first, end;
    const float *bias;
    cl_activation activation;
    float *output;
} run_of_pixels;

CL_INLINE void convolve_vector(const run_of_pixels *r, int64_t c, int present, int count, int kernel, int stride) {
    const int columns = (count - 1) * stride + kernel;
    vf sums[LONGEST_RUN], bias = v_bias(r->bias, c);
    CL_UNROLL for (int x = 0; x < count; x++) sums[x] = bias;
    const float *weights = r->weights + c * r->weight_pitch;
    for (int i = 0; i < r->row_count; i++, weights += kernel * VL) {
        vf row_weights[LARGEST_KERNEL];
        CL_UNROLL for (int j = 0; j < kernel; j++) row_weights[j] = v_load(weights + j * VL);
        uintptr_t from = (uintptr_t)r->rows[i] + (uintptr_t)(r->origin * r->input_pitch + c) * sizeof(float);
        CL_UNROLL for (int column = 0; column < columns; column++, from += (uintptr_t)r->input_pitch * sizeof(float)) {
            if (column < kernel / 2 && r->origin + column < 0) continue;
            if (column >= columns - kernel / 2 && r->origin + column >= r->width) continue;
            vf item = v_load_some((const float *)from, present);
            CL_UNROLL for (int j = 0; j < kernel; j++) {
                int x = (column - j) / stride;
                if (column >= j && (column - j) % stride == 0 && x < count)
                    sums[x] = v_fma(item, row_weights[j], sums[x]);
            }
        }
    }
    v_activate(sums, count, 1, &r->activation, c);
    float *to = r->output + c;
    CL_UNROLL for (int x = 0; x < count; x++, to += r->output_pitch) v_store_some(to, sums[x], present);
}

CL_INLINE void convolve_run(const run_of_pixels *given, int count, int kernel, int stride) {
    const run_of_pixels r = *given;
    int64_t c = r.first;
    for (; c + VL <= r.end; c += VL) convolve_vector(&r, c, VL, count, kernel, stride);
    if (c < r.end) convolve_vector(&r, c, (int)(r.end - c) & (VL - 1), count, kernel, stride);
}

typedef void (*run_function)(const run_of_pixels *run);

/* Longest first; 7 divides the sizes that image networks usually have. */
static const int run_lengths[] = {LONGEST_RUN, 7, 4, 3, 2, 1};
#define LENGTHS(X, kernel, stride) \
    X(LONGEST_RUN, kernel, stride) \
    X(7, kernel, stride) X(4, kernel, stride) X(3, kernel, stride) X(2, kernel, stride) X(1, kernel, stride)
#define FORMS(X) LENGTHS(X, 3, 1) LENGTHS(X, 3, 2) LENGTHS(X, 5, 1) LENGTHS(X, 5, 2)
#define DEFINE_RUN(count, kernel, stride) \
    static void run_##count##_##kernel##_##stride(const run_of_pixels *r) { convolve_run(r, count, kernel, stride); }
#define NAME_RUN(count, kernel, stride) run_##count##_##kernel##_##stride,
FORMS(DEFINE_RUN)
static const run_function runs[] = {FORMS(NAME_RUN)};

/* The functions for this layer's window, in the order of run_lengths; NULL if there are none. */
static const run_function *runs_for(const cl_layer *layer) {
    const cl_axis *x = &layer->x;
    int64_t after = (x->steps - 1) * x->stride - x->before + x->kernel - x->size;
    if ((x->kernel != 3 && x->kernel != 5) || x->stride > 2 || x->dilation > 1) return NULL;
    if (layer->y.kernel > LARGEST_KERNEL || x->before > x->kernel / 2 || after > x->kernel / 2) return NULL;
    return runs + ((x->kernel == 5) * 2 + x->stride - 1) * (int64_t)(sizeof run_lengths / sizeof *run_lengths);
}

static void run(const cl_layer *layer, const cl_work *work) {
    const run_function *functions = runs_for(layer);
    int64_t width = layer->x.steps;
    run_of_pixels r = {.weight_pitch = layer->y.kernel * layer->x.kernel, .width = layer->x.size,
                       .input_pitch = work->input.pitch, .output_pitch = work->output.pitch,
                       .first = first_channel(work), .end = end_channel(layer, work),
                       .bias = layer->bias, .activation = layer->activation};
    for (int64_t row = work->begin; row < work->end; row++) {
        int64_t image = row / layer->y.steps;
        taps down = taps_of(&layer->y, row % layer->y.steps);
        float *output = cl_row(&work->output, row);
        if (!functions) {
            for (int64_t x = 0; x < width; x++) any_pixel(layer, work, image, down, x, output + x * r.output_pitch);
            continue;
        }
        r.row_count = 0;
        for (int64_t i = down.first; i < down.end; i++)
            r.rows[r.row_count++] = cl_row(&work->input, image * layer->y.size + down.origin + i * layer->y.dilation);
        r.weights = layer->weights + down.first * layer->x.kernel * VL;
        int form = width % 7 == 0 && width % LONGEST_RUN;
        for (int64_t x = 0; x < width; x += run_lengths[form]) {
            while (run_lengths[form] > width - x) form++;
            r.origin = x * layer->x.stride - layer->x.before;
            r.output = output + x * r.output_pitch;
            functions[form](&r);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_depthwise) = {layout, run, pack};
