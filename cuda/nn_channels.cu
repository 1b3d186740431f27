// Maps with coefficients for each channel, and SpatialBN with its gradient, in both orders.
#include "elementwise.cuh"
#include "reduce.cuh"

// (x - center) * scale + shift
struct alignas(16) Affine {
    float center, scale, shift;
};

template <class Look>
DEVICE void apply(const Channels& layout, Look look, Activation activation, float* y, const float* x) {
    auto f = [&](Affine by, i64 channel, float item) {
        return activation(fmaf(item - by.center, by.scale, by.shift), channel);
    };
    map_channels(layout, look, f, y, x);
}

KERNEL affine(Channels layout, float* y, const float* x, const float* scale, const float* bias, Activation activation) {
    apply(layout, [=](i64 c) { return Affine{0, scale[c], bias[c]}; }, activation, y, x);
}

KERNEL prelu(Channels layout, float* y, const float* x, const float* slopes) {
    auto f = [](float slope, i64, float item) { return item < 0 ? item * slope : item; };
    map_channels(layout, [=](i64 c) { return slopes[c]; }, f, y, x);
}

KERNEL batch_norm_given(Channels layout, float* y, const float* x, const float* scale, const float* bias,
                        const float* mean, const float* variance, float epsilon, Activation activation) {
    auto look = [=](i64 c) { return Affine{mean[c], scale[c] * rsqrtf(variance[c] + epsilon), bias[c]}; };
    apply(layout, look, activation, y, x);
}

KERNEL batch_norm_apply(Channels layout, float* y, const float* x, const Affine* table, Activation activation) {
    apply(layout, [=](i64 c) { return table[c]; }, activation, y, x);
}

// Training. Each channel has `count` values. A running statistic that is null counts as zero.
struct BatchNorm {
    Affine* table;
    const float *scale, *bias, *old_mean, *old_variance;
    float *new_mean, *new_variance, *saved_mean, *saved_inv_std;
    i64 count;
    double epsilon, momentum;

    // The shift makes up for rounding the mean.
    DEVICE void record(i64 c, Moments batch) const {
        const double inv_std = 1 / sqrt(batch.variance + epsilon), factor = inv_std * scale[c];
        const float center = (float)batch.mean;
        double mean = old_mean ? old_mean[c] : 0, variance = old_variance ? old_variance[c] : 0;
        if (count) {
            mean = momentum * mean + (1 - momentum) * batch.mean;
            variance = momentum * variance + (1 - momentum) * batch.variance * count / larger(count - 1, 1ll);
        }
        table[c] = {center, (float)factor, (float)(bias[c] + (center - batch.mean) * factor)};
        new_mean[c] = (float)mean, new_variance[c] = (float)variance;
        saved_mean[c] = center, saved_inv_std[c] = count ? (float)inv_std : 0;
    }
};

KERNEL batch_norm_measure(Reduction r, BatchNorm norm, const float* x, i64 inner) {
    auto terms = [=](Item item) { return deviation(x[item.offset], x[item.first]); };
    reduce(r, Deviations{}, Add(), terms, [&](i64 c, Deviations sums) {
        norm.record(c, moments_of(sums, norm.count ? x[c * inner] : 0, norm.count));
    });
}

// The sums of several batches are all that is given, so this variance cannot be a shifted one.
KERNEL batch_norm_from_sums(i64 channels, BatchNorm norm, const float* sums, const float* squares) {
    EACH(c, channels) norm.record(c, moments_of({{sums[c], squares[c]}}, 0, norm.count));
}

// dx = (dy - shift - (x - center) * slope) * scale
struct alignas(16) Backward {
    float center, slope, shift, scale;
};

// With `fixed`, `spread` is a variance that doesn't depend on X; otherwise it is the batch's saved_inv_std.
// `table` and `scale` are null where no dX is wanted.
struct BatchNormGradient {
    Backward* table;
    const float *scale, *mean, *spread;
    float *dscale, *dbias;
    i64 count;
    double epsilon;
    int fixed;

    DEVICE double inv_std(i64 c) const { return fixed ? 1 / sqrt(spread[c] + epsilon) : (double)spread[c]; }

    DEVICE void record(i64 c, double of_scale, double of_bias) const {
        const double factor = inv_std(c), share = fixed || !count ? 0 : 1.0 / count;
        const float slope = (float)(of_scale * factor * share), shift = (float)(of_bias * share);
        if (table) table[c] = {mean[c], slope, shift, (float)(scale[c] * factor)};
        dscale[c] = (float)of_scale, dbias[c] = (float)of_bias;
    }
};

KERNEL batch_norm_gradient_measure(Reduction r, BatchNormGradient norm, const float* x, const float* dy) {
    typedef Sums<double, 2> Totals;
    auto terms = [&](Item item) {
        const float gradient = dy[item.offset];
        return Totals{{gradient * (x[item.offset] - norm.mean[item.output]), gradient}};
    };
    reduce(r, Totals{}, Add(), terms,
           [&](i64 c, Totals sums) { norm.record(c, norm.count ? sums[0] * norm.inv_std(c) : 0, sums[1]); });
}

KERNEL batch_norm_gradient_from_sums(i64 channels, BatchNormGradient norm, const float* of_scale, const float* of_bias,
                                     i64 batches) {
    EACH(c, channels) norm.record(c, (double)of_scale[c] / batches, (double)of_bias[c] / batches);
}

KERNEL batch_norm_gradient_apply(Channels layout, float* dx, const float* x, const float* dy,
                                 const Backward* table, int fixed) {
    auto f = [=](Backward by, i64, float item, float gradient) {
        return (fixed ? gradient : gradient - by.shift - (item - by.center) * by.slope) * by.scale;
    };
    map_channels(layout, [=](i64 c) { return table[c]; }, f, dx, x, dy);
}
