// RoIAlign, in which a thread takes one bin of one channel, and the rows of SampleAs.
#include "regions.cuh"

// The output is [rois, outer, down, across, inner], where the channels are `outer` or `inner` and the other is 1.
struct Regions {
    Boxes boxes;
    Divisor outer, down, across, inner;
    i64 samples;
    int aligned;
    Check bad_size;
};

// One side of a bin, in the map's pixels.
struct Side {
    float start, length, samples;
    i64 first, end;  // the samples that may touch the map, so that a huge RoI costs no more

    DEVICE float position(i64 sample) const { return start + ((float)sample + 0.5f) * length / samples; }
};

// The products are rounded, as on the CPU, since a sample's weight jumps where it leaves the map.
DEVICE Side side_of(const Regions& r, i64 roi, float from, float to, i64 bin, i64 bins, i64 size) {
    const float offset = r.aligned ? 0.5f : 0, start = __fmul_rn(from, r.boxes.scale) - offset;
    float length = __fmul_rn(to, r.boxes.scale) - offset - start;
    if (r.aligned && length < 0) r.bad_size.fail(roi);
    length = larger(length, r.aligned ? 0.0f : 1.0f) / (float)bins;
    Side side = {start + __fmul_rn((float)bin, length), length, r.samples > 0 ? (float)r.samples : ceilf(length), 0, 0};
    side.end = (i64)side.samples;
    if (side.samples > 4 && length > 0) {
        const double step = (double)length / side.samples, all = side.samples;
        side.first = (i64)clamped(floor((-1.0 - side.start) / step) - 1, 0.0, all);
        side.end = (i64)clamped(ceil(((double)size - side.start) / step) + 1, 0.0, all);
    }
    return side;
}

// The two pixels that share a sample along one axis.
struct Neighbours {
    bool exist;  // not if the sample is more than a pixel outside
    i64 low, high;
    float share;  // the high one's

    DEVICE Neighbours(float position, i64 size) : exist(position >= -1 && position <= (float)size) {
        position = exist ? clamped(position, 0.0f, (float)(size - 1)) : 0;
        low = smaller((i64)position, size - 1), high = smaller(low + 1, size - 1), share = position - (float)low;
    }
};

// Calls f(offset in X, weight) for the four pixels of each sample of an output item; gives the divisor of their sum.
template <class F> DEVICE float each_tap(const Regions& r, i64 roi, F f) {
    const i64 inner = r.inner.take(roi), column = r.across.take(roi), row = r.down.take(roi), outer = r.outer.take(roi);
    const i64 image = r.boxes.checked_image_of(roi), height = r.boxes.height, width = r.boxes.width;
    if (image < 0) return 1;
    const float* box = r.boxes.corners(roi);
    const Side across = side_of(r, roi, box[0], box[2], column, r.across.value, width);
    const Side down = side_of(r, roi, box[1], box[3], row, r.down.value, height);
    const i64 step = r.inner.value, pitch = width * step;
    const i64 plane = (image * r.outer.value + outer) * height * pitch + inner;
    for (i64 i = down.first; i < down.end; i++) {
        const Neighbours rows(down.position(i), height);
        if (!rows.exist) continue;
        const i64 upper = plane + rows.low * pitch, lower = plane + rows.high * pitch;
        for (i64 j = across.first; j < across.end; j++) {
            const Neighbours at(across.position(j), width);
            if (!at.exist) continue;
            f(upper + at.low * step, (1 - rows.share) * (1 - at.share));
            f(upper + at.high * step, (1 - rows.share) * at.share);
            f(lower + at.low * step, rows.share * (1 - at.share));
            f(lower + at.high * step, rows.share * at.share);
        }
    }
    return larger(down.samples * across.samples, 1.0f);
}

KERNEL roi_align(i64 count, Regions r, float* y, const float* x) {
    EACH(index, count) {
        float total = 0;
        const float samples = each_tap(r, index, [&](i64 at, float weight) { total += weight * x[at]; });
        y[index] = total / samples;
    }
}

// Adds atomically, in no fixed order.
KERNEL roi_align_gradient(i64 count, Regions r, float* dx, const float* dy) {
    EACH(index, count) {
        const float share = dy[index] / each_tap(r, index, [](i64, float) {});
        each_tap(r, index, [&](i64 at, float weight) { atomicAdd(dx + at, weight * share); });
    }
}

// Row i of `y` is row sources[i] of `x`, or zeros where that is negative.
KERNEL take_rows(i64 count, Divisor width, u32* y, const u32* x, const i64* sources) {
    EACH(i, count) {
        i64 row = i;
        const i64 column = width.take(row);
        y[i] = sources[row] < 0 ? 0 : x[sources[row] * width.value + column];
    }
}
