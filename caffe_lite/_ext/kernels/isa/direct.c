/* Convolution as a matrix product whose rows are the windows, read in place or from a padded copy.
 *
 * With `word_items` of 2, it multiplies bfloat16s. `inputs` then counts pairs of `channels`, which are always staged.
 */
#include <math.h>
#include <string.h>

#include "balance.h"
#include "curves.h"
#include "direct.h"
#include "folded.h"
#include "listed.h"
#include "simd/activation.h"
#include "single_row.h"
#include "sparse.h"
#include "weights.h"

/* For the terms of a few rows or of a block's tiles, and after them a widened panel or a block's nonzero items. */
static int64_t terms_floats(const cl_layer *layer) {
    int64_t floats = row_terms_floats(layer, depth_of(layer));
    if (layer->skips_zeros) floats = cl_max(floats, term_list_floats(layer->block, depth_of(layer)));
    return cl_round_up(floats, CL_LINE);
}

static int64_t lists_floats(const cl_layer *layer) {
    if (layer->narrow) return terms_floats(layer) + depth_of(layer) * WIDEST_PANEL * VL;
#ifdef V_COMPRESSES
    if (layer->skips_zeros)
        return terms_floats(layer) + sparse_scratch_floats(layer->block, depth_of(layer),
                                                           layer->inputs / layer->groups);
#endif
    return terms_floats(layer);
}

static int64_t sorted_floats(const cl_layer *layer) {
#ifdef V_COMPRESSES
    if (layer->balance.factors) return sorting_floats(layer);
#endif
    return (void)layer, 0;
}

static cl_layout layout(const cl_layer *layer) {
    int64_t columns = layer->outputs / layer->groups;
    int64_t weights = layer->groups * cl_round_up(columns, VL) * depth_of(layer);
    return (cl_layout){
        .units_per_slab = layer->x.steps,
        .parts = layer->groups * panel_count(columns),
        .scratch_floats = pointer_floats(layer) + staged_floats(layer) + sorted_floats(layer) + lists_floats(layer),
        .weight_floats = weights,
        .unit_cost = 1 + weights / (6 * VL),
    };
}

/* A panel is [tap][input channel][output channel]. */
static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    enum { CHUNK = 64 };
    int64_t columns = layer->outputs / layer->groups, channels = layer->inputs / layer->groups;
    int64_t taps = layer->y.kernel * layer->x.kernel, depth = channels * taps, group = part / panel_count(columns);
    cl_panel panel = panel_at(columns, part % panel_count(columns));
    vf spoilt = v_zero();
    float chunk[CHUNK * VL];
    packed += (group * cl_round_up(columns, VL) + panel.first) * depth;
    for (int64_t k = 0; k < depth; k += CHUNK)
        for (int v = 0; v < panel.width; v += VL) {
            int64_t count = cl_min(CHUNK, depth - k), first = group * columns + panel.first + v;
            float *to = taps == 1 ? packed + k * panel.width + v : chunk;
            spoilt = v_add(spoilt,
                           read_weights(weights, first, panel.columns - v, k, count, to, taps == 1 ? panel.width : VL));
            for (int64_t i = 0, channel = k / taps, tap = k % taps; taps > 1 && i < count; i++) {
                v_store(packed + (tap * channels + channel) * panel.width + v, v_load(chunk + i * VL));
                if (++tap == taps) tap = 0, channel++;
            }
        }
    if (layer->fold) fold_panel(packed, depth, panel.columns, layer->fold);
    return v_sum(spoilt) == 0;
}

CL_INLINE void map_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count, int kind) {
    cl_layer own = *layer; /* the stores cannot change a copy, so its fields stay in registers */
    int64_t channels = own.inputs, whole = channels / VL * VL;
    own.prologue.kind = kind;
    for (; count--; from += pitch, to += channels) {
        for (int64_t c = 0; c < channels; c += CL_LINE) cl_prefetch(from + 2 * pitch + c);
        for (int64_t c = 0; c < whole; c += VL) v_store(to + c, v_prologue(&own, v_load(from + c), c));
        int tail = (int)(channels - whole);
        if (tail) v_store_n(to + whole, v_prologue(&own, v_load_n(from + whole, tail), whole), tail);
    }
}

