/* Convolution and matrix products on 8-bit integers, with exact sums.
 *
 * It is the direct convolution on 32-bit words instead of floats. A word holds `word_items` channels: four bytes where
 * the CPU can multiply those exactly, and else two int16s. So `inputs` counts the words of a pixel.
 */
#include "integer.h"

#include "curves.h"
#include "direct.h"
#include "simd/activation.h"

static int64_t panel_words(const cl_layer *layer) {
    return layer->groups * cl_round_up(layer->outputs / layer->groups, VL) * depth_of(layer);
}

/* After the panels, the packed weights hold one of a vector's width with a 1 for each channel, to sum the windows. */
static cl_layout layout(const cl_layer *layer) {
    return (cl_layout){
        .units_per_slab = layer->x.steps,
        .parts = layer->groups * panel_count(layer->outputs / layer->groups),
        .scratch_floats = pointer_floats(layer) + staged_floats(layer) + cl_round_up(layer->block, CL_LINE) +
                          (layer->narrow ? depth_of(layer) * WIDTH : 0),
        .weight_floats = panel_words(layer) + depth_of(layer) * VL,
        .unit_cost = 1 + panel_words(layer) / (6 * VL),
    };
}

static void pack_ones(const cl_layer *layer, float *to) {
    int64_t words = layer->inputs / layer->groups, channels = layer->channels / layer->groups;
    for (int64_t k = 0; k < depth_of(layer); k++) {
        int64_t left = channels - k % words * layer->word_items;
        uint8_t quad[4] = {1, left > 1, left > 2, left > 3};
        int16_t pair[2] = {1, left > 1};
        for (int i = 0; i < VL; i++) memcpy(to++, layer->word_items == 4 ? (void *)quad : pair, 4);
    }
}

/* The weights come as words. A panel is [tap][word][output channel]. */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    int64_t columns = layer->outputs / layer->groups, words = layer->inputs / layer->groups;
    int64_t taps = layer->y.kernel * layer->x.kernel, group = part / panel_count(columns);
    cl_panel panel = panel_at(columns, part % panel_count(columns));
    const int64_t *outputs = weights->outputs + group * columns + panel.first;
    if (part == 0) pack_ones(layer, packed + panel_words(layer));
    packed += (group * cl_round_up(columns, VL) + panel.first) * words * taps;
    memset(packed, 0, (size_t)(panel.width * words * taps) * 4);
    for (int64_t word = 0; word < words; word++)
        for (int64_t tap = 0; tap < taps; tap++) {
            const float *from = weights->data + weights->inputs[word * taps + tap];
            float *to = packed + (tap * words + word) * panel.width;
            for (int n = 0; n < panel.columns; n++) memcpy(to + n, from + outputs[n], 4);
        }
    return 1;
}

/* Each run of `count` bytes goes to whole words. */
static void stage_runs(const cl_layer *layer, const uint8_t *from, int64_t runs, int64_t count, float *to) {
    int64_t words = cl_ceil_div(count, layer->word_items);
    uint8_t flip = (uint8_t)staging_flip(layer);
    vi flips = vi_set_bytes(flip);
    if (count % layer->word_items == 0) count *= runs, runs = 1;
    if (layer->word_items == 4 && count > 3) {
        for (; runs--; from += count, to += words)
            for (int64_t i = 0; i < count; i += 4 * VL)
                vi_store_some((uint8_t *)to + i, vi_xor(vi_load_some(from + i, count - i), flips), count - i);
        return;
    }
    for (; runs--; from += count, to += words) {
        uint8_t *CL_RESTRICT bytes = (uint8_t *)to;
        int16_t *CL_RESTRICT shorts = (int16_t *)to;
        if (layer->word_items == 2) for (int64_t i = 0; i < count; i++) shorts[i] = from[i] ^ flip;
        else CL_UNROLL for (int i = 0; i < 3; i++) bytes[i] = from[i < count ? i : 0] ^ flip;
    }
}

