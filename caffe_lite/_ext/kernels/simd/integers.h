/* The vector type `vi` of VL int32s, for exact sums of 8-bit products.
 *
 *   vi_pairs(sum, a, w)    adds to each lane the two products of its int16 halves
 *   vi_quads(sum, a, w)    the same for four bytes, on a CPU for which `vi_has_quads()`. Those of w are signed, and
 *                          those of a unsigned, unless QUADS_FLIP is 0x80: then they are signed too
 *   vi_small_quads         vi_quads wherever V_SMALL_QUADS is, if no two neighbouring products sum past an int16
 *   vi_fused_pairs         vi_pairs in one instruction, on an x86 CPU for which `vi_has_quads()`
 *   vi_add_shorts(a, b)    on int16s, which wrap; likewise vi_sub_shorts and vi_scale_shorts
 *   v_fused(a, b, c)       a * b + c, rounded once on every instruction set
 *   vi_bytes(x, r)         four vectors of floats as one of bytes: rounded to even, moved by r's zero, clamped, flipped
 *   vi_max_bytes(a, b)     of unsigned bytes
 *   vi_interleave(x, y)    word i of the four vectors y holds byte i of each of the four vectors x
 *   vi_look_up(table, x)   each byte's entry among 256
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
#define vi_as_floats _mm512_castsi512_ps
#define ENCODING ""
#else
typedef __m256i vi;
#define WIDE(name) _mm256_##name
#define WIDE_BITS(name) _mm256_##name##_si256
#define vi_as_floats _mm256_castsi256_ps
#define ENCODING "%{vex%} "
#endif
enum { QUADS_FLIP = 0 };

CL_INLINE vi vi_set(int32_t x) { return WIDE(set1_epi32)(x); }
CL_INLINE vi vi_load(const void *from) { return WIDE_BITS(loadu)((const vi *)from); }
CL_INLINE void vi_store(void *to, vi x) { WIDE_BITS(storeu)((vi *)to, x); }
CL_INLINE vi vi_add(vi a, vi b) { return WIDE(add_epi32)(a, b); }
CL_INLINE vi vi_sub(vi a, vi b) { return WIDE(sub_epi32)(a, b); }
CL_INLINE vi vi_shift_right(vi x, int bits) { return WIDE(srai_epi32)(x, bits); }
CL_INLINE vi vi_add_shorts(vi a, vi b) { return WIDE(add_epi16)(a, b); }
CL_INLINE vi vi_sub_shorts(vi a, vi b) { return WIDE(sub_epi16)(a, b); }
CL_INLINE vi vi_scale_shorts(vi x, int16_t by) { return WIDE(mullo_epi16)(x, WIDE(set1_epi16)(by)); }
CL_INLINE vi vi_mul(vi a, vi b) { return WIDE(mullo_epi32)(a, b); }
CL_INLINE vi vi_and(vi a, vi b) { return WIDE_BITS(and)(a, b); }
CL_INLINE vi vi_xor(vi a, vi b) { return WIDE_BITS(xor)(a, b); }
CL_INLINE vf vi_to_floats(vi x) { return WIDE(cvtepi32_ps)(x); }
CL_INLINE vf v_fused(vf a, vf b, vf c) { return v_fma(a, b, c); }

/* In assembly, so that no other code is compiled for the extension, and so that GCC leaves the sums in place. */
#if (defined(__GNUC__) || defined(__clang__)) && !defined(CL_EMULATED_IMMINTRIN_H)
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(VL == 16); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) {
    __asm__(ENCODING "vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(w));
    return sum;
}
CL_INLINE vi vi_fused_pairs(vi sum, vi a, vi w) {
    __asm__(ENCODING "vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(w));
    return sum;
}
CL_INLINE vi vi_pairs(vi sum, vi a, vi w) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(WIDE(madd_epi16)(a, w)));
    return sum;
}
#define V_SMALL_QUADS
CL_INLINE vi vi_small_quads(vi sum, vi a, vi w) {
#define EIGHT_ONES 1, 1, 1, 1, 1, 1, 1, 1
    static const int16_t ones[32] = {EIGHT_ONES, EIGHT_ONES, EIGHT_ONES, EIGHT_ONES}; /* no register is left for them */
    vi products;
    __asm__("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
            : "+v"(sum), "=v"(products)
            : "v"(a), "v"(w), "m"(ones));
    return sum;
}
#else
CL_INLINE vi vi_pairs(vi sum, vi a, vi w) { return vi_add(sum, WIDE(madd_epi16)(a, w)); }
#if defined(_MSC_VER) && defined(CL_ISA_AVX512)
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(1); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) { return _mm512_dpbusd_epi32(sum, a, w); }
CL_INLINE vi vi_fused_pairs(vi sum, vi a, vi w) { return _mm512_dpwssd_epi32(sum, a, w); }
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

