/* Winograd convolution, for square kernels with stride 1.
 *
 * A block of tiles is transformed once. Then each panel of output channels takes one product for every position in
 * a tile and is transformed back at once, so that the weights stream through in order and the products stay in cache.
 */
#include <string.h>

#include "panel.h"
#include "simd/activation.h"
#include "weights.h"
#include "winograd_transforms.h"

/* Scratch holds row pointers, a pixel of zeros, inputs [position][tile][channel] and sums [position][tile][column]. */
typedef struct {
    int64_t channels, tile_pitch, input_pitch, sum_pitch;
    int64_t zeros, inputs, sums, end;
} areas;

static areas areas_of(const cl_layer *layer, int64_t tiles) {
    areas a = {.channels = layer->inputs / layer->groups};
    a.tile_pitch = cl_round_up(a.channels, VL);
    a.input_pitch = cl_odd_lines(tiles * a.tile_pitch);
    a.sum_pitch = cl_odd_lines(tiles * WIDEST_PANEL * VL);
    a.zeros = cl_round_up(2 * tiles, CL_LINE);
    a.inputs = a.zeros + cl_round_up(a.channels, CL_LINE);
    a.sums = a.inputs + layer->points * layer->points * a.input_pitch;
    a.end = a.sums + layer->points * layer->points * a.sum_pitch;
    return a;
}

static cl_layout layout(const cl_layer *layer) {
    int64_t columns = layer->outputs / layer->groups;
    int64_t weights = layer->points * layer->points * layer->inputs * cl_round_up(columns, VL);
    return (cl_layout){
        .units_per_slab = cl_ceil_div(layer->x.steps, layer->tile),
        .parts = layer->groups * panel_count(columns),
        .scratch_floats = areas_of(layer, layer->block).end,
        .weight_floats = weights,
        .unit_cost = 1 + weights / (4 * VL),
    };
}

enum { MOST_TAPS = 5, CHUNK = 8 /* input channels that are packed together */ };

/* One row of positions at a time: all of them at once would be too many streams for one cache set. */
CL_INLINE void transform_weights(float matrix[][MOST_POINTS], const float *kernels, int64_t count, int width,
                                 float *to, int64_t pitch, int points, int taps) {
    for (int i = 0; i < points; i++, to += points * pitch)
        for (int64_t c = 0; c < count; c++)
            for (int v = 0; v < width; v += VL) {
                const float *kernel = kernels + c * taps * taps * width + v;
                vf row[MOST_TAPS];
                CL_UNROLL for (int x = 0; x < taps; x++) {
                    row[x] = v_zero();
                    CL_UNROLL for (int y = 0; y < taps; y++)
                        row[x] = v_fma(v_set(matrix[i][y]), v_load(kernel + (y * taps + x) * width), row[x]);
                }
                for (int j = 0; j < points; j++) {
                    vf sum = v_zero();
                    CL_UNROLL for (int x = 0; x < taps; x++) sum = v_fma(v_set(matrix[j][x]), row[x], sum);
                    v_store(to + j * pitch + c * width + v, sum);
                }
            }
}

/* A panel is [position][input channel][output channel]. */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    int points = (int)layer->points, taps = (int)layer->y.kernel;
    int64_t columns = layer->outputs / layer->groups, channels = layer->inputs / layer->groups;
    int64_t group = part / panel_count(columns);
    cl_panel panel = panel_at(columns, part % panel_count(columns));
    float matrix[MOST_POINTS][MOST_POINTS], kernels[CHUNK * MOST_TAPS * MOST_TAPS * WIDEST_PANEL * VL];
    vf spoilt = v_zero();
    weight_matrix(points, taps, matrix);
    packed += (group * cl_round_up(columns, VL) + panel.first) * points * points * channels;
    for (int64_t c = 0; c < channels; c += CHUNK) {
        int64_t count = cl_min(CHUNK, channels - c), first = group * columns + panel.first;
        for (int v = 0; v < panel.width; v += VL)
            spoilt = v_add(spoilt, read_weights(weights, first + v, panel.columns - v, c * taps * taps,
                                                count * taps * taps, kernels + v, panel.width));
        CL_UNROLL for (int known = 3; known <= MOST_TAPS; known++)
            if (taps == known)
                transform_weights(matrix, kernels, count, panel.width, packed + c * panel.width,
                                  channels * panel.width, points, known);
    }
    return v_sum(spoilt) == 0;
}

/* A tile's image, and the row and column of its first output. */
typedef struct {
    int64_t image, y, x;
} corner;

static corner corner_of(const cl_layer *layer, int64_t tile) {
    int64_t across = cl_ceil_div(layer->x.steps, layer->tile), down = cl_ceil_div(layer->y.steps, layer->tile);
    return (corner){tile / across / down, tile / across % down * layer->tile, tile % across * layer->tile};
}

CL_INLINE void next_corner(const cl_layer *layer, corner *at) {
    if ((at->x += layer->tile) < layer->x.steps) return;
    at->x = 0;
    if ((at->y += layer->tile) >= layer->y.steps) at->y = 0, at->image++;
}