/* `count` pixels of three or four channels, which lie `plane` bytes apart. */
static void stage_planes(const cl_layer *layer, const uint8_t *from, int64_t plane, int64_t count, float *to) {
    const uint8_t *planes[4];
    uint8_t flip = (uint8_t)staging_flip(layer);
    for (int c = 0; c < 4; c++) planes[c] = from + cl_min(c, layer->channels - 1) * plane;
    if (layer->word_items == 4) {
        interleave_runs(planes, vi_set_bytes(flip), count, (uint8_t *)to);
    } else {
        int16_t *CL_RESTRICT shorts = (int16_t *)to;
        for (int64_t i = 0; i < count; i++)
            CL_UNROLL for (int c = 0; c < 4; c++) shorts[4 * i + c] = planes[c][i] ^ flip;
    }
}

/* For `from_planes` with a `segment`: so many items of a row of three channels count as one pixel. */
static void stage_dense_row(const cl_layer *layer, const cl_image *input, int64_t image, int64_t y, int64_t left,
                            int64_t right, float *staged, int64_t slot) {
    float *row = staged + slot * staged_width(layer) * layer->inputs;
    fill_with_zero(layer, row + left * layer->inputs, (right - left) * layer->inputs);
    if (y < 0 || y >= layer->y.size) return;
    const int64_t before = layer->x.before, plane = layer->y.size * layer->x.size;
    const int64_t first = cl_max(left * layer->segment / 3, before);
    const int64_t end = cl_min(right * layer->segment / 3, before + layer->x.size);
    const uint8_t *CL_RESTRICT from = (const uint8_t *)input->data + 3 * image * plane + y * layer->x.size;
    const uint8_t flip = (uint8_t)staging_flip(layer);
    uint8_t *CL_RESTRICT bytes = (uint8_t *)row;
    int16_t *CL_RESTRICT shorts = (int16_t *)row;
#define EACH_ITEM for (int64_t x = first; x < end; x++) CL_UNROLL for (int c = 0; c < 3; c++)
    if (layer->word_items == 4) EACH_ITEM bytes[3 * x + c] = from[c * plane + x - before] ^ flip;
    else EACH_ITEM shorts[3 * x + c] = from[c * plane + x - before] ^ flip;
}

/* What lies in a word after a group's last channel meets only weights of zero. */
static void stage_row(const cl_layer *layer, const cl_image *input, int64_t image, int64_t y, int64_t left,
                      int64_t right, float *staged, int64_t slot) {
    int64_t before = layer->x.before, pixel = layer->inputs;
    int64_t from = cl_min(cl_max(left, before), right), to = cl_max(from, cl_min(right, before + layer->x.size));
    float *row = staged + slot * staged_width(layer) * pixel;
    if (y < 0 || y >= layer->y.size) from = to = right;
    fill_with_zero(layer, row + left * pixel, (from - left) * pixel);
    fill_with_zero(layer, row + to * pixel, (right - to) * pixel);
    if (from == to) return;
    if (layer->from_planes) {
        int64_t plane = layer->y.size * layer->x.size, start = image * layer->channels * plane + y * layer->x.size;
        stage_planes(layer, (const uint8_t *)input->data + start + from - before, plane, to - from, row + from * pixel);
        return;
    }
    const uint8_t *source = byte_row(input, image * layer->y.size + y) + (from - before) * input->pitch;
    int64_t together = input->pitch == layer->channels ? to - from : 1, run = layer->channels / layer->groups;
    for (; from < to; from += together, source += input->pitch)
        stage_runs(layer, source, together * layer->groups, run, row + from * pixel);
}

/* What finishing reads for every row, apart from the job, which the compiler must assume that any store changes. */
typedef struct {
    vf factors[WIDEST_PANEL], shifts[WIDEST_PANEL];
    const int32_t *weight_zeros, *window_sums;
    cl_destination to;
} finishing;

CL_INLINE finishing finishing_of(const job *j, int columns, int has_zeros) {
    finishing f = {.weight_zeros = has_zeros ? j->weight_zeros : NULL, .window_sums = j->window_sums, .to = j->to};
    CL_UNROLL for (int v = 0; v < WIDEST_PANEL; v++)
        if (v * VL < columns) f.factors[v] = v_load(j->factors + v * VL), f.shifts[v] = v_load(j->shifts + v * VL);
    return f;
}

CL_INLINE vi sums_at(const finishing *f, const int32_t *sums, int64_t row, int v) {
    vi found = vi_load(sums + v * VL);
    if (!f->weight_zeros) return found;
    return vi_add(found, vi_mul(vi_load(f->weight_zeros + v * VL), vi_set(-f->window_sums[row])));
}