#ifdef V_BFLOATS
static void narrow_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count) {
    for (; count--; from += pitch, to += layer->inputs)
        for (int64_t c = 0, left = layer->channels; left > 0; c += 2 * VL, left -= 2 * VL) {
            vf second = left > VL ? v_load_some(from + c + VL, left - VL) : v_zero();
            v_store_some(to + c / 2, v_to_bfloats(v_load_some(from + c, left), second), layer->inputs - c / 2);
        }
}
#endif

void copy_pixels(const cl_layer *layer, const float *from, int64_t pitch, float *to, int64_t count) {
    int64_t channels = layer->inputs;
#ifdef V_BFLOATS
    if (layer->word_items) narrow_pixels(layer, from, pitch, to, count);
    else
#endif
    if (layer->scale && layer->prologue.kind == CL_RELU) map_pixels(layer, from, pitch, to, count, CL_RELU);
    else if (layer->scale) map_pixels(layer, from, pitch, to, count, layer->prologue.kind);
    else if (pitch == channels) memcpy(to, from, (size_t)(count * channels) * sizeof(float));
    else for (; count--; from += pitch, to += channels) memcpy(to, from, (size_t)channels * sizeof(float));
}

static void stage_row(const cl_layer *layer, const cl_image *input, int64_t image, int64_t y, int64_t left,
                      int64_t right, float *staged, int64_t slot) {
    int64_t width = staged_width(layer), before = layer->x.before;
    int64_t from = cl_min(cl_max(left, before), right), to = cl_max(from, cl_min(right, before + layer->x.size));
    if (y < 0 || y >= layer->y.size) from = to = right;
    int64_t planes = layer->planar ? layer->inputs : 1, pixel = layer->planar ? 1 : layer->inputs;
    for (int64_t plane = 0; plane < planes; plane++) {
        float *row = staged + (plane * layer->staged_rows + slot) * width * pixel;
        if (from > left) memset(row + left * pixel, 0, (size_t)((from - left) * pixel) * sizeof(float));
        if (right > to) memset(row + to * pixel, 0, (size_t)((right - to) * pixel) * sizeof(float));
        if (from == to) continue;
        if (layer->planar) {
            const float *source = input->data + ((image * planes + plane) * layer->y.size + y) * layer->x.size;
            memcpy(row + from, source + from - before, (size_t)(to - from) * sizeof(float));
        } else {
            const float *source = cl_row(input, image * layer->y.size + y) + (from - before) * input->pitch;
            copy_pixels(layer, source, input->pitch, row + from * pixel, to - from);
        }
    }
}

int64_t find_windows(const cl_layer *layer, const cl_work *work, int64_t first, int64_t count, row_stager stage,
                     const float **windows) {
    const cl_axis *ay = &layer->y, *ax = &layer->x;
    float *staged = work->scratch + pointer_floats(layer);
    int64_t x = first % ax->steps, y = first / ax->steps % ay->steps, image = first / ax->steps / ay->steps;
    int64_t span = cl_span(ay), width = staged_width(layer), pixel = layer->planar ? 1 : layer->inputs;
    int64_t found = 0, slots = 0, shared = 0; /* `shared` staged rows serve the next output row too */
    while (found < count) {
        int64_t run = cl_min(ax->steps - x, count - found), step;
        const float *window;
        if (layer->staged_rows) {
            if (slots + span - shared > layer->staged_rows) break;
            int64_t left = span > ay->stride ? 0 : x * ax->stride;
            int64_t right = span > ay->stride ? width : (x + run - 1) * ax->stride + cl_span(ax);
            for (int64_t i = shared; i < span; i++)
                stage(layer, &work->input, image, y * ay->stride - ay->before + i, left, right, staged, slots++);
            step = ax->stride * pixel;
            window = staged + (slots - span) * width * pixel + x * step;
        } else {
            step = ax->stride * work->input.pitch;
            window = cl_row(&work->input, image * ay->size + y * ay->stride) + x * step;
        }
        for (int64_t i = 0; i < run; i++, window += step) windows[found++] = window;
        x = 0;
        shared = cl_max(0, span - ay->stride);
        if (++y == ay->steps) y = 0, shared = 0, image++;
    }
    return found;
}

