#include "attention.h"

#include "attention_weights.h"
#include "paired_scores.h"
#include "division.h"
#include "panel.h"
#include "pool.h"
#include "row_sums.h"

enum {
    FEW_QUERIES = 2, /* read the keys and values as they are */
    BLOCK_ROWS = 24,
    WORTH_PAIRING = 192, /* queries, and keys */
    WORTH_A_TASK = 1 << 17 /* multiplications */
};

/* A mask this low leaves a key no weight beside one whose mask is above MASKED / 2. */
static const float MASKED = -1e38f;

typedef struct {
    const cl_attention_shape *shape;
    const float *q, *k, *v, *mask;
    float *y;
    int64_t chunks, tasks; /* each head's queries are cut into chunks, and the chunks are shared among the tasks */
} job;

/* One head's operands. */
typedef struct {
    const float *q, *k, *v, *mask;
    float *y;
} head;

static int64_t start_of(const cl_strides *strides, int64_t batch, int64_t index) {
    return strides->start + batch * strides->batch + index * strides->head;
}

static head head_at(const job *all, int64_t index) {
    const cl_attention_shape *s = all->shape;
    int64_t batch = index / s->heads, h = index % s->heads;
    return (head){
        all->q + start_of(&s->q, batch, h),
        all->k + start_of(&s->k, batch, h / s->key_group),
        all->v + start_of(&s->v, batch, h / s->value_group),
        all->mask ? all->mask + start_of(&s->mask, batch, h) : NULL,
        all->y + start_of(&s->y, batch, h),
    };
}

/* The keys up to the last one that any of these queries can give weight to. */
static int64_t keys_in_sight(const cl_attention_shape *s, const float *mask, int64_t rows) {
    int64_t most = 0;
    if (!mask) return s->keys;
    for (int64_t row = 0; row < (s->mask.row ? rows : 1); row++, mask += s->mask.row) {
        int64_t end = s->keys;
        while (end >= VL && v_sum(v_sub(v_max(v_set(MASKED), v_load(mask + end - VL)), v_set(MASKED))) == 0) end -= VL;
        while (end > 0 && mask[end - 1] <= MASKED) end--;
        if (end == 0 || !(mask[end - 1] > MASKED / 2)) return s->keys;
        most = cl_max(most, end);
        if (most == s->keys) break;
    }
    return most;
}

static void scale_row(float *y, int64_t count, float factor) {
    for (int64_t at = 0; at < count; at += VL)
        v_store_some(y + at, v_mul(v_load_some(y + at, count - at), v_set(factor)), count - at);
}

static void score_keys(const cl_attention_shape *s, const float *q, const float *k, int64_t keys, float *scores) {
    for (int64_t first = 0; first < keys; first += VL) {
        const float *rows[VL];
        vf sums[VL];
        CL_UNROLL for (int i = 0; i < VL; i++) rows[i] = k + cl_min(first + i, keys - 1) * s->k.row, sums[i] = v_zero();
        for (int64_t at = 0; at < s->depth; at += VL) {
            vf query = v_load_some(q + at, s->depth - at);
            CL_UNROLL for (int i = 0; i < VL; i++)
                sums[i] = v_fma(query, v_load_some(rows[i] + at, s->depth - at), sums[i]);
        }
        v_store(scores + first, v_sums(sums));
    }
}

CL_INLINE void mix_values(const cl_attention_shape *s, const float *weights, const float *v, int64_t keys, float *y,
                          int vectors, int64_t left) {
    vf sums[4];
    CL_UNROLL for (int i = 0; i < vectors; i++) sums[i] = v_zero();
    for (int64_t key = 0; key < keys; key++, v += s->v.row)
        CL_UNROLL for (int i = 0; i < vectors; i++)
            sums[i] = v_fma(v_set(weights[key]), v_load_some(v + i * VL, left), sums[i]);
    CL_UNROLL for (int i = 0; i < vectors; i++) v_store_some(y + i * VL, sums[i], left);
}

