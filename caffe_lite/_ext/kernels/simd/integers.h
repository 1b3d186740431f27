/* The vector type `vi` of VL int32s, for exact sums of 8-bit products.
 *
 *   vi_pairs(sum, a, w)    adds to each lane the two products of its int16 halves
 *   vi_quads(sum, a, w)    the same for four bytes, on a CPU for which `vi_has_quads()`. Those of w are signed, and
 *                          those of a unsigned, unless QUADS_FLIP is 0x80: then they are signed too
 *   v_fused(a, b, c)       a * b + c, rounded once on every instruction set
 *   vi_bytes(x, r)         four vectors of floats as one of bytes: rounded to even, moved by r's zero, clamped, flipped
 */
#ifndef CL_SIMD_INTEGERS_H
#define CL_SIMD_INTEGERS_H

#include <string.h>

#include "dispatch.h"
#include "simd.h"

/* Bytes are worked out as unsigned ones; `flip` is 0x80 to store them as signed, and else 0. */
typedef struct {
    int zero, low, high, flip;
} cl_rounding_to_bytes;

#if defined(CL_ISA_AVX512) || defined(CL_ISA_AVX2)
#ifdef CL_ISA_AVX512
typedef __m512i vi;
#define WIDE(name) _mm512_##name
#define WIDE_BITS(name) _mm512_##name##_si512
#define QUADS_INSTRUCTION "vpdpbusd"
#else
typedef __m256i vi;
#define WIDE(name) _mm256_##name
#define WIDE_BITS(name) _mm256_##name##_si256
#define QUADS_INSTRUCTION "%{vex%} vpdpbusd"
#endif
enum { QUADS_FLIP = 0 };

CL_INLINE vi vi_set(int32_t x) { return WIDE(set1_epi32)(x); }
CL_INLINE vi vi_load(const void *from) { return WIDE_BITS(loadu)((const vi *)from); }
CL_INLINE void vi_store(void *to, vi x) { WIDE_BITS(storeu)((vi *)to, x); }
CL_INLINE vi vi_add(vi a, vi b) { return WIDE(add_epi32)(a, b); }
CL_INLINE vi vi_mul(vi a, vi b) { return WIDE(mullo_epi32)(a, b); }
CL_INLINE vi vi_xor(vi a, vi b) { return WIDE_BITS(xor)(a, b); }
CL_INLINE vf vi_to_floats(vi x) { return WIDE(cvtepi32_ps)(x); }
CL_INLINE vf v_fused(vf a, vf b, vf c) { return v_fma(a, b, c); }

/* In assembly, so that no other code is compiled for the extension, and so that GCC leaves the sums in place. */
#if defined(__GNUC__) && !defined(CL_EMULATED_IMMINTRIN_H)
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(VL == 16); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) {
    __asm__(QUADS_INSTRUCTION " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(w));
    return sum;
}
CL_INLINE vi vi_pairs(vi sum, vi a, vi w) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(WIDE(madd_epi16)(a, w)));
    return sum;
}
#else
CL_INLINE vi vi_pairs(vi sum, vi a, vi w) { return vi_add(sum, WIDE(madd_epi16)(a, w)); }
#if defined(_MSC_VER) && defined(CL_ISA_AVX512)
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(1); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) { return _mm512_dpbusd_epi32(sum, a, w); }
#else
#define NO_QUADS
#endif
#endif

CL_INLINE vi vi_bytes(const vf x[4], cl_rounding_to_bytes r) {
    vi whole[4], zero = WIDE(set1_epi16)((short)r.zero);
    CL_UNROLL for (int i = 0; i < 4; i++) whole[i] = WIDE(cvtps_epi32)(v_min(v_set(32767), x[i]));
    vi bytes = WIDE(packus_epi16)(WIDE(adds_epi16)(WIDE(packs_epi32)(whole[0], whole[1]), zero),
                                  WIDE(adds_epi16)(WIDE(packs_epi32)(whole[2], whole[3]), zero));
    bytes = WIDE(min_epu8)(WIDE(max_epu8)(bytes, WIDE(set1_epi8)((char)r.low)), WIDE(set1_epi8)((char)r.high));
    bytes = vi_xor(bytes, WIDE(set1_epi8)((char)r.flip));
#ifdef CL_ISA_AVX512
    return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes);
#else
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#endif
}

CL_INLINE vi vi_load_bytes(const uint8_t *from) {
#ifdef CL_ISA_AVX512
    return _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
#else
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
#endif
}

#elif defined(CL_ISA_NEON)
typedef int32x4_t vi;
enum { QUADS_FLIP = 0x80 };

CL_INLINE vi vi_set(int32_t x) { return vdupq_n_s32(x); }
CL_INLINE vi vi_load(const void *from) { return vreinterpretq_s32_u8(vld1q_u8(from)); }
CL_INLINE void vi_store(void *to, vi x) { vst1q_u8(to, vreinterpretq_u8_s32(x)); }
CL_INLINE vi vi_add(vi a, vi b) { return vaddq_s32(a, b); }
CL_INLINE vi vi_mul(vi a, vi b) { return vmulq_s32(a, b); }
CL_INLINE vi vi_xor(vi a, vi b) { return veorq_s32(a, b); }
CL_INLINE vf vi_to_floats(vi x) { return vcvtq_f32_s32(x); }
CL_INLINE vf v_fused(vf a, vf b, vf c) { return v_fma(a, b, c); }

