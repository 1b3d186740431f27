/* Winograd convolution, for square kernels with stride 1.
 *
 * A block of tiles is transformed once. Then each panel of output channels takes one product for every position in
 * a tile and is transformed back at once, so that the weights stream through in order and the products stay in cache.
 *
 * A tile's pixels lie a dilation apart. Along each axis, that many tiles interleave, and make a period.
 *
 * The transforms mix all of a tile's inputs, so one that is huge, infinite or NaN would spoil outputs whose windows
 * don't hold it. Such an uneven tile is convolved directly. Only the tile's own inputs and the weights decide that.
 */
#include <float.h>
#include <string.h>

#include "curves.h"
#include "listed.h"
#include "row_sums.h"
#include "simd/activation.h"
#include "weights.h"
#include "winograd_transforms.h"

enum { CHUNK = 8 /* input channels that are packed together */, DIRECT_CHUNK = 32 /* or convolved directly */ };

/* For convolving tiles directly: a chunk's weights [channel][tap][column], and one tile's inputs [pixel][channel]. */
typedef struct {
    float weights[MOST_TAPS * MOST_TAPS * DIRECT_CHUNK * WIDEST_PANEL * VL], inputs[POSITIONS * DIRECT_CHUNK];
    int32_t offsets[MOST_TAPS * MOST_TAPS * DIRECT_CHUNK];
} direct_memory;

/* Scratch holds row pointers, whether each tile is uneven, a pixel of zeros, the input channels' gains, inputs
 * [position][tile][channel] with one more position that marks the channels in use, sums [position][tile][column], lists
 * of terms and a direct_memory. */
typedef struct {
    int64_t channels, tile_pitch, input_pitch, sum_pitch;
    int64_t uneven, zeros, gains, inputs, sums, lists, direct, end;
} areas;

/* The outputs along a tile's side. */
CL_INLINE int tile_size(const cl_layer *layer) { return (int)(layer->points - layer->y.kernel + 1); }

static int64_t tiles_along(const cl_axis *axis, int size) {
    return cl_ceil_div(axis->steps, size * axis->dilation) * axis->dilation;
}

static areas areas_of(const cl_layer *layer, int64_t tiles) {
    areas a = {.channels = layer->inputs / layer->groups};
    a.tile_pitch = cl_round_up(a.channels, VL);
    a.input_pitch = cl_odd_lines(tiles * a.tile_pitch);
    a.sum_pitch = cl_odd_lines(tiles * WIDEST_PANEL * VL);
    a.uneven = 2 * tiles;
    a.zeros = cl_round_up(a.uneven + tiles, CL_LINE);
    a.gains = a.zeros + cl_round_up(a.channels, CL_LINE);
    a.inputs = a.gains + cl_round_up(a.channels, CL_LINE);
    a.sums = a.inputs + (layer->points * layer->points + 1) * a.input_pitch;
    a.lists = a.sums + layer->points * layer->points * a.sum_pitch;
    a.direct = a.lists + cl_round_up(term_list_floats(tiles, a.channels), CL_LINE);
    a.end = a.direct + (int64_t)(sizeof(direct_memory) / sizeof(float));
    return a;
}

/* After the panels, the packed weights hold each part's largest weight for each input channel. */
static int64_t largest_weights_at(const cl_layer *layer, int64_t part) {
    int64_t panels = layer->points * layer->points * layer->inputs * cl_round_up(layer->outputs / layer->groups, VL);
    return panels + part * (layer->inputs / layer->groups);
}

static cl_layout layout(const cl_layer *layer) {
    int64_t parts = layer->groups * panel_count(layer->outputs / layer->groups);
    int64_t weights = largest_weights_at(layer, parts);
    return (cl_layout){
        .units_per_slab = tiles_along(&layer->x, tile_size(layer)) * layer->y.dilation,
        .parts = parts,
        .scratch_floats = areas_of(layer, layer->block).end,
        .weight_floats = weights,
        .unit_cost = 1 + weights / (4 * VL),
    };
}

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