CL_INLINE void transform_inputs(const cl_layer *layer, const cl_work *work, const areas *a, int64_t group,
                                corner at, int64_t count, int points) {
    const float *pixels[MOST_POINTS * MOST_POINTS], *zeros = work->scratch + a->zeros;
    int64_t channels = a->channels, whole = channels / VL * VL, pitch = a->input_pitch;
    for (int64_t tile = 0; tile < count; tile++, next_corner(layer, &at)) {
        for (int i = 0; i < points; i++) {
            int64_t y = at.y + i - layer->y.before, x = at.x - layer->x.before;
            int inside = y >= 0 && y < layer->y.size;
            const float *row = inside ? cl_row(&work->input, at.image * layer->y.size + y) + group * channels : zeros;
            CL_UNROLL for (int j = 0; j < points; j++, x++)
                pixels[i * points + j] = inside && x >= 0 && x < layer->x.size ? row + x * work->input.pitch : zeros;
        }
        float *to = work->scratch + a->inputs + tile * a->tile_pitch;
        for (int64_t c = 0; c < whole; c += VL) input_vector(pixels, c, VL, to + c, pitch, points);
        if (whole < channels) input_vector(pixels, whole, (int)(channels - whole), to + whole, pitch, points);
    }
}

/* One output row of a tile, through the residual and the activation. */
CL_INLINE void finish_row(const cl_work *work, const cl_activation *activation, vf *out, float *to, int64_t row,
                          int64_t column, int64_t channel, int64_t present, int width, int size) {
    if (work->residual.data) {
        const float *residual = cl_row(&work->residual, row) + column * work->residual.pitch + channel;
        CL_UNROLL for (int x = 0; x < size; x++)
            if (x < width) out[x] = v_add(out[x], v_load_some(residual + x * work->residual.pitch, present));
    }
    v_activate(out, size, 1, activation, channel);
    int64_t pitch = work->output.pitch;
    if (width == size && present >= VL) {
        CL_UNROLL for (int x = 0; x < size; x++) v_store(to + channel + x * pitch, out[x]);
    } else {
        CL_UNROLL for (int x = 0; x < size; x++) if (x < width) v_store_some(to + channel + x * pitch, out[x], present);
    }
}

/* Every input of a tile reaches one of these nine positions, in every output channel. */
CL_INLINE int inputs_were_finite(const float *sums, int64_t sum_pitch, int points) {
    const int positions[] = {0, 1, points - 1};
    float total = 0;
    CL_UNROLL for (int i = 0; i < 9; i++) total += sums[(positions[i / 3] * points + positions[i % 3]) * sum_pitch];
    return total - total == 0;
}

/* The transforms would spread an infinity or a NaN over the whole tile, so such a tile is convolved tap by tap. */
static void convolve_tile(const cl_layer *layer, const cl_work *work, cl_panel panel, const float *weights, corner at) {
    int points = (int)layer->points, taps = (int)layer->y.kernel, size = (int)layer->tile;
    int height = (int)cl_min(size, layer->y.steps - at.y), width = (int)cl_min(size, layer->x.steps - at.x);
    int64_t channels = layer->inputs / layer->groups, first = panel.first / (layer->outputs / layer->groups) * channels;
    for (int v = 0; v < panel.columns; v += VL) {
        vf out[MOST_POINTS][MOST_POINTS], kernel[MOST_POINTS][MOST_POINTS];
        for (int i = 0; i < MOST_POINTS * MOST_POINTS; i++)
            out[i / MOST_POINTS][i % MOST_POINTS] = v_bias(layer->bias, panel.first + v);
        for (int64_t c = 0; c < channels; c++) {
            recover_kernel(weights + c * panel.width + v, channels * panel.width, points, taps, kernel);
            for (int i = 0; i < height + taps - 1; i++)
                for (int j = 0; j < width + taps - 1; j++) {
                    int64_t row = at.y + i - layer->y.before, column = at.x + j - layer->x.before;
                    if (row < 0 || row >= layer->y.size || column < 0 || column >= layer->x.size) continue;
                    vf item = v_set(
                        cl_row(&work->input, at.image * layer->y.size + row)[column * work->input.pitch + first + c]);
                    for (int64_t y = cl_max(0, i - taps + 1); y < cl_min(height, i + 1); y++)
                        for (int64_t x = cl_max(0, j - taps + 1); x < cl_min(width, j + 1); x++)
                            out[y][x] = v_fma(item, kernel[i - y][j - x], out[y][x]);
                }
        }
        for (int y = 0; y < height; y++) {
            int64_t row = at.image * layer->y.steps + at.y + y;
            float *to = cl_row(&work->output, row) + at.x * work->output.pitch;
            finish_row(work, &layer->activation, out[y], to, row, at.x, panel.first + v, panel.columns - v, width,
                       MOST_POINTS);
        }
    }
}

