#include "sequence.h"

#include "cells.h"
#include "panel.h"
#include "pool.h"
#include "runs.h"
#include "vector.h"

extern const cl_vector CL_ISA_NAME(cl_vector);

static void lstm(const float *gates, const float *cell, float *new_hidden, float *new_cell, int64_t width,
                 float forget_bias) {
    cl_lstm_gates sums = {gates, gates + width, gates + 2 * width, gates + 3 * width, forget_bias, NULL, 0};
    lstm_cell(sums, cell, new_hidden, new_cell, width, NULL);
}

static void gru(const float *gates, const float *hidden, float *new_hidden, int64_t width) {
    gru_cell(gates + width, gates + 2 * width, hidden, new_hidden, width, NULL);
}

/* A gradient taken back through a sigmoid or a tanh that gave y. */
CL_INLINE vf through_sigmoid(vf gradient, vf y) { return v_mul(gradient, v_fnma(y, y, y)); }
CL_INLINE vf through_tanh(vf gradient, vf y) { return v_mul(gradient, v_fnma(y, y, v_set(1))); }

static void lstm_gradient(const float *gates, const float *cell, const float *new_cell, const float *dnew_hidden,
                          const float *dnew_cell, float *dcell, float *dgates, int64_t width, float forget_bias) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf output = v_logistic(v_load_some(gates + 2 * width + i, left));
        vf squashed = v_tanh(v_load_some(new_cell + i, left)), dh = v_load_some(dnew_hidden + i, left);
        v_store_some(dgates + 2 * width + i, through_sigmoid(v_mul(dh, squashed), output), left);
        vf dc = v_add(v_load_some(dnew_cell + i, left), through_tanh(v_mul(dh, output), squashed));
        v_store_some(dcell + i, dc, left);
    }
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf input = v_logistic(v_load_some(gates + i, left)), dc = v_load_some(dcell + i, left);
        vf forget = v_logistic(v_add(v_load_some(gates + width + i, left), v_set(forget_bias)));
        vf candidate = v_tanh(v_load_some(gates + 3 * width + i, left));
        v_store_some(dgates + i, through_sigmoid(v_mul(dc, candidate), input), left);
        v_store_some(dgates + width + i, through_sigmoid(v_mul(dc, v_load_some(cell + i, left)), forget), left);
        v_store_some(dgates + 3 * width + i, through_tanh(v_mul(dc, input), candidate), left);
        v_store_some(dcell + i, v_mul(dc, forget), left);
    }
}

static void gru_gradient(const float *gates, const float *hidden, const float *dnew_hidden, float *dhidden,
                         float *dgates, int64_t width) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf update = v_logistic(v_load_some(gates + width + i, left)), dh = v_load_some(dnew_hidden + i, left);
        vf candidate = v_tanh(v_load_some(gates + 2 * width + i, left));
        vf change = v_sub(v_load_some(hidden + i, left), candidate);
        v_store_some(dgates + i, v_zero(), left);
        v_store_some(dgates + width + i, through_sigmoid(v_mul(dh, change), update), left);
        v_store_some(dgates + 2 * width + i, through_tanh(v_fnma(dh, update, dh), candidate), left);
        v_store_some(dhidden + i, v_mul(dh, update), left);
    }
}

/* cuDNN's GRU, on the four runs of gates that cl_lstm lists. This folds the first two into the last. */
static void reset_candidate(float *gates, int64_t width) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf reset = v_logistic(v_load_some(gates + width + i, left)), rest = v_load_some(gates + 3 * width + i, left);
        v_store_some(gates + 3 * width + i, v_fma(reset, v_load_some(gates + i, left), rest), left);
    }
}

/* From the last run of `dgates` to the first two. */
static void reset_gradient(const float *gates, float *dgates, int64_t width) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf reset = v_logistic(v_load_some(gates + width + i, left)), dsum = v_load_some(dgates + 3 * width + i, left);
        v_store_some(dgates + i, v_mul(dsum, reset), left);
        v_store_some(dgates + width + i, through_sigmoid(v_mul(dsum, v_load_some(gates + i, left)), reset), left);
    }
}

static void lstm_pack(const float *weights, int64_t width, int backward, float *packed) {
    int64_t columns = backward ? width : 4 * width, depth = backward ? 4 * width : width;
    int32_t *offsets = (int32_t *)(packed + cl_round_up(columns, VL) * depth); /* for the microkernel */
    for (int32_t k = 0; k < depth; k++) offsets[k] = k;
    for (int64_t index = 0; index < panel_count(columns); index++) {
        cl_panel panel = panel_at(columns, index);
        float *to = packed + panel.first * depth;
        if (backward) {
            for (int64_t k = 0; k < depth; k++)
                for (int v = 0; v < panel.width; v += VL)
                    v_store(to + k * panel.width + v,
                            v_load_some(weights + k * width + panel.first + v, panel.columns - v));
            continue;
        }
        if (panel.columns < panel.width) clear_run(to, panel.width * depth);
        CL_ISA_NAME(cl_vector).transpose(weights + panel.first * width, width, to, panel.width, panel.columns, depth);
    }
}

/* A product of `count` rows of x with weights that lstm_pack made. Meanwhile it fetches `count` rows of `wanted`. */
static void multiply_rows(cl_product product, const float *x, int64_t count, int64_t columns, const float *wanted) {
    const float *rows[CL_LSTM_EXAMPLES], *weights = product.weights, *residual = product.residual;
    float *output = product.output;
    for (int64_t row = 0; row < count; row++) rows[row] = x + row * product.depth;
    product.rows = rows;
    product.in_order = 1;
    product.offsets = (const int32_t *)(weights + cl_round_up(columns, VL) * product.depth);
    product.activation = &no_activation;
    for (int64_t index = 0; index < panel_count(columns); index++) {
        cl_panel panel = panel_at(columns, index);
        product.weights = weights + panel.first * product.depth;
        product.columns = panel.columns;
        product.channel = panel.first;
        product.residual = residual ? residual + panel.first : NULL;
        product.output = output + panel.first;
        if (wanted) fetch_during(&product, count, wanted + panel.first * count, panel.columns * count);
        multiply_panel(&product, count);
    }
}

