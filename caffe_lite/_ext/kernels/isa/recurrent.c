#include "recurrent.h"

#include "cells.h"
#include "pool.h"
#include "runs.h"
#include "single_row.h"

enum {
    WIDTH = PANEL_VECTORS * VL,
    MOST_EXAMPLES = 96,      /* of a task */
    FEWEST_EXAMPLES = 4,     /* of a task whose weights are worth sharing out instead */
    BAND = 4,                /* panels that one example reads at once */
    WORTH_A_THREAD = 1 << 16 /* multiplications */
};

/* A GRU that resets before its candidate's product has that product apart: these are the other gates' columns. */
CL_INLINE int64_t first_columns(const cl_recurrence *layer) {
    return (layer->gates == 3 && !layer->linear_before_reset ? 2 : layer->gates) * layer->width;
}

CL_INLINE int64_t padded_columns(const cl_recurrence *layer) {
    int64_t first = first_columns(layer);
    return cl_round_up(first, WIDTH) + cl_round_up(layer->gates * layer->width - first, WIDTH);
}

/* The panels of each direction, and then a table of offsets. pack_matrix may write VL rows too many. */
static int64_t packed_floats(const cl_recurrence *layer) {
    return layer->directions * padded_columns(layer) * layer->width + layer->width + VL * WIDTH;
}

static float *pack_panels(const float *weights, int64_t columns, int64_t depth, float *packed) {
    for (int64_t first = 0; first < columns; first += WIDTH, packed += WIDTH * depth)
        pack_matrix(weights, depth, 1, (cl_panel){first, (int)cl_min(WIDTH, columns - first), WIDTH}, depth, packed);
    return packed;
}

static void pack(const cl_recurrence *layer, const float *weights, float *packed) {
    int64_t width = layer->width, columns = layer->gates * width, first = first_columns(layer);
    for (int direction = 0; direction < layer->directions; direction++, weights += columns * width) {
        packed = pack_panels(weights, first, width, packed);
        packed = pack_panels(weights + first * width, columns - first, width, packed);
    }
    for (int32_t k = 0; k < width; k++) ((int32_t *)packed)[k] = k;
}

/* One time step's product. */
typedef struct {
    cl_product product;
    cl_row_terms terms; /* of a single row */
    int64_t rows, panels, parts;
    int backwards;
} step_product;

/* The weights are read in the opposite order each time, so that those read last are still in cache. */
static int multiply_part(void *context, int64_t part) {
    const step_product *job = context;
    int64_t begin = job->panels * part / job->parts, end = job->panels * (part + 1) / job->parts;
    int64_t band = job->rows == 1 ? BAND : 1, bands = cl_ceil_div(end - begin, band);
    for (int64_t at = 0; at < bands; at++) {
        int64_t first = begin + band * (job->backwards ? bands - 1 - at : at);
        cl_product product = job->product;
        product.weights += first * WIDTH * product.depth;
        product.output += first * WIDTH;
        if (job->rows == 1) multiply_row(&product, &job->terms, product.weights, 0, cl_min(band, end - first));
        else multiply_panel(&product, job->rows);
    }
    return 0;
}

/* A task: some examples in one direction. */
typedef struct {
    const cl_recurrence *layer;
    const cl_cell *cell;
    const float *weights, *bias;
    int64_t threads, turn;
    /* Of each example that has this time step. */
    int64_t count;
    const float *inputs[MOST_EXAMPLES], *hidden[MOST_EXAMPLES];
    float *outputs[MOST_EXAMPLES], *states[MOST_EXAMPLES];
    float *sums; /* `pitch` apart */
    int64_t pitch;
    float *scratch; /* for list_row */
} task;

/* Fills `columns` of each example's sums from `first` on, where a panel starts. */
static void multiply(const task *t, const float *const *rows, int64_t first, int64_t columns) {
    const cl_recurrence *layer = t->layer;
    const float *offsets = layer->weights + layer->directions * padded_columns(layer) * layer->width;
    step_product job = {.rows = t->count, .panels = cl_ceil_div(columns, WIDTH), .backwards = t->turn & 1};
    job.product = (cl_product){.rows = rows, .offsets = (const int32_t *)offsets, .in_order = 1, .depth = layer->width,
                               .weights = t->weights + first * layer->width, .columns = WIDTH,
                               .activation = &no_activation, .output = t->sums + first, .output_pitch = t->pitch};
    if (t->count == 1) job.terms = list_row(&job.product, 0, t->scratch);
    job.parts = cl_max(1, cl_min(cl_min(t->threads, job.panels), t->count * columns * layer->width / WORTH_A_THREAD));
    cl_parallel(job.parts, multiply_part, &job);
}

