// Softmax, Normalize and LRN, with their gradients. In the kernels on lines a thread writes only items that no other
// reads, so they work in place.
#include "softmax.cuh"

KERNEL softmax(Lines lines, float* y, const float* x) {
    each_line(lines, [&](const Line& line) { Softmax(line, x).write(line, y, x); });
}

// One largest item's 1 stays out of the sum, so that a result near zero keeps its digits.
KERNEL log_softmax(Lines lines, float* y, const float* x) {
    typedef Sums<double, 2> Totals; // of the other items' powers, and of the largest ones'
    each_line(lines, [&](const Line& line) {
        const float largest = line.total(-INFINITY, Larger(), [&](i64, i64 at) { return x[at]; });
        Totals sums = line.total(Totals{}, Add(), [&](i64, i64 at) {
            const float shifted = x[at] - largest;
            return shifted == 0 ? Totals{{0, 1}} : Totals{{(double)expf(shifted), 0}};
        });
        const float logarithm = log1pf((float)(sums[0] + (sums[1] - 1)));
        line.each([&](i64, i64 at) { y[at] = x[at] - largest - logarithm; });
    });
}

KERNEL softmax_gradient(Lines lines, float* dx, const float* y, const float* dy) {
    each_line(lines, [&](const Line& line) {
        const float along = (float)line.total(0.0, Add(), [&](i64, i64 at) { return y[at] * dy[at]; });
        line.each([&](i64, i64 at) { dx[at] = y[at] * (dy[at] - along); });
    });
}

// Norms are float64, where no float's square overflows. `p` is 1 or 2.
DEVICE double norm_term(double x, i64 p) { return p == 2 ? x * x : fabs(x); }

KERNEL unit_norm(Lines lines, float* y, const float* x, i64 p, double least) {
    each_line(lines, [&](const Line& line) {
        const double sum = line.total(0.0, Add(), [&](i64, i64 at) { return norm_term(x[at], p); });
        const double factor = sum == 0 ? 0 : 1 / larger(p == 2 ? sqrt(sum) : sum, least);
        line.each([&](i64, i64 at) { y[at] = (float)(x[at] * factor); });
    });
}

// A vector that is no longer than `least` was divided by that constant.
KERNEL unit_norm_gradient(Lines lines, float* dx, const float* x, const float* dy, i64 p, double least) {
    typedef Sums<double, 2> Totals;
    each_line(lines, [&](const Line& line) {
        auto terms = [&](i64, i64 at) { return Totals{{norm_term(x[at], p), (double)x[at] * dy[at]}}; };
        Totals sums = line.total(Totals{}, Add(), terms);
        const double norm = p == 2 ? sqrt(sums[0]) : sums[0], divisor = larger(norm, least);
        const double factor = divisor == 0 ? 0 : 1 / divisor, along = norm <= least ? 0 : sums[1] * factor;
        line.each([&](i64, i64 at) {
            const double direction = p == 2 ? x[at] * factor : (x[at] > 0) - (x[at] < 0);
            dx[at] = (float)((dy[at] - direction * along) * factor);
        });
    });
}

// On [outer, channels, inner]. A sum covers `half` channels on each side, and `weight` is alpha / size.
struct LocalNorm {
    Divisor channels, inner;
    i64 half;
    float weight, beta, bias;

    template <class Real, class Term> DEVICE Real around(i64 index, Term term) const {
        i64 rest = inner.quotient(index);
        const i64 channel = channels.take(rest), before = smaller(half, channel);
        const i64 count = before + 1 + smaller(half, channels.value - 1 - channel);
        Real sum = 0;
        _Pragma("unroll 5") for (i64 i = 0; i < count; i++) sum += term(index + (i - before) * inner.value);
        return sum;
    }

    template <class Real> DEVICE Real scale(i64 index, const float* x) const {
        return bias + weight * around<Real>(index, [=](i64 at) { return (Real)x[at] * x[at]; });
    }

    // Outside this range the squares or their powers may leave float32's, so the work is redone in float64.
    DEVICE bool in_range(float scale) const { return scale > 1e-18f && scale < 1e12f; }

    // The usual beta needs only square roots.
    DEVICE float power(float scale) const {
        return beta == 0.75f ? rsqrtf(scale) * sqrtf(rsqrtf(scale)) : powf(scale, -beta);
    }
};

// `scales` may be null.
KERNEL local_norm(i64 count, LocalNorm norm, float* y, float* scales, const float* x) {
    EACH(i, count) {
        const float scale = norm.scale<float>(i, x);
        if (norm.in_range(scale)) {
            y[i] = x[i] * norm.power(scale);
            if (scales) scales[i] = scale;
        } else {
            const double wide = norm.scale<double>(i, x);
            y[i] = (float)(x[i] * pow(wide, (double)-norm.beta));
            if (scales) scales[i] = (float)wide;
        }
    }
}

// Writes the part of dX that bypasses the sums, and what each output passes back through its sum. `dx` may be `dy`.
KERNEL local_norm_gradient_begin(i64 count, LocalNorm norm, float* dx, double* passed, const float* x,
                                 const float* dy) {
    EACH(i, count) {
        const float scale = norm.scale<float>(i, x);
        if (norm.in_range(scale)) {
            const float direct = dy[i] * norm.power(scale);
            dx[i] = direct, passed[i] = direct * x[i] / scale;
        } else {
            const double wide = norm.scale<double>(i, x), direct = dy[i] * pow(wide, (double)-norm.beta);
            dx[i] = (float)direct, passed[i] = direct * x[i] / wide;
        }
    }
}

KERNEL local_norm_gradient_finish(i64 count, LocalNorm norm, float* dx, const double* passed, const float* x) {
    EACH(i, count) {
        const double total = norm.around<double>(i, [=](i64 at) { return passed[at]; });
        dx[i] -= (float)(2 * norm.weight * norm.beta * total * x[i]);
    }
}
