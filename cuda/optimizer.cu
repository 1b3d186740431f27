// The optimizers, under the names and with the operands of _ext/kernels/isa/optimizer.c's rules.
#include "elementwise.cuh"
#include "groups.cuh"
#include "reduce.cuh"

struct Settings {
    float rate, epsilon, decay, momentum, weight_decay, correction, beta, lambda1, lambda2, low, high;
    int is_unadapted;  // whether Adam ignores its second moment
};

// The settings that follow from other inputs.
struct Correction {
    float factor;
    int is_unadapted;
};

// Optional outputs that are left out are null. `rate` and `correction` replace the settings unless they are null.
struct Update {
    i64 count;
    const float* inputs[4];
    float* outputs[4];
    const float* rate;
    const Correction* correction;
    Settings settings;

    DEVICE Settings current() const {
        Settings s = settings;
        if (rate) s.rate = *rate;
        if (correction) s.correction = correction->factor, s.is_unadapted = correction->is_unadapted;
        return s;
    }
};

// Calls rule(x, y) on each item's inputs and outputs. Any output may lie on any input.
template <int INPUTS, int OUTPUTS, class Rule> DEVICE void update(const Update& u, Rule rule) {
    EACH_FOUR(at, left, u.count) {
        Four<float> inputs[INPUTS], outputs[OUTPUTS];
        UNROLL for (int k = 0; k < INPUTS; k++) inputs[k] = load4(u.inputs[k] + at, left);
        UNROLL for (int i = 0; i < 4; i++) {
            float x[INPUTS], y[OUTPUTS] = {};
            UNROLL for (int k = 0; k < INPUTS; k++) x[k] = inputs[k][i];
            if (i < left) rule(x, y);
            UNROLL for (int k = 0; k < OUTPUTS; k++) outputs[k][i] = y[k];
        }
        UNROLL for (int k = 0; k < OUTPUTS; k++)
            if (u.outputs[k]) store4(u.outputs[k] + at, outputs[k], left);
    }
}

// The operands whose bits are set have a row for each index. The others are tables, into which the indices point.
struct SparseUpdate {
    Update update;
    Groups groups;
    int sliced_inputs, sliced_outputs;
};

template <int INPUTS, int OUTPUTS, class Rule> DEVICE void update(i64 count, const SparseUpdate& sparse, Rule rule) {
    const Update& u = sparse.update;
    sparse.groups.each_item(count, [&](i64 in_table, i64 in_slices) {
        float x[INPUTS], y[OUTPUTS];
        UNROLL for (int k = 0; k < INPUTS; k++)
            x[k] = u.inputs[k][sparse.sliced_inputs >> k & 1 ? in_slices : in_table];
        rule(x, y);
        UNROLL for (int k = 0; k < OUTPUTS; k++)
            if (u.outputs[k]) u.outputs[k][sparse.sliced_outputs >> k & 1 ? in_slices : in_table] = y[k];
    });
}

