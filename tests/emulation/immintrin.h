/* Stands in for the compiler's header, so that the AVX-512 kernels run on AVX2: SIMDe, and the intrinsics that it
 * lacks, as Intel documents them. See scripts/check_emulated_isas.sh. */
#ifndef CL_EMULATED_IMMINTRIN_H
#define CL_EMULATED_IMMINTRIN_H

#include_next <immintrin.h>
#include <math.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef union {
    __m512 ps;
    __m512i si;
    __m256 ps_halves[2];
    __m256i si_halves[2];
    __m128 quarters[4];
} emulated_parts;

/* Not inlined, which keeps the unrolled kernels quick to compile. */
#define EMULATED static __attribute__((noinline, unused))
#define EACH_LANE for (int i = 0; i < 16; i++)
#define EACH_HALF for (int i = 0; i < 2; i++)

EMULATED __m512 emulated_maskz_loadu_ps(__mmask16 mask, const float *from) {
    __m512 x = {0};
    EACH_LANE if (mask >> i & 1) x[i] = from[i];
    return x;
}

EMULATED void emulated_mask_storeu_ps(float *to, __mmask16 mask, __m512 x) {
    EACH_LANE if (mask >> i & 1) to[i] = x[i];
}

EMULATED void emulated_mask_storeu_ps128(float *to, __mmask8 mask, __m128 x) {
    for (int i = 0; i < 4; i++) if (mask >> i & 1) to[i] = x[i];
}

EMULATED __m512 emulated_cvtepi32_ps(__m512i x) {
    emulated_parts v = {.si = x};
    EACH_HALF v.ps_halves[i] = _mm256_cvtepi32_ps(v.si_halves[i]);
    return v.ps;
}

EMULATED __m512i emulated_cvtps_epi32(__m512 x) {
    emulated_parts v = {.ps = x};
    EACH_HALF v.si_halves[i] = _mm256_cvtps_epi32(v.ps_halves[i]);
    return v.si;
}

EMULATED __m512i emulated_cvtepu8_epi32(__m128i x) {
    return (__m512i) __builtin_convertvector((__v16qu)x, __v16si);
}

EMULATED __m512i emulated_cvtepu8_epi16(__m256i x) {
    return (__m512i) __builtin_convertvector((__v32qu)x, __v32hi);
}

EMULATED __m512i emulated_cvtepu16_epi32(__m256i x) {
    return (__m512i) __builtin_convertvector((__v16hu)x, __v16si);
}

EMULATED __m512i emulated_srai_epi32(__m512i x, int bits) { return (__m512i)((__v16si)x >> bits); }

/* Truncates; it doesn't saturate. */
EMULATED __m128i emulated_cvtepi32_epi8(__m512i x) { return (__m128i) __builtin_convertvector((__v16si)x, __v16qu); }

EMULATED __m512 emulated_cvtph_ps(__m256i x) {
    __m512 y;
    EACH_LANE y[i] = _cvtsh_ss(((__v16hu)x)[i]);
    return y;
}

#define emulated_cvtps_ph(x, rounding)                          \
    ({                                                          \
        __v16hu halves;                                         \
        EACH_LANE halves[i] = _cvtss_sh((x)[i], rounding);      \
        (__m256i) halves;                                       \
    })

/* As logb: -infinity for zero, infinity for either infinity, and a denormal counts as if normalised. */
EMULATED __m512 emulated_getexp_ps(__m512 x) {
    EACH_LANE x[i] = logbf(x[i]);
    return x;
}

/* Zeros and infinities give 1. */
EMULATED __m512 emulated_getmant_ps(__m512 x, int interval, int sign) {
    if (interval != _MM_MANT_NORM_1_2 || sign != _MM_MANT_SIGN_zero) __builtin_trap();
    int exponent;
    EACH_LANE x[i] = x[i] == 0 || isinf(x[i]) ? 1 : 2 * frexpf(fabsf(x[i]), &exponent);
    return x;
}

/* SIMDe's own multiplies by 2^n, which overflows or vanishes before the product does. */
EMULATED __m512 emulated_scalef_ps(__m512 x, __m512 n) {
    EACH_LANE x[i] = (float)(x[i] * exp2(floorf(n[i])));
    return x;
}

EMULATED __m512 emulated_permutevar_ps(__m512 x, __m512i places) {
    __m512 y;
    EACH_LANE y[i] = x[i / 4 * 4 + (((__v16si)places)[i] & 3)];
    return y;
}

EMULATED __m512 emulated_shuffle_f32x4(__m512 a, __m512 b, int choice) {
    emulated_parts from[2] = {{.ps = a}, {.ps = b}}, y;
    for (int i = 0; i < 4; i++) y.quarters[i] = from[i / 2].quarters[choice >> 2 * i & 3];
    return y.ps;
}

/* The reductions pair the lanes, and order the operands, as GCC does. */
EMULATED float emulated_reduce_add_ps(__m512 x) {
    for (int half = 8; half; half /= 2)
        for (int i = 0; i < half; i++) x[i] += x[i + half];
    return x[0];
}

EMULATED float emulated_reduce_max_ps(__m512 x) {
    for (int half = 8; half; half /= 2)
        for (int i = 0; i < half; i++) {
            float a = x[half > 2 ? i + half : i], b = x[half > 2 ? i : i + half];
            x[i] = a > b ? a : b;
        }
    return x[0];
}

#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm_mask_storeu_ps emulated_mask_storeu_ps128
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_srai_epi32 emulated_srai_epi32
#define _mm512_cvtepu8_epi16 emulated_cvtepu8_epi16
#undef _mm512_madd_epi16 /* SIMDe's alias has the masked form's arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_ph emulated_cvtps_ph
#define _mm512_getexp_ps emulated_getexp_ps
#define _mm512_getmant_ps emulated_getmant_ps
#undef _mm512_scalef_ps
#define _mm512_scalef_ps emulated_scalef_ps
#define _mm512_permutevar_ps emulated_permutevar_ps
#define _mm512_shuffle_f32x4 emulated_shuffle_f32x4
#define _mm512_reduce_add_ps emulated_reduce_add_ps
#define _mm512_reduce_max_ps emulated_reduce_max_ps

#endif