/* As find_windows, for a transposed matrix. Its lines are too far apart for the hardware to fetch. */
static int64_t stage_columns(const cl_layer *layer, const cl_work *work, int64_t first, int64_t count,
                             const float **windows) {
    const int64_t depth = layer->inputs, width = layer->x.size, pitch = cl_odd_lines(depth);
    float *staged = work->scratch + pointer_floats(layer);
    for (int64_t k = 0; k < depth; k += VL)
        for (int64_t x = 0; x < count; x += VL) {
            const float *from = work->input.data + k * width + first + x;
            vf columns[VL];
            CL_UNROLL for (int i = VL; i < 2 * VL; i++) cl_prefetch_l2(from + i * width + VL - 1);
            v_load_transposed(columns, from, width, depth - k, count - x);
            CL_UNROLL for (int i = 0; i < VL; i++) v_store(staged + (x + i) * pitch + k, columns[i]);
        }
    for (int64_t x = 0; x < count; x++) windows[x] = staged + x * pitch;
    return count;
}

/* Aims a product at the output channels from `first` on of one group, for a block that starts at `pixel`. */
static void aim(cl_product *product, const cl_layer *layer, const cl_work *work, int64_t pixel, int64_t group,
                int64_t first) {
    int64_t columns = layer->outputs / layer->groups, channel = group * columns + first, width = layer->x.steps;
    int64_t skipped = (group * cl_round_up(columns, VL) + first) * product->depth; /* a multiple of VL */
    product->weights = layer->weights + stored_bytes(skipped, layer->narrow) / 4;
    product->offsets = layer->offsets + (layer->in_order ? 0 : group * product->depth);
    product->shift = layer->in_order ? group * product->depth : 0;
    product->channel = channel;
    product->output = cl_row(&work->output, pixel / width) + pixel % width * work->output.pitch + channel;
    if (work->residual.data) product->residual = work->residual.data + pixel * work->residual.pitch + channel;
}

typedef struct {
    int64_t first, end;
} parts;

/* The work's run of panels that have PANEL_VECTORS whole vectors. */
static parts whole_panels(const cl_layer *layer, const cl_work *work) {
    parts found = {work->first_part, work->end_part};
    while (found.first < found.end && panel_at(layer->outputs, found.first).columns != PANEL_VECTORS * VL)
        found.first++;
    while (found.first < found.end && panel_at(layer->outputs, found.end - 1).columns != PANEL_VECTORS * VL)
        found.end--;
    return found;
}

/* Widens the product's panel, and returns what is left to fetch of `later`. */
static cl_stretch widen_panel(const cl_layer *layer, cl_product *product, int64_t rows, float *to, cl_stretch later) {
    cl_stretch fetched = {later.first, fetched_by_widening(later.floats, rows)};
    widen_weights(layer, product->weights, cl_round_up(product->columns, VL) * product->depth, to, fetched);
    product->weights = to;
    return fetched.floats ? (cl_stretch){later.first + fetched.floats, later.floats - fetched.floats} : later;
}

enum { FEWEST_SPARSE_ROWS = 24 }; /* beside paired ones, since they read the weights once more */

