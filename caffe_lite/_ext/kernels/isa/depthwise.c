/* Convolution whose groups lie within a vector. Each has one input and one output channel or, with V_PICKS, the same
 * power of two of both: its members. Then each lane multiplies only its own input, for one output after another, and
 * in between the sums move on by a lane. */
#include "curves.h"
#include "simd/activation.h"
#include "weights.h"
#include "window.h"

enum { LONGEST_RUN = V_REGISTERS == 32 ? 14 : 8, LARGEST_KERNEL = 7, TALLEST_KERNEL = 25 };

static int members_of(const cl_layer *layer) { return (int)(layer->inputs / layer->groups); }
static int64_t weights_per_channel(const cl_layer *layer) {
    return members_of(layer) * layer->y.kernel * layer->x.kernel;
}

/* The lane that is so many further on, round and round within its group. */
CL_INLINE int in_group(int lane, int further, int members) {
    return (lane & -members) + ((lane + further) & (members - 1));
}

static cl_layout layout(const cl_layer *layer) {
    cl_layout found = rows_layout(layer, 2 + weights_per_channel(layer));
    found.weight_floats = cl_round_up(layer->outputs, VL) * weights_per_channel(layer);
    return found;
}

/* From [member][tap][lane of the output] to [turn][tap][lane of the input]. */
static void arrange_in_turns(float *weights, int members, int64_t taps) {
    for (int64_t tap = 0; tap < taps; tap++, weights += VL) {
        float given[VL][VL];
        for (int member = 0; member < members; member++) v_store(given[member], v_load(weights + member * taps * VL));
        for (int turn = 0; turn < members; turn++)
            for (int lane = 0; lane < VL; lane++)
                weights[turn * taps * VL + lane] = given[lane % members][in_group(lane, members - 1 - turn, members)];
    }
}

/* [vector of channels][turn][tap][lane] */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    int64_t count = weights_per_channel(layer);
    vf spoilt = v_zero();
    for (int64_t c = part * PART_CHANNELS; c < cl_min(layer->outputs, (part + 1) * PART_CHANNELS); c += VL) {
        spoilt = v_add(spoilt, read_weights(weights, c, layer->outputs - c, 0, count, packed + c * count, VL));
        if (members_of(layer) > 1) arrange_in_turns(packed + c * count, members_of(layer), count / members_of(layer));
    }
    return v_sum(spoilt) == 0;
}

enum { ANY_RUN = 8 /* pixels */ };

/* One vector of up to ANY_RUN pixels from x on, for any window, in groups of one. */
CL_INLINE void any_run(const cl_layer *layer, const cl_work *work, int64_t top, taps down, int64_t x, float *to,
                       int64_t c, int present) {
    const cl_axis ax = layer->x;
    const int64_t count = cl_min(ANY_RUN, ax.steps - x), pitch = work->input.pitch, step = ax.stride * pitch;
    vf sums[ANY_RUN];
    CL_UNROLL for (int n = 0; n < ANY_RUN; n++) sums[n] = v_bias(layer->bias, c);
    for (int64_t i = down.first; i < down.end; i++) {
        const float *row = cl_row(&work->input, top + i * layer->y.dilation) + c;
        const float *weights = layer->weights + c * layer->y.kernel * ax.kernel + i * ax.kernel * VL;
        for (int64_t j = 0, column = x * ax.stride - ax.before; j < ax.kernel; j++, column += ax.dilation) {
            vf weight = v_load(weights + j * VL);
#define ADD_TAP sums[n] = v_fma(v_load_some(row + (column * pitch + n * step), present), weight, sums[n])
            if (column >= 0 && column + (ANY_RUN - 1) * ax.stride < ax.size) {
                CL_UNROLL for (int n = 0; n < ANY_RUN; n++) ADD_TAP;
            } else {
                CL_UNROLL for (int n = 0; n < ANY_RUN; n++)
                    if ((uint64_t)(column + n * ax.stride) < (uint64_t)ax.size) ADD_TAP;
            }
        }
    }
    v_activate(sums, ANY_RUN, 1, &layer->activation, c);
    CL_UNROLL for (int n = 0; n < ANY_RUN; n++)
        if (n < count) v_store_some(to + (x + n) * work->output.pitch + c, sums[n], present);
}

/* Few channels at a time, so that the rows of a tall window stay in cache. */
static void any_rows(const cl_layer *layer, const cl_work *work) {
    for (int64_t first = first_channel(work); first < end_channel(layer, work); first += PART_CHANNELS)
        for (int64_t row = work->begin; row < work->end; row++) {
            taps down = taps_of(&layer->y, row % layer->y.steps);
            int64_t top = row / layer->y.steps * layer->y.size + down.origin;
            int64_t end = cl_min(first + PART_CHANNELS, layer->outputs);
            float *to = cl_row(&work->output, row);
            for (int64_t x = 0; x < layer->x.steps; x += ANY_RUN)
                for (int64_t c = first; c < end; c += VL)
                    if (c + VL <= end) any_run(layer, work, top, down, x, to, c, VL);
                    else any_run(layer, work, top, down, x, to, c, (int)(end - c));
        }
}

