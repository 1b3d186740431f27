// LSTMUnit and GRUUnit with their gradients, and ReversePackedSegs. A thread takes one unit of one example.
#include "cells.cuh"
#include "words.cuh"

struct Step {
    Divisor width;
    Integers lengths, time;  // the first may be null
    int drops_states;
    float forget_bias;

    DEVICE bool is_taken(i64 example) const { return !lengths.data || time[0] < lengths[example]; }
    DEVICE float kept(float state) const { return drops_states ? 0 : state; }
};

KERNEL lstm(i64 count, Step s, float* new_hidden, float* new_cell, const float* hidden, const float* cell,
            const float* gates) {
    EACH(i, count) {
        i64 example = i;
        const i64 unit = s.width.take(example), width = s.width.value;
        const Lstm lstm(gates + 4 * example * width + unit, width, s.forget_bias);
        const bool taken = s.is_taken(example);
        const float next = taken ? lstm.next_cell(cell[i]) : s.kept(cell[i]);
        new_hidden[i] = taken ? lstm.hidden(next) : s.kept(hidden[i]), new_cell[i] = next;
    }
}

KERNEL lstm_gradient(i64 count, Step s, float* dhidden, float* dcell, float* dgates, const float* cell,
                     const float* gates, const float* new_cell, const float* dnew_hidden, const float* dnew_cell) {
    EACH(i, count) {
        i64 example = i;
        const i64 unit = s.width.take(example), width = s.width.value, at = 4 * example * width + unit;
        Four<float> dsums = four_of(0.0f);
        if (s.is_taken(example)) {
            const Lstm lstm(gates + at, width, s.forget_bias);
            dhidden[i] = 0, dcell[i] = lstm.differentiate(dsums, cell[i], new_cell[i], dnew_hidden[i], dnew_cell[i]);
        } else {
            dhidden[i] = s.kept(dnew_hidden[i]), dcell[i] = s.kept(dnew_cell[i]);
        }
        UNROLL for (int gate = 0; gate < 4; gate++) dgates[at + gate * width] = dsums[gate];
    }
}

KERNEL gru(i64 count, Step s, float* new_hidden, const float* hidden, const float* gates) {
    EACH(i, count) {
        i64 example = i;
        const i64 unit = s.width.take(example), width = s.width.value, at = 3 * example * width + unit;
        const Gru gru(gates[at + width], gates[at + 2 * width]);
        new_hidden[i] = s.is_taken(example) ? gru.next(hidden[i]) : s.kept(hidden[i]);
    }
}

KERNEL gru_gradient(i64 count, Step s, float* dhidden, float* dgates, const float* hidden, const float* gates,
                    const float* dnew) {
    EACH(i, count) {
        i64 example = i;
        const i64 unit = s.width.take(example), width = s.width.value, at = 3 * example * width + unit;
        const Gru gru(gates[at + width], gates[at + 2 * width]);
        const bool taken = s.is_taken(example);
        dhidden[i] = taken ? dnew[i] * gru.update : s.kept(dnew[i]);
        dgates[at] = 0;
        dgates[at + width] = taken ? gru.dupdate(hidden[i], dnew[i]) : 0;
        dgates[at + 2 * width] = taken ? gru.dcandidate(dnew[i]) : 0;
    }
}

KERNEL check_lengths(i64 count, Integers lengths, i64 steps, Check check) {
    EACH(i, count)
        if ((u64)lengths[i] > (u64)steps) check.fail(lengths[i], steps);
}

// Of [steps, batch, width].
struct Reversal {
    Integers lengths;
    i64 steps;
    Divisor batch, width;
};

template <class Word> DEVICE void reverse(i64 count, const Reversal& r, Word* y, const Word* x) {
    move_words<Word>(count, [&](i64 i) {
        i64 step = i;
        r.width.take(step);
        const i64 length = smaller(r.lengths[r.batch.take(step)], r.steps);
        return Move<Word>{x + i + (step < length ? (length - 1 - 2 * step) * r.batch.value * r.width.value : 0), y + i};
    });
}

#define REVERSE(bytes, Word) \
    KERNEL reverse_##bytes(i64 count, Reversal r, Word* y, const Word* x) { reverse(count, r, y, x); }
EACH_WORD(REVERSE)
