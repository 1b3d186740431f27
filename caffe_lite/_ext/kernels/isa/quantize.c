#include "quantize.h"

#include <math.h>

#include "half.h"
#include "simd/simd.h"

enum {
    BLOCK = 512,     /* the items whose codes are made at a time */
    NOISE_STEP = 32, /* whole vectors on every instruction set, so that all make the same draws */
};

/* The last vectors overlap those before. Taking two at a time halves the chain of comparisons. */
static void bounds(const float *x, int64_t count, float *low, float *high) {
    float padded[2 * VL];
    if (count < 2 * VL) {
        for (int i = 0; i < 2 * VL; i++) padded[i] = i < count ? x[i] : count ? x[0] : 0;
        x = padded, count = 2 * VL;
    }
    vf least = v_set(x[0]), most = least, poison = v_zero();
    for (int64_t i = 0; i < count; i += 2 * VL) {
        const float *from = x + cl_min(i, count - 2 * VL);
        vf a = v_load(from), b = v_load(from + VL);
        least = v_min(least, v_min(a, b));
        most = v_max(most, v_max(a, b));
        poison = v_add(poison, v_add(v_sub(a, a), v_sub(b, b)));
    }
    *low = -v_largest(v_mul(least, v_set(-1)));
    *high = v_largest(most) + v_sum(poison);
}

/* Uniform in (-0.5, 0.5), on a grid coarse enough that adding it to a whole code is exact. Each hash gives two. */
CL_INLINE void draw_noise(float *noise, int pairs, uint64_t key, uint32_t first) {
    for (int i = 0; i < pairs; i++) {
        uint32_t bits = (uint32_t)key + first + (uint32_t)i;
        bits = (bits ^ bits >> 16) * 0x7FEB352Du;
        bits = (bits ^ bits >> 15 ^ (uint32_t)(key >> 32)) * 0x846CA68Bu;
        bits ^= bits >> 16;
        noise[i] = (float)((int32_t)(bits >> 16 | 1) - 32768) * (1.0f / 65536);
        noise[pairs + i] = (float)((int32_t)((bits & 0xFFFF) | 1) - 32768) * (1.0f / 65536);
    }
}

CL_INLINE vf code_of(vf x, cl_levels levels, const float *noise) {
    vf code = v_mul(v_sub(x, v_set(levels.low)), v_set(levels.factor));
    if (noise) code = v_add(code, v_load(noise));
    return v_min(v_select(v_less(v_zero(), code), code, v_zero()), v_set((float)((1 << levels.bits) - 1)));
}

/* One byte for each item. `noise` is NULL, or has whole vectors. */
CL_INLINE void make_codes(const float *x, uint8_t *y, int64_t count, cl_levels levels, const float *noise) {
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store_u8(y + i, code_of(v_load(x + i), levels, noise ? noise + i : NULL));
    if (i == count) return;
    uint8_t tail[VL];
    v_store_u8(tail, code_of(v_load_n(x + i, (int)(count - i)), levels, noise ? noise + i : NULL));
    memcpy(y + i, tail, (size_t)(count - i));
}

