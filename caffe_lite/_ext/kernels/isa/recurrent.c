#include "recurrent.h"

#include "cells.h"
#include "panel.h"
#include "pool.h"
#include "recurrent_levels.h"
#include "runs.h"

enum {
    WIDTH = PANEL_VECTORS * VL,
    BAND_VECTORS = 4,
    BAND = BAND_VECTORS * VL, /* the columns that one example takes at once, in whole panels */
    MOST_EXAMPLES = 96,       /* of a task */
    FEWEST_EXAMPLES = 4,      /* of a task whose weights are worth sharing out instead */
    WORTH_A_THREAD = 1 << 16, /* multiplications */
    MOST_FOR_ONE_CORE = 1 << 20 /* weights */
};

/* The packed columns, and so the products, have a vector of units of each gate in turn. A GRU that resets before its
 * candidate's product has that one apart, after those of the others. */
CL_INLINE int joint_gates(const cl_recurrence *layer) {
    return layer->gates == 3 && !layer->linear_before_reset ? 2 : layer->gates;
}

CL_INLINE int64_t columns_of(int64_t units, int gates) { return cl_round_up(cl_round_up(units, VL) * gates, BAND); }

CL_INLINE int64_t all_columns(const cl_recurrence *layer) {
    return columns_of(layer->width, joint_gates(layer)) + columns_of(layer->width, layer->gates - joint_gates(layer));
}

/* The floats or words that a hidden state takes, and that a packed column does. */
CL_INLINE int64_t depth_of(const cl_recurrence *layer) {
    return layer->word_items ? cl_ceil_div(layer->width, layer->word_items) : layer->width;
}
CL_INLINE int64_t column_floats(const cl_recurrence *layer) { return depth_of(layer) + (layer->word_items ? 2 : 0); }

static int64_t packed_floats(const cl_recurrence *layer) {
    return layer->directions * all_columns(layer) * column_floats(layer);
}

static float *pack_gates(const float *weights, int gates, int64_t width, int64_t depth, float *packed) {
    for (int64_t vector = 0; vector < columns_of(width, gates) / VL; vector++) {
        int64_t unit = cl_min(vector / gates * VL, width), row = vector % gates * width + unit;
        float *to = packed + vector / PANEL_VECTORS * depth * WIDTH + vector % PANEL_VECTORS * VL;
        for (int64_t k = 0; k < depth; k += VL) {
            vf block[VL];
            v_load_transposed(block, weights + row * depth + k, depth, width - unit, depth - k);
            for (int i = 0; i < cl_min(VL, depth - k); i++) v_store(to + (k + i) * WIDTH, block[i]);
        }
    }
    return packed + columns_of(width, gates) * depth;
}

static void pack(const cl_recurrence *layer, const float *weights, float *packed) {
    int64_t width = layer->width, depth = column_floats(layer);
    int joint = joint_gates(layer);
    for (int direction = 0; direction < layer->directions; direction++, weights += layer->gates * width * depth) {
        packed = pack_gates(weights, joint, width, depth, packed);
        packed = pack_gates(weights + joint * width * depth, layer->gates - joint, width, depth, packed);
    }
}

/* Adds the terms from `begin` up to `end` of one or two rows' products with a band of the weights. */
CL_INLINE void add_terms(vf sums[][BAND_VECTORS], const float *const *rows, int height, const float *band,
                         int64_t depth, int64_t begin, int64_t end) {
    CL_UNROLL_4 for (int64_t k = begin; k < end; k++)
        CL_UNROLL for (int v = 0; v < BAND_VECTORS; v++) {
            vf weight = v_load(band + (v / PANEL_VECTORS * depth + k) * WIDTH + v % PANEL_VECTORS * VL);
            CL_UNROLL for (int m = 0; m < height; m++) sums[m][v] = v_fma(v_set(rows[m][k]), weight, sums[m][v]);
        }
}

/* One time step's product. */
typedef struct {
    const cl_recurrence *layer;
    cl_product product;
    const float *steps; /* of the rows' levels */
    int64_t rows, bands, parts;
    int backwards;
} step_product;