CL_INLINE vf result_at(const finishing *f, const int32_t *sums, int64_t row, int v) {
    return v_fused(vi_to_floats(sums_at(f, sums, row, v)), f->factors[v], f->shifts[v]);
}

static void keep_window_sums(const job *j, const int32_t *sums, int64_t row, int height) {
    for (int m = 0; m < height; m++) j->window_sums[row + m] = sums[m * WIDTH];
}

static void finish_integers(const job *j, const int32_t *sums, int64_t row, int height) {
    const int columns = j->product.columns;
    const finishing f = finishing_of(j, columns, 1);
    for (; height--; row++, sums += WIDTH)
        for (int v = 0; v * VL < columns; v++)
            vi_store_some(f.to.output + row * f.to.output_pitch + 4 * v * VL, sums_at(&f, sums, row, v),
                          4 * (columns - v * VL));
}

CL_INLINE void finish_floats_of(const job *j, const int32_t *sums, int64_t row, int height, int columns,
                                int has_zeros) {
    const cl_activation activation = *j->product.activation;
    const finishing f = finishing_of(j, columns, has_zeros);
    const int64_t channel = j->product.channel;
    float *first = (float *)(f.to.output + row * f.to.output_pitch);
    for (int64_t end = row + height; row < end; row++, sums += WIDTH) {
        vf y[WIDEST_PANEL];
        CL_UNROLL for (int v = 0; v < WIDEST_PANEL; v++) {
            if (v * VL >= columns) break;
            y[v] = result_at(&f, sums, row, v);
            if (f.to.residual)
                y[v] = v_add(y[v], v_load_some((const float *)(f.to.residual + row * f.to.residual_pitch) + v * VL,
                                               columns - v * VL));
            v_activate(y + v, 1, 1, &activation, channel + v * VL);
            v_store_some((float *)(f.to.output + row * f.to.output_pitch) + v * VL, y[v], columns - v * VL);
        }
    }
    if (activation.kind >= CL_FIRST_CURVE)
        apply_rough_curve(activation.kind, first, height, f.to.output_pitch / 4, columns);
}

enum { ADDS = 1, ADDS_UNSIGNED /* to its own rounded result: the usual case */ };

/* A vector of results in the output's steps, with the residual if it `adds`. */
CL_INLINE vf steps_at(const finishing *f, const int32_t *sums, int64_t row, int v, int columns, int adds) {
    if (v >= WIDEST_PANEL || v * VL >= columns) return v_zero();
    const cl_destination *to = &f->to;
    vf y = result_at(f, sums, row, v);
    if (!adds) return y;
    if (adds == ADDS_UNSIGNED || to->rounds_own)
        y = v_round(v_min(v_set(to->own_high), v_max(v_set(to->own_low), y)));
    const uint8_t *from = to->residual + row * to->residual_pitch + v * VL;
    vi levels = vi_load_some_bytes(from, columns - v * VL);
    if (adds != ADDS_UNSIGNED) levels = vi_xor(levels, vi_set(to->residual_flip));
    vf other = v_fused(vi_to_floats(levels), v_set(to->residual_factor), v_set(to->residual_shift));
    return v_fused(y, v_set(to->own_factor), other);
}

CL_INLINE void finish_bytes_of(const job *j, const int32_t *sums, int64_t row, int height, int columns, int has_zeros,
                               int adds) {
    const finishing f = finishing_of(j, columns, has_zeros);
    uint8_t *output = f.to.output + row * f.to.output_pitch;
    vf y[4];
    CL_UNROLL for (int vectors = 1; vectors <= 2; vectors++) { /* then four rows or two fill a vector of bytes */
        const int rows = 4 / vectors;
        for (; columns == vectors * VL && height >= rows; height -= rows, row += rows, sums += rows * WIDTH) {
            uint8_t bytes[4 * VL];
            CL_UNROLL for (int i = 0; i < 4; i++)
                y[i] = steps_at(&f, sums + i / vectors * WIDTH, row + i / vectors, i % vectors, columns, adds);
            vi_store(bytes, vi_output_bytes(y, f.to.rounding));
            CL_UNROLL for (int m = 0; m < rows; m++, output += f.to.output_pitch)
                memcpy(output, bytes + m * vectors * VL, (size_t)(vectors * VL));
        }
    }
    /* A residual that lies in the output would wait for the row before it, whose masked store reaches over it. */
    for (int count; adds && f.to.output_pitch < 4 * VL && height > 0; height -= count) {
        vi bytes[8];
        count = (int)cl_min(8, height);
        for (int m = 0; m < count; m++, row++, sums += WIDTH) {
            CL_UNROLL for (int v = 0; v < 4; v++) y[v] = steps_at(&f, sums, row, v, columns, adds);
            bytes[m] = vi_output_bytes(y, f.to.rounding);
        }
        for (int m = 0; m < count; m++, output += f.to.output_pitch) vi_store_some(output, bytes[m], columns);
    }
    for (; height--; row++, sums += WIDTH, output += f.to.output_pitch) {
        CL_UNROLL for (int v = 0; v < 4; v++) y[v] = steps_at(&f, sums, row, v, columns, adds);
        vi_store_some(output, vi_output_bytes(y, f.to.rounding), columns);
    }
}