// Defines a dense and a sparse kernel, and starts the function of one item that they apply.
#define RULE(name, inputs, outputs)                                                                \
    DEVICE void name##_of(const float* x, float* y, const Settings& s);                            \
    KERNEL name(Update u) {                                                                        \
        const Settings s = u.current();                                                            \
        update<inputs, outputs>(u, [&](const float* x, float* y) { name##_of(x, y, s); });         \
    }                                                                                              \
    KERNEL sparse_##name(i64 count, SparseUpdate u) {                                              \
        const Settings s = u.update.current();                                                     \
        update<inputs, outputs>(count, u, [&](const float* x, float* y) { name##_of(x, y, s); });  \
    }                                                                                              \
    DEVICE void name##_of(const float* x, float* y, const Settings& s)

DEVICE float blend(float kept, float old, float next) { return fmaf(kept, old, (1 - kept) * next); }

RULE(momentum, 2, 2) {
    y[0] = y[1] = fmaf(s.rate, x[0], s.momentum * x[1]);
    if (s.correction != 0) y[0] = fmaf(s.correction, y[1] - x[1], y[1]);
}

RULE(momentum_update, 3, 3) {
    momentum_of(x, y, s);
    y[2] = x[2] - y[0];
}

RULE(rms_prop, 3, 3) {
    y[1] = blend(s.decay, x[1], x[0] * x[0]);
    y[0] = y[2] = fmaf(s.momentum, x[2], s.rate * x[0] / sqrtf(y[1] + s.epsilon));
}

RULE(adagrad, 3, 4) {
    const float gradient = fmaf(s.weight_decay, x[0], x[2]);
    y[1] = fmaf(gradient, gradient, s.decay * x[1]);
    y[2] = s.rate / (sqrtf(y[1]) + s.epsilon);
    y[3] = y[2] * gradient;
    y[0] = x[0] + y[3];
}

RULE(adadelta, 4, 3) {
    y[1] = blend(s.decay, x[1], x[3] * x[3]);
    const float step = sqrtf(x[2] + s.epsilon) / sqrtf(y[1] + s.epsilon) * x[3];
    y[2] = blend(s.decay, x[2], step * step);
    y[0] = fmaf(s.rate, step, x[0]);
}

RULE(adam, 4, 4) {
    y[1] = blend(s.momentum, x[1], x[3]);
    y[2] = blend(s.decay, x[2], x[3] * x[3]);
    y[3] = s.correction * y[1] / (s.is_unadapted ? 1 : sqrtf(y[2]) + s.epsilon);
    y[0] = fmaf(s.rate, y[3], x[0]);
}

RULE(decay_adagrad, 4, 3) {
    y[1] = blend(s.momentum, x[1], x[3]);
    y[2] = fmaf(x[3], x[3], x[2]);
    y[0] = fmaf(s.rate, fmaf(s.weight_decay, x[0], s.correction * y[1] / (sqrtf(y[2]) + s.epsilon)), x[0]);
}

RULE(scale, 1, 1) { y[0] = s.correction * x[0]; }
RULE(clip, 1, 1) { y[0] = clamped(x[0], s.low, s.high); }

// The second input and output hold pairs of n and z.
DEVICE void ftrl_at(const Update& u, const Settings& s, i64 i, float gradient) {
    const float inverse_rate = 1 / s.rate, n = u.inputs[1][2 * i], z = u.inputs[1][2 * i + 1];
    const float new_n = fmaf(gradient, gradient, n), root = sqrtf(new_n);
    const float new_z = fmaf(-inverse_rate * (root - sqrtf(n)), u.inputs[0][i], z + gradient);
    const float excess = clamped(new_z, -s.lambda1, s.lambda1) - new_z;
    u.outputs[0][i] = excess == 0 ? 0 : excess / fmaf(root + s.beta, inverse_rate, s.lambda2);
    u.outputs[1][2 * i] = new_n, u.outputs[1][2 * i + 1] = new_z;
}

KERNEL ftrl(Update u) {
    const Settings s = u.current();
    EACH(i, u.count) ftrl_at(u, s, i, u.inputs[2][i]);
}

KERNEL sparse_ftrl(i64 count, SparseUpdate sparse) {
    const Update& u = sparse.update;
    const Settings s = u.current();
    sparse.groups.each_item(count, [&](i64 in_table, i64 at) { ftrl_at(u, s, in_table, u.inputs[2][at]); });
}

// A block takes a group. Calls f(slot, line), where the line is the table's row.
template <class F> DEVICE void each_group(const Groups& groups, F f) {
    const i64 width = groups.width.value;
    for (i64 slot = blockIdx.x; slot < groups.count; slot += gridDim.x) {
        const i64 row = groups.row_from(slot);
        if (row >= 0) f(slot, Line{row, row * width, 1, width, (int)threadIdx.x, (int)blockDim.x, true});
    }
}

// For the rules with one moment a row. For each index, advance(moment, the mean square of the gradient) gives the new
// moment, and then `apply` updates each item. That and `gradient` get its offsets in the table and in the slices.
template <class Gradient, class Advance, class Apply>
DEVICE void update_rows(const Groups& groups, float* moments, Gradient gradient, Advance advance, Apply apply) {
    each_group(groups, [&](i64 slot, const Line& row) {
        float moment = moments[row.index];
        groups.each_position(slot, [&](i64 position) {
            const i64 slice = position * row.length;
            const float squares = row.total(0.0f, Add(), [&](i64 i, i64 at) {
                const float item = gradient(row.index, at, slice + i);
                return item * item;
            });
            moment = advance(moment, squares / (float)row.length);
            row.each([&](i64 i, i64 at) { apply(moment, gradient(row.index, at, slice + i), at, slice + i); });
        });
        if (row.leads()) moments[row.index] = moment;
    });
}

// The fourth input is null, or counts how often each row was seen, in float64; `decay` is that count's half-life.
KERNEL row_adagrad(SparseUpdate sparse) {
    const Update& u = sparse.update;
    const Settings s = u.current();
    const double* seen = (const double*)u.inputs[3];
    auto gradient = [&](i64 row, i64 in_table, i64 in_slices) {
        if (s.weight_decay == 0) return u.inputs[2][in_slices];
        const float decay = s.weight_decay * (seen && seen[row] > 0 ? (float)(s.decay / seen[row]) : 1);
        return fmaf(decay, u.outputs[0][in_table], u.inputs[2][in_slices]);
    };
    auto apply = [&](float moment, float item, i64 in_table, i64) {
        u.outputs[0][in_table] += s.rate / (sqrtf(moment) + s.epsilon) * item;
    };
    update_rows(sparse.groups, u.outputs[1], gradient, Add(), apply);
}

KERNEL row_adam(SparseUpdate sparse) {
    const Update& u = sparse.update;
    const Settings s = u.current();
    auto apply = [&](float moment, float item, i64 in_table, i64 in_slices) {
        const float mean = u.outputs[1][in_table] = blend(s.momentum, u.outputs[1][in_table], item);
        const float step = s.correction / (sqrtf(moment) + s.epsilon) * mean;
        u.outputs[0][in_table] += s.rate * step;
        if (u.outputs[3]) u.outputs[3][in_slices] = step;
    };
    update_rows(sparse.groups, u.outputs[2], [&](i64, i64, i64 in_slices) { return u.inputs[3][in_slices]; },
                [&](float moment, float square) { return blend(s.decay, moment, square); }, apply);
}

// Gives each row the norm `high`, unless its norm is at most `low`.
KERNEL normalize(SparseUpdate sparse) {
    float* const table = sparse.update.outputs[0];
    const Settings& s = sparse.update.settings;
    each_group(sparse.groups, [&](i64, const Line& row) {
        const double norm = sqrt(row.total(0.0, Add(), [&](i64, i64 at) { return (double)table[at] * table[at]; }));
        const double factor = (float)norm <= s.low ? 1 : s.high / (norm + 1e-12);
        row.each([&](i64, i64 at) { table[at] = (float)(table[at] * factor); });
    });
}

KERNEL count_rows(i64 count, Groups groups, i64* last, double* counts, Integers iteration, i64 halflife) {
    groups.each_item(count, [&](i64 row, i64) {
        if (last[row] < iteration[0]) counts[row] *= exp2(((double)last[row] - (double)iteration[0]) / halflife);
        counts[row] += 1, last[row] = iteration[0];
    });
}

// Leaves each block's sum of the gradient's squares. Only `wngrad_finish` writes the new divisor, which may lie on the
// old one that all blocks read here.
KERNEL wngrad(Update u, const float* divisor, double* squares) {
    const float rate = *u.rate / (*divisor + u.settings.epsilon);
    double sum = 0;
    update<2, 2>(u, [&](const float* x, float* y) {
        sum += (double)x[1] * x[1];
        y[1] = rate * x[1], y[0] = x[0] + y[1];
    });
    sum = combine(sum, Add(), blockDim.x);
    if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

// For one block.
KERNEL wngrad_finish(i64 count, const double* squares, const float* divisor, const float* rate, float epsilon,
                     float* new_divisor, float* effective_rate) {
    double sum = 0;
    EACH(i, count) sum += squares[i];
    sum = combine(sum, Add(), blockDim.x);
    if (threadIdx.x) return;
    const float old = *divisor, effective = *rate / (old + epsilon);
    *new_divisor = sum ? (float)(old + sum / (old + epsilon)) : old;
    if (effective_rate) *effective_rate = effective;
}

KERNEL lars(Reduction r, float* rate, const float* param, const float* gradient, const float* weight_decay,
            const float* trust, const float* highest, double offset, double lowest) {
    typedef Sums<double, 2> Squares;
    auto squares = [=](Item item) {
        const double p = param[item.offset], g = gradient[item.offset];
        return Squares{{p * p, g * g}};
    };
    reduce(r, Squares{}, Add(), squares, [=](i64, Squares sums) {
        const double found = sums[0] > 0 ? *trust / (sqrt(sums[1] / sums[0]) + *weight_decay + offset) : 1;
        *rate = (float)fmax(fmin(found, (double)*highest), lowest);
    });
}

// The kernels below make one number, from one thread.

// RAdam (Liu et al., 2019) is `rectified`: it ignores the second moment until that has averaged over enough steps.
KERNEL bias_correction(Correction* correction, Integers iteration, Settings s, int rectified, Check check) {
    if (iteration[0] < 0) check.fail(iteration[0]);
    const double steps = (double)iteration[0] + 1, left = pow((double)s.decay, steps);
    const double limit = 2 / (1 - (double)s.decay) - 1, span = limit - 2 * steps * left / (1 - left);
    const bool is_unadapted = rectified && !(span >= 5);
    double factor = is_unadapted ? 1 : sqrt(1 - left);
    if (rectified && !is_unadapted)
        factor *= sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span));
    *correction = {(float)(factor / (1 - pow((double)s.momentum, steps))), is_unadapted};
}

KERNEL clipping_factor(Correction* correction, const float* value, const float* factor, float threshold) {
    const float limit = threshold * (factor ? *factor : 1);
    *correction = {*value > limit ? limit / *value : 1, 0};
}

// In the order of _ext/ops/optimizer/rates.pxi; ops/optimizer/schedules.py says what their coefficients mean.
enum { LINE, STAIRS, POWER, SQUARE_WAVE, TRIANGLE_WAVE, COSINE_WAVE };

struct Piece {
    double start, origin, floor, scale, curve, c[5];
};

DEVICE double cosine_wave(double t, double low, double high, double period, double growth, double decay) {
    double done = floor(t / period), start = done * period;
    if (growth != 1) {  // the nudge keeps rounding from putting a period's first iteration at the end of the one before
        done = floor(log(1 + (t + 1e-3) / period * (growth - 1)) / log(growth));
        start = period * (pow(growth, done) - 1) / (growth - 1), period *= pow(growth, done);
    }
    return pow(decay, done) * (low + (high - low) * (1 + cos(3.141592653589793 * (t - start) / period)) / 2);
}

DEVICE double curve_at(int curve, double t, const double* c) {
    if (curve == LINE) return c[0] + c[1] * t;
    if (curve == STAIRS) return pow(c[0], floor(t / c[1]));
    if (curve == POWER) return pow(fmax(1 + c[0] * t, 0.0), c[1]);
    if (curve == COSINE_WAVE) return cosine_wave(t, c[0], c[1], c[2], c[3], c[4]);
    const double done = floor(t / c[0]);
    if (curve == SQUARE_WAVE) return t - done * c[0] < c[1] ? c[2] : 1 - c[2];
    return 1 + (c[1] - 1) * (1 - fabs(2 * (t / c[0] - done) - 1)) * pow(c[2], done);
}

KERNEL schedule(float* rate, Integers iteration, const Piece* pieces, i64 count) {
    const Piece* piece = pieces + count - 1;
    while (piece > pieces && piece->start > iteration[0]) piece--;
    const double value = curve_at((int)piece->curve, iteration[0] - piece->origin, piece->c);
    *rate = (float)(piece->scale * larger(value, piece->floor));
}
