/* A filter gradient by Winograd's transforms, for square kernels with stride 1.
 *
 * A block of tiles of x and of dy is transformed once, by all threads. Then each piece of the filters takes one product
 * over the block for every position in a tile, and is transformed back at once, so that the products stay in cache.
 *
 * The transforms multiply every input of a tile by every error, so a huge one would spoil taps that it has no part in,
 * as when a no-data mark's errors are masked. A channel whose taps are too small for its products is summed directly.
 */
#include <string.h>

#include "correlation.h"
#include "pool.h"
#include "winograd_transforms.h"

enum { MOST_TILES = 128, PIECE = 48 /* input channels */, TILES_A_TASK = 8 };

/* The block's inputs are [vector of channels][position][tile][lane], and its errors [panel][position][tile][column]. */
typedef struct {
    const cl_correlation *shape;
    int points, taps, size;
    int64_t channels, across, down, slots;
    const float *x, *dy, *zeros;
    float *sums, *inputs, *errors;
    int64_t first, count; /* the block's tiles */
    float matrix[MOST_POINTS][MOST_POINTS];
} job;

static job job_of(const cl_correlation *shape) {
    job all = {.shape = shape, .points = (int)shape->points, .taps = (int)shape->y.kernel};
    all.size = all.points - all.taps + 1;
    all.channels = shape->rows / (all.taps * all.taps);
    all.across = cl_ceil_div(shape->x.steps, all.size), all.down = cl_ceil_div(shape->y.steps, all.size);
    all.slots = cl_odd_lines(cl_min(MOST_TILES, shape->batch * all.across * all.down) * VL) / VL;
    return all;
}

static int64_t lane_floats(const job *all) { return all->points * all->points * all->slots; }

int64_t tiles_floats(const cl_correlation *shape) {
    job all = job_of(shape);
    int64_t lanes = cl_round_up(all.channels, VL) + cl_round_up(shape->columns, VL);
    return lanes * (lane_floats(&all) + 1);
}

/* Points at the pixels of a square, or at zeros for those outside the image. */
CL_INLINE void find_square(const job *all, const float *image, int64_t height, int64_t width, int64_t pitch,
                           int64_t top, int64_t left, int side, const float **pixels) {
    for (int64_t y = top; y < top + side; y++)
        CL_UNROLL for (int j = 0; j < side; j++) {
            int inside = y >= 0 && y < height && left + j >= 0 && left + j < width;
            *pixels++ = inside ? image + (y * width + left + j) * pitch : all->zeros;
        }
}

CL_INLINE void error_vector(const float *const *pixels, int64_t c, int present, float *to, int64_t pitch, int points,
                            int size) {
    vf half[MOST_POINTS][MOST_POINTS], d[MOST_POINTS], t[MOST_POINTS];
    for (int y = 0; y < size; y++) {
        CL_UNROLL for (int x = 0; x < size; x++) d[x] = v_load_some(pixels[y * size + x] + c, present);
        transform_error(d, half[y], points, size);
    }
    for (int x = 0; x < points; x++) {
        CL_UNROLL for (int y = 0; y < size; y++) d[y] = half[y][x];
        transform_error(d, t, points, size);
        CL_UNROLL for (int y = 0; y < points; y++) v_store(to + (y * points + x) * pitch, t[y]);
    }
}

CL_INLINE void find_tile(const job *all, int64_t tile, const float **inputs, const float **errors, int points,
                         int size) {
    const cl_axis *ay = &all->shape->y, *ax = &all->shape->x;
    int64_t channels = all->shape->groups * all->channels, columns = all->shape->groups * all->shape->columns;
    int64_t image = tile / all->across / all->down;
    int64_t top = tile / all->across % all->down * size, left = tile % all->across * size;
    find_square(all, all->x + image * ay->size * ax->size * channels, ay->size, ax->size, channels, top - ay->before,
                left - ax->before, points, inputs);
    find_square(all, all->dy + image * ay->steps * ax->steps * columns, ay->steps, ax->steps, columns, top, left, size,
                errors);
}

