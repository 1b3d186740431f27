// ONNX's QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. Bytes are int8 if `is_signed`, and else uint8.
#include "elementwise.cuh"
#include "reduce.cuh"

DEVICE float number(u8 code, int is_signed) { return is_signed ? (float)(signed char)code : (float)code; }

// A NaN gets the lowest code.
KERNEL quantize(i64 count, u8* y, const float* x, const float* scale, const u8* zero, int is_signed) {
    const float step = *scale, offset = number(*zero, is_signed), low = is_signed ? -128 : 0;
    map(count, [=](float item) { return (int)fminf(fmaxf(rintf(item / step) + offset, low), low + 255); }, y, x);
}

// X is [outer, size, inner]. The scales are [outer, blocks, inner], if they have those strides and not 0.
struct Blocks {
    Divisor inner, size, block;
    i64 by_outer, by_block, by_inner;
};

KERNEL dequantize(i64 count, Blocks b, float* y, const u8* x, const float* scales, const u8* zeros, int is_signed) {
    EACH(i, count) {
        i64 outer = i;
        const i64 inner = b.inner.take(outer), block = b.block.quotient(b.size.take(outer));
        const i64 at = outer * b.by_outer + block * b.by_block + inner * b.by_inner;
        y[i] = (number(x[i], is_signed) - number(zeros[at], is_signed)) * scales[at];
    }
}

struct Range {
    float low, high;
};

struct Span {
    DEVICE Range operator()(Range a, Range b) const { return {smaller(a.low, b.low), larger(a.high, b.high)}; }
};

KERNEL find_coding(Reduction r, float* scale, u8* zero, const float* x) {
    auto term = [=](Item item) { return Range{x[item.offset], x[item.offset]}; };
    reduce(r, Range{0, 0}, Span(), term, [=](i64, Range all) {
        *scale = all.high != all.low ? (all.high - all.low) / 255 : 1;
        *zero = (u8)fminf(fmaxf(rintf(-all.low / *scale), 0.0f), 255.0f);
    });
}
