/* Max and average pooling. Windows are clipped to the image, and a NaN anywhere in one gives NaN. */
#include <float.h>
#include <math.h>

#include "simd/activation.h"
#include "window.h"

static cl_layout layout(const cl_layer *layer) {
    return rows_layout(layer, 2 + cl_min(layer->y.kernel, layer->y.size) * cl_min(layer->x.kernel, layer->x.size));
}

enum { GROUP = 4 /* vectors at a time */, ROWS_AT_HAND = 16 };

/* A shrunken average sums its items times a power of two, which changes no rounding and cannot overflow. */
enum { MAXIMUM, AVERAGE, SHRUNKEN };
#define SHRINK 0x1p-40f

typedef struct {
    const cl_layer *layer;
    const cl_image *input;
    const float *rows[ROWS_AT_HAND];
    int64_t top, height, left, width;
    float scale;
} clipped_window;

CL_INLINE vf load_items(const float *from, int present, int kind) {
    vf items = v_load_some(from, present);
    return kind == SHRUNKEN ? v_mul(items, v_set(SHRINK)) : items;
}

/* An average adds up each row first, which keeps the error of a large window small. Gives zeros if all sums are finite. */
CL_INLINE vf pool_vectors(const clipped_window *w, float *to, int64_t c, int vectors, int present, int kind) {
    vf total[GROUP], line[GROUP], doubt = v_zero();
    const int is_max = kind == MAXIMUM;
    int64_t pitch = w->input->pitch;
    CL_UNROLL for (int v = 0; v < vectors; v++) total[v] = v_set(!is_max ? 0 : w->height ? -INFINITY : -FLT_MAX);
    for (int64_t i = 0; i < w->height; i++) {
        const float *from = (i < ROWS_AT_HAND ? w->rows[i] : cl_row(w->input, w->top + i)) + w->left * pitch + c;
        CL_UNROLL for (int v = 0; v < vectors; v++) line[v] = load_items(from + v * VL, present, kind);
        for (int64_t j = 1; j < w->width; j++) {
            CL_UNROLL for (int v = 0; v < vectors; v++) {
                vf item = load_items(from + j * pitch + v * VL, present, kind);
                line[v] = is_max ? v_max_nan(line[v], item) : v_add(line[v], item);
            }
        }
        CL_UNROLL for (int v = 0; v < vectors; v++)
            total[v] = is_max ? v_max_nan(total[v], line[v]) : v_add(total[v], line[v]);
    }
    CL_UNROLL for (int v = 0; v < vectors; v++) {
        vf result = is_max ? total[v] : v_mul(total[v], v_set(w->scale));
        if (kind == AVERAGE) doubt = v_fma(result, v_zero(), doubt);
        if (kind == SHRUNKEN) result = v_mul(result, v_set(1 / SHRINK));
        v_activate(&result, 1, 1, &w->layer->activation, c + v * VL);
        v_store_some(to + c + v * VL, result, present);
    }
    return doubt;
}

CL_INLINE vf pool_row(const cl_layer *layer, const cl_work *work, int64_t row, int kind) {
    vf doubt = v_zero();
    taps down = taps_of(&layer->y, row % layer->y.steps);
    clipped_window w = {layer, &work->input, .top = row / layer->y.steps * layer->y.size + down.origin + down.first};
    for (int64_t i = 0; i < cl_min(down.end - down.first, ROWS_AT_HAND); i++) w.rows[i] = cl_row(w.input, w.top + i);
    int64_t end = end_channel(layer, work);
    float *to = cl_row(&work->output, row);
    for (int64_t x = 0; x < layer->x.steps; x++, to += work->output.pitch) {
        taps across = taps_of(&layer->x, x);
        w.left = across.origin + across.first;
        w.width = across.end - across.first;
        w.height = w.width ? down.end - down.first : 0;
        w.scale = 1.0f / (float)(layer->count_padding ? layer->y.kernel * layer->x.kernel : w.height * w.width);
        int64_t c = first_channel(work);
        for (; c + GROUP * VL <= end; c += GROUP * VL) doubt = v_add(doubt, pool_vectors(&w, to, c, GROUP, VL, kind));
        for (; c < end; c += VL) doubt = v_add(doubt, pool_vectors(&w, to, c, 1, (int)cl_min(VL, end - c), kind));
    }
    return doubt;
}

enum { LONGEST_SIDE = 5, SLIDING = V_REGISTERS == 32 ? 4 : 2 /* vectors at a time */ };

CL_INLINE int64_t inside(int64_t at, int64_t size) { return cl_min(cl_max(at, 0), size - 1); }

/* A maximum of 3 x 3 or 5 x 5 on its way along an output row. Reading the edge again stands in for clipping. */
typedef struct {
    const float *rows[LONGEST_SIDE];
    cl_axis x;
    int64_t input_pitch, output_pitch;
    cl_activation activation;
    float *output;
} sliding_window;

