// The losses that detectors train with. Each has a struct of its terms, from which `sum` makes the loss, and whose
// slopes the gradient's kernel scales.
#include "reduce.cuh"

// scale / max(divisor, 1), where the divisor is *normalizer unless that is null.
struct Factor {
    double scale;
    const float* normalizer;
    i64 divisor;

    DEVICE double value() const { return scale / larger(normalizer ? (double)*normalizer : (double)divisor, 1.0); }
};

template <class Terms> DEVICE void sum(const Reduction& r, float* y, const Terms& terms, const Factor& factor) {
    reduce(r, 0.0, Add(), [&](Item item) { return (double)terms.loss(item.offset); },
           [&](i64, double total) { *y = (float)(total * factor.value()); });
}

template <class Terms>
DEVICE void write_slopes(i64 count, float* dx, const Terms& terms, const Factor& factor, const float* dloss) {
    const float weight = (float)(factor.value() * *dloss);
    EACH(i, count) dx[i] = weight * terms.slope(i);
}

#define LOSS(name, Terms)                                                                        \
    KERNEL name(Reduction r, float* y, Terms terms, Factor factor) { sum(r, y, terms, factor); } \
    KERNEL name##_gradient(i64 count, float* dx, Terms terms, Factor factor, const float* dloss) { \
        write_slopes(count, dx, terms, factor, dloss);                                           \
    }

DEVICE float huber_slope(float error, float beta) { return clamped(error, -beta, beta) / beta; }
DEVICE float huber(float error, float beta) {
    return huber_slope(error, beta) * (error - 0.5f * clamped(error, -beta, beta));
}

struct SmoothL1 {
    const float *x, *targets, *inside, *outside;
    float beta;

    DEVICE float error(i64 i) const { return inside[i] * (x[i] - targets[i]); }
    DEVICE float loss(i64 i) const { return outside[i] * huber(error(i), beta); }
    DEVICE float slope(i64 i) const { return outside[i] * inside[i] * huber_slope(error(i), beta); }
};
LOSS(smooth_l1, SmoothL1)

// A term for each item of `targets`.
struct SelectedSmoothL1 {
    const float *x, *targets, *locations;
    i64 shape[4];
    float beta;
    Check outside;

    // Negative for a location that is refused.
    DEVICE i64 offset(i64 i) const {
        i64 at = 0;
        UNROLL for (int axis = 0; axis < 4; axis++) {
            const float place = locations[i / 4 * 4 + axis];
            if (!(place >= 0 && place < (double)(shape[axis] - (axis == 1 ? 3 : 0)))) {
                outside.fail(i / 4);
                return -1;
            }
            at = at * shape[axis] + (i64)place + (axis == 1 ? i % 4 : 0);
        }
        return at;
    }
    DEVICE float loss(i64 i) const {
        const i64 at = offset(i);
        return at < 0 ? 0 : huber(x[at] - targets[i], beta);
    }
};

KERNEL selected_smooth_l1(Reduction r, float* y, SelectedSmoothL1 terms, Factor factor) { sum(r, y, terms, factor); }

// Adds to zeros, since locations may repeat.
KERNEL selected_smooth_l1_gradient(i64 count, float* dx, SelectedSmoothL1 terms, Factor factor, const float* dloss) {
    const float weight = (float)(factor.value() * *dloss);
    EACH(i, count) {
        const i64 at = terms.offset(i);
        if (at >= 0) atomicAdd(dx + at, weight * huber_slope(terms.x[at] - terms.targets[i], terms.beta));
    }
}

// Scores [groups, classes, inner], with labels [groups, inner] from -1 to `highest`.
struct Focus {
    const float* scores;
    Integers labels;
    Divisor classes, inner;
    i64 highest;
    float hit, miss, gamma;
    Check out_of_range;

    // -1 for one that is left out or refused.
    DEVICE i64 label(i64 anchor) const {
        const i64 found = labels[anchor];
        if (found >= -1 && found <= highest) return found;
        out_of_range.fail(found, highest);
        return -1;
    }
    // The anchor that a score belongs to, and its place among that anchor's classes.
    DEVICE i64 anchor_of(i64 score, i64& place) const {
        const i64 pixel = inner.take(score);
        place = classes.take(score);
        return score * inner.value + pixel;
    }
};

// A term for each logit.
struct SigmoidFocal {
    Focus focus;

    DEVICE float term(i64 i, bool is_slope) const {
        i64 place;
        const i64 label = focus.label(focus.anchor_of(i, place));
        if (label < 0) return 0;
        const bool hit = label == place + 1;
        const float right = hit ? focus.scores[i] : -focus.scores[i], tail = log1pf(expf(-fabsf(right)));
        const float surprise = tail + larger(-right, 0.0f), doubt = tail + clamped(right, 0.0f, FLT_MAX);
        const float weight = (hit ? focus.hit : focus.miss) * expf(-focus.gamma * doubt);
        if (!is_slope) return weight * surprise;
        const float pull = focus.gamma * expf(-surprise) * smaller(surprise, FLT_MAX) + expf(-doubt);
        return hit ? -weight * pull : weight * pull;
    }
    DEVICE float loss(i64 i) const { return term(i, false); }
    DEVICE float slope(i64 i) const { return term(i, true); }
};
LOSS(sigmoid_focal, SigmoidFocal)

// The scores are a softmax. There is a loss for each anchor, and a slope for each logit.
struct SoftmaxFocal {
    Focus focus;

    DEVICE float share(i64 anchor, i64 label) const {
        const i64 pixel = focus.inner.take(anchor);
        return focus.scores[(anchor * focus.classes.value + label) * focus.inner.value + pixel];
    }
    DEVICE float weight(i64 label, float p) const { return (label ? focus.hit : focus.miss) * powf(1 - p, focus.gamma); }
    DEVICE float surprise(float p) const { return -logf(larger(p, FLT_MIN)); }

    DEVICE float loss(i64 anchor) const {
        const i64 label = focus.label(anchor);
        if (label < 0) return 0;
        const float p = share(anchor, label);
        return weight(label, p) * surprise(p);
    }
    DEVICE float slope(i64 i) const {
        i64 place;
        const i64 anchor = focus.anchor_of(i, place), label = focus.label(anchor);
        if (label < 0) return 0;
        const float p = share(anchor, label), pull = p == 1 ? 1 : 1 + focus.gamma * p * surprise(p) / (1 - p);
        return weight(label, p) * pull * (focus.scores[i] - (place == label));
    }
};
LOSS(softmax_focal, SoftmaxFocal)

KERNEL count_labelled(Reduction r, float* y, Integers labels) {
    reduce(r, 0ll, Add(), [&](Item item) { return (i64)(labels[item.offset] != -1); },
           [&](i64, i64 count) { *y = (float)count; });
}