/* The weights are read in the opposite order each time, so that those read last are still in cache. */
static int multiply_part(void *context, int64_t part) {
    const step_product *job = context;
    int64_t begin = job->bands * part / job->parts, end = job->bands * (part + 1) / job->parts;
    const int64_t pitch = column_floats(job->layer);
    const int word_items = job->layer->word_items;
    for (int64_t at = begin; at < end; at++) {
        int64_t first = BAND * (job->backwards ? begin + end - 1 - at : at);
        cl_product p = job->product;
        p.weights += first * pitch, p.output += first;
        if (job->rows == 1 && !word_items) {
            vf sums[1][BAND_VECTORS];
            CL_UNROLL for (int v = 0; v < BAND_VECTORS; v++) sums[0][v] = v_zero();
            add_terms(sums, p.rows, 1, p.weights, p.depth, 0, p.depth);
            CL_UNROLL for (int v = 0; v < BAND_VECTORS; v++) v_store(p.output + v * VL, sums[0][v]);
            continue;
        }
        for (int done = 0; done < BAND; done += WIDTH, p.weights += WIDTH * pitch, p.output += WIDTH)
            if (word_items) multiply_levels(&p, job->steps, job->rows, word_items);
            else multiply_panel(&p, job->rows);
    }
    return 0;
}

/* A task: some examples in one direction. */
typedef struct {
    const cl_recurrence *layer;
    const cl_cell *cell;
    const float *weights, *bias;
    int64_t threads;
    int64_t done; /* time steps */
    /* Of each example that has this time step. */
    int64_t count;
    const float *inputs[MOST_EXAMPLES], *hidden[MOST_EXAMPLES];
    float *outputs[MOST_EXAMPLES], *states[MOST_EXAMPLES];
    float *products; /* `pitch` apart, with one row to spare */
    float *sums;     /* [gates][width], of the example in hand */
    int64_t pitch;
    /* For integer weights: room for the hidden states' levels, `pitch` apart, and 0, 1, 2 and so on for their words. */
    float *levels;
    int32_t *offsets;
} task;

/* Fills `columns` of each example's products from `first` on, where a band starts. */
static void multiply(const task *t, const float *const *rows, int64_t first, int64_t columns) {
    const cl_recurrence *layer = t->layer;
    const float *levels[MOST_EXAMPLES];
    float steps[MOST_EXAMPLES];
    for (int64_t row = 0; layer->word_items && row < t->count; row++) {
        levels[row] = t->levels + row * t->pitch;
        steps[row] = round_row(rows[row], layer->width, layer->word_items, t->levels + row * t->pitch);
    }
    int64_t depth = depth_of(layer);
    step_product job = {layer, .steps = steps, .rows = t->count, .bands = columns / BAND, .backwards = t->done & 1};
    job.product = (cl_product){.rows = layer->word_items ? levels : rows, .offsets = t->offsets, .in_order = 1,
                               .depth = depth, .weights = t->weights + first * column_floats(layer), .columns = WIDTH,
                               .activation = &no_activation, .output = t->products + first, .output_pitch = t->pitch};
    job.parts = cl_max(1, cl_min(cl_min(t->threads, job.bands), t->count * columns * depth / WORTH_A_THREAD));
    cl_parallel(job.parts, multiply_part, &job);
}

/* The rest take `count` units from `first` on through the cell, given their recurrent products. */

/* Adds `terms` to those of one of several gates' products. */
CL_INLINE void sum_gate(const float *products, int gates, const float *terms, float *sums, int64_t first,
                        int64_t count) {
    for (int64_t i = first, left = count; left > 0; i += VL, left -= VL)
        v_store_some(sums + i, v_add(v_load(products + i * gates), v_load_some(terms + i, left)), left);
}

static void finish_rnn(const task *t, int64_t first, int64_t count) {
    for (int64_t row = 0; row < t->count; row++)
        for (int64_t i = first, left = count; left > 0; i += VL, left -= VL) {
            vf sum = v_add(v_load(t->products + row * t->pitch + i), v_load_some(t->inputs[row] + i, left));
            v_store_some(t->outputs[row] + i, v_clipped_function(sum, t->cell, 0), left);
        }
}

CL_INLINE void finish_lstm(const task *t, int64_t first, int64_t count, const cl_cell *cell) {
    int64_t width = t->layer->width;
    const float *sums = t->sums + first;
    cl_lstm_gates gates = {
        .input = sums, .output = sums + width, .forget = sums + 2 * width, .candidate = sums + 3 * width,
        .peepholes = cell && cell->peepholes ? cell->peepholes + first : NULL, .pitch = width};
    for (int64_t row = 0; row < t->count; row++) {
        const float *products = t->products + row * t->pitch;
        for (int gate = 0; gate < 4; gate++)
            sum_gate(products + gate * VL, 4, t->inputs[row] + gate * width, t->sums + gate * width, first, count);
        lstm_cell(gates, t->states[row] + first, t->outputs[row] + first, t->states[row] + first, count, cell);
    }
}

