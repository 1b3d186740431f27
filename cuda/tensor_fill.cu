// Ramps and random fills.
#include "random.cuh"

#define RAMP(dtype, T) \
    KERNEL ramp_##dtype(i64 count, T* y, T start, T step) { EACH(i, count) y[i] = start + (T)i * step; }
RAMP(float32, float)
RAMP(float64, double)
RAMP(int32, int)
RAMP(int64, i64)

DEVICE float uniform(u64 key, i64 i, double low, double high) {
    return (float)(low + (high - low) * random_unit(key, i));
}

KERNEL uniform_float32(i64 count, float* y, u64 key, double low, double high) {
    EACH(i, count) y[i] = uniform(key, i, low, high);
}

KERNEL uniform_float16(i64 count, __half* y, u64 key, double low, double high) {
    EACH(i, count) y[i] = __float2half(uniform(key, i, low, high));
}

// One of `choices` integers from `low` on. Bits above `last_fair` would favour the low ones.
KERNEL uniform_int32(i64 count, int* y, u64 key, i64 low, u64 choices, u64 last_fair) {
    EACH(i, count) {
        u64 bits = random_bits(key, i);
        while (bits > last_fair) bits = random_bits(bits, i);
        y[i] = (int)(low + (i64)(bits % choices));
    }
}

// Marsaglia's polar method: one point gives two items.
KERNEL gaussian(i64 count, float* y, u64 key, double mean, double deviation) {
    EACH(pair, (count + 1) / 2) {
        double u, v, square;
        u64 bits = key;
        do {
            bits = random_bits(bits, pair);
            u = ((int)bits + 0.5) / 2147483648.0, v = ((int)(bits >> 32) + 0.5) / 2147483648.0;
            square = u * u + v * v;
        } while (square >= 1);
        const double scale = deviation * sqrt(-2 * log(square) / square);
        y[2 * pair] = (float)(mean + u * scale);
        if (2 * pair + 1 < count) y[2 * pair + 1] = (float)(mean + v * scale);
    }
}
