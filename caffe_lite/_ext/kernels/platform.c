#define _GNU_SOURCE
#include "platform.h"

#include "quota.h"
#include "threads.h"

#include <stdlib.h>
#ifdef _WIN32
#include <malloc.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <malloc/malloc.h>
#define malloc_usable_size malloc_size
#else
#include <malloc.h>
#endif
#endif
#ifdef CL_X86
#include <xmmintrin.h>
#endif

enum { ALIGNMENT = 64 };

#ifdef _WIN32
/* A block's size lies before it, since MinGW has no _aligned_msize. */
static size_t *header_of(void *memory) { return (size_t *)((char *)memory - ALIGNMENT); }
static void *take(size_t bytes) {
    size_t *header = _aligned_malloc(bytes + ALIGNMENT, ALIGNMENT);
    if (!header) return NULL;
    *header = bytes;
    return (char *)header + ALIGNMENT;
}
static void give_back(void *memory) { _aligned_free(memory ? header_of(memory) : NULL); }
static size_t size_of(void *memory) { return *header_of(memory); }

int64_t cl_physical_memory(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return (int64_t)status.ullTotalPhys;
}

double cl_now(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}
#else
static size_t size_of(void *memory) { return malloc_usable_size(memory); }

/* malloc maps each block of huge pages anew, and the system clears it, which takes longer than filling it. So the last
 * few that were freed wait here for a call's next outputs. */
#ifdef __SANITIZE_ADDRESS__
enum { SPARES = 1, SPARE_BYTES = 0, SMALL_SPARES = 0 }; /* they would hide a use after free */
#else
enum { SPARES = 4, SPARE_BYTES = 64 << 20, SMALL_SPARES = 16 };
#endif
static cl_atomic spares[SPARES];

static void *exchange_spare(int slot, void *memory) {
    for (;;) {
        int64_t held = cl_load(&spares[slot]);
        if (cl_swap_if(&spares[slot], held, (int64_t)(intptr_t)memory)) return (void *)(intptr_t)held;
    }
}

/* If none fits, all are freed, so that they never add to a peak. */
static void *take_spare(size_t bytes) {
    for (int slot = 0; slot < SPARES; slot++) {
        void *memory = exchange_spare(slot, NULL);
        if (memory && size_of(memory) >= bytes && size_of(memory) - bytes < 2 * CL_HUGE_PAGE) return memory;
        free(exchange_spare(slot, memory));
    }
    for (int slot = 0; slot < SPARES; slot++) free(exchange_spare(slot, NULL));
    return NULL;
}

/* posix_memalign takes longer than a small operator, so small blocks wait too, by their number of whole cache lines. */
enum { MOST_LINES = 16 };
static cl_atomic small_spares[MOST_LINES + 1][SMALL_SPARES + 1];

static void *take_small(size_t lines) {
    for (int slot = 0; lines <= MOST_LINES && slot < SMALL_SPARES; slot++) {
        int64_t held = cl_load(&small_spares[lines][slot]);
        if (held && cl_swap_if(&small_spares[lines][slot], held, 0)) return (void *)(intptr_t)held;
    }
    return NULL;
}

static int keep_small(void *memory, size_t lines) {
    for (int slot = 0; lines <= MOST_LINES && slot < SMALL_SPARES; slot++) {
        cl_atomic *spare = &small_spares[lines][slot];
        if (!cl_load(spare) && cl_swap_if(spare, 0, (int64_t)(intptr_t)memory)) return 1;
    }
    return 0;
}

/* The oldest make room. */
static void keep_spare(void *memory) {
    size_t room = SPARE_BYTES;
    for (int slot = 0; slot < SPARES; slot++) {
        if (memory && size_of(memory) > room) free(memory), memory = NULL;
        if (memory) room -= size_of(memory);
        memory = exchange_spare(slot, memory);
    }
    free(memory);
}

static void give_back(void *memory) {
    if (!memory || keep_small(memory, size_of(memory) / ALIGNMENT)) return;
    int is_huge = (uintptr_t)memory % CL_HUGE_PAGE == 0 && size_of(memory) >= CL_HUGE_PAGE;
    if (is_huge && size_of(memory) <= (size_t)SPARE_BYTES) keep_spare(memory);
    else free(memory);
}

static void *take(size_t bytes) {
    size_t lines = bytes / ALIGNMENT + (bytes % ALIGNMENT != 0);
    void *memory = bytes >= CL_HUGE_PAGE ? take_spare(bytes) : take_small(lines);
    if (memory) return memory;
    if (SMALL_SPARES && lines <= MOST_LINES) bytes = lines * ALIGNMENT;
    if (posix_memalign(&memory, bytes >= CL_HUGE_PAGE ? CL_HUGE_PAGE : ALIGNMENT, bytes ? bytes : 1)) return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= CL_HUGE_PAGE) madvise(memory, bytes / CL_HUGE_PAGE * CL_HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return memory;
}

int64_t cl_physical_memory(void) { return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

double cl_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

static cl_atomic in_use, limit = INT64_MAX;

void cl_set_memory_limit(int64_t bytes) { cl_store(&limit, bytes); }
int64_t cl_memory_limit(void) { return cl_load(&limit); }
int64_t cl_memory_in_use(void) { return cl_load(&in_use); }

int cl_charge(size_t bytes) {
    for (;;) {
        int64_t before = cl_load(&in_use), room = cl_load(&limit) - before;
        if (room < 0 || bytes > (uint64_t)room) return 0;
        if (cl_swap_if(&in_use, before, before + (int64_t)bytes)) return 1;
    }
}

void cl_refund(size_t bytes) { cl_fetch_add(&in_use, -(int64_t)bytes); }

/* A block counts at the size that the system gave it, which cl_free can ask for again. */
void *cl_allocate(size_t bytes) {
    if (!cl_charge(bytes)) return NULL;
    void *memory = take(bytes);
    cl_fetch_add(&in_use, (memory ? (int64_t)size_of(memory) : 0) - (int64_t)bytes);
    return memory;
}

void cl_free(void *memory) {
    if (memory) cl_refund(size_of(memory));
    give_back(memory);
}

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