CL_INLINE void reset_run(const float *x, const float *resets, float *y, int64_t count, const cl_cell *cell) {
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL)
        v_store_some(y + i, v_through_gate(v_load_some(x + i, left), v_load_some(resets + i, left), cell), left);
}

/* A GRU that resets first takes all units at once. Meanwhile its outputs hold the hidden states after the reset. */
CL_INLINE void finish_gru(const task *t, int64_t first, int64_t count, const cl_cell *cell) {
    int joint = joint_gates(t->layer), resets_first = joint == 2;
    int64_t width = t->layer->width, third = resets_first ? columns_of(width, 2) : 2 * VL;
    float *updates = t->sums, *resets = updates + width, *candidates = resets + width;
    if (resets_first) {
        for (int64_t row = 0; row < t->count; row++) {
            sum_gate(t->products + row * t->pitch + VL, joint, t->inputs[row] + width, resets, 0, width);
            reset_run(t->hidden[row], resets, t->outputs[row], width, cell);
        }
        multiply(t, (const float *const *)t->outputs, third, columns_of(width, 1));
    }
    for (int64_t row = 0; row < t->count; row++) {
        const float *products = t->products + row * t->pitch, *input = t->inputs[row];
        sum_gate(products, joint, input, updates, first, count);
        sum_gate(products + third, resets_first ? 1 : 3, t->bias, candidates, first, count);
        if (!resets_first) {
            sum_gate(products + VL, joint, input + width, resets, first, count);
            reset_run(candidates + first, resets + first, candidates + first, count, cell);
        }
        add_run(candidates + first, input + 2 * width + first, candidates + first, count);
        gru_cell(updates + first, candidates + first, t->hidden[row] + first, t->outputs[row] + first, count, cell);
    }
}

static void finish(const task *t, int64_t first, int64_t count) {
    int gates = t->layer->gates;
    const cl_cell *cell = t->cell;
    int is_usual = cell->functions[0].kind == CL_CELL_SIGMOID && cell->functions[1].kind == CL_CELL_TANH &&
                   (gates == 3 || cell->functions[2].kind == CL_CELL_TANH) && cell->clip == INFINITY &&
                   !cell->couples_gates && !cell->peepholes;
    if (gates == 1) finish_rnn(t, first, count);
    else if (gates == 3 && is_usual) finish_gru(t, first, count, NULL);
    else if (gates == 3) finish_gru(t, first, count, cell);
    else if (is_usual) finish_lstm(t, first, count, NULL);
    else finish_lstm(t, first, count, cell);
}

static void step(const task *t) {
    multiply(t, t->hidden, 0, columns_of(t->layer->width, joint_gates(t->layer)));
    finish(t, 0, t->layer->width);
}

/* The step of a single example, which takes as long as reading the weights does; this reads about half of them.
 *
 * The units are finished group by group, upwards in one step and downwards in the next. The weights from the groups
 * that are finished multiply both their old and their new values, and the latter sums wait in the spare row for the
 * next step, which reads the other triangle of the matrix. */
static void step_by_triangles(const task *t) {
    int gates = t->layer->gates, upwards = t->done % 2 == 0;
    int64_t width = t->layer->width, group = gates == 4 ? 2 * VL : BAND, groups = cl_ceil_div(width, group);
    const float *rows[2] = {t->hidden[0], t->outputs[0]};
    float *now = t->products, *later = t->products + t->pitch;
    if (!t->done) clear_run(later, t->pitch);
    for (int64_t at = 0; at < groups; at++) {
        int64_t first = group * (upwards ? at : groups - 1 - at), end = cl_min(first + group, width);
        for (int64_t column = first * gates; column < columns_of(end, gates); column += BAND) {
            const float *band = t->weights + column * width;
            vf sums[2][BAND_VECTORS];
            CL_UNROLL for (int v = 0; v < BAND_VECTORS; v++)
                sums[0][v] = v_load(later + column + v * VL), sums[1][v] = v_zero();
            if (upwards) add_terms(sums, rows, 2, band, width, 0, first);
            add_terms(sums, rows, 1, band, width, first, t->done ? end : width);
            if (!upwards) add_terms(sums, rows, 2, band, width, end, width);
            CL_UNROLL for (int v = 0; v < BAND_VECTORS; v++)
                v_store(now + column + v * VL, sums[0][v]), v_store(later + column + v * VL, sums[1][v]);
        }
        finish(t, first, end - first);
    }
}

