/* The layers without weights from 8-bit images to 8-bit images. Every window of a pool meets the image. */
#include "coding.h"

enum { BYTES = 4 * VL };

/* Where a vector of channels starts. The last one overlaps the one before, so that it is whole. */
CL_INLINE int64_t overlapping(int64_t next, int64_t first, int64_t end) {
    return cl_max(first, cl_min(next, end - BYTES));
}

static cl_layout pool_layout(const cl_layer *layer) {
    int64_t window = cl_min(layer->y.kernel, layer->y.size) * cl_min(layer->x.kernel, layer->x.size);
    return rows_layout(layer, 1 + window / (layer->kind == CL_BYTE_MAX_POOL ? 3 : 1));
}

/* The part of a window that lies in the image. */
typedef struct {
    const uint8_t *corner;
    int64_t height, width, pitch, row_pitch;
} clipped_window;

CL_INLINE vi largest(const clipped_window *w, int64_t c, int64_t count, int64_t height, int64_t width, vi flips) {
    vi found = vi_set(0);
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++) {
            vi items = vi_load_some(w->corner + i * w->row_pitch + j * w->pitch + c, count);
            found = vi_max_bytes(found, vi_xor(items, flips));
        }
    return vi_xor(found, flips);
}

CL_INLINE vi average(const cl_layer *layer, const clipped_window *w, int64_t c, int64_t count,
                     cl_rounding_to_bytes rounding) {
    vi sums[4], flip = vi_set(flip_of(&layer->input));
    vf steps[4], factor = v_set(layer->input.scale / layer->output.scale);
    vf size = v_set((float)(layer->count_padding ? layer->y.kernel * layer->x.kernel : w->height * w->width));
    CL_UNROLL for (int v = 0; v < 4; v++) sums[v] = vi_set((int32_t)(-layer->input.zero * w->height * w->width));
    for (int64_t i = 0; i < w->height; i++)
        for (int64_t j = 0; j < w->width; j++) {
            const uint8_t *from = w->corner + i * w->row_pitch + j * w->pitch + c;
            CL_UNROLL for (int v = 0; v < 4; v++)
                if (v * VL < count)
                    sums[v] = vi_add(sums[v], vi_xor(vi_load_some_bytes(from + v * VL, count - v * VL), flip));
        }
    CL_UNROLL for (int v = 0; v < 4; v++) steps[v] = v_div(v_mul(vi_to_floats(sums[v]), factor), size);
    return vi_bytes(steps, rounding);
}

CL_INLINE void pool(const cl_layer *given, const cl_work *work, int64_t count, int is_max) {
    const cl_layer layer = *given; /* the stores cannot change a copy */
    cl_rounding_to_bytes rounding = rounding_of(&given->output, &given->activation);
    int64_t first = first_channel(work), end = end_channel(&layer, work), pitch = work->output.pitch;
    vi flips = vi_set_bytes(flip_of(&layer.input));
    /* A window of few channels reads whole vectors too, if they end within a dense input. */
    const uint8_t *limit = byte_row(&work->input, 0);
    if (work->input.pitch == layer.inputs)
        limit = byte_row(&work->input, layer.batch * layer.y.size - 1) + layer.x.size * layer.inputs;
    for (int64_t row = work->begin; row < work->end; row++) {
        taps down = taps_of(&layer.y, row % layer.y.steps);
        const uint8_t *top = byte_row(&work->input, row / layer.y.steps * layer.y.size + down.origin + down.first);
        uint8_t *to = byte_row(&work->output, row);
        clipped_window w = {NULL, down.end - down.first, 0, work->input.pitch, work->input.row_pitch};
        for (int64_t x = 0; x < layer.x.steps; x++, to += pitch) {
            taps across = taps_of(&layer.x, x);
            w.corner = top + (across.origin + across.first) * w.pitch, w.width = across.end - across.first;
            for (int64_t next = first; next < end; next += BYTES) {
                int64_t c = overlapping(next, first, end);
                int whole = count == BYTES || limit - w.corner >= 2 * (w.row_pitch + w.pitch) + c + BYTES;
                vi result = !is_max                                  ? average(&layer, &w, c, count, rounding)
                            : w.height == 3 && w.width == 3 && whole ? largest(&w, c, BYTES, 3, 3, flips)
                                                                     : largest(&w, c, count, w.height, w.width, flips);
                vi_store_some(to + c, result, count);
            }
        }
    }
}

#define DEFINE_POOL(name, is_max)                                       \
    static void name(const cl_layer *layer, const cl_work *work) {      \
        int64_t count = end_channel(layer, work) - first_channel(work); \
        if (count >= BYTES) pool(layer, work, BYTES, is_max);           \
        else pool(layer, work, count, is_max);                          \
    }
