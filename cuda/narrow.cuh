// The 16-bit formats in which operands may be stored. Arithmetic on them is float32.
#pragma once

#include "common.cuh"

// The upper half of a float. A tensor holds these as uint16.
struct BFloat {
    u16 bits;
};

DEVICE float widened(BFloat x) { return __uint_as_float((u32)x.bits << 16); }

// Rounds to the nearest, and ties to even.
template <class T> DEVICE T narrowed(float x);
template <> DEVICE float narrowed<float>(float x) { return x; }
template <> DEVICE __half narrowed<__half>(float x) { return __float2half(x); }
template <> DEVICE BFloat narrowed<BFloat>(float x) {
    const u32 bits = __float_as_uint(x);
    return {(u16)(x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

template <class T> DEVICE Four<T> narrowed(const Four<float>& x) {
    return {{narrowed<T>(x[0]), narrowed<T>(x[1]), narrowed<T>(x[2]), narrowed<T>(x[3])}};
}

// Through the read-only cache.
DEVICE float fetched(const float* x) { return __ldg(x); }
DEVICE float fetched(const __half* x) { return widened(__ushort_as_half(__ldg((const u16*)x))); }
DEVICE float fetched(const BFloat* x) { return widened(BFloat{__ldg((const u16*)x)}); }

template <class T> DEVICE Four<float> fetched(const Four<T>* x) { return widened(Four<T>(*x)); }
DEVICE Four<float> fetched(const Four<float>* x) {
    const float4 items = __ldg((const float4*)x);
    return {{items.x, items.y, items.z, items.w}};
}

// Only `left` items exist, which may be none, and zeros stand in for the others.
template <class T> DEVICE Four<float> load4_padded(const T* x, int left) {
    if (left >= 4 && is_aligned<Four<T>>(x)) return fetched((const Four<T>*)x);
    return {{left > 0 ? fetched(x) : 0, left > 1 ? fetched(x + 1) : 0, left > 2 ? fetched(x + 2) : 0,
             left > 3 ? fetched(x + 3) : 0}};
}

// Where a kernel on operands of type T writes: floats, or that type if `is_narrow`.
struct Target {
    void* data;
    int is_narrow;

    // Calls f with the typed pointer.
    template <class T, class F> DEVICE void visit(F f) const {
        if (sizeof(T) < 4 && is_narrow) f((T*)data);
        else f((float*)data);
    }
};

template <class T> DEVICE void put(T* y, float x) { *y = narrowed<T>(x); }
template <class T> DEVICE void put(T* y, const Four<float>& x, i64 left) { store4(y, narrowed<T>(x), left); }