/* A few tiles, a vector of channels at a time, so that each position's stores fill whole cache lines. */
CL_INLINE void transform_tiles(const job *all, int64_t begin, int64_t count, int points, int size) {
    const float *inputs[TILES_A_TASK][POSITIONS], *errors[TILES_A_TASK][POSITIONS];
    int64_t channels = all->channels, columns = all->shape->columns;
    for (int64_t i = 0; i < count; i++) find_tile(all, all->first + begin + i, inputs[i], errors[i], points, size);
    for (int64_t c = 0; c < channels; c += VL)
        for (int64_t i = 0; i < count; i++)
            input_vector(inputs[i], c, (int)cl_min(VL, channels - c),
                         all->inputs + c * lane_floats(all) + (begin + i) * VL, all->slots * VL, points);
    for (int64_t index = 0; index < panel_count(columns); index++) {
        cl_panel panel = panel_at(columns, index);
        float *to = all->errors + panel.first * lane_floats(all) + begin * panel.width;
        for (int64_t i = 0; i < count; i++, to += panel.width)
            for (int v = 0; v < panel.width; v += VL)
                error_vector(errors[i], panel.first + v, (int)cl_min(VL, panel.columns - v), to + v,
                             all->slots * panel.width, points, size);
    }
}

typedef vf panel_taps[WIDEST_PANEL][MOST_TAPS * MOST_TAPS];

/* Takes a vector of one channel's products back to its taps. */
CL_INLINE void find_taps(const job *all, const float *products, int64_t pitch, vf *found, int points, int taps) {
    vf half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], result[MOST_POINTS];
    for (int y = 0; y < points; y++) {
        CL_UNROLL for (int x = 0; x < points; x++) line[x] = v_load(products + (y * points + x) * pitch);
        transform_to_taps(all->matrix, line, half[y], points, taps);
    }
    CL_UNROLL for (int x = 0; x < taps; x++) {
        CL_UNROLL for (int y = 0; y < points; y++) line[y] = half[y][x];
        transform_to_taps(all->matrix, line, result, points, taps);
        CL_UNROLL for (int y = 0; y < taps; y++) found[y * taps + x] = result[y];
    }
}

static int has_quiet_tap(panel_taps found, int vectors, float energy, int points, int taps) {
    for (int i = 0; i < taps * taps; i++) {
        vf own = v_zero();
        for (int v = 0; v < vectors; v++) own = v_fma(found[v][i], found[v][i], own);
        if (!is_tolerable(energy, v_sum(own), points)) return 1;
    }
    return 0;
}

/* One channel's taps over the block, directly. A channel that is nearly all zeros often comes here, and skips them
 * if all else is finite. */
static void sum_taps(const job *all, int64_t channel, cl_panel panel, int finite, panel_taps found) {
    int points = all->points, taps = all->taps, size = all->size;
    const float *inputs[POSITIONS], *errors[POSITIONS];
    memset(found, 0, sizeof(panel_taps));
    for (int64_t tile = all->first; tile < all->first + all->count; tile++) {
        find_tile(all, tile, inputs, errors, points, size);
        for (int y = 0; y < points; y++)
            for (int x = 0; x < points; x++) {
                float item = inputs[y * points + x][channel];
                if (finite && item == 0) continue;
                for (int64_t i = cl_max(0, y - size + 1); i < cl_min(taps, y + 1); i++)
                    for (int64_t j = cl_max(0, x - size + 1); j < cl_min(taps, x + 1); j++) {
                        const float *error = errors[(y - i) * size + x - j];
                        for (int v = 0; v < panel.columns && error != all->zeros; v += VL) {
                            vf *sum = &found[v / VL][i * taps + j];
                            *sum = v_fma(v_set(item), v_load_some(error + panel.first + v, panel.columns - v), *sum);
                        }
                    }
            }
    }
}

CL_INLINE void store_taps(const vf *found, float *to, int64_t pitch, int adds, int taps) {
    CL_UNROLL for (int i = 0; i < taps * taps; i++, to += pitch)
        v_store(to, adds ? v_add(v_load(to), found[i]) : found[i]);
}

CL_INLINE float least_energy(const vf *found, int taps) {
    vf least = v_abs(found[0]);
    CL_UNROLL for (int i = 1; i < taps * taps; i++) least = v_min(least, v_abs(found[i]));
    return v_sum(v_mul(least, least));
}

