// One unit of the usual LSTM and GRU, given the sums that go into its gates.
#pragma once

#include "elementwise.cuh"

// tanh by the CPU's formula, so that both reach 1, where the slope becomes 0, at the same sums.
DEVICE float squash(float x) {
    const float e = expm1f(clamped(2 * x, -20.0f, 20.0f));
    return e / (e + 2);
}

struct Lstm {
    float input, forget, output, candidate;

    DEVICE Lstm(const float* sums, i64 width, float forget_bias = 0)
        : input(sigmoid(sums[0])), forget(sigmoid(sums[width] + forget_bias)), output(sigmoid(sums[2 * width])),
          candidate(squash(sums[3 * width])) {}

    DEVICE float next_cell(float cell) const { return fmaf(forget, cell, input * candidate); }
    DEVICE float hidden(float new_cell) const { return output * squash(new_cell); }

    // Gives the gradient of the old cell.
    DEVICE float differentiate(Four<float>& dsums, float cell, float new_cell, float dhidden, float dnew_cell) const {
        const float squashed = squash(new_cell), total = dnew_cell + dhidden * output * (1 - squashed * squashed);
        dsums = {{total * candidate * input * (1 - input), total * cell * forget * (1 - forget),
                  dhidden * squashed * output * (1 - output), total * input * (1 - candidate * candidate)}};
        return total * forget;
    }
};

struct Gru {
    float update, candidate;

    DEVICE Gru(float of_update, float of_candidate) : update(sigmoid(of_update)), candidate(squash(of_candidate)) {}

    DEVICE float next(float hidden) const { return fmaf(update, hidden, (1 - update) * candidate); }

    // The gradients of the two sums.
    DEVICE float dupdate(float hidden, float dnew) const { return dnew * (hidden - candidate) * update * (1 - update); }
    DEVICE float dcandidate(float dnew) const { return dnew * (1 - update) * (1 - candidate * candidate); }
};
