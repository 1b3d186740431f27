// Fake quantization, under the names that _ext/kernels/isa/rounding.c gives its functions.
#include "elementwise.cuh"

KERNEL check_limits(i64 count, const float* limits, Check check) {
    EACH(i, count)
        if (!(limits[i] >= 0 && limits[i] <= FLT_MAX)) check.fail(i);
}

// The bits of floats that aren't negative are in the floats' order.
DEVICE void raise_to(float* largest, float size) {
    int bits;
    memcpy(&bits, &size, 4);
    if (size > *(volatile float*)largest) atomicMax((int*)largest, bits);
}

// Raises each channel's `largest` to its finite magnitudes.
KERNEL measure(Channels layout, const float* x, float* largest) {
    i64 held = 0;
    float most = 0;
    EACH(i, layout.count) {
        i64 line = layout.inner.quotient(i);
        const i64 channel = layout.channels.take(line);
        if (channel != held) raise_to(largest + held, most), held = channel, most = 0;
        const float size = fabsf(x[i]);
        if (size > most && size <= FLT_MAX) most = size;
    }
    raise_to(largest + held, most);
}

KERNEL average(i64 count, float* y, const float* before, const float* largest, float rate) {
    EACH(i, count) y[i] = before[i] > 0 ? before[i] + (1 - rate) * (largest[i] - before[i]) : largest[i];
}

struct Levels {
    float step, low, high;

    // A step of zero leaves only the level 0.
    DEVICE float in_steps(float x) const { return step == 0 ? clamped(x, -1.0f, 1.0f) * 0 : x / step; }
    DEVICE float of(float x) const { return rintf(clamped(in_steps(x), low, high)); }
    DEVICE float within(float x, float then) const {
        const float level = rintf(x == 0 ? x : x / step);
        return level >= low && level <= high ? then : 0;
    }
};

// Each is an expression in the items x and dy, and their channel's Levels `l`.
#define LEVEL_MAP(name, expression)                                                                                  \
    KERNEL name(Channels layout, const float* items, const float* gradient, float* y, const float* limits, float low, \
                float high) {                                                                                        \
        const auto look = [=](i64 channel) {                                                                         \
            const float step = limits[channel] / high;                                                               \
            return Levels{step >= FLT_MIN ? step : 0, low, high};                                                    \
        };                                                                                                           \
        map_channels(layout, look, [](Levels l, i64, float x, float dy) { return expression; }, y, items, gradient); \
    }

LEVEL_MAP(quantize, l.of(x))
LEVEL_MAP(quantize_slope, l.within(x, l.in_steps(dy)))
LEVEL_MAP(quantize_term, l.within(x, l.in_steps(dy * l.in_steps(x)) / -l.high))
LEVEL_MAP(dequantize, x * l.step)
LEVEL_MAP(dequantize_slope, dy * l.step)
LEVEL_MAP(dequantize_term, dy * x / l.high)
LEVEL_MAP(round_trip, l.of(x) * l.step)
LEVEL_MAP(round_trip_slope, l.within(x, dy))
LEVEL_MAP(round_trip_term, dy * (l.of(x) - l.within(x, l.in_steps(x))) / l.high)
