// The gradients of the activations, under the names that _ext/kernels/isa/activation_gradients.c gives their slopes; and Dropout.
#include "elementwise.cuh"
#include "random.cuh"

// Of x * sigmoid(u), where u changes at this rate.
DEVICE float gated_slope(float x, float u, float rate) {
    const float open = sigmoid(u);
    return fmaf(x * rate * (1 - open), open, open);
}

DEVICE float fast_gelu_slope(float x) {
    const float linear = 1.59576912f, cubic = linear * 0.044715f;
    return gated_slope(x, x * (linear + cubic * x * x), linear + 3 * cubic * x * x);
}

DEVICE float gelu_slope(float x) { return 0.39894228f * x * expf(-0.5f * x * x) + 0.5f * erfcf(x * -0.707106781f); }

DEVICE float mish_slope(float x) {
    const float gate = tanhf(softplus(x));
    return gate + x * (1 - gate * gate) * sigmoid(x);
}

// Clamping gives the limits at infinity.
SLOPE(relu_gradient, x > 0 ? dy : 0)
SLOPE(leaky_relu_gradient, x < 0 ? dy * p : dy)
SLOPE(thresholded_relu_gradient, fabsf(x) > 0 ? dy : 0)
SLOPE(clip_gradient, x > 0 && x < q ? dy : 0)
SLOPE(hard_sigmoid_gradient, x > 0 && x < 1 ? dy * p : 0)
SLOPE(elu_gradient, x < 0 ? dy * (x + q) : dy)
SLOPE(selu_gradient, dy * (x > 0 ? p : x + q))
SLOPE(sigmoid_gradient, dy * x * (1 - x))
SLOPE(tanh_gradient, dy * fmaf(-x, x, 1))
SLOPE(softplus_gradient, -dy * expm1f(clamped(-x, -80.0f, 80.0f)))
SLOPE(softsign_gradient, dy / (1 + fabsf(x)) / (1 + fabsf(x)))
SLOPE(swish_gradient, dy * gated_slope(clamped(x, -200.0f, 200.0f), x, 1))
SLOPE(hard_swish_gradient, dy * (fabsf(x) < 3 ? fmaf(x, 1.0f / 3, 0.5f) : x > 0 ? 1 : 0))
SLOPE(mish_gradient, dy * mish_slope(clamped(x, -200.0f, 20.0f)))
SLOPE(gelu_gradient, dy * gelu_slope(clamped(x, -20.0f, 20.0f)))
SLOPE(fast_gelu_gradient, dy * fast_gelu_slope(clamped(x, -20.0f, 20.0f)))

// `mask` may be null.
KERNEL dropout(i64 count, float* y, u8* mask, const float* x, float ratio, u64 key) {
    const float factor = 1 / (1 - ratio);
    EACH_FOUR(at, left, count) {
        Four<float> items = load4(x + at, left);
        Four<u8> kept;
        UNROLL for (int i = 0; i < 4; i++) {
            kept[i] = random_unit(key, at + i) >= ratio;
            items[i] *= kept[i] ? factor : 0;
        }
        store4(y + at, items, left);
        if (mask) store4(mask + at, kept, left);
    }
}

KERNEL dropout_gradient(i64 count, float* dx, const float* dy, const u8* mask, float ratio) {
    const float factor = 1 / (1 - ratio);
    map(count, [=](float gradient, u8 kept) { return gradient * (kept ? factor : 0); }, dx, dy, mask);
}
