// A window that slides over up to three spatial dimensions. An image is [outer, depth, height, width, inner]: with the
// channels first they are part of `outer`, and with the channels last they are `inner`.
#pragma once

#include "common.cuh"

// As ops/engines/layers/base.py's Axis: step i starts at i * stride - before. Every coordinate fits an int.
struct Axis {
    Divisor size, steps, kernel, stride;
    int dilation, before;
};

struct Window {
    Axis axes[3];
    Divisor inner, channels;
    i64 taps, steps;  // products over the axes
};

// A pixel of the image, or a step of the window, in one channel.
struct Place {
    i64 outer, inner;
    int at[3];

    DEVICE i64 channel(const Window& w) const {
        i64 rest = outer;
        return w.inner.value > 1 ? inner : w.channels.take(rest);
    }
};

template <bool OF_STEPS> DEVICE Place place_at(const Window& w, i64 index) {
    Place place;
    place.inner = w.inner.take(index);
    UNROLL for (int i = 2; i >= 0; i--) place.at[i] = (int)(OF_STEPS ? w.axes[i].steps : w.axes[i].size).take(index);
    place.outer = index;
    return place;
}

DEVICE Place step_at(const Window& w, i64 index) { return place_at<true>(w, index); }
DEVICE Place pixel_at(const Window& w, i64 index) { return place_at<false>(w, index); }

DEVICE int start_of(const Axis& axis, int step) { return step * (int)axis.stride.value - axis.before; }
DEVICE bool is_inside(const Axis& axis, int at) { return (u32)at < (u32)axis.size.value; }

DEVICE i64 pixel_offset(const Window& w, const Place& place, int z, int y, int x) {
    const i64 line = (place.outer * w.axes[0].size.value + z) * w.axes[1].size.value + y;
    return (line * w.axes[2].size.value + x) * w.inner.value + place.inner;
}

// `step` counts the steps in one image.
DEVICE i64 step_offset(const Window& w, const Place& place, i64 step) {
    return (place.outer * w.steps + step) * w.inner.value + place.inner;
}

struct Range {
    int first, end;

    DEVICE int count() const { return larger(end - first, 0); }
};

// The pixels under a step, for a window without dilation.
DEVICE Range pixels_under(const Axis& axis, int step) {
    const int start = start_of(axis, step);
    return {larger(start, 0), smaller(start + (int)axis.kernel.value, (int)axis.size.value)};
}

// Calls f(offset) for the pixels under a step, for a window without dilation.
template <class F> DEVICE void each_pixel(const Window& w, const Place& step, F f) {
    const Range deep = pixels_under(w.axes[0], step.at[0]), down = pixels_under(w.axes[1], step.at[1]);
    const Range across = pixels_under(w.axes[2], step.at[2]);
    for (int z = deep.first; z < deep.end; z++)
        for (int y = down.first; y < down.end; y++) {
            i64 at = pixel_offset(w, step, z, y, across.first);
            _Pragma("unroll 3") for (int x = across.first; x < across.end; x++, at += w.inner.value) f(at);
        }
}

// Calls f(tap, whether it is inside the image, offset) for all of a step's taps.
template <class F> DEVICE void each_tap(const Window& w, const Place& step, F f) {
    const Axis &deep = w.axes[0], &down = w.axes[1], &across = w.axes[2];
    i64 tap = 0;
    for (int i = 0, z = start_of(deep, step.at[0]); i < deep.kernel.value; i++, z += deep.dilation)
        for (int j = 0, y = start_of(down, step.at[1]); j < down.kernel.value; j++, y += down.dilation) {
            const bool inside = is_inside(deep, z) && is_inside(down, y);
            const i64 line = pixel_offset(w, step, z, y, 0);
            for (int k = 0, x = start_of(across, step.at[2]); k < across.kernel.value; k++, x += across.dilation)
                f(tap++, inside && is_inside(across, x), line + x * w.inner.value);
        }
}

// Calls f(tap, step) along one axis, for the steps that have a tap on a pixel.
template <class F> DEVICE void each_step_along(const Axis& axis, int pixel, F f) {
    const int reach = pixel + axis.before, stride = (int)axis.stride.value;
    if (reach < 0) return;
    const int span = ((int)axis.kernel.value - 1) * axis.dilation;
    int step = (int)smaller(axis.stride.quotient(reach), axis.steps.value - 1);
    for (int into = reach - step * stride; step >= 0 && into <= span; step--, into += stride) {
        if (axis.dilation == 1) f(into, step);
        else if (into % axis.dilation == 0) f(into / axis.dilation, step);
    }
}

// Calls f(tap, the step's number in its image, the step) for the steps that have a tap on a pixel. Gathering by pixel
// like this spares the gradients any atomic addition.
template <class F> DEVICE void each_step(const Window& w, const Place& pixel, F f) {
    each_step_along(w.axes[0], pixel.at[0], [&](int i, int z) {
        each_step_along(w.axes[1], pixel.at[1], [&](int j, int y) {
            each_step_along(w.axes[2], pixel.at[2], [&](int k, int x) {
                f((i * w.axes[1].kernel.value + j) * w.axes[2].kernel.value + k,
                  (z * w.axes[1].steps.value + y) * w.axes[2].steps.value + x,
                  Place{pixel.outer, pixel.inner, {z, y, x}});
            });
        });
    });
}
