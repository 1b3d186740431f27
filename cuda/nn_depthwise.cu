// Convolution with one filter for each channel, its transpose and its filters' gradient. Filters are [channels, taps].
#include "reduce.cuh"
#include "window.cuh"

struct Epilogue {
    float* y;
    const float* residual;  // may be `y`
    const float* bias;
    Activation activation;

    DEVICE void write(i64 at, i64 channel, float sum) const {
        y[at] = activation(sum + (bias ? bias[channel] : 0) + (residual ? residual[at] : 0), channel);
    }
};

KERNEL depthwise(i64 count, Window w, Epilogue epilogue, const float* x, const float* filters) {
    EACH(i, count) {
        const Place step = step_at(w, i);
        const i64 channel = step.channel(w);
        const float* filter = filters + channel * w.taps;
        float sum = 0;
        each_tap(w, step, [&](i64 tap, bool inside, i64 at) { sum += filter[tap] * (inside ? x[at] : 0); });
        epilogue.write(i, channel, sum);
    }
}

constexpr int BAND = 4;

// A square, undilated filter in two dimensions. A thread makes BAND outputs of one column, which share the filter and
// most of their pixels. `bands` counts them down the image.
template <int SIZE, int STRIDE>
DEVICE void depthwise_bands(i64 count, const Window& w, Divisor bands, const Epilogue& epilogue, const float* x,
                            const float* filters) {
    const Axis &down = w.axes[1], &across = w.axes[2];
    const i64 inner = w.inner.value, pitch = across.size.value * inner;
    EACH(index, count) {
        Place step;
        step.outer = index, step.inner = w.inner.take(step.outer);
        const int column = (int)across.steps.take(step.outer), row = BAND * (int)bands.take(step.outer);
        const int top = row * STRIDE - down.before, left = column * STRIDE - across.before;
        const i64 channel = step.channel(w);
        const float* corner = x + pixel_offset(w, step, 0, top, left);
        float filter[SIZE * SIZE], sums[BAND] = {};
        UNROLL for (int tap = 0; tap < SIZE * SIZE; tap++) filter[tap] = filters[channel * SIZE * SIZE + tap];
        UNROLL for (int i = 0; i < (BAND - 1) * STRIDE + SIZE; i++)
            UNROLL for (int j = 0; j < SIZE; j++) {
                const bool inside = is_inside(down, top + i) & is_inside(across, left + j);
                const float pixel = inside ? corner[i * pitch + j * inner] : 0;
                UNROLL for (int k = 0; k < BAND; k++)
                    if (i >= k * STRIDE && i < k * STRIDE + SIZE)
                        sums[k] += filter[(i - k * STRIDE) * SIZE + j] * pixel;
            }
        UNROLL for (int k = 0; k < BAND; k++)
            if (row + k < down.steps.value)
                epilogue.write(step_offset(w, step, (row + k) * across.steps.value + column), channel, sums[k]);
    }
}

#define BANDS(size, stride)                                                                                     \
    KERNEL depthwise_##size##_by_##stride(i64 count, Window w, Divisor bands, Epilogue epilogue, const float* x, \
                                          const float* filters) {                                               \
        depthwise_bands<size, stride>(count, w, bands, epilogue, x, filters);                                   \
    }
BANDS(3, 1)
BANDS(3, 2)
BANDS(5, 1)
BANDS(5, 2)

// Here `x` has the window's steps, and the output its pixels.
KERNEL depthwise_transposed(i64 count, Window w, Epilogue epilogue, const float* x, const float* filters) {
    EACH(i, count) {
        const Place pixel = pixel_at(w, i);
        const i64 channel = pixel.channel(w);
        float sum = 0;
        each_step(w, pixel, [&](i64 tap, i64 step, const Place&) {
            sum += filters[channel * w.taps + tap] * x[step_offset(w, pixel, step)];
        });
        epilogue.write(i, channel, sum);
    }
}

constexpr int TAPS = 9;

// Reduces `dy` to [groups of TAPS taps, channels], so that a 3 x 3 filter takes one pass.
KERNEL depthwise_filter_gradient(Reduction r, Window w, float* gradients, const float* x, const float* dy) {
    auto products = [&](Item item) {
        const Place step = step_at(w, item.offset);
        const float gradient = dy[item.offset];
        i64 rest = w.channels.quotient(item.output) * TAPS;
        int k = (int)w.axes[2].kernel.take(rest), j = (int)w.axes[1].kernel.take(rest), i = (int)rest;
        Sums<float, TAPS> terms;
        UNROLL for (int tap = 0; tap < TAPS; tap++) {
            const int taps[3] = {i, j, k};
            int at[3];
            bool inside = i < w.axes[0].kernel.value;
            UNROLL for (int n = 0; n < 3; n++) {
                at[n] = start_of(w.axes[n], step.at[n]) + taps[n] * w.axes[n].dilation;
                inside &= is_inside(w.axes[n], at[n]);
            }
            terms[tap] = gradient * (inside ? x[pixel_offset(w, step, at[0], at[1], at[2])] : 0);
            if (++k == w.axes[2].kernel.value) k = 0, j++;
            if (j == w.axes[1].kernel.value) j = 0, i++;
        }
        return terms;
    };
    reduce(r, Sums<float, TAPS>{}, Add(), products, [&](i64 group, Sums<float, TAPS> sums) {
        const i64 channel = w.channels.take(group);
        UNROLL for (int tap = 0; tap < TAPS; tap++)
            if (group * TAPS + tap < w.taps) gradients[channel * w.taps + group * TAPS + tap] = sums[tap];
    });
}
