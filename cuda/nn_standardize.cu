// LayerNorm, RMSNorm, InstanceNorm and GroupNorm, with their gradients.
#include "reduce.cuh"

// A row is read twice, the second time from the cache. `gamma`, `beta`, `means` and `spreads` may be null.
// A spread is the standard deviation if the row is `centered`, and else the inverse of its root mean square.
KERNEL row_norm(Lines lines, float* y, float* means, float* spreads, const float* x, const float* gamma,
                const float* beta, double epsilon, int centered) {
    each_line(lines, [&](const Line& line) {
        const float first = centered && line.length ? x[line.start] : 0;
        Deviations sums = line.total(Deviations{}, Add(), [&](i64, i64 at) { return deviation(x[at], first); });
        if (!centered) sums[0] = 0;
        const Moments row = moments_of(sums, first, line.length);
        const double spread = sqrt(row.variance + epsilon), factor = 1 / spread;
        line.each([&](i64 i, i64 at) {
            const float standard = (float)((x[at] - row.mean) * factor);
            y[at] = gamma ? fmaf(standard, gamma[i], beta[i]) : standard;
        });
        if (line.leads() && means) means[line.index] = (float)row.mean;
        if (line.leads() && spreads) spreads[line.index] = (float)(centered ? spread : factor);
    });
}

// (x - mean) * factor has mean 0 and variance 1.
struct Standard {
    double mean, factor;

    DEVICE double operator()(float x) const { return (x - mean) * factor; }
};

// A group has `count` items, and `groups` finds the first. `means` and `factors` may be null.
KERNEL measure_groups(Reduction r, Standard* table, float* means, float* factors, const float* x, Loops groups,
                      i64 count, double epsilon) {
    auto terms = [=](Item item) { return deviation(x[item.offset], x[item.first]); };
    reduce(r, Deviations{}, Add(), terms, [&](i64 group, Deviations sums) {
        const Moments found = moments_of(sums, count ? x[groups.locate(group).a] : 0, count);
        table[group] = {found.mean, 1 / sqrt(found.variance + epsilon)};
        if (means) means[group] = (float)found.mean;
        if (factors) factors[group] = (float)table[group].factor;
    });
}

// From the statistics that a forward pass gave. `means` may be null.
KERNEL restore_groups(i64 count, Standard* table, const float* means, const float* spreads, int divides) {
    EACH(i, count) table[i] = {means ? means[i] : 0.0, divides ? 1.0 / spreads[i] : (double)spreads[i]};
}

// `places` gives an item's group, and its channel. `scale` is null for ones.
struct Grouped {
    Loops places;
    const Standard* table;
    const float *x, *scale;
};

KERNEL apply_groups(i64 count, Grouped g, float* y, const float* bias) {
    EACH(i, count) {
        const Offsets at = g.places.locate(i);
        y[i] = fmaf((float)g.table[at.a](g.x[i]), g.scale[at.b], bias[at.b]);
    }
}

// The sums of a gradient, and of its product with the standardized input.
typedef Sums<double, 2> Totals;

DEVICE double scaled(const Grouped& g, Offsets at, float dy) { return g.scale ? (double)dy * g.scale[at.b] : dy; }

KERNEL channel_gradients(Reduction r, Grouped g, float* dscale, float* dbias, const float* dy) {
    auto terms = [&](Item item) {
        const i64 i = item.offset;
        return Totals{{dy[i], dy[i] * g.table[g.places.locate(i).a](g.x[i])}};
    };
    reduce(r, Totals{}, Add(), terms,
           [&](i64 c, Totals sums) { dbias[c] = (float)sums[0], dscale[c] = (float)sums[1]; });
}

// `shares` is what each of a group's `count` items passes back through the group's mean, and through its variance.
KERNEL group_gradients(Reduction r, Grouped g, Totals* shares, const float* dy, i64 count, int centered) {
    auto terms = [&](Item item) {
        const Offsets at = g.places.locate(item.offset);
        const double gradient = scaled(g, at, dy[item.offset]);
        return Totals{{gradient, gradient * g.table[at.a](g.x[item.offset])}};
    };
    reduce(r, Totals{}, Add(), terms,
           [&](i64 group, Totals sums) { shares[group] = {{centered ? sums[0] / count : 0, sums[1] / count}}; });
}

KERNEL input_gradient(i64 count, Grouped g, float* dx, const float* dy, const Totals* shares) {
    EACH(i, count) {
        const Offsets at = g.places.locate(i);
        const Standard standard = g.table[at.a];
        Totals share = shares[at.a];
        dx[i] = (float)((scaled(g, at, dy[i]) - share[0] - standard(g.x[i]) * share[1]) * standard.factor);
    }
}