/* Each channel's largest weight, from kernels [channel][tap][column]. */
CL_INLINE void find_largest(const float *kernels, int64_t count, int width, float *largest, int taps) {
    for (int64_t c = 0; c < count; c++) {
        vf found[MOST_TAPS];
        CL_UNROLL for (int x = 0; x < taps; x++) found[x] = v_zero();
        for (int v = 0; v < width; v += VL, kernels += taps * taps * VL)
            CL_UNROLL for (int i = 0; i < taps * taps; i++)
                found[i % taps] = v_max(found[i % taps], v_abs(v_load(kernels + i * VL)));
        CL_UNROLL for (int x = 1; x < taps; x++) found[0] = v_max(found[0], found[x]);
        largest[c] = v_largest(found[0]);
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
    float *largest = packed + largest_weights_at(layer, part);
    packed += (group * cl_round_up(columns, VL) + panel.first) * points * points * channels;
    for (int64_t c = 0; c < channels; c += CHUNK) {
        int64_t count = cl_min(CHUNK, channels - c), first = group * columns + panel.first;
        for (int v = 0; v < panel.width; v += VL)
            spoilt = v_add(spoilt, read_weights(weights, first + v, panel.columns - v, c * taps * taps,
                                                count * taps * taps, kernels + v, panel.width));
        CL_UNROLL for (int known = 3; known <= MOST_TAPS; known++)
            if (taps == known) {
                transform_weights(matrix, kernels, count, panel.width, packed + c * panel.width,
                                  channels * panel.width, points, known);
                find_largest(kernels, count, panel.width, largest + c, known);
            }
    }
    return v_sum(spoilt) == 0;
}

/* Along one axis: a tile's first output, its turn in the period, and how many of its outputs exist. */
typedef struct {
    int64_t first, turn;
    int count;
} place;

typedef struct {
    int64_t image;
    place y, x;
} corner;

CL_INLINE place place_at(const cl_axis *axis, int size, int64_t first, int64_t turn) {
    int64_t left = axis->steps - first;
    return (place){first, turn, left >= size * axis->dilation ? size : (int)cl_ceil_div(left, axis->dilation)};
}

static place place_of(const cl_axis *axis, int size, int64_t tile) {
    int64_t turn = tile % axis->dilation;
    return place_at(axis, size, (tile - turn) * size + turn, turn);
}

static corner corner_of(const cl_layer *layer, int64_t tile) {
    int size = tile_size(layer);
    int64_t across = tiles_along(&layer->x, size), down = tiles_along(&layer->y, size);
    return (corner){tile / across / down, place_of(&layer->y, size, tile / across % down),
                    place_of(&layer->x, size, tile % across)};
}

/* Returns whether it started over. */
CL_INLINE int next_place(const cl_axis *axis, int size, place *at) {
    int64_t first = at->first + 1, turn = at->turn + 1;
    if (turn == axis->dilation) first += (size - 1) * turn, turn = 0;
    if (!turn && first >= axis->steps) first = 0;
    *at = place_at(axis, size, first, turn);
    return !first;
}

CL_INLINE void next_corner(const cl_layer *layer, corner *at) {
    int size = tile_size(layer);
    if (next_place(&layer->x, size, &at->x) && next_place(&layer->y, size, &at->y)) at->image++;
}

/* Points at a tile's input pixels from a channel on, or at zeros for those in the padding. */
CL_INLINE void find_pixels(const cl_layer *layer, const cl_work *work, const areas *a, corner at, int64_t channel,
                           const float **pixels, int points) {
    const float *zeros = work->scratch + a->zeros;
    for (int i = 0; i < points; i++) {
        int64_t y = at.y.first + i * layer->y.dilation - layer->y.before, x = at.x.first - layer->x.before;
        int inside = y >= 0 && y < layer->y.size;
        const float *row = inside ? cl_row(&work->input, at.image * layer->y.size + y) + channel : zeros;
        CL_UNROLL for (int j = 0; j < points; j++, x += layer->x.dilation)
            pixels[i * points + j] = inside && x >= 0 && x < layer->x.size ? row + x * work->input.pitch : zeros;
    }
}

/* A channel's gain is the square of its largest weight, as a share of the group's largest. */
static void find_gains(const cl_layer *layer, int64_t group, int64_t channels, float *gains) {
    int64_t panels = panel_count(layer->outputs / layer->groups);
    const float *largest = layer->weights + largest_weights_at(layer, group * panels);
    vf top = v_set(FLT_MIN);
    for (int64_t c = 0; c < channels; c += VL) {
        vf gain = v_zero();
        for (int64_t i = 0; i < panels; i++) gain = v_max(gain, v_load_some(largest + i * channels + c, channels - c));
        v_store(gains + c, gain);
        top = v_max(top, gain);
    }
    vf scale = v_set(1 / v_largest(top));
    for (int64_t c = 0; c < channels; c += VL) {
        vf share = v_mul(v_load(gains + c), scale);
        v_store(gains + c, v_mul(share, share));
    }
}

CL_INLINE float pixel_energy(const float *pixel, const float *gains, int64_t channels) {
    vf sum = v_zero();
    for (int64_t c = 0; c < channels; c += VL) {
        vf item = v_load_some(pixel + c, channels - c);
        sum = v_fma(v_mul(item, item), v_load(gains + c), sum);
    }
    return v_sum(sum);
}

/* Whether some output's window is too quiet for the tile's transformed energy. A window counts without its last row
 * and column, whose weights may be padding. One of zeros has no scale of its own, and counts as ones. */
static int has_quiet_window(const cl_layer *layer, const float *const *pixels, const float *gains, int64_t channels,
                            float energy, int height, int width) {
    int points = (int)layer->points, side = (int)layer->y.kernel - 1;
    float energies[POSITIONS + MOST_POINTS] = {0}, of_ones = 0;
    for (int64_t c = 0; c < channels; c += VL) of_ones += v_sum(v_load(gains + c));
    for (int first = 0; first < (height + side - 1) * points; first += VL) {
        vf sums[VL];
        CL_UNROLL for (int i = 0; i < VL; i++) sums[i] = v_zero();
        for (int64_t c = 0; c < channels; c += VL)
            CL_UNROLL for (int i = 0; i < VL; i++) {
                vf item = v_load_some(pixels[cl_min(first + i, points * points - 1)] + c, channels - c);
                sums[i] = v_fma(v_mul(item, item), v_load(gains + c), sums[i]);
            }
        v_store(energies + first, v_sums(sums));
    }
    for (int y = 0; y < height; y++) {
        float columns[MOST_POINTS] = {0};
        for (int i = 0; i < side; i++)
            for (int x = 0; x < MOST_POINTS; x++) columns[x] += energies[(y + i) * points + x];
        for (int x = 0; x < width; x++) {
            float own = 0;
            for (int j = 0; j < side; j++) own += columns[x + j];
            if (!is_tolerable(energy, own == 0 ? of_ones : own, points)) return 1;
        }
    }
    return 0;
}

/* A few channels of one pixel in each window nearly always show that none is too quiet. */
CL_INLINE int is_uneven(const cl_layer *layer, const float *const *pixels, const float *gains, int64_t channels,
                        float energy, corner at, int points) {
    int height = at.y.count, width = at.x.count, side = (int)layer->y.kernel - 1;
    if (!height || !width) return 0;
    for (int y = side - 1; y < height + side - 1; y += side)
        for (int x = side - 1; x < width + side - 1; x += side) {
            const float *pixel = pixels[y * points + x];
            if (!is_tolerable(energy, pixel_energy(pixel, gains, cl_min(channels, VL)), points) &&
                !is_tolerable(energy, pixel_energy(pixel, gains, channels), points))
                return has_quiet_window(layer, pixels, gains, channels, energy, height, width);
        }
    return 0;
}

/* Returns how many of the tiles are uneven. */
CL_INLINE int64_t transform_inputs(const cl_layer *layer, const cl_work *work, const areas *a, int64_t group,
                                   corner at, int64_t count, int points) {
    const float *pixels[POSITIONS], *gains = work->scratch + a->gains;
    int64_t channels = a->channels, whole = channels / VL * VL, pitch = a->input_pitch, found = 0;
    for (int64_t tile = 0; tile < count; tile++, next_corner(layer, &at)) {
        find_pixels(layer, work, a, at, group * channels, pixels, points);
        float *to = work->scratch + a->inputs + tile * a->tile_pitch;
        vf energy = v_zero();
        for (int64_t c = 0; c < channels; c += VL) {
            vf any = c < whole ? input_vector(pixels, c, VL, to + c, pitch, points)
                               : input_vector(pixels, c, (int)(channels - c), to + c, pitch, points);
            v_store(to + c + points * points * pitch, any);
            energy = v_fma(transformed_energy(to + c, pitch, points), v_load(gains + c), energy);
        }
        int uneven = is_uneven(layer, pixels, gains, channels, v_sum(energy), at, points);
        work->scratch[a->uneven + tile] = (float)uneven;
        found += uneven;
    }
    return found;
}

/* One output row of a tile, through the residual and the activation. */
CL_INLINE void finish_row(const cl_work *work, const cl_activation *activation, vf *out, float *to, int64_t row,
                          place along, int64_t dilation, int64_t channel, int64_t present, int size) {
    int width = along.count;
    if (work->residual.data) {
        const float *residual = cl_row(&work->residual, row) + along.first * work->residual.pitch + channel;
        CL_UNROLL for (int x = 0; x < size; x++)
            if (x < width) out[x] = v_add(out[x], v_load_some(residual + x * dilation * work->residual.pitch, present));
    }
    v_activate(out, size, 1, activation, channel);
    if (activation->kind >= CL_FIRST_CURVE) {
        float items[MOST_POINTS * VL];
        CL_UNROLL for (int x = 0; x < size; x++) v_store(items + x * VL, out[x]);
        apply_curve(activation->kind, items, 1, size * VL, size * VL);
        CL_UNROLL for (int x = 0; x < size; x++) out[x] = v_load(items + x * VL);
    }
    int64_t pitch = dilation * work->output.pitch;
    if (width == size && present >= VL) {
        CL_UNROLL for (int x = 0; x < size; x++) v_store(to + channel + x * pitch, out[x]);
    } else {
        CL_UNROLL for (int x = 0; x < size; x++) if (x < width) v_store_some(to + channel + x * pitch, out[x], present);
    }
}

/* Lists the weights of a chunk of channels, and returns their number. It leaves out those that are zero in the whole
 * panel: they may be padding, which an infinite input must not meet. */
static int64_t recover_weights(const cl_layer *layer, const float *transformed, int64_t channels, int width,
                               int64_t count, direct_memory *memory) {
    int points = (int)layer->points, taps = (int)layer->y.kernel;
    vf matrix[MOST_TAPS][MOST_POINTS], kernels[WIDEST_PANEL][MOST_TAPS * MOST_TAPS];
    int64_t depth = 0;
    recovery_matrix(points, taps, matrix);
    for (int c = 0; c < count; c++) {
        for (int v = 0; v < width; v += VL)
            recover_kernel(matrix, transformed + c * width + v, channels * width, points, taps, kernels[v / VL]);
        for (int i = 0; i < taps * taps; i++) {
            vf size = v_zero();
            for (int v = 0; v < width; v += VL) {
                v_store(memory->weights + depth * width + v, kernels[v / VL][i]);
                size = v_add(size, v_abs(kernels[v / VL][i]));
            }
            if (v_sum(size) != 0) memory->offsets[depth++] = (i / taps * points + i % taps) * DIRECT_CHUNK + c;
        }
    }
    return depth;
}

/* Replaces the uneven tiles' sums with their outputs, pixel i at position i. */
static void convolve_uneven(const cl_layer *layer, const cl_work *work, const areas *a, int64_t group, int width,
                            const float *transformed, corner first, int64_t tiles) {
    int points = (int)layer->points, size = tile_size(layer);
    direct_memory *memory = (direct_memory *)(work->scratch + a->direct);
    const float *windows[POSITIONS], *pixels[POSITIONS];
    for (int i = 0; i < size * size; i++) windows[i] = memory->inputs + (i / size * points + i % size) * DIRECT_CHUNK;
    cl_product product = {.rows = windows, .offsets = memory->offsets, .weights = memory->weights, .columns = width,
                          .activation = &no_activation, .output_pitch = a->sum_pitch, .residual_pitch = a->sum_pitch};
    for (int64_t c = 0; c < a->channels; c += DIRECT_CHUNK) {
        int64_t count = cl_min(DIRECT_CHUNK, a->channels - c);
        product.depth = recover_weights(layer, transformed + c * width, a->channels, width, count, memory);
        corner at = first;
        for (int64_t tile = 0; tile < tiles; tile++, next_corner(layer, &at)) {
            if (!work->scratch[a->uneven + tile]) continue;
            find_pixels(layer, work, a, at, group * a->channels + c, pixels, points);
            for (int i = 0; i < points * points; i++)
                for (int k = 0; k < count; k += VL)
                    v_store(memory->inputs + i * DIRECT_CHUNK + k, v_load_some(pixels[i] + k, count - k));
            product.output = work->scratch + a->sums + tile * width;
            product.residual = c ? product.output : NULL;
            multiply_panel(&product, size * size);
        }
    }
}

static void finish_uneven(const cl_layer *layer, const cl_work *work, const float *sums, int64_t sum_pitch,
                          cl_panel panel, corner at) {
    int size = tile_size(layer), width = at.x.count;
    for (int y = 0; y < at.y.count; y++) {
        int64_t row = at.image * layer->y.steps + at.y.first + y * layer->y.dilation;
        float *to = cl_row(&work->output, row) + at.x.first * work->output.pitch;
        for (int v = 0; v < panel.columns; v += VL) {
            vf out[MOST_POINTS], bias = v_bias(layer->bias, panel.first + v);
            for (int x = 0; x < MOST_POINTS; x++)
                out[x] = x < width ? v_add(v_load(sums + (y * size + x) * sum_pitch + v), bias) : bias;
            finish_row(work, &layer->activation, out, to, row, at.x, layer->x.dilation, panel.first + v,
                       panel.columns - v, MOST_POINTS);
        }
    }
}

CL_INLINE void transform_outputs(const cl_layer *layer, const cl_work *given, const areas *a, cl_panel panel,
                                 corner at, int64_t count, int points, int size) {
    const cl_activation activation = layer->activation; /* the stores cannot change copies */
    const cl_work own = *given, *work = &own;
    int64_t sum_pitch = a->sum_pitch, pitch = work->output.pitch, down = layer->y.dilation, along = layer->x.dilation;
    for (int64_t tile = 0; tile < count; tile++, next_corner(layer, &at)) {
        if (work->scratch[a->uneven + tile]) {
            finish_uneven(layer, given, work->scratch + a->sums + tile * panel.width, sum_pitch, panel, at);
            continue;
        }
        int height = at.x.count ? at.y.count : 0;
        int64_t top = at.image * layer->y.steps + at.y.first, to_next = along == 1 ? size : 1;
        float *rows[MOST_POINTS];
        for (int y = 0; y < height; y++) rows[y] = cl_row(&work->output, top + y * down) + at.x.first * pitch;
        if (!work->output.ring) /* the next tile's lines, which no hardware prefetcher foresees */
            for (int y = 0; y < height; y++)
                CL_UNROLL for (int x = 0; x < size; x++)
                    for (int v = 0; v < panel.columns; v += CL_LINE)
                        cl_prefetch(rows[y] + (to_next + x * along) * pitch + panel.first + v);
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
                finish_row(work, &activation, out, rows[y], top + y * down, at.x, along, channel, present, size);
            }
        }
    }
}