/* v_max may lose a NaN, so `doubts` stay zero only while all items are finite. */
CL_INLINE void max_column(const sliding_window *w, int64_t x, int64_t c, vf *column, vf *doubts, int vectors,
                          int side) {
    int64_t at = inside(x, w->x.size) * w->input_pitch + c;
    CL_UNROLL for (int v = 0; v < vectors; v++) {
        vf mixed = column[v] = v_in_register(v_load(w->rows[0] + at + v * VL));
        CL_UNROLL for (int i = 1; i < side; i += 2) {
            vf upper = v_in_register(v_load(w->rows[i] + at + v * VL));
            vf lower = v_in_register(v_load(w->rows[i + 1] + at + v * VL));
            column[v] = v_max(column[v], v_max(upper, lower)), mixed = v_fma(upper, lower, mixed);
        }
        doubts[v] = v_fma(mixed, v_zero(), doubts[v]);
    }
}

/* Returns its doubts. */
CL_INLINE vf slide_vectors(const sliding_window *w, int64_t c, int vectors, int side, int stride) {
    vf columns[LONGEST_SIDE][SLIDING], doubts[SLIDING], results[SLIDING];
    float *to = w->output + c;
    int64_t left = -w->x.before;
    CL_UNROLL for (int v = 0; v < vectors; v++) doubts[v] = v_zero();
    CL_UNROLL for (int j = stride; j < side; j++)
        max_column(w, left + j - stride, c, columns[j], doubts, vectors, side);
    for (int64_t x = 0; x < w->x.steps; x++, left += stride, to += w->output_pitch) {
        CL_UNROLL for (int j = 0; j < side; j++) {
            if (j + stride >= side) max_column(w, left + j, c, columns[j], doubts, vectors, side);
            else CL_UNROLL for (int v = 0; v < vectors; v++) columns[j][v] = columns[j + stride][v];
            CL_UNROLL for (int v = 0; v < vectors; v++)
                results[v] = j ? v_max(results[v], columns[j][v]) : columns[j][v];
        }
        v_activate_row(results, vectors, &w->activation, c);
        CL_UNROLL for (int v = 0; v < vectors; v++) v_store(to + v * VL, results[v]);
    }
    CL_UNROLL for (int v = 1; v < vectors; v++) doubts[0] = v_add(doubts[0], doubts[v]);
    return doubts[0];
}

/* Returns whether the row is right. */
CL_INLINE int slide_row(const cl_layer *layer, const cl_work *work, int64_t row, int side, int stride) {
    sliding_window w = {.x = layer->x, .input_pitch = work->input.pitch, .output_pitch = work->output.pitch,
                        .activation = layer->activation, .output = cl_row(&work->output, row)};
    int64_t image = row / layer->y.steps, top = row % layer->y.steps * layer->y.stride - layer->y.before;
    CL_UNROLL for (int i = 0; i < side; i++)
        w.rows[i] = cl_row(&work->input, image * layer->y.size + inside(top + i, layer->y.size));
    int64_t c = first_channel(work), end = end_channel(layer, work);
    vf doubt = v_zero();
    for (; c + SLIDING * VL <= end; c += SLIDING * VL)
        doubt = v_add(doubt, slide_vectors(&w, c, SLIDING, side, stride));
    for (; c < end; c += VL) doubt = v_add(doubt, slide_vectors(&w, cl_min(c, end - VL), 1, side, stride));
    return v_sum(doubt) == 0;
}

static int never_outside(const cl_axis *axis) {
    return axis->before < axis->kernel && axis->size && (axis->steps - 1) * axis->stride - axis->before < axis->size;
}

static void run_max(const cl_layer *layer, const cl_work *work) {
    int64_t side = layer->x.kernel, stride = layer->x.stride;
    int slides = layer->y.kernel == side && (side == 3 ? stride <= 2 : side == 5 && stride == 1) &&
                 never_outside(&layer->y) && never_outside(&layer->x) &&
                 end_channel(layer, work) - first_channel(work) >= VL;
    for (int64_t row = work->begin; row < work->end; row++) {
        if (slides && side == 5) slides = slide_row(layer, work, row, 5, 1);
        else if (slides && stride == 1) slides = slide_row(layer, work, row, 3, 1);
        else if (slides) slides = slide_row(layer, work, row, 3, 2);
        if (!slides) pool_row(layer, work, row, MAXIMUM);
    }
}

static void run_average(const cl_layer *layer, const cl_work *work) {
    for (int64_t row = work->begin; row < work->end; row++)
        if (v_sum(pool_row(layer, work, row, AVERAGE)) != 0) pool_row(layer, work, row, SHRUNKEN);
}

const cl_layer_kernel CL_ISA_NAME(cl_max_pool) = {layout, run_max, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_average_pool) = {layout, run_average, NULL};
