#include <immintrin.h>
#include <string.h>
#include <string.h>

#define CL_ISA_NAME(name) name##_avx512
enum { VL = 16, V_REGISTERS = 32 };
typedef __m512 vf;
typedef __mmask16 vmask;

CL_INLINE vf v_zero(void) { return _mm512_setzero_ps(); }
CL_INLINE vf v_set(float x) { return _mm512_set1_ps(x); }
CL_INLINE vf v_load(const float *from) { return _mm512_loadu_ps(from); }
CL_INLINE void v_store(float *to, vf x) { _mm512_storeu_ps(to, x); }
CL_INLINE vf v_load_n(const float *from, int n) { return _mm512_maskz_loadu_ps((vmask)((1u << n) - 1), from); }
CL_INLINE void v_store_n(float *to, vf x, int n) { _mm512_mask_storeu_ps(to, (vmask)((1u << n) - 1), x); }
CL_INLINE vf v_load_u8(const uint8_t *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)));
}
CL_INLINE vf v_load_half(const uint16_t *from) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from)); }
CL_INLINE vf v_load_bfloat(const uint16_t *from) {
    __m512i words = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)from));
    return _mm512_castsi512_ps(_mm512_slli_epi32(words, 16));
}
CL_INLINE void v_store_half(uint16_t *to, vf x) { _mm256_storeu_si256((__m256i *)to, _mm512_cvtps_ph(x, 0)); }
CL_INLINE void v_store_u8(uint8_t *to, vf x) {
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x)));
}
CL_INLINE vf v_set_half(uint16_t x) { return _mm512_cvtph_ps(_mm256_set1_epi16((short)x)); }
CL_INLINE vf v_load_u4(const uint8_t *from) {
    int32_t words[2];
    memcpy(words, from, 8);
    __m512i all = _mm512_mask_set1_epi32(_mm512_set1_epi32(words[0]), 0xFF00, words[1]);
    __m512i low = _mm512_srlv_epi32(all, _mm512_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28));
    return _mm512_permutexvar_ps(low, _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}
CL_INLINE vf v_load_u2(const uint8_t *from) {
    int32_t word;
    memcpy(&word, from, 4);
    __m512i shifts = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutevar_ps(_mm512_setr4_ps(0, 1, 2, 3), _mm512_srlv_epi32(_mm512_set1_epi32(word), shifts));
}

CL_INLINE vf v_add(vf a, vf b) { return _mm512_add_ps(a, b); }
CL_INLINE vf v_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }
CL_INLINE vf v_mul(vf a, vf b) { return _mm512_mul_ps(a, b); }
CL_INLINE vf v_div(vf a, vf b) { return _mm512_div_ps(a, b); }
CL_INLINE vf v_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
CL_INLINE vf v_fnma(vf a, vf b, vf c) { return _mm512_fnmadd_ps(a, b, c); }
CL_INLINE vf v_sqrt(vf x) { return _mm512_sqrt_ps(x); }
CL_INLINE vf v_abs(vf x) { return _mm512_abs_ps(x); }
CL_INLINE vf v_max(vf a, vf b) { return _mm512_max_ps(a, b); }
CL_INLINE vf v_min(vf a, vf b) { return _mm512_min_ps(a, b); }
CL_INLINE vf v_max_nan(vf a, vf b) { return _mm512_mask_max_ps(a, _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, b); }

CL_INLINE vmask v_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
CL_INLINE vmask v_equal(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
CL_INLINE vf v_select(vmask where, vf a, vf b) { return _mm512_mask_blend_ps(where, b, a); }

CL_INLINE vf v_round(vf x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
CL_INLINE vf v_pow2(vf n) { return _mm512_scalef_ps(v_set(1), n); }
CL_INLINE vf v_exponent(vf x) { return _mm512_getexp_ps(x); }
CL_INLINE vf v_mantissa(vf x) { return _mm512_getmant_ps(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero); }

CL_INLINE float v_sum(vf x) { return _mm512_reduce_add_ps(x); }
CL_INLINE float v_largest(vf x) { return _mm512_reduce_max_ps(x); }

CL_INLINE vf v_evens(vf a, vf b) {
    return _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30), b);
}

CL_INLINE vf v_add_neighbours(vf a, vf b) {
    __m512i odds = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_add_ps(v_evens(a, b), _mm512_permutex2var_ps(a, odds, b));
}