/* It adds in another order, so this must not depend on the number of threads. */
static int suits_triangles(const cl_recurrence *layer) {
    return layer->batch == 1 && layer->steps > 1 && joint_gates(layer) == layer->gates && !layer->word_items &&
           (layer->directions == 2 || all_columns(layer) * layer->width <= MOST_FOR_ONE_CORE);
}

typedef struct {
    const cl_recurrence *layer;
    int64_t blocks;  /* of examples, in each direction */
    int64_t threads; /* that share a task's products */
} plan;

static int run_task(void *context, int64_t index) {
    const plan *p = context;
    const cl_recurrence *layer = p->layer;
    int64_t direction = index / p->blocks, block = index % p->blocks, width = layer->width;
    int64_t first = layer->batch * block / p->blocks, count = layer->batch * (block + 1) / p->blocks - first;
    int64_t start = (direction * layer->batch + first) * width; /* of its states */
    task t; /* too large to clear */
    t.layer = layer, t.cell = &layer->cells[direction], t.threads = p->threads, t.done = 0;
    t.weights = layer->weights + direction * all_columns(layer) * column_floats(layer);
    t.bias = layer->bias ? layer->bias + direction * width : NULL;
    t.pitch = cl_odd_lines(all_columns(layer));
    t.products = cl_scratch((size_t)((count + 2 + (layer->word_items ? count + 1 : 0)) * t.pitch) * sizeof(float));
    if (!t.products) return 1;
    t.sums = t.products + (count + 1) * t.pitch;
    t.offsets = (int32_t *)(t.sums + t.pitch), t.levels = layer->word_items ? t.sums + 2 * t.pitch : NULL;
    for (int32_t word = 0; layer->word_items && word < depth_of(layer); word++) t.offsets[word] = word;
    void (*take_step)(const task *) = suits_triangles(layer) ? step_by_triangles : step;
    const float *hidden[MOST_EXAMPLES];
    for (int64_t at = 0; at < count; at++) hidden[at] = layer->initial[0] + start + at * width;
    if (layer->gates == 4) copy_run(layer->initial[1] + start, layer->last[1] + start, count * width);

    for (int64_t turn = 0; turn < layer->steps; turn++) {
        int64_t time = layer->reverse || direction ? layer->steps - 1 - turn : turn;
        t.count = 0;
        for (int64_t at = 0, example = first; at < count; at++, example++) {
            int64_t row = layer->batch_first ? example * layer->steps + time : time * layer->batch + example;
            int64_t place = (row * layer->directions + direction) * width;
            if (layer->lengths && time >= layer->lengths[example]) {
                clear_run(layer->output + place, width);
                continue;
            }
            t.inputs[t.count] = layer->input + layer->gates * place;
            t.states[t.count] = layer->gates == 4 ? layer->last[1] + start + at * width : NULL;
            t.hidden[t.count] = hidden[at];
            hidden[at] = t.outputs[t.count++] = layer->output + place;
        }
        if (t.count) take_step(&t), t.done++;
        if (cl_interrupted(count * t.pitch * (width + 64) / 32)) return 1;
    }

    for (int64_t at = 0; at < count; at++, start += width) {
        copy_run(hidden[at], layer->last[0] + start, width);
        if (layer->lengths && !layer->lengths[first + at])
            for (int state = 0; state <= (layer->gates == 4); state++) clear_run(layer->last[state] + start, width);
    }
    return 0;
}

/* The directions and the examples go to different threads. One task that is left alone shares out its products. */
static int run(const cl_recurrence *layer) {
    int64_t threads = cl_threads(), weights = layer->gates * layer->width * layer->width;
    double work = (double)weights * (double)layer->batch * (double)layer->steps * layer->directions;
    int64_t fewest = weights >= 2 * WORTH_A_THREAD ? FEWEST_EXAMPLES : 1;
    int64_t wanted = work < 4 * WORTH_A_THREAD ? 1 : cl_ceil_div(threads, layer->directions);
    int64_t blocks = cl_round_up(cl_ceil_div(layer->batch, MOST_EXAMPLES), wanted);
    plan p = {layer, cl_min(blocks, cl_max(1, layer->batch / fewest)), 1};
    int64_t tasks = p.blocks * layer->directions;
    if (tasks == 1) p.threads = threads;
    if (work >= 4 * WORTH_A_THREAD) return cl_interruptible(tasks, run_task, &p);
    int failed = 0;
    for (int64_t index = 0; index < tasks && !failed; index++) failed = run_task(&p, index);
    return failed;
}

const cl_recurrent CL_ISA_NAME(cl_recurrent) = {.packed_floats = packed_floats, .pack = pack, .run = run};