CL_INLINE vi vi_load_bytes_as_shorts(const uint8_t *from) {
#ifdef CL_ISA_AVX512
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)from));
#else
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)from));
#endif
}

CL_INLINE vi vi_max_bytes(vi a, vi b) { return WIDE(max_epu8)(a, b); }

CL_INLINE void vi_interleave(const vi x[4], vi y[4]) {
    vi dealt[4]; /* to the 128-bit lanes, within which unpacking stays */
    CL_UNROLL for (int i = 0; i < 4; i++)
#ifdef CL_ISA_AVX512
        dealt[i] = _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), x[i]);
#else
        dealt[i] = _mm256_permutevar8x32_epi32(x[i], _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
#endif
    vi a = WIDE(unpacklo_epi8)(dealt[0], dealt[1]), b = WIDE(unpacklo_epi8)(dealt[2], dealt[3]);
    vi c = WIDE(unpackhi_epi8)(dealt[0], dealt[1]), d = WIDE(unpackhi_epi8)(dealt[2], dealt[3]);
    y[0] = WIDE(unpacklo_epi16)(a, b), y[1] = WIDE(unpackhi_epi16)(a, b);
    y[2] = WIDE(unpacklo_epi16)(c, d), y[3] = WIDE(unpackhi_epi16)(c, d);
}

#ifdef CL_ISA_AVX512
/* For the low byte of each int16. The table is read as 128 pairs of entries. */
CL_INLINE vi look_up_low_bytes(const uint8_t *table, vi x) {
    vi index = _mm512_srli_epi16(x, 1), shift = _mm512_and_si512(_mm512_slli_epi16(x, 3), _mm512_set1_epi16(8));
    vi low = _mm512_permutex2var_epi16(vi_load(table), index, vi_load(table + 64));
    vi high = _mm512_permutex2var_epi16(vi_load(table + 128), index, vi_load(table + 192));
    return _mm512_srlv_epi16(_mm512_mask_blend_epi16(_mm512_movepi16_mask(_mm512_slli_epi16(x, 8)), low, high), shift);
}
CL_INLINE vi vi_look_up(const uint8_t *table, vi x) {
#if defined(__GNUC__) && !defined(CL_EMULATED_IMMINTRIN_H)
    if (cl_permutes_bytes) {
        vi halves[2] = {vi_load(table), vi_load(table + 128)};
        CL_UNROLL for (int i = 0; i < 2; i++)
            __asm__("vpermt2b %2, %1, %0" : "+v"(halves[i]) : "v"(x), "v"(vi_load(table + 128 * i + 64)));
        return _mm512_mask_blend_epi8(_mm512_movepi8_mask(x), halves[0], halves[1]);
    }
#endif
    vi odd = _mm512_slli_epi16(look_up_low_bytes(table, _mm512_srli_epi16(x, 8)), 8);
    return _mm512_or_si512(_mm512_and_si512(look_up_low_bytes(table, x), _mm512_set1_epi16(255)), odd);
}
#else
/* Sixteen entries at a time: an index among the others gets its top bit set, and finds 0. */
CL_INLINE vi vi_look_up(const uint8_t *table, vi x) {
    vi found = vi_set(0);
    CL_UNROLL for (int i = 0; i < 16; i++, x = _mm256_sub_epi8(x, _mm256_set1_epi8(16))) {
        vi entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table + i));
        found = vi_xor(found, _mm256_shuffle_epi8(entries, _mm256_adds_epu8(x, _mm256_set1_epi8(0x70))));
    }
    return found;
}
#endif