CL_INLINE vf v_load_repeated(const float *from, int count) {
    if (count == 16) return v_load(from);
    if (count == 8) return _mm512_broadcast_f32x8(_mm256_loadu_ps(from));
    if (count == 4) return _mm512_broadcast_f32x4(_mm_loadu_ps(from));
    double both;
    memcpy(&both, from, sizeof both);
    return _mm512_castpd_ps(_mm512_set1_pd(both));
}

CL_INLINE void v_transpose(vf rows[VL]) {
    vf pairs[16], quads[16];
    CL_UNROLL for (int i = 0; i < 16; i += 2) {
        pairs[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    CL_UNROLL for (int i = 0; i < 16; i += 4) {
        quads[i] = _mm512_shuffle_ps(pairs[i], pairs[i + 2], 0x44);
        quads[i + 1] = _mm512_shuffle_ps(pairs[i], pairs[i + 2], 0xEE);
        quads[i + 2] = _mm512_shuffle_ps(pairs[i + 1], pairs[i + 3], 0x44);
        quads[i + 3] = _mm512_shuffle_ps(pairs[i + 1], pairs[i + 3], 0xEE);
    }
    CL_UNROLL for (int i = 0; i < 4; i++) {
        vf top_even = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x88);
        vf top_odd = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xDD);
        vf bottom_even = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x88);
        vf bottom_odd = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(top_even, bottom_even, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(top_odd, bottom_odd, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(top_even, bottom_even, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(top_odd, bottom_odd, 0xDD);
    }
}

#define V_SCALES
CL_INLINE vf v_times_pow2(vf x, vf n) { return _mm512_scalef_ps(x, n); }

#define V_PICKS
CL_INLINE vf v_pick(vf x, const int32_t *lanes) { return _mm512_permutexvar_ps(_mm512_loadu_si512(lanes), x); }

#define V_LOOKS_UP
CL_INLINE vf v_look_up(const float *table, vf x) {
    return _mm512_permutexvar_ps(_mm512_castps_si512(x), v_load(table));
}

#define V_COMPRESSES
CL_INLINE unsigned v_bits(vmask where) { return where; }
CL_INLINE unsigned v_nonzero_bits(vf x) { return _mm512_cmp_ps_mask(x, v_zero(), _CMP_NEQ_UQ); }
CL_INLINE vf v_or(vf a, vf b) { return _mm512_or_ps(a, b); }
CL_INLINE int v_count_bits(unsigned bits) { return _mm_popcnt_u32(bits); }
CL_INLINE vf v_compress(vf x, unsigned bits) { return _mm512_mask_compress_ps(x, (vmask)bits, x); }

#define V_FLOAT28
CL_INLINE vf v_spread_28(const uint8_t *codes, unsigned *exceptions) {
    static const uint16_t by_quarter[32] = {0,  1,  2,  3,  4,  5,  6,  0, 7,  8,  9,  10, 11, 12, 13, 0,
                                            14, 15, 16, 17, 18, 19, 20, 0, 21, 22, 23, 24, 25, 26, 27, 0};
    __m512i x = _mm512_permutexvar_epi16(_mm512_loadu_si512(by_quarter), _mm512_loadu_si512(codes));
    x = _mm512_shuffle_epi8(x, _mm512_set4_epi32(0x0D0C0B0A, 0x0A090807, 0x06050403, 0x03020100));
    x = _mm512_srai_epi32(_mm512_sllv_epi32(x, _mm512_set1_epi64(4)), 4);
    x = _mm512_and_si512(x, _mm512_set1_epi32((int)0x87FFFFFF));
    *exceptions = _mm512_cmpgt_epi32_mask(x, _mm512_set1_epi32(0x07F00000 - 1));
    return _mm512_castsi512_ps(x);
}

#define V_HALVES
CL_INLINE vf v_blend_halves(vf low, vf high) { return _mm512_mask_blend_ps(0xFF00, low, high); }
/* As v_store_n, for at most four lanes. It seldom reaches into the next cache line, which costs even if masked. */
CL_INLINE void v_store_few(float *to, vf x, int n) {
    _mm_mask_storeu_ps(to, (__mmask8)((1u << n) - 1), _mm512_castps512_ps128(x));
}
CL_INLINE vf v_swap_halves(vf x) { return _mm512_shuffle_f32x4(x, x, 0x4E); }

/* In assembly, so that no other code is compiled for the extension. */
#if defined(__GNUC__) && !defined(CL_EMULATED_IMMINTRIN_H)
#define V_BFLOATS
CL_INLINE vf v_to_bfloats(vf a, vf b) {
    vf pairs;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(a), "v"(b));
    return pairs;
}
CL_INLINE vf v_bfloat_dot(vf a, vf b, vf c) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}
#endif
