/* Winograd's 3 x 3 convolution on 8-bit integers, for 4 x 4 outputs at a time. The sums are the direct one's. A larger
 * kernel is cut into segments of 3 x 3, whose shifted inputs count as further channels.
 *
 * All three transforms have whole coefficients. The input's points fit in int16s, and so must the weights', which are
 * packed as for a direct 6 x 6 convolution on pairs. The rest wraps, and gives 576 times the sum modulo 2^32. That
 * is enough for a sum below 2^25. `inputs` counts the pairs of one group's segments, and `word_items` only tells what
 * the CPU has.
 */
#include "integer.h"

enum { TILE = 4, SIDE = 6, POINTS = SIDE * SIDE, LARGEST_BLOCK = 24 };
enum { INVERSE_OF_NINE = 0x38E38E39 }; /* modulo 2^32 */

static int64_t tile_words(const cl_layer *layer) { return cl_round_up(layer->inputs + (layer->x.kernel > 3) * VL, VL); }
static int64_t columns_of(const cl_layer *layer) { return layer->outputs / layer->groups; }

/* Between points. The odd line keeps them in different sets of the cache. */
static int64_t odd_lines(int64_t words) { return cl_round_up(words, 2 * CL_LINE) + CL_LINE; }
static int64_t input_pitch(const cl_layer *layer) { return odd_lines(layer->block * tile_words(layer)); }
static int64_t sums_pitch(const cl_layer *layer) { return odd_lines(layer->block * WIDTH); }

static cl_layout layout(const cl_layer *layer) {
    int64_t weights = POINTS * layer->inputs * layer->groups * cl_round_up(columns_of(layer), VL);
    return (cl_layout){
        .units_per_slab = cl_ceil_div(layer->x.steps, TILE),
        .parts = layer->groups * panel_count(columns_of(layer)),
        .scratch_floats = POINTS * (input_pitch(layer) + sums_pitch(layer)),
        .weight_floats = weights,
        .unit_cost = 1 + weights / (5 * VL),
    };
}

/* A tile's first output. */
typedef struct {
    int64_t image, y, x;
} corner;

static corner corner_of(const cl_layer *layer, int64_t tile) {
    int64_t across = cl_ceil_div(layer->x.steps, TILE), down = cl_ceil_div(layer->y.steps, TILE), slab = tile / across;
    return (corner){slab / down, slab % down * TILE, tile % across * TILE};
}

CL_INLINE void to_points(const vi d[SIDE], vi points[SIDE]) {
    vi even = vi_sub_shorts(d[4], vi_scale_shorts(d[2], 4)), odd = vi_sub_shorts(d[3], vi_scale_shorts(d[1], 4));
    vi wide_even = vi_sub_shorts(d[4], d[2]), wide_odd = vi_scale_shorts(vi_sub_shorts(d[3], d[1]), 2);
    points[0] = vi_add_shorts(vi_scale_shorts(vi_sub_shorts(d[0], d[2]), 4), wide_even);
    points[1] = vi_add_shorts(even, odd), points[2] = vi_sub_shorts(even, odd);
    points[3] = vi_add_shorts(wide_even, wide_odd), points[4] = vi_sub_shorts(wide_even, wide_odd);
    points[5] = vi_sub_shorts(vi_sub_shorts(d[5], d[3]), vi_scale_shorts(wide_odd, 2));
}

CL_INLINE void from_points(const vi m[SIDE], vi y[TILE]) {
    vi even = vi_add(m[1], m[2]), odd = vi_sub(m[1], m[2]);
    vi wide_even = vi_add(m[3], m[4]), wide_odd = vi_sub(m[3], m[4]);
    wide_odd = vi_add(wide_odd, wide_odd);
    y[0] = vi_add(vi_add(m[0], even), wide_even);
    y[1] = vi_add(odd, wide_odd);
    y[2] = vi_add(even, vi_mul(wide_even, vi_set(4)));
    y[3] = vi_add(odd, vi_mul(vi_add(wide_odd, m[5]), vi_set(4)));
}

/* Up to `count` channels from c on. A pixel that is NULL is padding. */
CL_INLINE void transform_channels(const uint8_t *const pixels[POINTS], int64_t c, int64_t count, vi flip, vi zero,
                                  float *to, int64_t pitch) {
    vi columns[SIDE][SIDE], line[SIDE], points[SIDE];
    for (int x = 0; x < SIDE; x++) {
        CL_UNROLL for (int y = 0; y < SIDE; y++) {
            const uint8_t *from = pixels[y * SIDE + x];
            vi last;
            line[y] = vi_set(0);
            if (!from) continue;
            from += c;
            if (count < 2 * VL) last = vi_load_some(from, count), from = (const uint8_t *)&last;
            line[y] = vi_sub_shorts(vi_xor(vi_load_bytes_as_shorts(from), flip), zero);
        }
        to_points(line, columns[x]);
    }
    for (int y = 0; y < SIDE; y++) {
        CL_UNROLL for (int x = 0; x < SIDE; x++) line[x] = columns[x][y];
        to_points(line, points);
        CL_UNROLL for (int x = 0; x < SIDE; x++, to += pitch) vi_store(to, points[x]);
    }
}

