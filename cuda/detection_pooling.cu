// RoIPool and PSRoIPool. A thread takes one bin of one channel; the gradients add atomically, in no fixed order.
#include "regions.cuh"

// The output is [rois, channels, down, across].
struct Bins {
    Boxes boxes;
    Divisor channels, down, across;
};

struct Span {
    i64 first, end;

    DEVICE Span(float low, float high, i64 size)
        : first(smaller((i64)clamped(low, 0.0f, (float)size), size)),
          end(smaller((i64)clamped(high, 0.0f, (float)size), size)) {}
};

struct Bin {
    i64 roi, channel, row, column;

    DEVICE Bin(const Bins& b, i64 index) : roi(index) {
        column = b.across.take(roi), row = b.down.take(roi), channel = b.channels.take(roi);
    }
};

// Calls f(offset in the plane) for the pixels of a bin. `span_of(low, high, bin, bins, size)` finds them along an axis.
template <class SpanOf, class F> DEVICE void each_pixel(const Bins& b, const Bin& bin, SpanOf span_of, F f) {
    const float* box = b.boxes.corners(bin.roi);
    const Span rows = span_of(box[1], box[3], (float)bin.row, (float)b.down.value, b.boxes.height);
    const Span columns = span_of(box[0], box[2], (float)bin.column, (float)b.across.value, b.boxes.width);
    for (i64 row = rows.first; row < rows.end; row++)
        for (i64 column = columns.first; column < columns.end; column++) f(row * b.boxes.width + column);
}

// `places` may be null.
KERNEL pool_largest(i64 count, Bins b, float* y, int* places, const float* x) {
    auto span_of = [&](float low, float high, float bin, float bins, i64 size) {
        const float start = roundf(low * b.boxes.scale);
        const float step = larger(roundf(high * b.boxes.scale) - start + 1, 1.0f) / bins;
        return Span(start + floorf(bin * step), start + ceilf((bin + 1) * step), size);
    };
    EACH(i, count) {
        const Bin bin(b, i);
        const i64 image = b.boxes.checked_image_of(bin.roi);
        const float* plane = x + (image * b.channels.value + bin.channel) * b.boxes.height * b.boxes.width;
        float best = 0;
        i64 place = -1;
        if (image >= 0)
            each_pixel(b, bin, span_of, [&](i64 at) {
                if (place < 0 || (best == best && !(plane[at] <= best))) best = plane[at], place = at;
            });
        y[i] = best;
        if (places) places[i] = (int)place;
    }
}

KERNEL pool_largest_gradient(i64 count, Bins b, float* dx, const int* places, const float* dy, Check check) {
    const i64 pixels = b.boxes.height * b.boxes.width;
    EACH(i, count) {
        const Bin bin(b, i);
        const i64 image = b.boxes.image_of(bin.roi), place = places[i];
        if (place < -1 || place >= pixels) check.fail(place, pixels);
        else if (image >= 0 && place >= 0)
            atomicAdd(dx + (image * b.channels.value + bin.channel) * pixels + place, dy[i]);
    }
}

// Each item of an RoI's output has a channel of its own. Calls f(offset in X) for its pixels, and gives their number.
// The product is rounded, as on the CPU, since a bin's edge jumps at each whole number.
template <class F> DEVICE i64 each_own_pixel(const Bins& b, i64 index, F f) {
    auto span_of = [&](float low, float high, float bin, float bins, i64 size) {
        const float start = __fmul_rn(roundf(low), b.boxes.scale);
        const float step = larger(__fmul_rn(roundf(high) + 1, b.boxes.scale) - start, 0.1f) / bins;
        return Span(floorf(__fmul_rn(bin, step) + start), ceilf(__fmul_rn(bin + 1, step) + start), size);
    };
    const Bin bin(b, index);
    const i64 image = b.boxes.checked_image_of(bin.roi), channels = b.channels.value * b.down.value * b.across.value;
    const i64 start = (index + (image - bin.roi) * channels) * b.boxes.height * b.boxes.width;
    i64 count = 0;
    if (image >= 0) each_pixel(b, bin, span_of, [&](i64 at) { f(start + at), count++; });
    return count;
}

// `sources` may be null.
KERNEL pool_by_position(i64 count, Bins b, float* y, int* sources, const float* x) {
    EACH(i, count) {
        float total = 0;
        const i64 pixels = each_own_pixel(b, i, [&](i64 at) { total += x[at]; });
        y[i] = pixels ? total / (float)pixels : 0;
        if (sources) sources[i] = (int)(i % (b.channels.value * b.down.value * b.across.value));
    }
}

KERNEL pool_by_position_gradient(i64 count, Bins b, float* dx, const float* dy) {
    EACH(i, count) {
        const float share = dy[i] / (float)larger(each_own_pixel(b, i, [](i64) {}), 1ll);
        each_own_pixel(b, i, [&](i64 at) { atomicAdd(dx + at, share); });
    }
}