/* Whole vectors without weights' zero points are the usual case. */
#define DEFINE_FINISH(name, call)                                                          \
    static void name(const job *j, const int32_t *sums, int64_t row, int height) {         \
        int usual = j->weight_zeros ? 0 : j->product.columns;                              \
        CL_UNROLL for (int columns = VL; columns <= WIDTH; columns += VL)                  \
            if (usual == columns) {                                                        \
                call(j, sums, row, height, columns, 0);                                    \
                return;                                                                    \
            }                                                                              \
        call(j, sums, row, height, j->product.columns, 1);                                 \
    }
#define FINISH_BYTES(...) finish_bytes_of(__VA_ARGS__, 0)
#define FINISH_ADDED_BYTES(...) finish_bytes_of(__VA_ARGS__, ADDS)
#define FINISH_ADDED_UNSIGNED(...) finish_bytes_of(__VA_ARGS__, ADDS_UNSIGNED)
DEFINE_FINISH(finish_floats, finish_floats_of)
DEFINE_FINISH(finish_bytes, FINISH_BYTES)
DEFINE_FINISH(finish_added_bytes, FINISH_ADDED_BYTES)
DEFINE_FINISH(finish_added_unsigned, FINISH_ADDED_UNSIGNED)

CL_INLINE vi load_narrow(const float *weights, int64_t vector) {
    return vi_sub_shorts(vi_load_bytes_as_shorts((const uint8_t *)weights + 2 * vector * VL), vi_set(128 * 0x10001));
}

CL_INLINE void multiply_step(vi sums[][WIDEST_PANEL], const float *const *rows, int64_t at, const float *weights,
                             int height, int vectors, int instruction) {
    vi columns[WIDEST_PANEL];
    CL_UNROLL for (int v = 0; v < vectors; v++)
        columns[v] = instruction == NARROW_PAIRS ? load_narrow(weights, v) : vi_load(weights + v * VL);
    CL_UNROLL for (int m = 0; m < height; m++) {
        int32_t word;
        memcpy(&word, (const char *)rows[m] + 4 * at, 4);
        vi item = vi_set(word);
        CL_UNROLL for (int v = 0; v < vectors; v++)
            sums[m][v] = instruction == QUADS         ? vi_quads(sums[m][v], item, columns[v])
                         : instruction == SMALL_QUADS ? vi_small_quads(sums[m][v], item, columns[v])
                         : instruction == FUSED_PAIRS ? vi_fused_pairs(sums[m][v], item, columns[v])
                                                      : vi_pairs(sums[m][v], item, columns[v]);
    }
}

/* The next tile's rows lie too far apart for the CPU to see them coming. */
static void fetch_results(const job *j, int64_t row, int height) {
    for (; height--; row++)
        for (int at = 0; at < j->fetched_bytes; at += 64) {
            cl_prefetch(j->to.output + row * j->to.output_pitch + at);
            if (j->to.residual && j->to.residual != j->to.output)
                cl_prefetch(j->to.residual + row * j->to.residual_pitch + at);
        }
}