#elif defined(CL_ISA_NEON)
typedef int32x4_t vi;
enum { QUADS_FLIP = 0x80 };

CL_INLINE vi vi_set(int32_t x) { return vdupq_n_s32(x); }
CL_INLINE vi vi_load(const void *from) { return vreinterpretq_s32_u8(vld1q_u8(from)); }
CL_INLINE void vi_store(void *to, vi x) { vst1q_u8(to, vreinterpretq_u8_s32(x)); }
CL_INLINE vi vi_add(vi a, vi b) { return vaddq_s32(a, b); }
CL_INLINE vi vi_sub(vi a, vi b) { return vsubq_s32(a, b); }
CL_INLINE vi vi_shift_right(vi x, int bits) { return vshlq_s32(x, vdupq_n_s32(-bits)); }
CL_INLINE int16x8_t as_shorts(vi x) { return vreinterpretq_s16_s32(x); }
CL_INLINE vi vi_add_shorts(vi a, vi b) { return vreinterpretq_s32_s16(vaddq_s16(as_shorts(a), as_shorts(b))); }
CL_INLINE vi vi_sub_shorts(vi a, vi b) { return vreinterpretq_s32_s16(vsubq_s16(as_shorts(a), as_shorts(b))); }
CL_INLINE vi vi_scale_shorts(vi x, int16_t by) { return vreinterpretq_s32_s16(vmulq_n_s16(as_shorts(x), by)); }
CL_INLINE vi vi_load_bytes_as_shorts(const uint8_t *from) { return vreinterpretq_s32_u16(vmovl_u8(vld1_u8(from))); }
CL_INLINE vi vi_mul(vi a, vi b) { return vmulq_s32(a, b); }
CL_INLINE vi vi_and(vi a, vi b) { return vandq_s32(a, b); }
CL_INLINE vi vi_xor(vi a, vi b) { return veorq_s32(a, b); }
CL_INLINE vf vi_to_floats(vi x) { return vcvtq_f32_s32(x); }
CL_INLINE vf v_fused(vf a, vf b, vf c) { return v_fma(a, b, c); }

CL_INLINE vi vi_pairs(vi sum, vi a, vi w) {
    int16x8_t x = as_shorts(a), y = as_shorts(w);
    return vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

#ifdef __GNUC__
CL_INLINE int vi_has_quads(void) { return cl_has_byte_products(0); }
CL_INLINE vi vi_quads(vi sum, vi a, vi w) {
    __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(w));
    return sum;
}
#define vi_fused_pairs vi_pairs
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

CL_INLINE vi vi_max_bytes(vi a, vi b) {
    return vreinterpretq_s32_u8(vmaxq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)));
}

CL_INLINE void vi_interleave(const vi x[4], vi y[4]) {
    uint8x16x2_t a = vzipq_u8(vreinterpretq_u8_s32(x[0]), vreinterpretq_u8_s32(x[1]));
    uint8x16x2_t b = vzipq_u8(vreinterpretq_u8_s32(x[2]), vreinterpretq_u8_s32(x[3]));
    CL_UNROLL for (int i = 0; i < 2; i++) {
        uint16x8x2_t words = vzipq_u16(vreinterpretq_u16_u8(a.val[i]), vreinterpretq_u16_u8(b.val[i]));
        y[2 * i] = vreinterpretq_s32_u16(words.val[0]), y[2 * i + 1] = vreinterpretq_s32_u16(words.val[1]);
    }
}

CL_INLINE vi vi_look_up(const uint8_t *table, vi x) {
    uint8x16_t found = vdupq_n_u8(0), index = vreinterpretq_u8_s32(x);
    CL_UNROLL for (int i = 0; i < 4; i++, index = vsubq_u8(index, vdupq_n_u8(64)))
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * i), index);
    return vreinterpretq_s32_u8(found);
}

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
CL_INLINE vi vi_and(vi a, vi b) { EACH_INTEGER(a.lanes[i] & b.lanes[i]); }
CL_INLINE vi vi_xor(vi a, vi b) { EACH_INTEGER(a.lanes[i] ^ b.lanes[i]); }
CL_INLINE vi vi_load_bytes(const uint8_t *from) { EACH_INTEGER(from[i]); }

