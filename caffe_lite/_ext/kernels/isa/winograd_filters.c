/* A filter gradient by Winograd's transforms, for square kernels with stride 1.
 *
 * A block of tiles of x and of dy is transformed once, by all threads. Then each piece of the filters takes one product
 * over the block for every position in a tile, and is transformed back at once, so that the products stay in cache.
 */
#include "correlation.h"
#include "pool.h"
#include "winograd_transforms.h"

enum { MOST_TILES = 128, PIECE = 48 /* input channels */, TILES_A_TASK = 8, POSITIONS = MOST_POINTS * MOST_POINTS };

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

/* A few tiles, a vector of channels at a time, so that each position's stores fill whole cache lines. */
CL_INLINE void transform_tiles(const job *all, int64_t begin, int64_t count, int points, int size) {
    const cl_axis *ay = &all->shape->y, *ax = &all->shape->x;
    const float *inputs[TILES_A_TASK][POSITIONS], *errors[TILES_A_TASK][POSITIONS];
    int64_t channels = all->channels, columns = all->shape->columns, groups = all->shape->groups;
    for (int64_t i = 0, tile = all->first + begin; i < count; i++, tile++) {
        int64_t image = tile / all->across / all->down;
        int64_t top = tile / all->across % all->down * size, left = tile % all->across * size;
        find_square(all, all->x + image * ay->size * ax->size * groups * channels, ay->size, ax->size,
                    groups * channels, top - ay->before, left - ax->before, points, inputs[i]);
        find_square(all, all->dy + image * ay->steps * ax->steps * groups * columns, ay->steps, ax->steps,
                    groups * columns, top, left, size, errors[i]);
    }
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

/* Takes one channel's products back to its taps, and adds them to the earlier blocks'. */
CL_INLINE void add_taps(const job *all, const float *products, int64_t pitch, float *to, int64_t tap_pitch, int points,
                        int taps) {
    vf half[MOST_POINTS][MOST_POINTS], line[MOST_POINTS], result[MOST_POINTS];
    for (int y = 0; y < points; y++) {
        CL_UNROLL for (int x = 0; x < points; x++) line[x] = v_load(products + (y * points + x) * pitch);
        transform_to_taps(all->matrix, line, half[y], points, taps);
    }
    for (int x = 0; x < taps; x++) {
        CL_UNROLL for (int y = 0; y < points; y++) line[y] = half[y][x];
        transform_to_taps(all->matrix, line, result, points, taps);
        CL_UNROLL for (int y = 0; y < taps; y++) {
            float *sum = to + (y * taps + x) * tap_pitch;
            v_store(sum, all->first ? v_add(v_load(sum), result[y]) : result[y]);
        }
    }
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
    for (int64_t i = 0; i < count; i++)
        for (int v = 0; v < panel.width; v += VL) {
            const float *from = products + i * panel.width + v;
            float *to = panel_sums(shape, all->sums, 0, panel) + (first + i) * shape->channel_step * panel.width + v;
#define ADD_TAPS(POINTS, SIZE)                     \
    if (all->points == POINTS && all->size == SIZE) \
        add_taps(all, from, pitch, to, shape->tap_step * panel.width, POINTS, POINTS - SIZE + 1);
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