CL_INLINE vi vi_pairs(vi sum, vi a, vi w) {
    int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(w);
    return vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

#ifdef __GNUC__
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(0); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) {
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(w));
    return sum;
}
#else
#define NO_QUADS
#endif

CL_INLINE vi vi_bytes(const vf x[4], cl_rounding_to_bytes r) {
    uint8x8_t halves[2];
    for (int i = 0; i < 2; i++) {
        int16x8_t shorts = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(x[2 * i])), vcvtnq_s32_f32(x[2 * i + 1]));
        halves[i] = vqmovun_s16(vqaddq_s16(shorts, vdupq_n_s16((int16_t)r.zero)));
    }
    uint8x16_t bytes = vmaxq_u8(vcombine_u8(halves[0], halves[1]), vdupq_n_u8((uint8_t)r.low));
    return vreinterpretq_s32_u8(veorq_u8(vminq_u8(bytes, vdupq_n_u8((uint8_t)r.high)), vdupq_n_u8((uint8_t)r.flip)));
}

CL_INLINE vi vi_load_bytes(const uint8_t *from) { return vcvtq_s32_f32(v_load_u8(from)); }

#else
typedef struct {
    uint32_t lanes[VL]; /* unsigned, so that they may wrap */
} vi;
#define NO_QUADS
#define EACH_INTEGER(expression)                                          \
    vi result;                                                            \
    for (int i = 0; i < VL; i++) result.lanes[i] = (uint32_t)(expression); \
    return result

CL_INLINE vi vi_set(int32_t x) { EACH_INTEGER(x); }
CL_INLINE vi vi_load(const void *from) {
    vi x;
    memcpy(&x, from, sizeof x);
    return x;
}
CL_INLINE void vi_store(void *to, vi x) { memcpy(to, &x, sizeof x); }
CL_INLINE vi vi_add(vi a, vi b) { EACH_INTEGER(a.lanes[i] + b.lanes[i]); }
CL_INLINE vi vi_mul(vi a, vi b) { EACH_INTEGER(a.lanes[i] * b.lanes[i]); }
CL_INLINE vi vi_xor(vi a, vi b) { EACH_INTEGER(a.lanes[i] ^ b.lanes[i]); }
CL_INLINE vi vi_load_bytes(const uint8_t *from) { EACH_INTEGER(from[i]); }

static inline vf vi_to_floats(vi x) {
    float items[VL];
    for (int i = 0; i < VL; i++) items[i] = (float)(int32_t)x.lanes[i];
    return v_load(items);
}

static inline vf v_fused(vf a, vf b, vf c) {
    float x[VL], y[VL], z[VL];
    v_store(x, a), v_store(y, b), v_store(z, c);
    for (int i = 0; i < VL; i++) z[i] = fmaf(x[i], y[i], z[i]);
    return v_load(z);
}

static inline vi vi_pairs(vi sum, vi a, vi w) {
    int16_t x[2 * VL], y[2 * VL];
    memcpy(x, &a, sizeof x), memcpy(y, &w, sizeof y);
    EACH_INTEGER(sum.lanes[i] + (uint32_t)(x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]));
}

static inline vi vi_bytes(const vf x[4], cl_rounding_to_bytes r) {
    uint8_t bytes[4 * VL];
    for (int v = 0; v < 4; v++) {
        vf clamped = v_min(v_max(x[v], v_set((float)(r.low - r.zero))), v_set((float)(r.high - r.zero)));
        float whole[VL];
        v_store(whole, v_round(clamped));
        for (int i = 0; i < VL; i++) bytes[v * VL + i] = (uint8_t)(((int)whole[i] + r.zero) ^ r.flip);
    }
    return vi_load(bytes);
}
#endif

#ifdef NO_QUADS
#if !defined(CL_ISA_AVX512) && !defined(CL_ISA_AVX2) && !defined(CL_ISA_NEON)
enum { QUADS_FLIP = 0 };
#endif
CL_INLINE int vi_has_quads(void) { return 0; }
#define vi_quads vi_pairs
#endif

/* The first `count` of a vector's 4 * VL bytes, or all. */
CL_INLINE void vi_store_some(void *to, vi x, int64_t count) {
    uint8_t bytes[4 * VL];
    if (count >= 4 * VL) {
        vi_store(to, x);
        return;
    }
#if defined(CL_ISA_AVX512) && !defined(CL_EMULATED_IMMINTRIN_H)
    (void)bytes, _mm512_mask_storeu_epi8(to, ((uint64_t)1 << count) - 1, x);
#else
    vi_store(bytes, x);
    if (count == 2 * VL) memcpy(to, bytes, 2 * VL);
    else memcpy(to, bytes, (size_t)count);
#endif
}

/* Up to `left` bytes, each flipped and less `zero`, as floats. */
CL_INLINE vf v_load_centred(const uint8_t *from, int64_t left, int flip, int zero) {
    uint8_t bytes[VL] = {0};
    if (left < VL) from = memcpy(bytes, from, (size_t)left);
    return vi_to_floats(vi_add(vi_xor(vi_load_bytes(from), vi_set(flip)), vi_set(-zero)));
}

#endif
