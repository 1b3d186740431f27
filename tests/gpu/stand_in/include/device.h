// The part of CUDA C++ that kernels use, for g++. compiler.py includes it before a .cu file.
#pragma once
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
#include "running.h"
#pragma GCC visibility pop

#define __global__ STAND_IN_KERNEL
#define STAND_IN_FIRST(first, ...) first
#define __launch_bounds__(...) STAND_IN_BOUNDS_BEGIN STAND_IN_FIRST(__VA_ARGS__, 0) STAND_IN_BOUNDS_END
#define __device__
#define __host__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))

#define threadIdx (stand_in::running.thread)
#define blockIdx (stand_in::running.block)
#define blockDim (stand_in::running.block_size)
#define gridDim (stand_in::running.grid_size)
#ifdef __HIPCC__
constexpr int warpSize = 64;
#else
constexpr int warpSize = 32;
#endif

namespace stand_in {

template <class To, class From> To bits(From from) {
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

// Where each parameter lies in the packed arguments, and the loop over a block's threads.
template <auto kernel, class = decltype(kernel)> struct Entry;
template <auto kernel, class... T> struct Entry<kernel, void (*)(T...)> {
    struct Layout { Parameter parameters[sizeof...(T) + 1]; size_t end; };

    static constexpr Layout lay_out() {
        Layout found{};
        size_t at = 0;
        ((found.end = (found.end + alignof(T) - 1) / alignof(T) * alignof(T),
          found.parameters[at++] = {found.end, std::is_pointer_v<T>}, found.end += sizeof(T)), ...);
        return found;
    }
    static constexpr Layout layout = lay_out();

    template <class U> static U read(const char* from) {
        alignas(U) char value[sizeof(U)];
        memcpy(value, from, sizeof value);
        return *reinterpret_cast<U*>(value);
    }
    static void loop(T... arguments) {
        while (running.next < running.count) {
            running.thread = running.order[running.next++];
            kernel(arguments...);
        }
    }
    template <size_t... at> static void unpack(const char* packed, std::index_sequence<at...>) {
        loop(read<T>(packed + layout.parameters[at].offset)...);
    }
    static void run(const char* packed) { unpack(packed, std::index_sequence_for<T...>()); }
    static constexpr size_t count = sizeof...(T);
};

template <auto kernel> constexpr Kernel entry(const char* name, unsigned most_threads) {
    using E = Entry<kernel>;
    return {name, most_threads, E::run, E::layout.end, E::layout.parameters, E::count};
}

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % warpSize; }

// A source outside the lane's group of `width` gives the lane's own value.
template <class T> T shuffle(uint64_t mask, T value, int source, int width) {
    source = source >= 0 && source / width == lane() / width ? source : lane();
    return bits<T>(exchange(mask, bits<uint64_t>(value), source).value);
}

inline bool all(uint64_t mask, bool vote) { return !exchange(mask, !vote, 0).nonzero; }

}  // namespace stand_in

inline void __syncthreads() { stand_in::barrier(false); }
inline int __syncthreads_count(int vote) { return stand_in::barrier(vote).yes; }
inline int __syncthreads_or(int vote) { return stand_in::barrier(vote).yes != 0; }
inline int __syncthreads_and(int vote) { return stand_in::barrier(!vote).yes == 0; }
inline void __threadfence() {}

