/* Sorts and balances a block's rows. */
#include <math.h>
#include <string.h>

#include "balance.h"
#include "direct.h"
#include "listed.h"
#include "sparse.h"

#ifdef V_COMPRESSES

enum {
    TOGETHER = 4,    /* rows that are balanced at once, so that their waits overlap */
    FEWEST_ROWS = 4  /* of an image: with fewer, only reading the weights takes time */
};

static const float LARGEST_SQUARE = 4;          /* that an item counts for, since some column may not read it */
static const float USUAL_COLUMN_SQUARES = 1.3f; /* the mean square of a column's products */
static const float MOST_VARIANCE = 4.5f;        /* of the error over the plain sum's, as estimated: a third high */
static const float LEAST_DENSITY = 0.36f;       /* below this, few rows pass */
static const float HUGE_ITEM = 0x1p92f, HUGE_FACTOR = 0x1p36f;  /* with scaled weights, such an item's sums overflow */

/* Scratch holds the plain rows' pointers, both kinds' notes, the partial sums, the staged rows and copies of rows. */
typedef struct {
    int64_t piece_pitch, notes, partial, staged, copies, end;
} areas;

static areas areas_of(const cl_layer *layer, int64_t rows) {
    int64_t depth = depth_of(layer);
    areas a = {cl_odd_lines((rows + TOGETHER) * PAIRED_PIECE), .notes = 2 * rows};
    a.partial = cl_round_up(a.notes + 2 * rows * (int64_t)(sizeof(cl_scaled_row) / sizeof(float)), CL_LINE);
    a.staged = a.partial + rows * WIDEST_PANEL * VL;
    a.copies = a.staged + cl_ceil_div(depth, PAIRED_PIECE) * a.piece_pitch;
    a.end = a.copies + TOGETHER * cl_odd_lines(depth);
    return a;
}

int64_t sorting_floats(const cl_layer *layer) { return areas_of(layer, layer->block).end; }