CL_INLINE void transform_outputs(const cl_layer *layer, const cl_work *given, const areas *a, cl_panel panel,
                                 const float *weights, corner at, int64_t count, int points, int size) {
    const cl_activation activation = layer->activation; /* the stores cannot change copies */
    const cl_work own = *given, *work = &own;
    int64_t sum_pitch = a->sum_pitch, pitch = work->output.pitch;
    for (int64_t tile = 0; tile < count; tile++, next_corner(layer, &at)) {
        if (!inputs_were_finite(work->scratch + a->sums + tile * panel.width, sum_pitch, points)) {
            convolve_tile(layer, given, panel, weights, at);
            continue;
        }
        int height = (int)cl_min(size, layer->y.steps - at.y), width = (int)cl_min(size, layer->x.steps - at.x);
        int64_t top = at.image * layer->y.steps + at.y;
        float *rows[MOST_POINTS];
        for (int y = 0; y < height; y++) rows[y] = cl_row(&work->output, top + y) + at.x * pitch;
        if (!work->output.ring) /* the next tile's lines, which no hardware prefetcher foresees */
            for (int y = 0; y < height; y++)
                CL_UNROLL for (int x = 0; x < size; x++)
                    for (int v = 0; v < panel.columns; v += CL_LINE)
                        cl_prefetch(rows[y] + (size + x) * pitch + panel.first + v);
        for (int v = 0; v < panel.columns; v += VL) {
            const float *sums = work->scratch + a->sums + tile * panel.width + v;
            int64_t channel = panel.first + v, present = panel.columns - v;
            vf half[MOST_POINTS][MOST_POINTS], m[MOST_POINTS], out[MOST_POINTS], bias = v_bias(layer->bias, channel);
            for (int x = 0; x < points; x++) {
                CL_UNROLL for (int y = 0; y < points; y++) m[y] = v_load(sums + (y * points + x) * sum_pitch);
                transform_output(m, half[x], points, size);
            }
            for (int y = 0; y < height; y++) {
                CL_UNROLL for (int x = 0; x < points; x++) m[x] = half[x][y];
                transform_output(m, out, points, size);
                CL_UNROLL for (int x = 0; x < size; x++) out[x] = v_add(out[x], bias);
                finish_row(work, &activation, out, rows[y], top + y, at.x, channel, present, width, size);
            }
        }
    }
}

static void inputs_of_block(const cl_layer *layer, const cl_work *work, const areas *a, int64_t group, corner at,
                            int64_t count) {
    if (layer->points == 4) transform_inputs(layer, work, a, group, at, count, 4);
    else if (layer->points == 6) transform_inputs(layer, work, a, group, at, count, 6);
    else transform_inputs(layer, work, a, group, at, count, 8);
}

static void outputs_of_block(const cl_layer *layer, const cl_work *work, const areas *a, cl_panel panel,
                             const float *weights, corner at, int64_t count) {
#define FORM(POINTS, TILE)                              \
    if (layer->points == POINTS && layer->tile == TILE) \
        transform_outputs(layer, work, a, panel, weights, at, count, POINTS, TILE);
    FORM(4, 2) FORM(6, 2) FORM(6, 3) FORM(6, 4) FORM(8, 4) FORM(8, 5) FORM(8, 6)
}

enum { FETCH_FLOATS = 2048 /* the least distance to fetch ahead */ };

static void run(const cl_layer *layer, const cl_work *work) {
    int64_t columns = layer->outputs / layer->groups, panels = panel_count(columns);
    int64_t positions = layer->points * layer->points;
    for (int64_t first = work->begin, count; first < work->end; first += count) {
        count = next_block(work->end - first, layer->block);
        areas a = areas_of(layer, count);
        corner at = corner_of(layer, first);
        const float **rows = (const float **)work->scratch;
        for (int64_t tile = 0; tile < count; tile++) rows[tile] = work->scratch + a.inputs + tile * a.tile_pitch;
        memset(work->scratch + a.zeros, 0, (size_t)a.channels * sizeof(float));
        cl_product product = {
            .rows = rows, .offsets = layer->offsets, .in_order = 1, .depth = a.channels, .activation = &no_activation};
        for (int64_t part = work->first_part; part < work->end_part; part++) {
            int64_t group = part / panels;
            if (part == work->first_part || part % panels == 0) inputs_of_block(layer, work, &a, group, at, count);
            cl_panel panel = panel_at(columns, part % panels);
            int64_t matrix_floats = a.channels * panel.width;
            product.weights =
                layer->weights + (group * cl_round_up(columns, VL) + panel.first) * positions * a.channels;
            product.output_pitch = product.columns = panel.width;
            fetch_during(&product, count, product.weights + cl_max(FETCH_FLOATS, matrix_floats), matrix_floats);
            for (int64_t position = 0; position < positions; position++, product.weights += matrix_floats) {
                product.shift = position * a.input_pitch;
                product.output = work->scratch + a.sums + position * a.sum_pitch;
                multiply_panel(&product, count);
                product.ahead = product.ahead_end;
                product.ahead_end += (uintptr_t)matrix_floats * sizeof(float);
            }
            panel.first += group * columns;
            outputs_of_block(layer, work, &a, panel, product.weights - positions * matrix_floats, at, count);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_winograd) = {layout, run, pack};