/* Neighbouring outputs of one row, which share their loads. Of the columns that they read, only the first and last
 * kernel / 2 may lie outside the image. */
typedef struct {
    const float *rows[TALLEST_KERNEL]; /* those inside the image */
    int row_count;
    const float *weights; /* of rows[0] */
    int64_t weight_pitch; /* per channel */
    int members;
    const int32_t *lanes_before; /* each lane's neighbour in its group */
    int64_t origin, width, input_pitch, output_pitch, first, end;
    const float *bias;
    cl_activation activation;
    float *output;
} run_of_pixels;

/* Adds a window's rows to the sums. */
CL_INLINE void add_rows(vf *sums, const run_of_pixels *r, const float *weights, int64_t c, int present, int count,
                        int kernel, int stride) {
    const int columns = (count - 1) * stride + kernel;
    for (int i = 0; i < r->row_count; i++, weights += kernel * VL) {
        vf row_weights[LARGEST_KERNEL];
        CL_UNROLL for (int j = 0; j < kernel; j++) row_weights[j] = v_load(weights + j * VL);
        uintptr_t from = (uintptr_t)r->rows[i] + (uintptr_t)(r->origin * r->input_pitch + c) * sizeof(float);
        CL_UNROLL for (int column = 0; column < columns; column++, from += (uintptr_t)r->input_pitch * sizeof(float)) {
            if (column < kernel / 2 && r->origin + column < 0) continue;
            if (column >= columns - kernel / 2 && r->origin + column >= r->width) continue;
            vf item = v_in_register(v_load_some((const float *)from, present));
            CL_UNROLL for (int j = 0; j < kernel; j++) {
                int x = (column - j) / stride;
                if (column >= j && (column - j) % stride == 0 && x < count)
                    sums[x] = v_fma(item, row_weights[j], sums[x]);
            }
        }
    }
}

CL_INLINE void convolve_vector(const run_of_pixels *r, int64_t c, int present, int count, int kernel, int stride,
                               int grouped) {
    vf sums[LONGEST_RUN], bias = v_bias(r->bias, c);
    CL_UNROLL for (int x = 0; x < count; x++) sums[x] = bias;
    const float *weights = r->weights + c * r->weight_pitch;
    if (!grouped) add_rows(sums, r, weights, c, present, count, kernel, stride);
#ifdef V_PICKS
    for (int turn = 0; grouped && turn < r->members; turn++, weights += kernel * kernel * VL) {
        CL_UNROLL for (int x = 0; x < count; x++) sums[x] = v_pick(sums[x], r->lanes_before);
        add_rows(sums, r, weights, c, present, count, kernel, stride);
    }
#endif
    v_activate(sums, count, 1, &r->activation, c);
    float *to = r->output + c;
    CL_UNROLL for (int x = 0; x < count; x++, to += r->output_pitch) v_store_some(to, sums[x], present);
}

CL_INLINE void convolve_run(const run_of_pixels *given, int count, int kernel, int stride, int grouped) {
    const run_of_pixels r = *given;
    int64_t c = r.first;
    for (; c + VL <= r.end; c += VL) convolve_vector(&r, c, VL, count, kernel, stride, grouped);
    if (c < r.end) convolve_vector(&r, c, (int)(r.end - c) & (VL - 1), count, kernel, stride, grouped);
}

typedef void (*run_function)(const run_of_pixels *run);

/* Longest first; 7 divides the sizes that image networks usually have. */
static const int run_lengths[] = {LONGEST_RUN, 7, 4, 3, 2, 1};
#define LENGTHS(X, kernel, stride, grouped)                                                             \
    X(LONGEST_RUN, kernel, stride, grouped) X(7, kernel, stride, grouped) X(4, kernel, stride, grouped) \
    X(3, kernel, stride, grouped) X(2, kernel, stride, grouped) X(1, kernel, stride, grouped)
#define STRIDES(X, kernel, grouped) LENGTHS(X, kernel, 1, grouped) LENGTHS(X, kernel, 2, grouped)
#ifdef V_PICKS
#define FORMS(X) STRIDES(X, 3, 0) STRIDES(X, 5, 0) STRIDES(X, 7, 0) STRIDES(X, 3, 1)
#else
#define FORMS(X) STRIDES(X, 3, 0) STRIDES(X, 5, 0) STRIDES(X, 7, 0)
#endif
#define DEFINE_RUN(count, kernel, stride, grouped)                                    \
    static void run_##count##_##kernel##_##stride##_##grouped(const run_of_pixels *r) { \
        convolve_run(r, count, kernel, stride, grouped);                              \
    }
#define NAME_RUN(count, kernel, stride, grouped) run_##count##_##kernel##_##stride##_##grouped,
FORMS(DEFINE_RUN)
static const run_function runs[] = {FORMS(NAME_RUN)};

