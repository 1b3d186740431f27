// One time step of ONNX's recurrent layers, after the product of the hidden state. A thread takes one unit of one
// example in one direction.
#include "elementwise.cuh"

// In the order of ops/sequence/layers.py.
enum { SIGMOID, TANH, RELU, AFFINE, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, HARD_SIGMOID, ELU, SOFTSIGN, SOFTPLUS };

struct Function {
    int kind;
    float alpha, beta;

    DEVICE float operator()(float x) const {
        switch (kind) {
        case SIGMOID: return sigmoid(x);
        case TANH: return tanhf(x);
        case RELU: return larger(x, 0.0f);
        case AFFINE: return fmaf(alpha, x, beta);
        case LEAKY_RELU: return x < 0 ? alpha * x : x;
        case THRESHOLDED_RELU: return x <= alpha ? 0 : x;
        case SCALED_TANH: return alpha * tanhf(beta * x);
        case HARD_SIGMOID: return clamped(fmaf(alpha, x, beta), 0.0f, 1.0f);
        case ELU: return x < 0 ? alpha * expm1f(x) : x;
        case SOFTSIGN: return fabsf(x) > FLT_MAX ? copysignf(1.0f, x) : x / (1 + fabsf(x));
        default: return softplus(x);
        }
    }
};

// The states are [directions, batch, width], and `products` [directions, batch, gates * width].
struct Layer {
    float *y, *hidden, *cell;
    const float *inputs, *products;
    const float* extra;  // a GRU's bias, or an LSTM's peepholes or null
    Integers lengths;    // may be null
    i64 steps, directions, gates;
    Divisor batch, width;
    Function functions[2][3];
    float clip;
    int reverse, batch_first;
    int variant;  // a GRU's linear_before_reset, or an LSTM's input_forget
};

struct Unit {
    const Layer& layer;
    i64 column, example, direction, row;  // the last counts the rows of `width` items in y
    bool runs;

    DEVICE Unit(const Layer& l, i64 index, i64 turn) : layer(l), direction(index) {
        column = l.width.take(direction), example = l.batch.take(direction);
        const i64 time = l.reverse || direction ? l.steps - 1 - turn : turn;
        row = (l.batch_first ? example * l.steps + time : time * l.batch.value + example) * l.directions + direction;
        runs = !l.lengths.data || time < l.lengths[example];
    }

    DEVICE float item(const float* x, i64 line) const { return x[line * layer.width.value + column]; }
    DEVICE float input(int gate) const { return item(layer.inputs, row * layer.gates + gate); }
    DEVICE float product(int gate) const {
        return item(layer.products, (direction * layer.batch.value + example) * layer.gates + gate);
    }
    DEVICE float sum(int gate) const { return input(gate) + product(gate); }
    DEVICE float function(int which, float x) const {
        return (direction ? layer.functions[1][which] : layer.functions[0][which])(x);
    }
    DEVICE float clipped(int which, float sum) const { return function(which, clamped(sum, -layer.clip, layer.clip)); }
};

// `next` gives the new hidden state of a unit that runs.
template <class Next> DEVICE void step(i64 count, const Layer& layer, i64 turn, Next next) {
    EACH(i, count) {
        const Unit unit(layer, i, turn);
        layer.y[unit.row * layer.width.value + unit.column] = unit.runs ? layer.hidden[i] = next(unit, i) : 0;
    }
}

KERNEL rnn(i64 count, Layer layer, i64 turn) {
    step(count, layer, turn, [](const Unit& unit, i64) { return unit.clipped(0, unit.sum(0)); });
}

// For a GRU whose candidate's product reads the hidden state after the reset.
KERNEL reset_hidden(i64 count, Layer layer, i64 turn, float* reset) {
    EACH(i, count) {
        const Unit unit(layer, i, turn);
        reset[i] = layer.hidden[i] * unit.clipped(0, unit.sum(1));
    }
}

KERNEL gru(i64 count, Layer layer, i64 turn) {
    step(count, layer, turn, [&](const Unit& unit, i64 i) {
        const float update = unit.clipped(0, unit.sum(0)), reset = layer.variant ? unit.clipped(0, unit.sum(1)) : 1;
        const float recurrent = unit.product(2) + unit.item(layer.extra, unit.direction);
        return fmaf(update, layer.hidden[i], (1 - update) * unit.clipped(1, fmaf(reset, recurrent, unit.input(2))));
    });
}

KERNEL lstm(i64 count, Layer layer, i64 turn) {
    step(count, layer, turn, [&](const Unit& unit, i64 i) {
        auto gate = [&](int which, float cell) {
            const float peeped = layer.extra ? unit.item(layer.extra, 3 * unit.direction + which) * cell : 0;
            return unit.clipped(0, unit.sum(which) + peeped);
        };
        const float before = layer.cell[i], input = gate(0, before);
        const float forget = layer.variant ? 1 - input : gate(2, before);
        const float after = layer.cell[i] = fmaf(forget, before, input * unit.clipped(1, unit.sum(3)));
        return gate(1, after) * unit.function(2, after);
    });
}

// An example of length 0 has zeros.
KERNEL start_state(i64 count, Layer layer, float* state, const float* initial) {
    EACH(i, count) {
        i64 line = layer.width.quotient(i);
        state[i] = layer.lengths.data && layer.lengths[layer.batch.take(line)] == 0 ? 0 : initial[i];
    }
}