/* A block's rows: the product's own, and for balanced weights those that are staged. */
typedef struct {
    cl_product product;
    int64_t pixel, count, own;
    cl_staged_rows staged;
    cl_term_lists listed;
    float *lists;
    const float *next; /* the next block's first row, if it can be foreseen */
    const float *first_weights;
} block;

static int must_stage(const cl_layer *layer, const block *b) {
#ifdef V_COMPRESSES
    if (b->product.scaled) return has_huge_row(layer, &b->product, b->own);
#endif
    return (void)layer, (void)b, 0;
}

#ifdef V_COMPRESSES
/* Whether the product's own rows are best taken one by one. If not, it lists their tiles' terms where that pays. */
static int choose_skipping(const cl_layer *layer, block *b, int64_t panels) {
    if (!layer->skips_zeros || (b->own < b->count && b->own < FEWEST_SPARSE_ROWS)) return 0;
    if (listed_cost(0.5, b->product.depth, layer->outputs) > 0.75 && panels < 2) return 0; /* not worth sampling */
    cl_listing listing = listing_for(b->product.depth, layer->outputs);
    cl_density density = with_padding(sample_density(&b->product, b->own, layer->inputs, listing.height), layer);
    double by_tiles = listed_cost(density.terms, b->product.depth, layer->outputs);
    if (!layer->narrow && sparse_cost(density.items, layer->inputs, panels) < fmin(by_tiles, MOST_SKIPPING_COST))
        return !must_stage(layer, b);
    if (VL == 16 && listing.height == 4 && density.terms < 0.6) listing.height = SHORTEST_TILE;
    if (by_tiles < MOST_SKIPPING_COST || b->product.scaled) /* which would otherwise be staged */
        b->listed = list_terms(&b->product, b->own, layer->inputs, listing, b->lists);
    if (b->listed.any_large && must_stage(layer, b)) b->listed.items = NULL;
    return 0;
}
#endif

/* Does the product's own rows where streaming the weights or skipping each zero pays. Returns the parts that it did. */
static parts multiply_few_terms(const cl_layer *layer, const cl_work *work, block *b) {
    if (layer->groups > 1 || layer->word_items || layer->fold || !b->own) return (parts){0, 0};
    parts whole = whole_panels(layer, work);
    int64_t panels = whole.end - whole.first;
    if (panels) aim(&b->product, layer, work, b->pixel, 0, panel_at(layer->outputs, whole.first).first);
    if (b->own == b->count && b->count <= most_streamed_rows(layer->narrow) && panels && !must_stage(layer, b)) {
        cl_row_terms terms = list_rows(&b->product, (int)b->count, layer->skips_zeros, b->lists);
        stream_panels(layer, &b->product, &terms, panels);
        return whole;
    }
#ifdef V_COMPRESSES
    if (choose_skipping(layer, b, panels)) {
        multiply_sparse(&b->product, b->own, layer->inputs, panels, b->lists);
        return whole;
    }
#endif
    return (parts){0, 0};
}

/* The weights that are read after this part's: none if they are so few that an earlier block left them in cache. */
static cl_stretch weights_after(const cl_layer *layer, const cl_work *work, const block *b, int64_t part) {
    int64_t floats = stored_bytes(cl_round_up(b->product.columns, VL) * b->product.depth, layer->narrow) / 4;
    int is_last = part + 1 == work->end_part, are_few = layer->outputs * b->product.depth <= 16384;
    if (is_last ? are_few || b->pixel + b->count == work->end : are_few && b->pixel > 0) return (cl_stretch){NULL, 0};
    return (cl_stretch){is_last ? b->first_weights : b->product.weights + floats, floats};
}

