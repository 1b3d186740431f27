/* What differs between compilers and operating systems, outside of threads. */
#ifndef CL_PLATFORM_H
#define CL_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#define CL_X86 1
#endif

#ifdef _MSC_VER
#include <intrin.h>
#define CL_INLINE static __forceinline
#define CL_THREAD_LOCAL __declspec(thread)
#define CL_UNROLL
#define CL_UNROLL_4
#define CL_RESTRICT __restrict
#define CL_LIKELY(condition) (condition)
#ifdef CL_X86
#define cl_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#define cl_prefetch_l2(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define cl_prefetch(address) __prefetch(address)
#define cl_prefetch_l2(address) __prefetch(address)
#endif
#else
#define CL_INLINE static inline __attribute__((always_inline))
#define CL_THREAD_LOCAL _Thread_local
#define CL_UNROLL _Pragma("GCC unroll 32")
#define CL_UNROLL_4 _Pragma("GCC unroll 4")
#define CL_RESTRICT __restrict__
#define CL_LIKELY(condition) __builtin_expect(condition, 1)
#define cl_prefetch(address) __builtin_prefetch(address, 0, 3)
#define cl_prefetch_l2(address) __builtin_prefetch(address, 0, 2)
#endif

CL_INLINE int64_t cl_min(int64_t a, int64_t b) { return a < b ? a : b; }
CL_INLINE int64_t cl_max(int64_t a, int64_t b) { return a > b ? a : b; }
CL_INLINE int64_t cl_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
CL_INLINE int64_t cl_round_up(int64_t a, int64_t b) { return cl_ceil_div(a, b) * b; }

enum { CL_LINE = 16 /* floats in a cache line */, CL_HUGE_PAGE = 2 << 20 /* bytes */ };

CL_INLINE void cl_prefetch_bytes(const void *start, size_t bytes) {
    for (uintptr_t at = (uintptr_t)start & ~(uintptr_t)63; at < (uintptr_t)start + bytes; at += 64)
        cl_prefetch((const void *)at);
}

/* Room for these floats in an odd number of cache lines, so that areas so far apart fall into different sets. */
CL_INLINE int64_t cl_odd_lines(int64_t floats) { return (cl_ceil_div(floats, CL_LINE) | 1) * CL_LINE; }

/* 64-byte-aligned memory, on huge pages where it is large; NULL when there is none. */
void *cl_allocate(size_t bytes);
void cl_free(void *memory);

/* The thread's floating-point control word. */
uint64_t cl_get_float_mode(void);
void cl_set_float_mode(uint64_t mode);
uint64_t cl_flushing_denormals(uint64_t mode);

/* Seconds on a monotonic clock. */
double cl_now(void);

/* With a check on every access, unrolled kernels take many minutes to compile. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#undef CL_UNROLL
#define CL_UNROLL
#endif

#endif