static void attend_one(const cl_attention_shape *s, head h, int64_t query, float *scores) {
    const float *mask = h.mask ? h.mask + query * s->mask.row : NULL;
    float *y = h.y + query * s->y.row;
    int64_t keys = keys_in_sight(s, mask, 1), at = 0;
    score_keys(s, h.q + query * s->q.row, h.k, keys, scores);
    float factor;
    weigh(s, scores, 0, mask, 1, keys, &factor);
    for (; at + 4 * VL <= s->width; at += 4 * VL) mix_values(s, scores, h.v + at, keys, y + at, 4, VL);
    for (; at < s->width; at += VL) mix_values(s, scores, h.v + at, keys, y + at, 1, s->width - at);
    scale_row(y, s->width, factor);
}

/* A task's scratch memory. */
typedef struct {
    float *scores, *keys, *values; /* a block of rows, and both as panels */
    int64_t pitch;                 /* of the scores */
    const float *packed_keys, *packed_values;
    int64_t packed_count;
    float key_factor, *key_terms; /* the factor is 0 unless the scores are paired */
} workspace;

static float pairing_factor(const cl_attention_shape *s, head h) {
    if (!s->may_pair || V_REGISTERS < 32 || cl_min(s->queries, s->keys) < WORTH_PAIRING) return 0;
    return key_factor(largest_square_norm(h.q, s->queries, s->q.row, s->depth),
                      largest_square_norm(h.k, s->keys, s->k.row, s->depth), s->scale);
}

static void pack_head(const cl_attention_shape *s, head h, workspace *w) {
    float factor = pairing_factor(s, h);
    if (w->packed_count != s->keys) w->packed_keys = w->packed_values = NULL, w->packed_count = s->keys;
    int is_packed = h.k == w->packed_keys && factor == w->key_factor;
    for (int64_t index = 0; !is_packed && index < panel_count(s->keys); index++) {
        cl_panel panel = panel_at(s->keys, index);
        float *to = w->keys + panel.first * cl_round_up(s->depth, VL);
        pack_matrix(h.k, s->k.row, 1, panel, s->depth, to);
        if (factor != 0) prepare_keys(to, panel.width, s->depth, factor, w->key_terms + panel.first);
    }
    w->key_factor = factor;
    for (int64_t index = 0; h.v != w->packed_values && index < panel_count(s->width); index++) {
        cl_panel panel = panel_at(s->width, index);
        pack_matrix(h.v, s->v.row, 0, panel, s->keys, w->values + panel.first * s->keys);
    }
    w->packed_keys = h.k, w->packed_values = h.v;
}

static void attend_block(const cl_attention_shape *given, head h, int64_t first, int64_t count, const workspace *w) {
    cl_attention_shape scaled = *given;
    const cl_attention_shape *s = &scaled;
    int pairs = w->key_factor != 0 && count % SCORED_ROWS == 0;
    if (w->key_factor != 0) scaled.scale /= w->key_factor;
    const float *rows[BLOCK_ROWS], *mask = h.mask ? h.mask + first * s->mask.row : NULL;
    float factors[BLOCK_ROWS], terms[BLOCK_ROWS], *y = h.y + first * s->y.row;
    int64_t keys = keys_in_sight(s, mask, count);
    cl_product product = {.rows = rows, .in_order = 1, .depth = s->depth, .activation = &no_activation,
                          .output_pitch = w->pitch};
    for (int64_t row = 0; row < count; row++) rows[row] = h.q + (first + row) * s->q.row;
    if (pairs) find_query_terms(rows, count, s->depth, terms);
    for (int64_t index = 0; index < panel_count(s->keys) && panel_at(s->keys, index).first < keys; index++) {
        cl_panel panel = panel_at(s->keys, index);
        product.weights = w->keys + panel.first * cl_round_up(s->depth, VL);
        product.columns = panel.width, product.output = w->scores + panel.first;
        if (!pairs || panel.width != SCORED_WIDTH) multiply_panel(&product, count);
        else
            score_in_pairs(rows[0], s->q.row, count, terms, product.weights, w->key_terms + panel.first, s->depth,
                           product.output, w->pitch);
    }
    weigh(s, w->scores, w->pitch, mask, count, keys, factors);
    for (int64_t row = 0; row < count; row++) rows[row] = w->scores + row * w->pitch;
    product.depth = keys, product.output_pitch = s->y.row;
    for (int64_t index = 0; index < panel_count(s->width); index++) {
        cl_panel panel = panel_at(s->width, index);
        product.weights = w->values + panel.first * s->keys;
        product.columns = panel.columns, product.output = y + panel.first;
        multiply_panel(&product, count);
    }
    for (int64_t row = 0; row < count; row++) scale_row(y + row * s->y.row, s->width, factors[row]);
}