DEFINE_POOL(max_pool, 1)
DEFINE_POOL(average_pool, 0)

static cl_layout map_layout(const cl_layer *layer) { return rows_layout(layer, 3); }

/* The residual may be the output, so vectors do not overlap. */
CL_INLINE void map_vector(const cl_layer *layer, const uint8_t *from, const uint8_t *other, uint8_t *to, int64_t c,
                          int64_t count, cl_rounding_to_bytes rounding) {
    vf y[4], factor = v_set(layer->input.scale / layer->output.scale);
    vf other_factor = v_set(layer->residual.scale / layer->output.scale);
    CL_UNROLL for (int v = 0; v < 4; v++) {
        int64_t at = c + v * VL, left = count - v * VL;
        y[v] = v_zero();
        if (left <= 0) continue;
        y[v] = v_load_centred(from + at, left, flip_of(&layer->input), layer->input.zero);
        y[v] = layer->scale ? v_fused(y[v], v_load(layer->scale + at), v_load(layer->shift + at)) : v_mul(y[v], factor);
        if (!other) continue;
        vf term = v_load_centred(other + at, left, flip_of(&layer->residual), layer->residual.zero);
        y[v] = v_fused(term, other_factor, y[v]);
    }
    vi_store_some(to + c, vi_bytes(y, rounding), count);
}

static void map(const cl_layer *given, const cl_work *work) {
    const cl_layer layer = *given;
    cl_rounding_to_bytes rounding = rounding_of(&given->output, &given->activation);
    int flat = is_flat(&layer, work);
    int64_t first = first_channel(work), end = flat ? layer.x.steps * layer.outputs : end_channel(&layer, work);
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < (flat ? 1 : layer.x.steps); x++) {
            const uint8_t *from = byte_row(&work->input, row) + x * work->input.pitch;
            const uint8_t *other = NULL;
            if (work->residual.data) other = byte_row(&work->residual, row) + x * work->residual.pitch;
            uint8_t *to = byte_row(&work->output, row) + x * work->output.pitch;
            int64_t c = first;
            for (; c + BYTES <= end; c += BYTES) map_vector(&layer, from, other, to, c, BYTES, rounding);
            if (c < end) map_vector(&layer, from, other, to, c, end - c, rounding);
        }
}

static void look_up(const cl_layer *layer, const cl_work *work) {
    const uint8_t *table = layer->entries;
    int flat = is_flat(layer, work);
    int64_t first = first_channel(work), end = flat ? layer->x.steps * layer->outputs : end_channel(layer, work);
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < (flat ? 1 : layer->x.steps); x++) {
            const uint8_t *from = byte_row(&work->input, row) + x * work->input.pitch;
            uint8_t *to = byte_row(&work->output, row) + x * work->output.pitch;
            for (int64_t next = first; next < end; next += BYTES) {
                int64_t c = overlapping(next, first, end);
                vi items = vi_load_some(from + c, end - c);
                vi_store_some(to + c, table ? vi_look_up(table, items) : items, end - c);
            }
        }
}

static cl_layout shuffle_layout(const cl_layer *layer) {
    cl_layout found = map_layout(layer);
    found.parts = 1;
    return found;
}

CL_INLINE void shuffle_pixel(const uint8_t *CL_RESTRICT from, uint8_t *CL_RESTRICT to, int64_t groups, int64_t each) {
    for (int64_t i = 0; i < each; i++)
        for (int64_t group = 0; group < groups; group++) to[i * groups + group] = from[group * each + i];
}

/* ChannelShuffle. */
static void shuffle(const cl_layer *layer, const cl_work *work) {
    int64_t groups = layer->groups, each = layer->inputs / groups;
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < layer->x.steps; x++) {
            const uint8_t *from = byte_row(&work->input, row) + x * work->input.pitch;
            uint8_t *to = byte_row(&work->output, row) + x * work->output.pitch;
            if (groups == 4) {
                const uint8_t *runs[4] = {from, from + each, from + 2 * each, from + 3 * each};
                interleave_runs(runs, vi_set(0), each, to);
            } else if (groups == 2) shuffle_pixel(from, to, 2, each);
            else if (groups == 3) shuffle_pixel(from, to, 3, each);
            else shuffle_pixel(from, to, groups, each);
        }
}

const cl_layer_kernel CL_ISA_NAME(cl_byte_max_pool) = {pool_layout, max_pool, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_byte_average_pool) = {pool_layout, average_pool, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_byte_map) = {map_layout, map, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_lookup) = {map_layout, look_up, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_byte_shuffle) = {shuffle_layout, shuffle, NULL};
