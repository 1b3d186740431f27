// The elementwise engines. A thread reads its items before it writes them, so the output may lie on any input of its
// shape.
#pragma once

#include "common.cuh"

// Spreads `count` items over the grid by fours: `at` is the first, and `left` items remain from it on.
#define EACH_FOUR(at, left, count)                                                                                 \
    for (i64 at = 4 * ((i64)blockIdx.x * blockDim.x + threadIdx.x), left; (left = (count) - at) > 0;               \
         at += 4 * (i64)gridDim.x * blockDim.x)

DEVICE float sigmoid(float x) { return 1 / (1 + expf(-x)); }
DEVICE float softplus(float x) { return larger(x, 0.0f) + log1pf(expf(-fabsf(x))); }

template <class Y, class F, class... X> DEVICE Four<Y> apply4(F f, const Four<X>&... x) {
    return {{(Y)f(x[0]...), (Y)f(x[1]...), (Y)f(x[2]...), (Y)f(x[3]...)}};
}

// y = f(x...), for tensors of one size.
template <class Y, class F, class... X> DEVICE void map(i64 count, F f, Y* y, const X*... x) {
    EACH_FOUR(at, left, count) store4(y + at, apply4<Y>(f, load4(x + at, left)...), left);
}

// Defines the kernel `name`, for the gradient of a function of one item: an expression in dy, the coefficients p and q,
// and x, which is the function's input or its output, as the operator says.
#define SLOPE(name, expression)                                                             \
    KERNEL name(i64 count, float* dx, const float* at, const float* gradient, float p, float q) { \
        map(count, [=](float x, float dy) { return expression; }, dx, at, gradient);        \
    }

// y = f(a, b), where the innermost loop steps by 0 or 1 through each input. `constant` stands in for a null `b`.
template <class Y, class T, class F>
DEVICE void broadcast(i64 count, const Loops& loops, F f, Y* y, const T* a, const T* b, T constant) {
    const Offsets step = loops.loops[0].strides;
    const bool in_one_row = loops.count == 1 || loops.loops[0].size.value % 4 == 0;
    EACH_FOUR(at, left, count) {
        Four<T> first, second = four_of(constant);
        if (in_one_row) {
            const Offsets from = loops.locate(at);
            first = step.a ? load4(a + from.a, left) : four_of(a[from.a]);
            if (b) second = step.b ? load4(b + from.b, left) : four_of(b[from.b]);
        } else {
            Offsets from = {0, 0};
            i64 row = at, column = loops.loops[0].size.take(row);
            UNROLL for (int i = 0; i < 4; i++, column++) {
                if (column == loops.loops[0].size.value) column = 0;
                if (i == 0 || (i < left && column == 0)) from = loops.locate(at + i);
                else if (i < left) from.a += step.a, from.b += step.b;
                first[i] = a[from.a], second[i] = b[from.b];
            }
        }
        store4(y + at, apply4<Y>(f, first, second), left);
    }
}

// Defines the kernel `name`, for an expression in the items a and b.
#define BINARY(name, Y, T, expression)                                                          \
    KERNEL name(i64 count, Loops loops, Y* y, const T* first, const T* second, T constant, Check check) { \
        broadcast(count, loops, [=](T a, T b) { return expression; }, y, first, second, constant);       \
    }

// A tensor as [outer, channels, inner].
struct Channels {
    i64 count;
    Divisor channels, inner;
};

template <class Look, class F, class... X>
DEVICE Four<float> apply_by_channel(const Channels& layout, i64 at, Look look, F f, const Four<X>&... x) {
    i64 place = layout.inner.take(at), channel = layout.channels.take(at);
    auto coefficients = look(channel);
    Four<float> y;
    UNROLL for (int i = 0; i < 4; i++, place++) {
        if (place == layout.inner.value) {
            place = 0, channel = channel + 1 == layout.channels.value ? 0 : channel + 1;
            coefficients = look(channel);
        }
        y[i] = f(coefficients, channel, x[i]...);
    }
    return y;
}

// y = f(look(channel), channel, x...); `look` is asked once for each run of one channel.
template <class Look, class F, class... X>
DEVICE void map_channels(const Channels& layout, Look look, F f, float* y, const X*... x) {
    EACH_FOUR(at, left, layout.count)
        store4(y + at, apply_by_channel(layout, at, look, f, load4(x + at, left)...), left);
}
