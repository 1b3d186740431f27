// Pooling and its gradients, Im2Col and Col2Im.
#include "window.cuh"

DEVICE float pixel_count(const Window& w, const Place& step) {
    float count = 1;
    UNROLL for (int i = 0; i < 3; i++) count *= pixels_under(w.axes[i], step.at[i]).count();
    return count;
}

// A window that misses the image gives the lowest float.
KERNEL max_pool(i64 count, Window w, float* y, const float* x) {
    EACH(i, count) {
        const Place step = step_at(w, i);
        float largest = pixel_count(w, step) ? -INFINITY : -FLT_MAX;
        each_pixel(w, step, [&](i64 at) { largest = larger(largest, x[at]); });
        y[i] = largest;
    }
}

// The usual squares in two dimensions, where every window touches the image. Reading its edge twice stands in for
// clipping, so all the loads are in flight at once.
template <int SIZE> DEVICE void max_pool_square(i64 count, const Window& w, float* y, const float* x) {
    const Axis &down = w.axes[1], &across = w.axes[2];
    const int height = (int)down.size.value, width = (int)across.size.value, inner = (int)w.inner.value;
    EACH(index, count) {
        i64 outer = index;
        const i64 channel = w.inner.take(outer);
        const int left = start_of(across, (int)across.steps.take(outer));
        const int top = start_of(down, (int)down.steps.take(outer));
        const float* image = x + outer * (height * width * inner) + channel;
        float largest = -INFINITY;
        UNROLL for (int i = 0; i < SIZE; i++)
            UNROLL for (int j = 0; j < SIZE; j++) {
                const int pixel = clamped(top + i, 0, height - 1) * width + clamped(left + j, 0, width - 1);
                largest = larger(largest, image[pixel * inner]);
            }
        y[index] = largest;
    }
}

// For images of fewer than 2^31 items.
KERNEL max_pool_2(i64 count, Window w, float* y, const float* x) { max_pool_square<2>(count, w, y, x); }
KERNEL max_pool_3(i64 count, Window w, float* y, const float* x) { max_pool_square<3>(count, w, y, x); }

// The rounding error of each addition is carried on, since a window may be large.
KERNEL average_pool(i64 count, Window w, float* y, const float* x, int count_padding) {
    EACH(i, count) {
        const Place step = step_at(w, i);
        float total = 0, lost = 0;
        each_pixel(w, step, [&](i64 at) {
            const float next = total + x[at];
            lost += x[at] - (next - total), total = next;
        });
        y[i] = (fabsf(lost) <= FLT_MAX ? total + lost : total) / (count_padding ? w.taps : pixel_count(w, step));
    }
}

// Every pixel that equals a window's maximum gets that window's gradient.
KERNEL max_pool_gradient(i64 count, Window w, float* dx, const float* x, const float* y, const float* dy) {
    EACH(i, count) {
        const Place pixel = pixel_at(w, i);
        const float item = x[i];
        float total = 0;
        each_step(w, pixel, [&](i64, i64 step, const Place&) {
            const i64 at = step_offset(w, pixel, step);
            const float gradient = dy[at];
            total += y[at] == item ? gradient : 0;
        });
        dx[i] = total;
    }
}

KERNEL average_pool_gradient(i64 count, Window w, float* dx, const float* dy, int count_padding) {
    EACH(i, count) {
        const Place pixel = pixel_at(w, i);
        float total = 0;
        each_step(w, pixel, [&](i64, i64 step, const Place& place) {
            total += dy[step_offset(w, pixel, step)] / (count_padding ? w.taps : pixel_count(w, place));
        });
        dx[i] = total;
    }
}

// Patches are [outer, taps, steps] with the channels first, and [outer, steps, taps, inner] with them last.
struct PatchStrides {
    i64 tap, step;

    DEVICE i64 start(const Window& w, const Place& place) const {
        return place.outer * w.taps * w.steps * w.inner.value + place.inner;
    }
};

KERNEL im2col(i64 count, Window w, PatchStrides strides, float* __restrict__ y, const float* __restrict__ x) {
    EACH(i, count) {
        const Place step = step_at(w, i);
        const i64 number = w.inner.quotient(i) - step.outer * w.steps;
        float* patch = y + strides.start(w, step) + number * strides.step;
        each_tap(w, step, [&](i64 tap, bool inside, i64 at) { patch[tap * strides.tap] = inside ? x[at] : 0; });
    }
}

KERNEL col2im(i64 count, Window w, PatchStrides strides, float* y, const float* x) {
    EACH(i, count) {
        const Place pixel = pixel_at(w, i);
        const float* patches = x + strides.start(w, pixel);
        float total = 0;
        each_step(w, pixel, [&](i64 tap, i64 step, const Place&) {
            total += patches[tap * strides.tap + step * strides.step];
        });
        y[i] = total;
    }
}
