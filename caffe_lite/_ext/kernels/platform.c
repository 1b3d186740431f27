#define _GNU_SOURCE
#include "platform.h"

#include <stdlib.h>
#ifdef _WIN32
#include <malloc.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <time.h>
#endif
#ifdef CL_X86
#include <xmmintrin.h>
#endif

enum { ALIGNMENT = 64, HUGE_PAGE = 2 << 20 };

#ifdef _WIN32
void *cl_allocate(size_t bytes) { return _aligned_malloc(bytes ? bytes : 1, ALIGNMENT); }
void cl_free(void *memory) { _aligned_free(memory); }

double cl_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}
#else
void *cl_allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : ALIGNMENT, bytes ? bytes : 1)) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}
void cl_free(void *memory) { free(memory); }

double cl_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

#if defined(CL_X86)
uint64_t cl_get_float_mode(void) { return _mm_getcsr(); }
void cl_set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
uint64_t cl_flushing_denormals(uint64_t mode) { return mode | 0x8040; /* flush to zero, denormals are zero */ }
#elif defined(__aarch64__)
uint64_t cl_get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
void cl_set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
uint64_t cl_flushing_denormals(uint64_t mode) { return mode | 1u << 24; }
#else
uint64_t cl_get_float_mode(void) { return 0; }
void cl_set_float_mode(uint64_t mode) { (void)mode; }
uint64_t cl_flushing_denormals(uint64_t mode) { return mode; }
#endif