static void transform_segment(const cl_layer *layer, const cl_image *input, int64_t group, corner at, float *to) {
    const uint8_t *pixels[POINTS];
    int64_t c = 0, channels = layer->channels / layer->groups, pitch = input_pitch(layer);
    for (int i = 0; i < SIDE; i++)
        CL_UNROLL for (int k = 0; k < SIDE; k++) {
            int64_t y = at.y + i - layer->y.before, x = at.x + k - layer->x.before;
            int inside = y >= 0 && y < layer->y.size && x >= 0 && x < layer->x.size;
            pixels[i * SIDE + k] =
                inside ? byte_row(input, at.image * layer->y.size + y) + x * input->pitch + group * channels : NULL;
        }
    vi flip = vi_set(flip_of(&layer->input) * 0x10001), zero = vi_set(layer->input.zero * 0x10001);
    for (; c + 2 * VL <= channels; c += 2 * VL) transform_channels(pixels, c, 2 * VL, flip, zero, to + c / 2, pitch);
    if (c < channels) transform_channels(pixels, c, channels - c, flip, zero, to + c / 2, pitch);
}

static void transform_input(const cl_layer *layer, const cl_image *input, int64_t group, corner at, float *to) {
    for (int64_t y = 0; y < layer->y.kernel; y += 3)
        for (int64_t x = 0; x < layer->x.kernel; x += 3, to += cl_ceil_div(layer->channels / layer->groups, 2))
            transform_segment(layer, input, group, (corner){at.image, at.y + y, at.x + x}, to);
}

static void finish_tile(const job *j, const cl_layer *layer, corner at, const int32_t *points) {
    vi sums[TILE][TILE][WIDEST_PANEL], columns[SIDE][TILE], line[SIDE], results[TILE];
    int64_t pitch = sums_pitch(layer);
    for (int v = 0; v * VL < j->product.columns; v++) {
        CL_UNROLL for (int x = 0; x < SIDE; x++) {
            CL_UNROLL for (int y = 0; y < SIDE; y++) line[y] = vi_load(points + (y * SIDE + x) * pitch + v * VL);
            from_points(line, columns[x]);
        }
        CL_UNROLL for (int y = 0; y < TILE; y++) {
            CL_UNROLL for (int x = 0; x < SIDE; x++) line[x] = columns[x][y];
            from_points(line, results);
            CL_UNROLL for (int x = 0; x < TILE; x++)
                sums[y][x][v] = vi_shift_right(vi_mul(results[x], vi_set(INVERSE_OF_NINE)), 6);
        }
    }
    int64_t first = (at.image * layer->y.steps + at.y) * layer->x.steps + at.x;
    for (int y = 0; y < cl_min(TILE, layer->y.steps - at.y); y++)
        j->finish(j, (const int32_t *)sums[y], first + y * layer->x.steps, (int)cl_min(TILE, layer->x.steps - at.x));
}

static void run(const cl_layer *layer, const cl_work *work) {
    const float *rows[LARGEST_BLOCK];
    corner corners[LARGEST_BLOCK];
    int64_t words = layer->inputs, pitch = input_pitch(layer), columns = columns_of(layer);
    int64_t panels = panel_count(columns);
    int32_t *sums = (int32_t *)(work->scratch + POINTS * pitch);
    int fetches = POINTS * words * layer->outputs > 1 << 17;
    job j = {.product = {.rows = rows, .offsets = layer->table, .depth = words, .activation = &layer->activation}};
    float step = plan_finish(&j, layer, work);
    for (int64_t tile = work->begin, count; tile < work->end; tile += count) {
        count = next_block(work->end - tile, layer->block);
        for (int64_t i = 0; i < count; i++) corners[i] = corner_of(layer, tile + i);
        for (int64_t part = work->first_part; part < work->end_part; part++) {
            int64_t group = part / panels;
            for (int64_t i = 0; i < count && (part == work->first_part || part % panels == 0); i++)
                transform_input(layer, &work->input, group, corners[i], work->scratch + i * tile_words(layer));
            cl_panel panel = panel_at(columns, part % panels);
            int64_t size = panel.width * words;
            j.product.columns = panel.columns;
            j.product.weights = layer->weights + (group * cl_round_up(columns, VL) + panel.first) * POINTS * words;
            aim(&j, layer, work, 0, group * columns + panel.first, step);
            for (int point = 0; point < POINTS; point++, j.product.weights += size) {
                for (int64_t i = 0; i < count; i++) rows[i] = work->scratch + point * pitch + i * tile_words(layer);
                j.kept = sums + point * sums_pitch(layer);
                if (fetches || tile == work->begin) fetch_during(&j.product, count, j.product.weights + size, size);
                multiply_words(&j, count, layer->word_items == 4 ? FUSED_PAIRS : PAIRS);
            }
            for (int64_t i = 0; i < count; i++) finish_tile(&j, layer, corners[i], sums + i * WIDTH);
        }
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_integer_winograd) = {layout, run, NULL};