/* The product goes to scratch memory, since its stores would each miss in the time step's own, a row apart. */
static int lstm_steps(const cl_lstm *layer, int64_t begin, int64_t end, int64_t first, int64_t stop) {
    int64_t width = layer->width, slab = layer->batch * width, pitch = cl_round_up(4 * width, CL_LINE) + CL_LINE;
    float *products = cl_scratch((size_t)((stop - first) * pitch) * sizeof(float));
    cl_product product = {
        .depth = width, .weights = layer->weights, .bias = layer->bias, .output = products, .output_pitch = pitch};
    for (int64_t step = begin; products && step < end; step++) {
        float *hidden = layer->hidden + step * slab, *cell = layer->cell + step * slab, *gates = layer->gates[step];
        const float *input = layer->input + 4 * step * slab;
        multiply_rows(product, hidden + first * width, stop - first, 4 * width, input + 4 * first * width);
        for (int64_t example = first, at = first * width; example < stop; example++, at += width) {
            add_run(products + (example - first) * pitch, input + 4 * at, gates + 4 * at, 4 * width);
            if (layer->is_gru) {
                reset_candidate(gates + 4 * at, width);
                gru(gates + 4 * at + width, hidden + at, hidden + slab + at, width);
            } else if (step < layer->lengths[example])
                lstm(gates + 4 * at, cell + at, hidden + slab + at, cell + slab + at, width, layer->forget_bias);
            else if (layer->drop_states) clear_run(hidden + slab + at, width), clear_run(cell + slab + at, width);
            else copy_run(hidden + at, hidden + slab + at, width), copy_run(cell + at, cell + slab + at, width);
        }
    }
    return !products;
}

static void lstm_steps_back(const cl_lstm *layer, int64_t begin, int64_t end, int64_t first, int64_t stop) {
    int64_t width = layer->width, slab = layer->batch * width;
    float *dhidden = layer->dstates[0], *dcell = layer->dstates[1];
    cl_product product = {.depth = 4 * width, .weights = layer->weights, .residual = dhidden + first * width,
                          .output = dhidden + first * width, .output_pitch = width, .residual_pitch = width};
    for (int64_t step = end - 1; step >= begin; step--) {
        const float *cell = layer->cell + step * slab;
        float *dgates = layer->dgates + 4 * step * slab;
        for (int state = 0; state < 2; state++) {
            float *total = layer->dstates[state] + first * width;
            if (layer->doutputs[state])
                add_run(total, layer->doutputs[state] + step * slab + first * width, total, (stop - first) * width);
        }
        for (int64_t example = first, at = first * width; example < stop; example++, at += width) {
            if (layer->is_gru) {
                const float *gates = layer->gates[step] + 4 * at, *hidden = layer->hidden + step * slab + at;
                gru_gradient(gates + width, hidden, dhidden + at, dhidden + at, dgates + 4 * at + width, width);
                reset_gradient(gates, dgates + 4 * at, width);
                continue;
            }
            int running = step < layer->lengths[example];
            if (running)
                lstm_gradient(layer->gates[step] + 4 * at, cell + at, cell + slab + at, dhidden + at, dcell + at,
                              dcell + at, dgates + 4 * at, width, layer->forget_bias);
            else clear_run(dgates + 4 * at, 4 * width);
            if (running || layer->drop_states) clear_run(dhidden + at, width);
            if (!running && layer->drop_states) clear_run(dcell + at, width);
        }
        multiply_rows(product, dgates + 4 * first * width, stop - first, width, NULL);
    }
}

/* Each lane's largest value so far, and where the vector that held it starts. */
typedef struct {
    vf value, start;
} leader;

CL_INLINE void challenge(leader *best, const float *x, int32_t start) {
    vf next = v_load(x + start);
    vmask better = v_less(best->value, next);
    best->value = v_select(better, next, best->value);
    best->start = v_select(better, v_set((float)start), best->start);
}

/* The least place in `best` that holds `largest`, negated. */
CL_INLINE vf places_of(leader best, vf largest) {
    vf places = v_add(best.start, v_lane_numbers());
    return v_select(v_equal(best.value, largest), v_sub(v_zero(), places), v_set(-INFINITY));
}

static int32_t first_largest(const float *x, int32_t count) {
    float largest = x[0];
    if (count < VL || largest != largest) {
        int32_t place = 0;
        for (int32_t i = 1; i < count; i++) {
            place = x[i] > largest ? i : place;
            largest = x[i] > largest ? x[i] : largest;
        }
        return place;
    }
    leader even = {v_set(largest), v_zero()}, odd = even;
    int32_t i = 0;
    for (; i + 2 * VL <= count; i += 2 * VL) challenge(&even, x, i), challenge(&odd, x, i + VL);
    if (i + VL <= count) challenge(&even, x, i);
    challenge(&odd, x, count - VL);
    vf top = v_set(v_largest(v_max(even.value, odd.value)));
    return (int32_t)-v_largest(v_max(places_of(even, top), places_of(odd, top)));
}

const cl_sequence CL_ISA_NAME(cl_sequence) = {
    .lstm = lstm, .gru = gru, .lstm_gradient = lstm_gradient, .gru_gradient = gru_gradient,
    .lstm_pack = lstm_pack, .lstm_steps = lstm_steps, .lstm_steps_back = lstm_steps_back,
    .first_largest = first_largest};