static void pack(const float *x, uint8_t *y, int64_t count, cl_levels levels) {
    uint8_t codes[BLOCK];
    if (levels.bits == 8) {
        make_codes(x, y, count, levels, NULL);
        return;
    }
    for (int64_t first = 0; first < count; first += BLOCK, y += BLOCK / 8 * levels.bits) {
        const int items = (int)cl_min(BLOCK, count - first);
        make_codes(x + first, codes, items, levels, NULL);
        if (levels.bits == 4)
            for (int i = 0; i < items / 2; i++) y[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
        else
            for (int i = 0; i < items / 4; i++)
                y[i] = (uint8_t)(codes[4 * i] | codes[4 * i + 1] << 2 | codes[4 * i + 2] << 4 | codes[4 * i + 3] << 6);
    }
}

CL_INLINE void unpack_bits(const uint8_t *x, float *y, int64_t count, int bits, float scale, float bias) {
    int64_t i = 0;
    for (; i + VL <= count; i += VL, x += VL * bits / 8) {
        vf codes = bits == 8 ? v_load_u8(x) : bits == 4 ? v_load_u4(x) : v_load_u2(x);
        v_store(y + i, v_fma(codes, v_set(scale), v_set(bias)));
    }
    for (int bit = 0; i < count; i++, bit += bits)
        y[i] = (float)(x[bit / 8] >> bit % 8 & ((1 << bits) - 1)) * scale + bias;
}

static void unpack(const uint8_t *x, float *y, int64_t count, int bits, float scale, float bias) {
    if (bits == 8) unpack_bits(x, y, count, 8, scale, bias);
    else if (bits == 4) unpack_bits(x, y, count, 4, scale, bias);
    else unpack_bits(x, y, count, 2, scale, bias);
}

CL_INLINE vf error_of(vf x, cl_levels levels, float scale) {
    return v_sub(x, v_fma(v_round(code_of(x, levels, NULL)), v_set(scale), v_set(levels.low)));
}

static float squared_error(const float *x, int64_t count, cl_levels levels, float scale) {
    vf total = v_zero();
    int64_t i = 0;
    for (; i + VL <= count; i += VL) {
        const vf error = error_of(v_load(x + i), levels, scale);
        total = v_fma(error, error, total);
    }
    if (i == count) return v_sum(total);
    float tail[VL];
    v_store(tail, error_of(v_load_n(x + i, (int)(count - i)), levels, scale));
    const vf error = v_load_n(tail, (int)(count - i));
    return v_sum(v_fma(error, error, total));
}

static void pack_planes(const float *x, uint8_t *y, int64_t count, int64_t bytes, cl_levels levels,
                        const uint64_t *key) {
    uint8_t codes[BLOCK];
    float noise[BLOCK];
    uint32_t drawn = 0;
    for (int64_t first = 0; first < bytes; first += BLOCK)
        for (int64_t at = first, shift = 0; at < count; at += bytes, shift += levels.bits) {
            const int items = (int)cl_min(BLOCK, cl_min(bytes - first, count - at));
            uint8_t *to = shift ? codes : y + first;
            if (key) {
                draw_noise(noise, (int)cl_round_up(items, NOISE_STEP) / 2, *key, drawn);
                drawn += BLOCK / 2;
                make_codes(x + at, to, items, levels, noise);
            } else {
                make_codes(x + at, to, items, levels, NULL);
            }
            const uint8_t place = (uint8_t)(1 << shift);
            if (shift)
                for (int i = 0; i < items; i++) y[first + i] |= (uint8_t)(codes[i] * place);
        }
}

static void unpack_planes(const uint8_t *CL_RESTRICT x, float *CL_RESTRICT y, int64_t count, int64_t bytes, int bits,
                          float scale, float bias) {
    const int32_t mask = (1 << bits) - 1;
    for (int shift = 0; count > 0; count -= bytes, shift += bits) {
        const int64_t items = cl_min(bytes, count);
        if (bits == 8) unpack_bits(x, y, items, 8, scale, bias);
        else
            for (int64_t i = 0; i < items; i++) y[i] = (float)(x[i] >> shift & mask) * scale + bias;
        y += items;
    }
}

static void to_half(const float *x, uint16_t *y, int64_t count, float limit) {
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store_half(y + i, v_min(v_set(limit), v_max(v_set(-limit), v_load(x + i))));
    for (; i < count; i++) y[i] = cl_float_to_half(x[i] > limit ? limit : x[i] < -limit ? -limit : x[i]);
}

static void from_half(const uint16_t *x, float *y, int64_t count) {
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store(y + i, v_load_half(x + i));
    for (; i < count; i++) y[i] = cl_half_to_float(x[i]);
}

const cl_quantize CL_ISA_NAME(cl_quantize) = {
    .bounds = bounds,
    .pack = pack,
    .unpack = unpack,
    .squared_error = squared_error,
    .pack_planes = pack_planes,
    .unpack_planes = unpack_planes,
    .to_half = to_half,
    .from_half = from_half,
};
