// The dense optimizers, under the names and with the operands of _ext/kernels/isa/optimizer.c's rules.
#include "elementwise.cuh"
#include "reduce.cuh"

struct Settings {
    float rate, epsilon, decay, momentum, weight_decay, correction, beta, lambda1, lambda2, low, high;
};

// Optional outputs that are left out are null. `rate` and `correction` replace the settings unless they are null.
struct Update {
    i64 count;
    const float* inputs[4];
    float* outputs[4];
    const float* rate;
    const float* correction;
    Settings settings;

    DEVICE Settings current() const {
        Settings s = settings;
        if (rate) s.rate = *rate;
        if (correction) s.correction = *correction;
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

// Defines a kernel, and starts the function of one item that it applies.
#define RULE(name, inputs, outputs)                                                          \
    DEVICE void name##_of(const float* x, float* y, const Settings& s);                      \
    KERNEL name(Update u) {                                                                  \
        const Settings s = u.current();                                                      \
        update<inputs, outputs>(u, [&](const float* x, float* y) { name##_of(x, y, s); });   \
    }                                                                                        \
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
    y[3] = s.correction * y[1] / (sqrtf(y[2]) + s.epsilon);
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
KERNEL ftrl(Update u) {
    const Settings s = u.current();
    const float inverse_rate = 1 / s.rate;
    EACH(i, u.count) {
        const float param = u.inputs[0][i], gradient = u.inputs[2][i];
        const float n = u.inputs[1][2 * i], z = u.inputs[1][2 * i + 1];
        const float new_n = fmaf(gradient, gradient, n), root = sqrtf(new_n);
        const float new_z = fmaf(-inverse_rate * (root - sqrtf(n)), param, z + gradient);
        const float excess = clamped(new_z, -s.lambda1, s.lambda1) - new_z;
        u.outputs[0][i] = excess == 0 ? 0 : excess / fmaf(root + s.beta, inverse_rate, s.lambda2);
        u.outputs[1][2 * i] = new_n, u.outputs[1][2 * i + 1] = new_z;
    }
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

KERNEL bias_correction(float* correction, Integers iteration, Settings s, Check check) {
    if (iteration[0] < 0) check.fail(iteration[0]);
    const double steps = (double)iteration[0] + 1;
    *correction = (float)(sqrt(1 - pow((double)s.decay, steps)) / (1 - pow((double)s.momentum, steps)));
}

KERNEL clipping_factor(float* correction, const float* value, const float* factor, float threshold) {
    const float limit = threshold * (factor ? *factor : 1);
    *correction = *value > limit ? limit / *value : 1;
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
