// One time step of cuDNN's LSTM or GRU, forwards and backwards, between the products. A thread takes one unit of one
// example. What is kept for the gradient is as on the CPU: see _ext/ops/sequence/stacks.pxi.
#include "cells.cuh"
#include "random.cuh"

// One direction of one layer. Its steps are in the order that it takes them, except in `outputs`.
struct Run {
    float *hidden, *cell;  // [steps + 1, batch, width]
    float* gates;          // [steps, batch, 4 * width]
    float* outputs;        // Y, or its gradient; from this direction's first column on
    i64 steps, batch, pitch;
    Divisor width;
    int is_gru, reverse;
};

struct Unit {
    i64 state, next, kept;  // offsets in the states before and after the step, and in the kept gates
    i64 now, ever;          // offsets in cuDNN's gates, of one step and of all
    i64 column, output;

    DEVICE Unit(const Run& r, i64 example, i64 step) {
        column = r.width.take(example);
        const i64 width = r.width.value, row = step * r.batch + example, gates = (r.is_gru ? 3 : 4) * width;
        state = row * width + column, next = state + r.batch * width, kept = 4 * row * width + column;
        now = example * gates + column, ever = row * gates + column;
        output = ((r.reverse ? r.steps - 1 - step : step) * r.batch + example) * r.pitch + column;
    }
};

// `inputs` has the products of all steps' inputs, and `products` that of `present`, which becomes the new hidden state.
// `biases` has the input's, and then the state's.
KERNEL forward(i64 count, Run r, i64 step, float* present, const float* inputs, const float* products,
               const float* biases) {
    const i64 width = r.width.value;
    const float* const state_bias = biases + (r.is_gru ? 3 : 4) * width;
    EACH(i, count) {
        const Unit u(r, i, step);
        auto of_input = [&](int gate) { return inputs[u.ever + gate * width] + biases[u.column + gate * width]; };
        auto of_state = [&](int gate) { return products[u.now + gate * width] + state_bias[u.column + gate * width]; };
        auto sum = [&](int gate) { return of_input(gate) + of_state(gate); };
        float* const kept = r.gates + u.kept;
        float hidden;
        if (r.is_gru) {
            kept[0] = of_state(2), kept[width] = sum(0), kept[2 * width] = sum(1);
            kept[3 * width] = fmaf(sigmoid(kept[width]), kept[0], of_input(2));
            hidden = Gru(kept[2 * width], kept[3 * width]).next(r.hidden[u.state]), r.cell[u.next] = 0;
        } else {
            kept[0] = sum(0), kept[width] = sum(1), kept[2 * width] = sum(3), kept[3 * width] = sum(2);
            const Lstm lstm(kept, width);
            hidden = lstm.hidden(r.cell[u.next] = lstm.next_cell(r.cell[u.state]));
        }
        present[i] = r.hidden[u.next] = r.outputs[u.output] = hidden;
    }
}

// The gradient of the hidden state is `direct` plus `through`, which is the product of the later step's `present`.
// That is this step's part of `of_states`. For an LSTM `of_states` is `of_inputs`.
KERNEL backward(i64 count, Run r, i64 step, float* direct, const float* through, float* dcell, float* present,
                float* of_inputs, float* of_states) {
    const i64 width = r.width.value;
    EACH(i, count) {
        const Unit u(r, i, step);
        auto write = [&](int gate, float of_input, float of_state) {
            of_inputs[u.ever + gate * width] = of_input;
            present[u.now + gate * width] = of_states[u.ever + gate * width] = of_state;
        };
        const float* kept = r.gates + u.kept;
        const float dhidden = direct[i] + through[i] + r.outputs[u.output];
        if (r.is_gru) {
            const Gru gru(kept[2 * width], kept[3 * width]);
            const float reset = sigmoid(kept[width]), dcandidate = gru.dcandidate(dhidden);
            const float dreset = dcandidate * kept[0] * reset * (1 - reset);
            const float dupdate = gru.dupdate(r.hidden[u.state], dhidden);
            write(0, dreset, dreset), write(1, dupdate, dupdate), write(2, dcandidate, dcandidate * reset);
            direct[i] = dhidden * gru.update;
        } else {
            Four<float> d;
            dcell[i] = Lstm(kept, width).differentiate(d, r.cell[u.state], r.cell[u.next], dhidden, dcell[i]);
            write(0, d[0], d[0]), write(1, d[1], d[1]), write(2, d[3], d[3]), write(3, d[2], d[2]);
            direct[i] = 0;
        }
    }
}

KERNEL draw_factors(i64 count, float* factors, u64 key, float ratio) {
    EACH(i, count) factors[i] = (random_unit(key, i) >= ratio) / (1 - ratio);
}

KERNEL apply_factors(i64 count, float* y, const float* factors) {
    map(count, [](float item, float factor) { return item * factor; }, y, (const float*)y, factors);
}
