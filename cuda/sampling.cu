// GridSample and BilateralSlice, by the rules of _ext/kernels/isa/taps.h. The gradients of what is sampled add up
// atomically, in no fixed order.
#include "common.cuh"

// A point's two neighbours along one axis. Both are within the image, whatever the coordinate; one that would not be
// has no weight. A slope is the weight's derivative by the coordinate.
struct Neighbours {
    int index[2];
    float weight[2], slope[2];

    DEVICE void set(int side, float at, float share, float rate, float last) {
        const bool outside = at < 0 || at > last;
        index[side] = (int)(at > 0 ? fminf(at, last) : 0);
        weight[side] = outside ? 0 : share, slope[side] = outside ? 0 : rate;
    }
};

// For a place, in pixels, that moves at this rate. A NaN gives NaN weights.
DEVICE Neighbours neighbours_of(float place, float rate, i64 size, bool clamps, bool nearest = false) {
    const float last = (float)(size - 1);
    place = clamps ? clamped(place, 0.0f, last) : clamped(place, -2.0f, last + 2);
    if (clamps && !(place > 0 && place < last)) rate = 0;
    const float poison = place - place, low = nearest ? rintf(place) : floorf(place);
    const float share = nearest ? poison : place - low;
    Neighbours n;
    n.set(0, low, 1 - share, nearest ? 0 : poison - rate, last);
    n.set(1, low + 1, share, nearest ? 0 : poison + rate, last);
    return n;
}

// The pixels around a point. One without weight adds nothing, even if it holds a NaN.
template <int RANK> struct Taps {
    enum { COUNT = 1 << RANK };
    i64 offset[COUNT];
    float weight[COUNT], slope[RANK][COUNT];

    // A pixel is `pitch` floats from the next.
    DEVICE Taps(const Neighbours* axes, const i64* sizes, i64 pitch) {
        UNROLL for (int tap = 0; tap < COUNT; tap++) {
            offset[tap] = 0, weight[tap] = 1;
            UNROLL for (int by = 0; by < RANK; by++) slope[by][tap] = 1;
            UNROLL for (int axis = RANK - 1; axis >= 0; axis--) {
                const Neighbours& n = axes[axis];
                const int side = tap >> axis & 1;
                offset[tap] = offset[tap] * sizes[axis] + n.index[side], weight[tap] *= n.weight[side];
                UNROLL for (int by = 0; by < RANK; by++) slope[by][tap] *= by == axis ? n.slope[side] : n.weight[side];
            }
            offset[tap] *= pitch;
        }
    }

    DEVICE float sum(const float* factors, const float* x) const {
        float total = 0;
        UNROLL for (int tap = 0; tap < COUNT; tap++)
            if (factors[tap] != 0) total += factors[tap] * x[offset[tap]];
        return total;
    }

    DEVICE void spread(float dy, float* dx) const {
        UNROLL for (int tap = 0; tap < COUNT; tap++)
            if (weight[tap] != 0) atomicAdd(dx + offset[tap], weight[tap] * dy);
    }
};

// GridSample

enum { ZEROS, BORDER, REFLECTION };

struct Sampler {
    i64 sizes[3];  // the width first
    i64 pixels, padding;
    Divisor channels, points;
    int nearest, align_corners, channels_last;

    // Where a channel starts in a batch of images with `count` pixels each, and how far apart its pixels lie.
    DEVICE i64 start(i64 image, i64 channel, i64 count) const {
        return image * count * channels.value + channel * (channels_last ? 1 : count);
    }
    DEVICE i64 pitch() const { return channels_last ? channels.value : 1; }
};

template <int RANK> DEVICE Taps<RANK> taps_of(const Sampler& s, const float* point) {
    Neighbours axes[RANK];
    UNROLL for (int axis = 0; axis < RANK; axis++) {
        const float half = (float)(s.sizes[axis] - s.align_corners) / 2;
        float from_edge = point[axis] + 1, rate = half;
        if (s.padding == REFLECTION) {
            if (from_edge < 0) from_edge = -from_edge, rate = -rate;
            from_edge -= 4 * floorf(from_edge / 4);
            if (from_edge > 2) from_edge = 4 - from_edge, rate = -rate;
        }
        const float place = fmaf(clamped(from_edge, -1e30f, 1e30f), half, s.align_corners ? 0 : -0.5f);
        axes[axis] = neighbours_of(place, rate, s.sizes[axis], s.padding != ZEROS, s.nearest);
    }
    return Taps<RANK>(axes, s.sizes, s.pitch());
}

// A thread takes one point, and every `groups`th channel. Neighbouring threads write neighbouring items.
template <int RANK>
DEVICE void sample(i64 count, const Sampler& s, Divisor groups, float* y, const float* x, const float* grid) {
    EACH(i, count) {
        i64 image = i, group = s.channels_last ? groups.take(image) : 0;
        const i64 point = s.points.take(image);
        if (!s.channels_last) group = groups.take(image);
        const Taps<RANK> taps = taps_of<RANK>(s, grid + (image * s.points.value + point) * RANK);
        for (i64 c = group; c < s.channels.value; c += groups.value)
            y[s.start(image, c, s.points.value) + point * s.pitch()] =
                taps.sum(taps.weight, x + s.start(image, c, s.pixels));
    }
}

