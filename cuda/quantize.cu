// Row-wise quantization, which gives the CPU's bytes, and conversions to and from float16.
#include "elementwise.cuh"
#include "fused_rows.cuh"
#include "reduce.cuh"

KERNEL float_to_half(i64 count, __half* y, const float* x, float limit) {
    map(count, [=](float item) { return __float2half(clamped(item, -limit, limit)); }, y, x);
}

KERNEL half_to_float(i64 count, float* y, const __half* x) {
    map(count, [](__half item) { return widened(item); }, y, x);
}

// `high` is NaN if any item is not finite, and so is the row when it is restored.
struct Bounds {
    float low, high;
};

// A code is (x - low) * factor, rounded.
struct Levels {
    float low, factor;
};

// These give the scale and the bias too. Caffe2 adds 1e-8 to the divisor, and the bytes depend on it.
DEVICE Levels levels_for(Bounds b, float top, float& scale, float& bias) {
    scale = (b.high - b.low) / top, bias = b.low;
    return {b.low, top / (b.high - b.low + 1e-8f)};
}

DEVICE Levels levels_for(Bounds b, float top, __half& scale, __half& bias) {
    bias = __float2half(b.low), scale = __float2half((b.high - widened(bias)) / top);
    if (widened(scale) == 0) scale = __float2half(1);
    return {widened(bias), 1 / widened(scale)};
}

// A line is a row, counted in fours.
template <int BITS, class Coefficient, class T> DEVICE void fuse(const Lines& lines, i64 width, u8* y, const T* x) {
    typedef FusedRows<BITS, Coefficient> Rows;
    constexpr float TOP = (1 << BITS) - 1;
    auto widest = [](Bounds a, Bounds b) { return Bounds{fminf(a.low, b.low), larger(a.high, b.high)}; };
    auto bounds_of = [](float item) { return Bounds{item, item + (item - item)}; };
    each_line(lines, [&](const Line& line) {
        auto items = [&](i64 four) {
            return widened(load4(x + line.index * width + 4 * four, width - 4 * four));
        };
        const Bounds none = width ? Bounds{INFINITY, -INFINITY} : Bounds{0, 0};
        const Bounds bounds = line.total(none, widest, [&](i64 four, i64) {
            const Four<Bounds> each = apply4<Bounds>(bounds_of, items(four));
            return widest(widest(each[0], each[1]), widest(each[2], each[3]));
        });
        Coefficient scale, bias;
        const Levels levels = levels_for(bounds, TOP, scale, bias);
        u8* row = y + line.index * Rows::bytes(width);
        line.each([&](i64 four, i64) {
            const Four<float> found = items(four);
            u32 codes = 0;
            UNROLL for (int i = 0; i < 4; i++)
                codes |= (u32)rintf(fminf(fmaxf((found[i] - levels.low) * levels.factor, 0), TOP)) << i * BITS;
            u8* to = row + Rows::code_bytes(4 * four);
            const i64 left = Rows::code_bytes(smaller(width - 4 * four, 4ll));
            store4(to, Four<u8>{{(u8)codes, (u8)(codes >> 8), (u8)(codes >> 16), (u8)(codes >> 24)}}, left);
        });
        if (!line.leads()) return;
        store_unaligned(row + Rows::code_bytes(width), scale);
        store_unaligned(row + Rows::code_bytes(width) + sizeof(Coefficient), bias);
    });
}

// Every row, or those that `indices` names if it is not null.
struct Restoring {
    const u8* table;
    i64 rows, width;
    Divisor fours;
    Integers indices;
    Check check;
};

DEVICE void narrow(float* y, const Four<float>& x, i64 left) { store4(y, x, left); }
DEVICE void narrow(__half* y, const Four<float>& x, i64 left) {
    store4(y, apply4<__half>([](float item) { return __float2half(item); }, x), left);
}

template <class Rows, class T> DEVICE void unfuse(i64 count, const Restoring& r, T* y) {
    EACH(thread, count) {
        i64 row = thread;
        const i64 column = 4 * r.fours.take(row), source = r.indices.data ? r.indices[row] : row;
        Four<float> items = four_of(0.0f);
        if ((u64)source < (u64)r.rows) items = Rows::items(r.table, source, column, r.width);
        else r.check.fail(source, r.rows);
        narrow(y + row * r.width + column, items, r.width - column);
    }
}

// Named by the bits of a code, the dtype of the coefficients and that of the items.
#define CONVERSIONS(name, BITS, Coefficient, T)                                                                      \
    KERNEL fuse_##name(Lines lines, i64 width, u8* y, const T* x) { fuse<BITS, Coefficient>(lines, width, y, x); }   \
    KERNEL unfuse_##name(i64 count, Restoring r, T* y) { unfuse<FusedRows<BITS, Coefficient>>(count, r, y); }
#define LAYOUT(name, BITS, Coefficient) \
    CONVERSIONS(name##_float32, BITS, Coefficient, float) CONVERSIONS(name##_float16, BITS, Coefficient, __half)

LAYOUT(8_float32, 8, float)
LAYOUT(8_float16, 8, __half)
LAYOUT(4_float16, 4, __half)
LAYOUT(2_float16, 2, __half)