// CUDA has only the forms with a mask, and ROCm 5 only those without.
#ifdef __HIPCC__
#define STAND_IN_WARP(name, ...) name(__VA_ARGS__)
#define STAND_IN_MASK 0
typedef unsigned long long StandInLanes;
#else
#define STAND_IN_WARP(name, ...) name##_sync(unsigned mask, __VA_ARGS__)
#define STAND_IN_MASK mask
typedef unsigned StandInLanes;
inline void __syncwarp(unsigned mask = ~0u) { stand_in::exchange(mask, 0, 0); }
#endif
template <class T> T STAND_IN_WARP(__shfl, T value, int lane, int width = warpSize) {
    return stand_in::shuffle(STAND_IN_MASK, value, stand_in::lane() / width * width + (lane & (width - 1)), width);
}
template <class T> T STAND_IN_WARP(__shfl_up, T value, unsigned by, int width = warpSize) {
    return stand_in::shuffle(STAND_IN_MASK, value, stand_in::lane() - int(by), width);
}
template <class T> T STAND_IN_WARP(__shfl_down, T value, unsigned by, int width = warpSize) {
    return stand_in::shuffle(STAND_IN_MASK, value, stand_in::lane() + int(by), width);
}
template <class T> T STAND_IN_WARP(__shfl_xor, T value, int flip, int width = warpSize) {
    return stand_in::shuffle(STAND_IN_MASK, value, stand_in::lane() ^ flip, width);
}
inline StandInLanes STAND_IN_WARP(__ballot, int vote) {
    return stand_in::exchange(STAND_IN_MASK, vote != 0, 0).nonzero;
}
inline int STAND_IN_WARP(__any, int vote) { return !stand_in::all(STAND_IN_MASK, !vote); }
inline int STAND_IN_WARP(__all, int vote) { return stand_in::all(STAND_IN_MASK, vote); }

// Threads change only where they wait, so plain code is atomic.
#define STAND_IN_ATOMIC(name, result)                                   \
    template <class T> T name(T* address, std::common_type_t<T> value) { \
        T old = *address;                                               \
        *address = result;                                              \
        return old;                                                     \
    }
STAND_IN_ATOMIC(atomicAdd, old + value)
STAND_IN_ATOMIC(atomicExch, value)
STAND_IN_ATOMIC(atomicMin, value < old ? value : old)
STAND_IN_ATOMIC(atomicMax, value > old ? value : old)
STAND_IN_ATOMIC(atomicOr, old | value)
STAND_IN_ATOMIC(atomicAnd, old & value)
template <class T> T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return atomicExch(address, *address == expected ? value : *address);
}

#define STAND_IN_VECTORS(name, T)                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                           \
    struct alignas(4 * sizeof(T) < 16 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STAND_IN_VECTORS(float, float)
STAND_IN_VECTORS(double, double)
STAND_IN_VECTORS(int, int)
STAND_IN_VECTORS(uint, unsigned)
STAND_IN_VECTORS(ushort, unsigned short)
STAND_IN_VECTORS(uchar, unsigned char)
STAND_IN_VECTORS(longlong, long long)

template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return b < a || a != a ? b : a; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return b > a || a != a ? b : a; }
template <class T> T __ldg(const T* address) { return *address; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float cospif(float x) { return float(cos(M_PI * x)); }
inline float __fdividef(float a, float b) { return a / b; }
#define __expf expf
#define __logf logf

// These round once, and are never part of a fused multiply-add.
inline float stand_in_rounded(volatile float x) { return x; }
inline float __fmul_rn(float a, float b) { return stand_in_rounded(a * b); }
inline float __fadd_rn(float a, float b) { return stand_in_rounded(a) + stand_in_rounded(b); }
inline float __fsub_rn(float a, float b) { return stand_in_rounded(a) - stand_in_rounded(b); }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline int __float2int_rn(float x) { return int(lrintf(x)); }

inline float __int_as_float(int x) { return stand_in::bits<float>(x); }
inline float __uint_as_float(unsigned x) { return stand_in::bits<float>(x); }
inline int __float_as_int(float x) { return stand_in::bits<int>(x); }
inline unsigned __float_as_uint(float x) { return stand_in::bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return stand_in::bits<double>(x); }
inline long long __double_as_longlong(double x) { return stand_in::bits<long long>(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned long long __umul64hi(uint64_t a, uint64_t b) { return (unsigned __int128)a * b >> 64; }