/* The staged rows, and the product's own unless they are `done`. */
static void multiply_part(const cl_layer *layer, const cl_work *work, block *b, int64_t part, int done) {
    cl_product *product = &b->product;
    cl_stretch later = weights_after(layer, work, b, part);
    float *widened = b->lists + terms_floats(layer);
    int narrow = layer->narrow; /* staged rows widen them piece by piece */
    if (narrow && (!product->scaled || b->listed.items))
        later = widen_panel(layer, product, b->count, widened, later), narrow = CL_FLOAT32;
#ifdef V_COMPRESSES
    if (b->listed.items) {
        multiply_listed(product, &b->listed, later);
        if (!b->staged.paired) return;
        done = 1;
    }
    if (product->scaled) {
        int is_last = part + 1 == work->end_part;
        int64_t floats = stored_bytes(cl_round_up(product->columns, VL) * product->depth, narrow) / 4;
        int64_t distance = cl_min(floats, 2 * PAIRED_PIECE * PANEL_VECTORS * VL); /* they fetch two pieces ahead */
        if (narrow == layer->narrow && (later.floats || floats > 16384))
            later = (cl_stretch){product->weights + distance, is_last ? floats - distance : floats};
        fetch_during(product, b->count, later.first, later.floats);
        if (!done && b->staged.count < b->count) stage_plain_rows(layer, product, b->own, &b->staged);
        if (is_last) b->staged.next = b->next, b->staged.next_pitch = layer->x.stride * work->input.pitch;
        b->staged.narrow = narrow ? layer : NULL, b->staged.widened = widened;
        multiply_staged(product, &b->staged, layer->balance.pairs[part] ? b->staged.paired : 0,
                        done ? b->staged.paired : b->count);
        return;
    }
#endif
    fetch_during(product, b->count, later.first, later.floats);
    multiply_panel(product, b->count);
    (void)done;
}

static void multiply_block(const cl_layer *layer, const cl_work *work, block *b) {
    int64_t columns = layer->outputs / layer->groups, panels = panel_count(columns);
    float *sorted = work->scratch + pointer_floats(layer) + staged_floats(layer);
    b->lists = sorted + sorted_floats(layer);
#ifdef V_COMPRESSES
    if (layer->balance.factors) b->staged = sort_rows(layer, &work->input, &b->product, b->pixel, b->count, sorted);
#endif
    b->own = b->count - b->staged.count;
    parts done = multiply_few_terms(layer, work, b);
    for (int64_t part = work->first_part; part < work->end_part; part++) {
        int is_done = part >= done.first && part < done.end;
        cl_panel panel = panel_at(columns, part % panels);
        aim(&b->product, layer, work, b->pixel, part / panels, panel.first);
        b->product.columns = panel.columns;
        if (part == work->first_part) b->first_weights = b->product.weights;
        if (layer->fold) multiply_folded(&b->product, b->count, layer->fold);
        else if (!is_done || b->staged.paired) multiply_part(layer, work, b, part, is_done);
        if (layer->activation.kind >= CL_FIRST_CURVE)
            apply_curve(layer->activation.kind, b->product.output, b->count, work->output.pitch, panel.columns);
    }
}

static void run(const cl_layer *layer, const cl_work *work) {
    const float **windows = (const float **)work->scratch;
    cl_product product = {.rows = windows, .offsets = layer->offsets, .in_order = layer->in_order,
                          .depth = depth_of(layer), .bias = layer->bias, .balance = &layer->balance,
                          .activation = &layer->activation, .output_pitch = work->output.pitch,
                          .residual_pitch = work->residual.pitch, .bfloats = layer->word_items != 0};
    for (int64_t pixel = work->begin, count; pixel < work->end; pixel += count) {
        count = next_block(work->end - pixel, layer->block);
        count = layer->transposed ? stage_columns(layer, work, pixel, count, windows)
                                  : find_windows(layer, work, pixel, count, stage_row, windows);
        block b = {.product = product, .pixel = pixel, .count = count};
        if (!layer->staged_rows && layer->y.stride == 1 && pixel + count < work->end)
            b.next = windows[count - 1] + layer->x.stride * work->input.pitch;
        multiply_block(layer, work, &b);
    }
}

const cl_layer_kernel CL_ISA_NAME(cl_direct) = {layout, run, pack};