static int64_t inputs_of_block(const cl_layer *layer, const cl_work *work, const areas *a, int64_t group, corner at,
                               int64_t count) {
    find_gains(layer, group, a->channels, work->scratch + a->gains);
    if (layer->points == 4) return transform_inputs(layer, work, a, group, at, count, 4);
    if (layer->points == 5) return transform_inputs(layer, work, a, group, at, count, 5);
    if (layer->points == 6) return transform_inputs(layer, work, a, group, at, count, 6);
    if (layer->points == 7) return transform_inputs(layer, work, a, group, at, count, 7);
    return transform_inputs(layer, work, a, group, at, count, 8);
}

static void outputs_of_block(const cl_layer *layer, const cl_work *work, const areas *a, cl_panel panel, corner at,
                             int64_t count) {
#define FORM(POINTS, TILE)                                   \
    if (layer->points == POINTS && tile_size(layer) == TILE) \
        transform_outputs(layer, work, a, panel, at, count, POINTS, TILE);
    FORM(4, 2) FORM(5, 3) FORM(6, 2) FORM(6, 3) FORM(6, 4) FORM(7, 5) FORM(8, 4) FORM(8, 5) FORM(8, 6)
}

/* Of the channels in use, where enough aren't. The same lists serve every position. */
static cl_term_lists list_channels(const cl_layer *layer, const cl_work *work, const areas *a, cl_product product,
                                   int64_t count) {
#ifdef V_COMPRESSES
    int64_t columns = layer->outputs / layer->groups;
    product.shift = layer->points * layer->points * a->input_pitch;
    if (layer->skips_zeros) {
        cl_listing listing = listing_for(a->channels, columns);
        cl_term_lists lists = list_terms(&product, count, a->channels, listing, work->scratch + a->lists);
        if (lists.share + 1.0 / (double)a->channels < MOST_SKIPPING_COST) return lists;
    }
#endif
    return (void)layer, (void)work, (void)a, (void)product, (void)count, (cl_term_lists){NULL};
}

