// RoIAlign, in which a thread makes one bin of one channel, and the rows of SampleAs.
#include "common.cuh"

// The output is [rois, outer, down, across, inner], where the channels are `outer` or `inner` and the other is 1.
struct Regions {
    const float* boxes;
    i64 columns;  // 5 if a box starts with its image's index
    i64 images, height, width;
    Divisor outer, down, across, inner;
    i64 samples;
    float scale;
    int aligned;
    Check bad_image, bad_number, bad_size;
};

// One side of a bin, in the map's pixels.
struct Side {
    float start, length, samples;
    i64 first, end;  // the samples that may touch the map, so that a huge RoI costs no more

    DEVICE float position(i64 sample) const { return start + ((float)sample + 0.5f) * length / samples; }
};

// The products are rounded, as on the CPU, since a sample's weight jumps where it leaves the map.
DEVICE Side side_of(const Regions& r, i64 roi, float from, float to, i64 bin, i64 bins, i64 size) {
    const float offset = r.aligned ? 0.5f : 0, start = __fmul_rn(from, r.scale) - offset;
    float length = __fmul_rn(to, r.scale) - offset - start;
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

KERNEL roi_align(i64 count, Regions r, float* y, const float* x) {
    EACH(index, count) {
        i64 roi = index;
        const i64 inner = r.inner.take(roi), column = r.across.take(roi), row = r.down.take(roi);
        const i64 outer = r.outer.take(roi);
        const float* box = r.boxes + (roi + 1) * r.columns - 4;
        const float image = r.columns > 4 ? box[-1] : 0;
        bool finite = true;
        UNROLL for (int i = 0; i < 4; i++) finite &= fabsf(box[i]) * larger(r.scale, 1.0f) < 1e15f;
        y[index] = 0;
        if (!(image >= 0 && (double)image < (double)r.images)) {
            r.bad_image.fail(roi, r.images);
            continue;
        }
        if (!finite) {
            r.bad_number.fail(roi);
            continue;
        }
        const Side across = side_of(r, roi, box[0], box[2], column, r.across.value, r.width);
        const Side down = side_of(r, roi, box[1], box[3], row, r.down.value, r.height);
        const i64 step = r.inner.value, pitch = r.width * step;
        const float* plane = x + ((i64)image * r.outer.value + outer) * r.height * pitch + inner;
        float total = 0;
        for (i64 i = down.first; i < down.end; i++) {
            const Neighbours rows(down.position(i), r.height);
            if (!rows.exist) continue;
            const float *upper = plane + rows.low * pitch, *lower = plane + rows.high * pitch;
            float line = 0;
            for (i64 j = across.first; j < across.end; j++) {
                const Neighbours at(across.position(j), r.width);
                if (!at.exist) continue;
                line += (1 - rows.share) * ((1 - at.share) * upper[at.low * step] + at.share * upper[at.high * step]) +
                        rows.share * ((1 - at.share) * lower[at.low * step] + at.share * lower[at.high * step]);
            }
            total += line;
        }
        y[index] = total / larger(down.samples * across.samples, 1.0f);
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
