// What every kernel is written with: C++ that suits both nvcc and hipcc.
//
// Python fills the structs that kernels take by value (ops/execution/gpu_arguments.py has those of this file), so their fields
// must stay in step with it. Blocks are one-dimensional, and have 64, 128 or 256 threads.
#pragma once

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#else
#include <cuda_fp16.h>
#endif
#include <float.h>
#include <math.h>
#include <string.h>

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;
typedef unsigned short u16;
typedef unsigned char u8;

constexpr int MAX_THREADS = 256;

#define KERNEL extern "C" __global__ void __launch_bounds__(MAX_THREADS)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// Spreads `count` items over the whole grid, whatever its size.
#define EACH(i, count) \
    for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (i64)gridDim.x * blockDim.x)

// Both keep a NaN.
template <class T> DEVICE T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> DEVICE T smaller(T a, T b) { return a < b || a != a ? a : b; }
template <class T> DEVICE T clamped(T x, T low, T high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

DEVICE float widened(float x) { return x; }
DEVICE float widened(__half x) { return __half2float(x); }

// Refuses the data. The host raises the first refusal when it next waits, so the caller must go on within bounds.
struct Check {
    u64* record;
    u64 code;

    DEVICE void fail(i64 first = 0, i64 second = 0) const {
        if (atomicCAS(record, 0ull, code) == 0) record[1] = (u64)first, record[2] = (u64)second;
    }
};

// An int32 or int64 tensor.
struct Integers {
    const void* data;
    int wide;

    DEVICE i64 operator[](i64 i) const { return wide ? ((const i64*)data)[i] : ((const int*)data)[i]; }
};

// Division by a multiplication and a shift, for numbers below 2^31.
DEVICE u32 magic_quotient(u32 n, u32 magic, u32 shift) { return ((u32)((u64)n * magic >> 32) + n) >> shift; }

struct Divisor {
    i64 value;
    u32 magic, shift;

    DEVICE i64 quotient(i64 n) const {
        return n >> 31 ? (i64)((u64)n / (u64)value) : (i64)magic_quotient((u32)n, magic, shift);
    }
    // Takes the lowest digit off `n`, and gives it.
    DEVICE i64 take(i64& n) const {
        const i64 whole = n;
        n = quotient(whole);
        return whole - n * value;
    }
};

struct Offsets {
    i64 a, b;
};

// Nested loops over two tensors, innermost first; there is at least one.
struct Loops {
    struct Loop {
        Divisor size;
        Offsets strides;
    };
    i64 count;
    Loop loops[8];

    DEVICE Offsets locate(i64 index) const {
        Offsets at = {0, 0};
        const int last = (int)count - 1;
        _Pragma("unroll 1") for (int i = 0; i < last; i++) {
            const i64 digit = loops[i].size.take(index);
            at.a += digit * loops[i].strides.a, at.b += digit * loops[i].strides.b;
        }
        return {at.a + index * loops[last].strides.a, at.b + index * loops[last].strides.b};
    }
};

// Four neighbouring items, which move as one where the address allows, as it does at a tensor's start.
template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Four {
    T at[4];

    DEVICE T& operator[](int i) { return at[i]; }
    DEVICE const T& operator[](int i) const { return at[i]; }
};

template <class T> DEVICE bool is_aligned(const void* address) { return (size_t)address % alignof(T) == 0; }

template <class T> DEVICE Four<T> four_of(T x) { return {{x, x, x, x}}; }

template <class T> DEVICE Four<float> widened(const Four<T>& x) {
    return {{widened(x[0]), widened(x[1]), widened(x[2]), widened(x[3])}};
}

// Of the items at `x`, only `left` exist, and at least one does. The first stands in for the others.
template <class T> DEVICE Four<T> load4(const T* x, i64 left = 4) {
    if (left >= 4 && is_aligned<Four<T>>(x)) return *(const Four<T>*)x;
    return {{x[0], x[left > 1 ? 1 : 0], x[left > 2 ? 2 : 0], x[left > 3 ? 3 : 0]}};
}

template <class T> DEVICE void store4(T* y, const Four<T>& items, i64 left = 4) {
    if (left >= 4 && is_aligned<Four<T>>(y)) {
        *(Four<T>*)y = items;
        return;
    }
    UNROLL for (int i = 0; i < 4; i++)
        if (i < left) y[i] = items[i];
}

DEVICE float hard_swish(float x) { return larger(x, -3.0f) * clamped(fmaf(x, 1.0f / 6, 0.5f), 0.0f, 1.0f); }

// A layer's fused activation: HardSwish; or slopes below zero if there are any, then a clamp.
struct Activation {
    const float* slopes;
    float low, high;
    int is_hard_swish;

    DEVICE float operator()(float x, i64 channel) const {
        if (is_hard_swish) return hard_swish(x);
        if (slopes && x < 0) x *= slopes[channel];
        return clamped(x, low, high);
    }
};
