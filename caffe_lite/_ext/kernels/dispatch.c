#include "dispatch.h"

#include <string.h>

/* A universal build compiles this file for two machines, and each has only its own kernels. */
#if defined(__aarch64__)
#undef CL_HAS_AVX512
#undef CL_HAS_AVX2
#elif defined(__x86_64__)
#undef CL_HAS_NEON
#endif

/* One line for each table that a file in isa/ defines. */
#define TOPICS(X, isa)           \
    X(activation_gradients, isa) \
    X(attention, isa)            \
    X(binary, isa)               \
    X(columns, isa)              \
    X(detection, isa)            \
    X(embedding, isa)            \
    X(filters, isa)              \
    X(fourier, isa)              \
    X(layers, isa)               \
    X(matmul, isa)               \
    X(norm, isa)                 \
    X(norm_gradients, isa)       \
    X(optimizer, isa)            \
    X(patches, isa)              \
    X(pool_gradients, isa)       \
    X(quantize, isa)             \
    X(recurrent, isa)            \
    X(reduce, isa)               \
    X(rounding, isa)             \
    X(sampling, isa)             \
    X(sequence, isa)             \
    X(typed, isa)                \
    X(vector, isa)               \
    /* end */

typedef struct {
    const char *isa, *topic;
    const void *table;
} entry;

#define DECLARE(topic, isa) extern const struct cl_##topic cl_##topic##_##isa;
#define ENTRY(topic, isa) {#isa, #topic, &cl_##topic##_##isa},

TOPICS(DECLARE, avx512)
TOPICS(DECLARE, avx2)
TOPICS(DECLARE, neon)
TOPICS(DECLARE, portable)

static const entry tables[] = {
#ifdef CL_HAS_AVX512
    TOPICS(ENTRY, avx512)
#endif
#ifdef CL_HAS_AVX2
    TOPICS(ENTRY, avx2)
#endif
#ifdef CL_HAS_NEON
    TOPICS(ENTRY, neon)
#endif
    TOPICS(ENTRY, portable)
};

#if defined(CL_HAS_AVX2) || defined(CL_HAS_AVX512)
#ifdef _MSC_VER
static void cpuid(unsigned leaf, unsigned part, unsigned r[4]) { __cpuidex((int *)r, (int)leaf, (int)part); }
static uint64_t saved_state(void) { return _xgetbv(0); }
#else
#include <cpuid.h>
static void cpuid(unsigned leaf, unsigned part, unsigned r[4]) { __cpuid_count(leaf, part, r[0], r[1], r[2], r[3]); }
static uint64_t saved_state(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}
#endif

static int has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

/* Whether the CPU has AVX with FMA, F16C and these leaf-7 features, and the system saves these registers. */
static int x86_runs(unsigned features, unsigned state) {
    unsigned r[4];
    cpuid(0, 0, r);
    if (r[0] < 7) return 0;
    cpuid(1, 0, r);
    if (!has_all(r[2], 1u << 12 | 1u << 27 | 1u << 28 | 1u << 29) || !has_all(saved_state(), state)) return 0;
    cpuid(7, 0, r);
    return has_all(r[1], features);
}

int cl_has_byte_products(int wide) {
    unsigned r[4];
    cpuid(7, 0, r);
    if (wide || r[0] < 1) return wide && has_all(r[2], 1u << 11);
    cpuid(7, 1, r);
    return has_all(r[0], 1u << 4);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
int cl_has_byte_products(int wide) { return !wide && getauxval(AT_HWCAP) >> 20 & 1; }
#elif defined(__aarch64__) && defined(__APPLE__)
int cl_has_byte_products(int wide) { return !wide; }
#else
int cl_has_byte_products(int wide) { return (void)wide, 0; }
#endif

int cl_has_bfloat_products(void) {
#if defined(CL_HAS_AVX512) && defined(__GNUC__)
    unsigned r[4];
    cpuid(7, 0, r);
    if (r[0] < 1) return 0;
    cpuid(7, 1, r);
    return has_all(r[0], 1u << 5);
#else
    return 0;
#endif
}

int cl_has_separate_adders(void) {
#if defined(CL_HAS_AVX2) || defined(CL_HAS_AVX512)
    unsigned r[4];
    cpuid(0, 0, r);
    return !memcmp(&r[2], "cAMD", 4);
#else
    return 0;
#endif
}

static int has_byte_permutes(void) {
#ifdef CL_HAS_AVX512
    unsigned r[4];
    cpuid(0, 0, r);
    if (r[0] < 7) return 0;
    cpuid(7, 0, r);
    return has_all(r[2], 1u << 1);
#else
    return 0;
#endif
}

int cl_fetches_to_l1, cl_permutes_bytes;

const char *cl_usable_isa(int index) {
#ifdef CL_HAS_AVX512
    if (x86_runs(1u << 5 | 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31, 0xE6) && index-- == 0) return "avx512";
#endif
#ifdef CL_HAS_AVX2
    if (x86_runs(1u << 5, 0x06) && index-- == 0) return "avx2";
#endif
#ifdef CL_HAS_NEON
    if (index-- == 0) return "neon";
#endif
    return index == 0 ? "portable" : NULL;
}

const void *cl_find_table(const char *isa, const char *topic) {
    static int has_asked; /* no kernel runs before this, and a virtual machine is slow to answer */
    if (!has_asked) cl_fetches_to_l1 = cl_has_separate_adders(), cl_permutes_bytes = has_byte_permutes(), has_asked = 1;
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (!strcmp(tables[i].isa, isa) && !strcmp(tables[i].topic, topic)) return tables[i].table;
    return NULL;
}