static void step_rnn(const task *t, const cl_cell *cell) {
    int64_t width = t->layer->width;
    for (int64_t row = 0; row < t->count; row++)
        for (int64_t i = 0; i < width; i += VL) {
            vf sum = v_add(v_load(t->sums + row * t->pitch + i), v_load_some(t->inputs[row] + i, width - i));
            v_store_some(t->outputs[row] + i, v_clipped_function(sum, cell, 0), width - i);
        }
}

CL_INLINE void step_lstm(const task *t, const cl_cell *cell) {
    int64_t width = t->layer->width;
    for (int64_t row = 0; row < t->count; row++) {
        float *sums = t->sums + row * t->pitch;
        add_run(sums, t->inputs[row], sums, 4 * width);
        cl_lstm_gates gates = {
            .input = sums, .output = sums + width, .forget = sums + 2 * width, .candidate = sums + 3 * width};
        lstm_cell(gates, t->states[row], t->outputs[row], t->states[row], width, cell);
    }
}

CL_INLINE void reset_run(const float *x, const float *resets, float *y, int64_t width, const cl_cell *cell) {
    for (int64_t i = 0, left = width; left > 0; i += VL, left -= VL)
        v_store_some(y + i, v_through_gate(v_load_some(x + i, left), v_load_some(resets + i, left), cell), left);
}

/* Meanwhile an example's output holds its hidden state after the reset. */
CL_INLINE void step_gru(const task *t, const cl_cell *cell) {
    int resets_first = !t->layer->linear_before_reset;
    int64_t width = t->layer->width, third = resets_first ? cl_round_up(2 * width, WIDTH) : 2 * width;
    for (int64_t row = 0; row < t->count; row++) {
        float *sums = t->sums + row * t->pitch;
        add_run(sums, t->inputs[row], sums, 2 * width);
        if (resets_first) reset_run(t->hidden[row], sums + width, t->outputs[row], width, cell);
    }
    if (resets_first) multiply(t, (const float *const *)t->outputs, third, width);
    for (int64_t row = 0; row < t->count; row++) {
        float *sums = t->sums + row * t->pitch, *candidates = sums + third;
        add_run(candidates, t->bias, candidates, width);
        if (!resets_first) reset_run(candidates, sums + width, candidates, width, cell);
        add_run(candidates, t->inputs[row] + 2 * width, candidates, width);
        gru_cell(sums, candidates, t->hidden[row], t->outputs[row], width, cell);
    }
}

static int is_usual(const cl_cell *cell, int gates) {
    const cl_cell_function *functions = cell->functions;
    return functions[0].kind == CL_CELL_SIGMOID && functions[1].kind == CL_CELL_TANH &&
           (gates == 3 || functions[2].kind == CL_CELL_TANH) && cell->clip == INFINITY && !cell->couples_gates &&
           !cell->peepholes;
}

static void step(const task *t) {
    int gates = t->layer->gates;
    multiply(t, t->hidden, 0, first_columns(t->layer));
    if (gates == 1) step_rnn(t, t->cell);
    else if (gates == 3 && is_usual(t->cell, gates)) step_gru(t, NULL);
    else if (gates == 3) step_gru(t, t->cell);
    else if (is_usual(t->cell, gates)) step_lstm(t, NULL);
    else step_lstm(t, t->cell);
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
    t.layer = layer, t.cell = &layer->cells[direction], t.threads = p->threads;
    t.weights = layer->weights + direction * padded_columns(layer) * width;
    t.bias = layer->bias ? layer->bias + direction * width : NULL;
    t.pitch = cl_odd_lines(padded_columns(layer));
    t.sums = cl_scratch((size_t)(count * t.pitch + 2 * (width + ROW_SLACK)) * sizeof(float));
    if (!t.sums) return 1;
    t.scratch = t.sums + count * t.pitch;
    const float *hidden[MOST_EXAMPLES];
    for (int64_t at = 0; at < count; at++) hidden[at] = layer->initial[0] + start + at * width;
    if (layer->gates == 4) copy_run(layer->initial[1] + start, layer->last[1] + start, count * width);

    for (t.turn = 0; t.turn < layer->steps; t.turn++) {
        int64_t time = layer->reverse || direction ? layer->steps - 1 - t.turn : t.turn;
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
        if (t.count) step(&t);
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