// A thread takes one point. dX starts as zeros.
template <int RANK>
DEVICE void sample_gradient(i64 count, const Sampler& s, float* dx, float* dgrid, const float* x, const float* grid,
                            const float* dy) {
    EACH(i, count) {
        i64 image = i;
        const i64 point = s.points.take(image);
        const Taps<RANK> taps = taps_of<RANK>(s, grid + i * RANK);
        float sums[RANK] = {};
        for (i64 c = 0; c < s.channels.value; c++) {
            const i64 start = s.start(image, c, s.pixels);
            const float gradient = dy[s.start(image, c, s.points.value) + point * s.pitch()];
            taps.spread(gradient, dx + start);
            UNROLL for (int by = 0; by < RANK; by++) sums[by] += gradient * taps.sum(taps.slope[by], x + start);
        }
        UNROLL for (int by = 0; by < RANK; by++) dgrid[i * RANK + by] = s.nearest ? 0 : sums[by];
    }
}

#define SAMPLE(RANK)                                                                                                \
    KERNEL sample_##RANK(i64 count, Sampler s, Divisor groups, float* y, const float* x, const float* grid) {       \
        sample<RANK>(count, s, groups, y, x, grid);                                                                 \
    }                                                                                                               \
    KERNEL sample_gradient_##RANK(i64 count, Sampler s, float* dx, float* dgrid, const float* x, const float* grid, \
                                  const float* dy) {                                                                \
        sample_gradient<RANK>(count, s, dx, dgrid, x, grid, dy);                                                    \
    }
SAMPLE(2)
SAMPLE(3)

// BilateralSlice. A thread takes one pixel.

struct Slicer {
    i64 sizes[3];  // the grid's columns, rows and depth
    i64 inputs, outputs, terms;
    Divisor width, height;
};

struct Pixel {
    Taps<3> taps;
    i64 plane, cells;  // the floats in a channel of an image, and of a grid
    i64 x, y, grid;    // where its first channel is in each
};

DEVICE Pixel pixel_of(const Slicer& s, i64 i, const float* guide) {
    i64 image = i;
    const i64 column = s.width.take(image), row = s.height.take(image);
    const i64 plane = s.width.value * s.height.value, cells = s.sizes[0] * s.sizes[1] * s.sizes[2];
    const float across = (float)s.sizes[0] / (float)s.width.value, down = (float)s.sizes[1] / (float)s.height.value;
    Neighbours axes[3] = {
        neighbours_of(fmaf(column + 0.5f, across, -0.5f), 0, s.sizes[0], true),
        neighbours_of(fmaf(row + 0.5f, down, -0.5f), 0, s.sizes[1], true),
        neighbours_of(fmaf(guide[i], (float)s.sizes[2], -0.5f), (float)s.sizes[2], s.sizes[2], true),
    };
    if (axes[1].weight[1] == 0) axes[1].index[1] = axes[1].index[0];  // a NaN guide spoils no row that it isn't in
    const i64 place = i - image * plane;
    return {Taps<3>(axes, s.sizes, 1),         plane,
            cells,                             image * s.inputs * plane + place,
            image * s.outputs * plane + place, image * s.outputs * s.terms * cells};
}

KERNEL slice(i64 count, Slicer s, float* y, const float* x, const float* grid, const float* guide) {
    EACH(i, count) {
        const Pixel p = pixel_of(s, i, guide);
        for (i64 o = 0; o < s.outputs; o++) {
            float sum = 0;
            for (i64 c = 0; c < s.terms; c++)
                sum += p.taps.sum(p.taps.weight, grid + p.grid + (o * s.terms + c) * p.cells) *
                       (c < s.inputs ? x[p.x + c * p.plane] : 1);
            y[p.y + o * p.plane] = sum;
        }
    }
}

// dgrid starts as zeros.
KERNEL slice_gradient(i64 count, Slicer s, float* dx, float* dgrid, float* dguide, const float* x, const float* grid,
                      const float* guide, const float* dy) {
    EACH(i, count) {
        const Pixel p = pixel_of(s, i, guide);
        float by_guide = 0;
        for (i64 c = 0; c < s.terms; c++) {
            const float input = c < s.inputs ? x[p.x + c * p.plane] : 1;
            float by_input = 0;
            for (i64 o = 0; o < s.outputs; o++) {
                const i64 start = p.grid + (o * s.terms + c) * p.cells;
                const float gradient = dy[p.y + o * p.plane];
                by_input += gradient * p.taps.sum(p.taps.weight, grid + start);
                by_guide += gradient * input * p.taps.sum(p.taps.slope[2], grid + start);
                p.taps.spread(gradient * input, dgrid + start);
            }
            if (c < s.inputs) dx[p.x + c * p.plane] = by_input;
        }
        dguide[i] = by_guide;
    }
}