static int run_task(void *context, int64_t task) {
    const job *all = context;
    const cl_attention_shape *s = all->shape;
    int packs = s->queries > FEW_QUERIES;
    workspace w = {.pitch = cl_odd_lines(s->keys + VL)};
    int64_t scores = w.pitch * (packs ? BLOCK_ROWS + 1 : 1), keys = cl_round_up(s->keys, VL) * cl_round_up(s->depth, VL);
    int64_t floats = scores + (packs ? keys + s->keys * cl_round_up(s->width, VL) : 0);
    if (!(w.scores = cl_scratch((size_t)floats * sizeof(float)))) return 1;
    w.key_terms = w.scores + scores - w.pitch;
    w.keys = w.scores + scores, w.values = w.keys + (packs ? keys : 0);
    int64_t pieces = s->batch * s->heads * all->chunks, blocks = cl_ceil_div(s->queries, BLOCK_ROWS);
    for (int64_t piece = pieces * task / all->tasks; piece < pieces * (task + 1) / all->tasks; piece++) {
        head h = head_at(all, piece / all->chunks);
        int64_t chunk = piece % all->chunks;
        for (int64_t query = 0; !packs && query < s->queries; query++) attend_one(s, h, query, w.scores);
        if (!packs) continue;
        cl_attention_shape seen = *s; /* without the padding at the end */
        seen.keys = keys_in_sight(s, h.mask, s->queries);
        pack_head(&seen, h, &w);
        for (int64_t block = blocks * chunk / all->chunks; block < blocks * (chunk + 1) / all->chunks; block++) {
            int64_t first = block * BLOCK_ROWS;
            if (cl_interrupted(s->keys * (s->depth + s->width) / 2)) return 1;
            attend_block(&seen, h, first, cl_min(BLOCK_ROWS, s->queries - first), &w);
        }
    }
    return 0;
}

static double cost_of(const void *context, int64_t first, int64_t end) {
    const job *all = context;
    const cl_attention_shape *s = all->shape;
    int64_t pieces = s->batch * s->heads * all->chunks, blocks = cl_ceil_div(s->queries, BLOCK_ROWS), queries = 0;
    for (int64_t piece = pieces * first / all->tasks; piece < pieces * end / all->tasks; piece++) {
        int64_t chunk = piece % all->chunks, top = blocks * chunk / all->chunks * BLOCK_ROWS;
        queries += cl_min(blocks * (chunk + 1) / all->chunks * BLOCK_ROWS, s->queries) - top;
    }
    return (double)cl_max(queries, 4) * (double)s->keys * (double)(s->depth + s->width) / CL_PRODUCTS_A_NANOSECOND;
}

/* The cut of each head's queries that leaves the busiest thread least to do. Packing a head costs about a block. */
static int64_t best_chunks(int64_t heads, int64_t blocks, int64_t threads) {
    int64_t best = 1, least = INT64_MAX;
    for (int64_t chunks = 1; chunks <= cl_min(blocks, threads); chunks++) {
        int64_t cost = cl_ceil_div(heads * chunks, threads) * (cl_ceil_div(blocks, chunks) + 1);
        if (cost < least) best = chunks, least = cost;
    }
    return best;
}

static int attend(const cl_attention_shape *s, const float *q, const float *k, const float *v, const float *mask,
                  float *y) {
    int64_t heads = s->batch * s->heads, threads = cl_threads();
    if (!heads || !s->queries || !s->width) return 0;
    double work = (double)heads * (double)cl_max(s->queries, 4) * (double)s->keys * (double)(s->depth + s->width);
    job all = {s, q, k, v, mask, y, 1, threads == 1 ? 1 : 4 * threads};
    if (work < (double)all.tasks * WORTH_A_TASK) all.tasks = 1 + (int64_t)(work / WORTH_A_TASK);
    all.chunks = best_chunks(heads, cl_ceil_div(s->queries, BLOCK_ROWS), cl_min(threads, all.tasks));
    all.tasks = all.tasks == 1 ? 1 : cl_min(heads * all.chunks, 2 * all.tasks);
    cl_report_division(all.tasks, cost_of, &all);
    return cl_interruptible(all.tasks, run_task, &all);
}

const cl_attention CL_ISA_NAME(cl_attention) = {attend};