/* Adds one channel's taps to the earlier blocks'. The first vector nearly always shows that none is too quiet. */
CL_INLINE void add_taps(const job *all, const float *products, int64_t pitch, int64_t channel, cl_panel panel,
                        int points, int taps) {
    const cl_correlation *shape = all->shape;
    float *to = panel_sums(shape, all->sums, 0, panel) + channel * shape->channel_step * panel.width;
    int64_t tap_pitch = shape->tap_step * panel.width;
    int vectors = panel.width / VL, adds = all->first > 0, v;
    vf energies = v_zero();
    for (v = 0; v < vectors; v++) energies = v_add(energies, transformed_energy(products + v * VL, pitch, points));
    float energy = v_sum(energies);
    for (v = 0; v < vectors; v++) {
        vf results[MOST_TAPS * MOST_TAPS];
        find_taps(all, products + v * VL, pitch, results, points, taps);
        if (v == 0 && !is_tolerable(energy, least_energy(results, taps), points)) break;
        store_taps(results, to + v * VL, tap_pitch, adds, taps);
    }
    if (v) return;
    panel_taps found;
    for (v = 0; v < vectors; v++) find_taps(all, products + v * VL, pitch, found[v], points, taps);
    if (has_quiet_tap(found, vectors, energy, points, taps)) sum_taps(all, channel, panel, energy < INFINITY, found);
    for (v = 0; v < vectors; v++) store_taps(found[v], to + v * VL, tap_pitch, adds, taps);
}

#define FORMS(X) X(4, 2) X(6, 2) X(6, 4) X(8, 4)

static int transform_task(void *context, int64_t task) {
    const job *all = context;
    int64_t begin = task * TILES_A_TASK, count = cl_min(TILES_A_TASK, all->count - begin);
#define TRANSFORM(POINTS, SIZE) \
    if (all->points == POINTS && all->size == SIZE) transform_tiles(all, begin, count, POINTS, SIZE);
    FORMS(TRANSFORM)
    return 0;
}

static int multiply_task(void *context, int64_t task) {
    const job *all = context;
    const cl_correlation *shape = all->shape;
    int64_t panels = panel_count(shape->columns), positions = all->points * all->points;
    cl_panel panel = panel_at(shape->columns, task % panels);
    int64_t first = task / panels * PIECE, count = cl_min(PIECE, all->channels - first);
    int64_t pitch = cl_odd_lines(count * panel.width), matrix_floats = all->slots * panel.width;
    float *products = cl_scratch((size_t)(positions * pitch) * sizeof(float));
    if (!products || cl_interrupted(positions * count * all->count / 2)) return 1;
    const float *rows[PIECE];
    int32_t offsets[MOST_TILES];
    for (int64_t i = 0, c = first; i < count; i++, c++) rows[i] = all->inputs + c / VL * VL * lane_floats(all) + c % VL;
    for (int k = 0; k < all->count; k++) offsets[k] = k * VL;
    cl_product product = {.rows = rows, .offsets = offsets, .depth = all->count, .columns = panel.width,
                          .weights = all->errors + panel.first * lane_floats(all), .activation = &no_activation,
                          .output_pitch = panel.width};
    for (int64_t position = 0; position < positions; position++, product.weights += matrix_floats) {
        product.shift = position * all->slots * VL;
        product.output = products + position * pitch;
        fetch_during(&product, count, product.weights + matrix_floats, matrix_floats);
        multiply_panel(&product, count);
    }
    for (int64_t i = 0; i < count; i++) {
#define ADD_TAPS(POINTS, SIZE)                      \
    if (all->points == POINTS && all->size == SIZE) \
        add_taps(all, products + i * panel.width, pitch, first + i, panel, POINTS, POINTS - SIZE + 1);
        FORMS(ADD_TAPS)
    }
    return 0;
}

int correlate_tiles(const cl_correlation *shape, const float *x, const float *dy, float *sums) {
    job all = job_of(shape);
    int64_t input_lanes = cl_round_up(all.channels, VL), error_lanes = cl_round_up(shape->columns, VL);
    all.inputs = sums + share_floats(shape);
    all.errors = all.inputs + input_lanes * lane_floats(&all);
    float *zeros = all.errors + error_lanes * lane_floats(&all);
    for (int64_t i = 0; i < input_lanes + error_lanes; i++) zeros[i] = 0;
    all.zeros = zeros;
    weight_matrix(all.points, all.taps, all.matrix);
    int64_t tiles = shape->batch * all.across * all.down;
    int64_t pieces = cl_ceil_div(all.channels, PIECE) * panel_count(shape->columns);
    for (int64_t group = 0; group < shape->groups; group++) {
        all.x = x + group * all.channels, all.dy = dy + group * shape->columns;
        all.sums = sums + group * error_lanes * shape->rows;
        for (all.first = 0; all.first < tiles; all.first += all.count) {
            all.count = cl_ceil_div(tiles - all.first, cl_ceil_div(tiles - all.first, MOST_TILES));
            cl_parallel(cl_ceil_div(all.count, TILES_A_TASK), transform_task, &all);
            if (cl_interruptible(pieces, multiply_task, &all)) return 1;
        }
    }
    return 0;
}