/* The functions for this layer's window, in the order of run_lengths; NULL if there are none. Groups of several
 * members come here only with a 3 x 3 window that has some. */
static const run_function *runs_for(const cl_layer *layer) {
    const cl_axis *x = &layer->x;
    int64_t after = (x->steps - 1) * x->stride - x->before + cl_span(x) - x->size, half = cl_span(x) / 2;
    if (x->kernel % 2 == 0 || x->kernel < 3 || x->kernel > LARGEST_KERNEL || layer->y.kernel > TALLEST_KERNEL)
        return NULL;
    if (x->stride > (x->dilation > 1 ? 1 : 2) || x->before > half || after > half) return NULL;
    int64_t window = members_of(layer) > 1 ? 3 : x->kernel / 2 - 1;
    return runs + (window * 2 + x->stride - 1) * (int64_t)(sizeof run_lengths / sizeof *run_lengths);
}

enum { ROWS_TOGETHER = 8, CHANNELS_TOGETHER = 128 };

/* Every dilation'th pixel of some output rows, from `phase` on: undilated rows, on every dilation'th input column.
 * It goes down the rows with one run of pixels and few channels at a time, so that the inputs they share are in L1. */
static void run_phase(const cl_layer *layer, const cl_work *work, const run_function *functions, run_of_pixels *runs,
                      int64_t first_row, int64_t rows, int64_t phase) {
    const cl_axis *ax = &layer->x;
    int64_t origin = -ax->before, column = 0, count = ax->steps, width = ax->size;
    if (ax->dilation > 1) {
        column = ((phase + origin) % ax->dilation + ax->dilation) % ax->dilation;
        origin = (phase + origin - column) / ax->dilation;
        count = cl_ceil_div(ax->steps - phase, ax->dilation);
        width = cl_ceil_div(ax->size - column, ax->dilation);
    }
    float *outputs[ROWS_TOGETHER];
    for (int64_t at = 0, row = first_row; at < rows; at++, row++) {
        run_of_pixels *r = &runs[at];
        taps down = taps_of(&layer->y, row % layer->y.steps);
        int64_t top = row / layer->y.steps * layer->y.size + down.origin;
        r->row_count = 0, r->width = width;
        for (int64_t i = down.first; i < down.end; i++)
            r->rows[r->row_count++] = cl_row(&work->input, top + i * layer->y.dilation) + column * work->input.pitch;
        r->weights = layer->weights + down.first * ax->kernel * VL;
        outputs[at] = cl_row(&work->output, row) + phase * work->output.pitch;
    }
    int form = count % 7 == 0 && count % LONGEST_RUN;
    int64_t end = end_channel(layer, work);
    for (int64_t x = 0; x < count; x += run_lengths[form]) {
        while (run_lengths[form] > count - x) form++;
        for (int64_t c = first_channel(work); c < end; c += CHANNELS_TOGETHER)
            for (int64_t at = 0; at < rows; at++) {
                run_of_pixels *r = &runs[at];
                r->origin = origin + x * ax->stride, r->output = outputs[at] + x * r->output_pitch;
                r->first = c, r->end = cl_min(c + CHANNELS_TOGETHER, end);
                functions[form](r);
            }
    }
}

static void finish_rows(const cl_layer *layer, const cl_work *work, int64_t row, int64_t rows) {
    for (int64_t first = first_channel(work); layer->activation.kind >= CL_FIRST_CURVE && rows--; row++)
        apply_curve(layer->activation.kind, cl_row(&work->output, row) + first, layer->x.steps, work->output.pitch,
                    end_channel(layer, work) - first);
}

static void run(const cl_layer *layer, const cl_work *work) {
    const run_function *functions = runs_for(layer);
    const cl_axis *ax = &layer->x;
    if (!functions) {
        any_rows(layer, work);
        finish_rows(layer, work, work->begin, work->end - work->begin);
        return;
    }
    int32_t lanes_before[VL];
    for (int lane = 0; lane < VL; lane++) lanes_before[lane] = in_group(lane, -1, members_of(layer));
    run_of_pixels runs[ROWS_TOGETHER];
    for (int64_t at = 0; at < cl_min(ROWS_TOGETHER, work->end - work->begin); at++)
        runs[at] = (run_of_pixels){.weight_pitch = weights_per_channel(layer), .members = members_of(layer),
                                   .lanes_before = lanes_before, .input_pitch = work->input.pitch * ax->dilation,
                                   .output_pitch = work->output.pitch * ax->dilation,
                                   .bias = layer->bias, .activation = layer->activation};
    for (int64_t row = work->begin; row < work->end; row += ROWS_TOGETHER) {
        int64_t rows = cl_min(ROWS_TOGETHER, work->end - row);
        for (int64_t phase = 0; phase < cl_min(ax->dilation, ax->steps); phase++)
            run_phase(layer, work, functions, runs, row, rows, phase);
        finish_rows(layer, work, row, rows);
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_depthwise) = {layout, run, pack};
