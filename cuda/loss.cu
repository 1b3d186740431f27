// The classifiers' losses with their gradients, and Accuracy. A line is one example's classes.
#include "softmax.cuh"

constexpr float LEAST_PROBABILITY = 1e-20f, LARGEST_SURPRISE = 46.0517019f;

// Either `classes`, or else `probabilities` for each class.
struct Labels {
    Integers classes;
    const float* probabilities;
    const float* weights;  // null for ones
    int skips;             // whether the class -1 leaves an example out
    Check out_of_range;

    DEVICE bool counts(i64 example) const { return !skips || classes[example] != -1; }
    DEVICE float weight(i64 example) const { return !counts(example) ? 0 : weights ? weights[example] : 1; }

    // Negative for one that is left out or refused.
    DEVICE i64 class_of(i64 example, i64 count) const {
        const i64 label = classes[example];
        if ((u64)label < (u64)count) return label;
        if (counts(example)) out_of_range.fail(label, count);
        return -1;
    }
};

// Writes the softmax, which doesn't lie on `x`, and each example's loss.
KERNEL softmax_losses(Lines lines, float* y, float* losses, const float* x, Labels labels, Check negative,
                      Check not_one) {
    typedef Sums<double, 2> Totals;
    each_line(lines, [&](const Line& line) {
        const Softmax softmax(line, x);
        softmax.write(line, y, x);
        auto surprise = [&](i64 at) { return softmax.largest - x[at] + logf(softmax.sum); };
        if (labels.probabilities) {
            Totals sums = line.total(Totals{}, Add(), [&](i64 i, i64 at) {
                const float share = labels.probabilities[at];
                if (share < 0) negative.fail(i, line.index);
                return Totals{{share * smaller(surprise(at), LARGEST_SURPRISE), share}};
            });
            if (!line.leads()) return;
            if (!(fabs(sums[1] - 1) < 1e-4)) not_one.fail(line.index);
            losses[line.index] = (float)sums[0];
        } else if (line.leads()) {
            const i64 label = labels.class_of(line.index, line.length);
            const float loss = label < 0 ? 0 : surprise(line.start + label * line.stride);
            losses[line.index] = labels.skips ? smaller(loss, LARGEST_SURPRISE) : loss;
        }
    });
}

// scale * sum / divisor, where the divisor is the sum of the weights unless it is given. The sum is that of the
// weighted `losses`; for the gradient those are null, and it is `gradient`.
KERNEL weighted_mean(Reduction r, float* y, const float* losses, const float* gradient, Labels labels,
                     double scale, i64 divisor) {
    typedef Sums<double, 2> Totals;
    auto terms = [&](Item item) {
        const double weight = labels.weight(item.offset);
        return Totals{{losses ? weight * losses[item.offset] : 0, weight}};
    };
    reduce(r, Totals{}, Add(), terms, [&](i64, Totals sums) {
        *y = sums[1] ? (float)(scale * (losses ? sums[0] : *gradient) / (divisor ? divisor : sums[1])) : 0;
    });
}

KERNEL softmax_loss_gradient(Lines lines, float* dx, const float* softmax, const float* factor, Labels labels) {
    each_line(lines, [&](const Line& line) {
        if (!line.exists) return;
        const float weight = *factor * labels.weight(line.index);
        const i64 label = labels.probabilities ? 0 : labels.class_of(line.index, line.length);
        line.each([&](i64 i, i64 at) {
            const float wanted = labels.probabilities ? labels.probabilities[at] : i == label;
            dx[at] = label < 0 ? 0 : (softmax[at] - wanted) * weight;
        });
    });
}

KERNEL label_cross_entropy(i64 rows, i64 classes, float* y, const float* x, Labels labels) {
    EACH(row, rows) {
        const i64 label = labels.class_of(row, classes);
        y[row] = label < 0 ? 0 : -logf(larger(x[row * classes + label], LEAST_PROBABILITY));
    }
}

KERNEL label_cross_entropy_gradient(Lines lines, float* dx, const float* x, const float* dy, Labels labels) {
    each_line(lines, [&](const Line& line) {
        if (!line.exists) return;
        const i64 label = labels.class_of(line.index, line.length);
        line.each([&](i64 i, i64 at) { dx[at] = i == label ? -dy[line.index] / larger(x[at], LEAST_PROBABILITY) : 0; });
    });
}

// 1 for each row whose label is among its `top` best scores. A tie goes to the earlier class, and NaN is a miss.
KERNEL hits(Lines lines, float* y, const float* x, Labels labels, i64 top) {
    each_line(lines, [&](const Line& line) {
        const i64 label = line.exists ? labels.class_of(line.index, line.length) : -1;
        const float score = label < 0 ? NAN : x[line.start + label];
        auto beats = [&](i64 i, i64 at) { return i < label ? x[at] >= score : x[at] > score; };
        const i64 ahead = line.total(0ll, Add(), beats);
        if (line.leads()) y[line.index] = ahead < top && score == score;
    });
}