CL_INLINE float power_of_two(int32_t exponent) {
    int32_t bits = (127 + exponent) << 23;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The exponent of the power of two that is nearest to a positive number's fourth root. */
CL_INLINE int32_t fourth_root_exponent(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (int32_t)((bits >> 23 & 255) + 3) / 4 - 32;
}

/* What a row's scaled items tell of the plain sum's error. */
typedef struct {
    vf energy, count, squares;
} row_sizes;

CL_INLINE void note_items(row_sizes *sizes, vf items, vf gains, float *to) {
    vf squares = v_mul(v_mul(items, gains), items);
    v_store(to, items);
    sizes->energy = v_add(sizes->energy, v_min(v_set(LARGEST_SQUARE), squares));
    sizes->squares = v_fma(items, items, sizes->squares);
    sizes->count = v_count(sizes->count, v_less(v_set(NEGLIGIBLE), squares));
}

/* Copies rows, each scaled so that its products are of a balanced size. Returns a bit for each that is to be paired. */
static unsigned balance_rows(const float *const *rows, int64_t depth, const float *gains, float *to,
                             int64_t piece_pitch, cl_scaled_row *notes) {
    const float thirds = (float)(depth / 6 * 2), per_third = 1 / thirds;
    cl_pairs pairs[TOGETHER];
    row_sizes sizes[TOGETHER];
    vf scales[TOGETHER];
    float own[TOGETHER];
    unsigned passed = 0;
    pairs_of_rows(rows, TOGETHER, depth, pairs);
    CL_UNROLL for (int m = 0; m < TOGETHER; m++) {
        float term = v_sum(pairs[m].terms), squares = v_sum(pairs[m].squares), mean = squares * per_third;
        int32_t exponent = fourth_root_exponent(mean);
        float scale = power_of_two(-exponent), square = scale * scale;
        passed |= (unsigned)((mean > 0x1p-80f) & (mean < 0x1p80f) & (term * term <= MOST_DRIFT * squares)) << m;
        notes[m].factor = power_of_two(exponent) / BALANCED, notes[m].term = term * square * BALANCED * BALANCED;
        scales[m] = v_set(scale * BALANCED), own[m] = squares * square * square;
        sizes[m] = (row_sizes){v_zero(), v_zero(), v_zero()};
    }
    for (int64_t first = 0; first < depth; first += PAIRED_PIECE, to += piece_pitch - PAIRED_PIECE) {
        int64_t k = first, end = cl_min(first + PAIRED_PIECE, depth);
        for (; k + VL <= end; k += VL)
            CL_UNROLL for (int m = 0; m < TOGETHER; m++)
                note_items(&sizes[m], v_mul(v_load(rows[m] + k), scales[m]), v_load(gains + k),
                           to + m * PAIRED_PIECE + k);
        if (k < end)
            CL_UNROLL for (int m = 0; m < TOGETHER; m++)
                note_items(&sizes[m], v_mul(v_load_n(rows[m] + k, (int)(end - k)), scales[m]), v_load(gains + k),
                           to + m * PAIRED_PIECE + k);
    }
    CL_UNROLL for (int m = 0; m < TOGETHER; m++) {
        float plain = v_sum(sizes[m].energy), paired = plain + own[m] + USUAL_COLUMN_SQUARES * thirds;
        int is_accurate = 2 * thirds * paired <= MOST_VARIANCE * v_sum(sizes[m].count) * plain;
        passed &= ~((unsigned)!(is_accurate & all_less(sizes[m].squares, v_set(HUGE_ITEM))) << m);
    }
    return passed;
}

/* Of one vector of each of some runs of an image's pixels. */
static cl_density density_of(const cl_layer *layer, const cl_image *input, int64_t image) {
    int64_t pixels = layer->y.size * layer->x.size, vectors = layer->inputs / VL, counts[2] = {0, 0};
    int64_t samples = samples_for(vectors), stride = layer->x.stride;
    int height = (int)cl_min(listing_for(depth_of(layer), layer->outputs).height, cl_ceil_div(pixels, stride));
    const float *first = cl_row(input, image * layer->y.size);
    for (int64_t sample = 0; sample < samples; sample++) {
        int64_t start = (pixels - (height - 1) * stride) * (2 * sample + 1) / (2 * samples);
        int64_t channel = vectors * sample / samples * VL;
        vf items[8];
        for (int m = 0; m < height; m++) items[m] = v_load(first + (start + m * stride) * input->pitch + channel);
        count_nonzeros(items, height, counts);
    }
    return density_from(counts, samples * height);
}

/* Whether so many of an image's items aren't zero that pairs are faster than skipping the zeros. */
static int is_dense(const cl_layer *layer, const cl_image *input, int64_t image) {
    if (layer->y.steps * layer->x.steps < FEWEST_ROWS || !layer->y.size || !layer->x.size) return 0;
    cl_density density = with_padding(density_of(layer, input, image), layer);
    int is_halved = layer->narrow && layer->narrow != CL_FLOAT28; /* which must choose as float32 does */
    int64_t panels = is_halved ? 0 : layer->outputs / (PANEL_VECTORS * VL);
    double skipping = fmin(listed_cost(density.terms, depth_of(layer), layer->outputs),
                           sparse_cost(density.items, layer->inputs, panels));
    return density.items >= LEAST_DENSITY && (!layer->skips_zeros || layer->paired_cost <= skipping);
}

/* A window's items in order. They lie in runs of a pixel's channels. */
static const float *in_order(const cl_product *p, const float *window, int64_t run, float *copy) {
    if (p->in_order) return window;
    for (int64_t k = 0; k < p->depth; k += run) {
        const float *from = window + p->offsets[k];
        for (int64_t at = 0; at < run; at += VL)
            v_store_some(copy + k + at, v_load_some(from + at, run - at), run - at);
    }
    return copy;
}

static int has_huge_item(const cl_product *p, const float *window, int64_t run) {
    vf largest[2] = {v_zero(), v_zero()};
    for (int64_t k = 0; k < p->depth; k += run) {
        const float *from = window + p->offsets[k];
        int64_t at = 0;
        for (; at + 2 * VL <= run; at += 2 * VL)
            CL_UNROLL for (int i = 0; i < 2; i++) largest[i] = v_max(v_abs(v_load(from + at + i * VL)), largest[i]);
        for (; at < run; at += VL) largest[0] = v_max(v_abs(v_load_some(from + at, run - at)), largest[0]);
    }
    return any_less(v_set(HUGE_ITEM), v_max(largest[0], largest[1]));
}

typedef struct {
    const cl_layer *layer;
    const cl_product *product;
    cl_staged_rows staged;
    int64_t plain;
    const float **plain_rows;
    cl_scaled_row *plain_notes;

    int waiting; /* rows that may be paired */
    const float *rows[TOGETHER];
    int64_t places[TOGETHER];
} sorter;

static void add_plain(sorter *s, int64_t place) {
    s->plain_rows[s->plain] = s->product->rows[place];
    s->plain_notes[s->plain++] = (cl_scaled_row){1, 0, place};
}

static void sort_waiting(sorter *s) {
    cl_scaled_row notes[TOGETHER];
    cl_staged_rows *staged = &s->staged;
    int64_t depth = s->product->depth, pitch = staged->piece_pitch;
    float *first = staged->items + staged->paired * PAIRED_PIECE;
    for (int m = s->waiting; m < TOGETHER; m++) s->rows[m] = s->rows[0];
    unsigned passed = balance_rows(s->rows, depth, s->layer->balance.gains, first, pitch, notes);
    for (int m = 0; m < s->waiting; m++) {
        if (!(passed >> m & 1)) {
            add_plain(s, s->places[m]);
            continue;
        }
        float *from = first + m * PAIRED_PIECE, *to = staged->items + staged->paired * PAIRED_PIECE;
        for (int64_t k = 0; from != to && k < depth; k += PAIRED_PIECE, from += pitch, to += pitch)
            memcpy(to, from, PAIRED_PIECE * sizeof(float));
        staged->notes[staged->paired++] = (cl_scaled_row){notes[m].factor, notes[m].term, s->places[m]};
    }
    s->waiting = 0;
}

cl_staged_rows sort_rows(const cl_layer *layer, const cl_image *input, cl_product *p, int64_t first, int64_t rows,
                         float *scratch) {
    int64_t pixels = layer->y.steps * layer->x.steps, next_image = 0;
    areas a = areas_of(layer, rows);
    cl_scaled_row *notes = (cl_scaled_row *)(scratch + a.notes);
    cl_staged_rows staged = {notes, scratch + a.staged, a.piece_pitch, scratch + a.partial, .copy = scratch + a.copies};
    sorter s = {layer, p, staged, .plain_rows = (const float **)scratch, .plain_notes = notes + rows};
    for (int64_t place = 0, dense = 0; place < rows; place++) {
        if (place == next_image) {
            dense = is_dense(layer, input, (first + place) / pixels);
            next_image += pixels - (first + place) % pixels;
        }
        if (!dense) {
            add_plain(&s, place);
            continue;
        }
        s.places[s.waiting] = place;
        s.rows[s.waiting] = in_order(p, p->rows[place], layer->inputs, staged.copy + s.waiting * cl_odd_lines(p->depth));
        if (++s.waiting == TOGETHER) sort_waiting(&s);
    }
    if (s.waiting) sort_waiting(&s);
    p->rows = s.plain_rows, p->scaled = s.plain_notes, s.staged.count = s.staged.paired;
    return s.staged;
}

int has_huge_row(const cl_layer *layer, const cl_product *p, int64_t rows) {
    for (int64_t index = 0; index < rows; index++)
        if (has_huge_item(p, p->rows[index], layer->inputs)) return 1;
    return 0;
}

void stage_plain_rows(const cl_layer *layer, const cl_product *p, int64_t rows, cl_staged_rows *staged) {
    for (int64_t index = 0; index < rows; index++, staged->count++) {
        const float *row = in_order(p, p->rows[index], layer->inputs, staged->copy);
        float *to = staged->items + staged->count * PAIRED_PIECE;
        float factor = has_huge_item(p, p->rows[index], layer->inputs) ? HUGE_FACTOR : 1;
        vf scale = v_set(1 / factor);
        for (int64_t first = 0; first < p->depth; first += PAIRED_PIECE, to += staged->piece_pitch)
            for (int64_t k = 0, left = p->depth - first; k < PAIRED_PIECE && k < left; k += VL)
                v_store(to + k, v_mul(v_load_some(row + first + k, left - k), scale));
        staged->notes[staged->count] = (cl_scaled_row){factor, 0, p->scaled[index].place};
    }
}

#endif