/* One panel's product at each position, whose weights lie one after another. */
static void multiply_positions(const cl_layer *layer, const cl_work *work, const areas *a, cl_product *product,
                               const cl_term_lists *lists, int64_t count) {
    enum { FETCH_FLOATS = 2048 /* the least distance to fetch ahead */ };
    int64_t matrix_floats = a->channels * product->columns, distance = cl_max(FETCH_FLOATS, matrix_floats);
    fetch_during(product, count, product->weights + distance, matrix_floats);
    for (int64_t position = 0; position < layer->points * layer->points; position++) {
        product->shift = position * a->input_pitch;
        product->output = work->scratch + a->sums + position * a->sum_pitch;
        if (!lists->items) multiply_panel(product, count);
#ifdef V_COMPRESSES
        else multiply_listed(product, lists, (cl_stretch){product->weights + distance, matrix_floats});
#endif
        product->weights += matrix_floats;
        product->ahead = product->ahead_end;
        product->ahead_end += (uintptr_t)matrix_floats * sizeof(float);
    }
}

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
        cl_term_lists lists = {NULL};
        for (int64_t part = work->first_part, uneven = 0; part < work->end_part; part++) {
            int64_t group = part / panels;
            if (part == work->first_part || part % panels == 0) {
                uneven = inputs_of_block(layer, work, &a, group, at, count);
                lists = list_channels(layer, work, &a, product, count);
            }
            cl_panel panel = panel_at(columns, part % panels);
            const float *weights =
                layer->weights + (group * cl_round_up(columns, VL) + panel.first) * positions * a.channels;
            product.weights = weights;
            product.output_pitch = product.columns = panel.width;
            if (uneven < count) multiply_positions(layer, work, &a, &product, &lists, count);
            if (uneven) convolve_uneven(layer, work, &a, group, panel.width, weights, at, count);
            panel.first += group * columns;
            outputs_of_block(layer, work, &a, panel, at, count);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_winograd) = {layout, run, pack};