CL_INLINE void multiply_tile(job *j, int64_t row, int height, int vectors, int instruction) {
    cl_product *p = &j->product;
    vi sums[8][WIDEST_PANEL], stored[8 * WIDEST_PANEL];
    const float *rows[8], *weights = p->weights;
    const int32_t *offset = p->offsets, *end = offset + p->depth;
    const int stride = instruction == NARROW_PAIRS ? vectors * VL / 2 : vectors * VL;
    if (!j->kept) fetch_results(j, row + height, height);
    CL_UNROLL for (int m = 0; m < height; m++) {
        rows[m] = cl_opaque(p->rows[row + m]);
        CL_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] = vi_load(j->starts + v * VL);
    }
    if (p->ahead < p->ahead_end) {
        uintptr_t ahead = p->ahead, ahead_step = p->ahead_step;
        for (; offset != end; offset++, weights += stride, ahead += ahead_step) {
            fetch_step(ahead, ahead_step);
            multiply_step(sums, rows, *offset, weights, height, vectors, instruction);
        }
        p->ahead = ahead;
    } else if (instruction == SMALL_QUADS) { /* unrolled, it would run out of registers */
        for (; offset != end; offset++, weights += stride)
            multiply_step(sums, rows, *offset, weights, height, vectors, instruction);
    } else {
        CL_UNROLL_4 for (; offset != end; offset++, weights += stride)
            multiply_step(sums, rows, *offset, weights, height, vectors, instruction);
    }
    int32_t *to = j->kept ? j->kept + row * WIDTH : (int32_t *)stored;
    CL_UNROLL for (int m = 0; m < height; m++)
        CL_UNROLL for (int v = 0; v < vectors; v++) vi_store(to + m * WIDTH + v * VL, sums[m][v]);
    if (!j->kept) j->finish(j, to, row, height);
}

typedef void (*tiles_function)(job *job, int64_t row, int64_t end);

#define DEFINE_TILES(instruction, height, vectors)                                                \
    static void instruction##_##height##x##vectors(job *j, int64_t row, int64_t end) {            \
        if (height <= TILE_ROWS(vectors) && vectors <= WIDEST_PANEL)                              \
            for (; row < end; row += height) multiply_tile(j, row, height, vectors, instruction); \
    }
#define EACH_INSTRUCTION(X) X(PAIRS) X(QUADS) X(SMALL_QUADS) X(FUSED_PAIRS) X(NARROW_PAIRS)
#define DEFINE_SHAPES(instruction) TILE_SHAPES(DEFINE_TILES, instruction)
#define NAME_SHAPES(instruction) {TILE_SHAPES(NAME_TILES, instruction)},
EACH_INSTRUCTION(DEFINE_SHAPES)
static const tiles_function tiles[][32] = {EACH_INSTRUCTION(NAME_SHAPES)};

void multiply_words(job *j, int64_t rows, int instruction) {
    cl_tiling t = tiling_of(rows, j->product.columns);
    if (t.split) tiles[instruction][t.shape + 1](j, 0, t.split);
    tiles[instruction][t.shape](j, t.split, rows);
}

float plan_finish(job *j, const cl_layer *layer, const cl_work *work) {
    int bytes = layer->output.type == CL_UINT8 || layer->output.type == CL_INT8, itemsize = bytes ? 1 : 4;
    j->to.output_pitch = work->output.pitch * itemsize, j->to.residual_pitch = work->residual.pitch * itemsize;
    j->finish = bytes ? finish_bytes : layer->output.type == CL_INT32 ? finish_integers : finish_floats;
    if (!bytes) return 1;
    j->to.rounding = byte_output_of(layer);
    if (!work->residual.data) return layer->output.scale;
    float own = (j->to.rounds_own = layer->own.type != CL_REAL) ? layer->own.scale : layer->output.scale;
    j->to.own_low = (float)-layer->own.zero, j->to.own_high = (float)(255 - layer->own.zero);
    j->to.own_factor = own / layer->output.scale, j->to.residual_factor = layer->residual.scale / layer->output.scale;
    j->to.residual_flip = flip_of(&layer->residual);
    j->to.residual_shift = (float)-layer->residual.zero * j->to.residual_factor;
    j->finish = j->to.rounds_own && !j->to.residual_flip ? finish_added_unsigned : finish_added_bytes;
    return own;
}