CL_INLINE vi vi_sub(vi a, vi b) { EACH_INTEGER(a.lanes[i] - b.lanes[i]); }
CL_INLINE vi vi_shift_right(vi x, int bits) { EACH_INTEGER((int32_t)x.lanes[i] >> bits); }

/* a + b * by */
CL_INLINE vi combine_shorts(vi a, vi b, int by) {
    int16_t x[2 * VL], y[2 * VL];
    vi_store(x, a), vi_store(y, b);
    for (int i = 0; i < 2 * VL; i++) x[i] = (int16_t)(x[i] + y[i] * by);
    return vi_load(x);
}
CL_INLINE vi vi_add_shorts(vi a, vi b) { return combine_shorts(a, b, 1); }
CL_INLINE vi vi_sub_shorts(vi a, vi b) { return combine_shorts(a, b, -1); }
CL_INLINE vi vi_scale_shorts(vi x, int16_t by) { return combine_shorts(vi_set(0), x, by); }
CL_INLINE vi vi_load_bytes_as_shorts(const uint8_t *from) {
    int16_t x[2 * VL];
    for (int i = 0; i < 2 * VL; i++) x[i] = from[i];
    return vi_load(x);
}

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

static inline vi vi_max_bytes(vi a, vi b) {
    uint8_t *x = (uint8_t *)&a, *y = (uint8_t *)&b;
    for (int i = 0; i < 4 * VL; i++) x[i] = x[i] > y[i] ? x[i] : y[i];
    return a;
}

static inline void vi_interleave(const vi x[4], vi y[4]) {
    for (int i = 0; i < 16 * VL; i++) ((uint8_t *)y)[i] = ((const uint8_t *)&x[i % 4])[i / 4];
}

static inline vi vi_look_up(const uint8_t *table, vi x) {
    for (int i = 0; i < 4 * VL; i++) ((uint8_t *)&x)[i] = table[((uint8_t *)&x)[i]];
    return x;
}
#endif

#ifndef V_SMALL_QUADS
#define vi_small_quads vi_pairs /* never chosen */
#endif

#ifdef NO_QUADS
#if !defined(CL_ISA_AVX512) && !defined(CL_ISA_AVX2) && !defined(CL_ISA_NEON)
enum { QUADS_FLIP = 0 };
#endif
CL_INLINE int vi_has_quads(void) { return 0; }
#define vi_quads vi_pairs
#define vi_fused_pairs vi_pairs
#endif

CL_INLINE vi vi_set_bytes(int byte) { return vi_set((int32_t)((uint8_t)byte * 0x01010101u)); }

/* Fewer bytes than a vector has, without a call. */
CL_INLINE void copy_few(void *to, const void *from, int64_t count) {
    CL_UNROLL for (int size = 2 * VL; size; size /= 2) {
        if (count < size) continue;
        memcpy(to, from, (size_t)size), memcpy((char *)to + count - size, (const char *)from + count - size, (size_t)size);
        return;
    }
}

/* The first `count` of a vector's 4 * VL bytes, or all. */
CL_INLINE vi vi_load_some(const void *from, int64_t count) {
    if (count >= 4 * VL) return vi_load(from);
#if defined(CL_ISA_AVX512) && !defined(CL_EMULATED_IMMINTRIN_H)
    return _mm512_maskz_loadu_epi8(((uint64_t)1 << count) - 1, from);
#else
    uint8_t bytes[4 * VL] = {0};
    copy_few(bytes, from, count);
    return vi_load(bytes);
#endif
}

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
    copy_few(to, bytes, count);
#endif
}

/* Up to `left` bytes, one in each lane. */
CL_INLINE vi vi_load_some_bytes(const uint8_t *from, int64_t left) {
    if (left >= VL) return vi_load_bytes(from);
    vi bytes = vi_load_some(from, left);
    return vi_load_bytes((const uint8_t *)&bytes);
}

/* Up to `left` bytes, each flipped and less `zero`, as floats. */
CL_INLINE vf v_load_centred(const uint8_t *from, int64_t left, int flip, int zero) {
    return vi_to_floats(vi_add(vi_xor(vi_load_some_bytes(from, left), vi_set(flip)), vi_set(-zero)));
}

#endif