void aim(job *j, const cl_layer *layer, const cl_work *work, int64_t pixel, int64_t channel, float step) {
    int itemsize = layer->output.type == CL_UINT8 || layer->output.type == CL_INT8 ? 1 : 4;
    j->product.channel = channel, j->fetched_bytes = j->product.columns * itemsize;
    j->to.output = (uint8_t *)work->output.data + pixel * j->to.output_pitch + channel * itemsize;
    if (work->residual.data)
        j->to.residual = (const uint8_t *)work->residual.data + pixel * j->to.residual_pitch + channel * itemsize;
    j->weight_zeros = layer->weight_zeros ? layer->weight_zeros + channel : NULL;
    for (int v = 0; v < j->product.columns; v += VL) {
        cl_prefetch(layer->weight_sums + channel + WIDTH + v), cl_prefetch(layer->scale + channel + WIDTH + v);
        if (layer->bias) cl_prefetch(layer->bias + channel + WIDTH + v);
        vi_store(j->starts + v, vi_mul(vi_load(layer->weight_sums + channel + v), vi_set(-staged_zero(layer))));
        v_store(j->factors + v, v_div(v_mul(v_load(layer->scale + channel + v), v_set(layer->input.scale)),
                                      v_set(step)));
        v_store(j->shifts + v, v_div(v_bias(layer->bias, channel + v), v_set(step)));
    }
}

static void sum_windows(const job *like, const cl_layer *layer, int64_t count) {
    job j = {.product = like->product, .window_sums = like->window_sums, .finish = keep_window_sums};
    j.product.weights = layer->weights + panel_words(layer), j.product.columns = VL, j.product.ahead_end = 0;
    multiply_words(&j, count, layer->word_items == 4 ? QUADS : PAIRS);
}

enum { MOST_NARROW_ROWS = 18 }; /* for more, widening the panel once is faster */

static void multiply_panel_of_words(job *j, const cl_layer *layer, int64_t rows, int64_t words, float *wide) {
    int instruction = layer->word_items == 4 ? QUADS : layer->narrow ? NARROW_PAIRS : PAIRS;
    if (layer->small_quads) instruction = SMALL_QUADS;
    if (instruction == NARROW_PAIRS && rows > MOST_NARROW_ROWS) {
        for (int64_t v = 0; v < words / VL; v++) vi_store(wide + v * VL, load_narrow(j->product.weights, v));
        j->product.weights = wide, instruction = PAIRS;
    }
    multiply_words(j, rows, instruction);
}

static void run(const cl_layer *layer, const cl_work *given) {
    const float **windows = (const float **)given->scratch;
    int64_t columns = layer->outputs / layer->groups, panels = panel_count(columns), depth = depth_of(layer);
    cl_work work = *given;
    if (!layer->staged_rows) work.input.pitch /= 4, work.input.row_pitch /= 4;
    job j = {.product = {.rows = windows, .depth = depth, .activation = &layer->activation},
             .window_sums = (int32_t *)(work.scratch + pointer_floats(layer) + staged_floats(layer))};
    float step = plan_finish(&j, layer, &work), *wide = (float *)j.window_sums + cl_round_up(layer->block, CL_LINE);
    row_stager stager = layer->segment ? stage_dense_row : stage_row;
    int packing = layer->narrow ? 2 : 1;
    for (int64_t pixel = work.begin, count; pixel < work.end; pixel += count) {
        count = find_windows(layer, &work, pixel, next_block(work.end - pixel, layer->block), stager, windows);
        for (int64_t part = work.first_part; part < work.end_part; part++) {
            int64_t group = part / panels;
            cl_panel panel = panel_at(columns, part % panels);
            j.product.offsets = layer->offsets + group * depth, j.product.columns = panel.columns;
            if (layer->weight_zeros && (part == work.first_part || part % panels == 0)) sum_windows(&j, layer, count);
            int64_t stored = panel.width * depth / packing;
            j.product.weights = layer->weights + (group * cl_round_up(columns, VL) + panel.first) * depth / packing;
            aim(&j, layer, &work, pixel, group * columns + panel.first, step);
            int fetches = part + 1 < work.end_part && (pixel == work.begin || panel_words(layer) > 1 << 16);
            fetch_during(&j.product, count, j.product.weights + stored, fetches ? stored : 0);
            multiply_panel_of_words(&j, layer, count, panel.width * depth, wide);
        }
    }
}

int CL_ISA_NAME(cl_word_items)(void) { return vi_has_quads() ? 4 : 2; }

const cl_layer_kernel CL_ISA_NAME(cl_integer) = {layout, run, pack};
