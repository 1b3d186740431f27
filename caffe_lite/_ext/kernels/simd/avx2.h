#include <immintrin.h>
#include <string.h>

#define CL_ISA_NAME(name) name##_avx2
enum { VL = 8, V_REGISTERS = 16 };
typedef __m256 vf;
typedef __m256 vmask;

CL_INLINE vf v_zero(void) { return _mm256_setzero_ps(); }
CL_INLINE vf v_set(float x) { return _mm256_set1_ps(x); }
CL_INLINE vf v_load(const float *from) { return _mm256_loadu_ps(from); }
CL_INLINE void v_store(float *to, vf x) { _mm256_storeu_ps(to, x); }
CL_INLINE vf v_load_n(const float *from, int n) {
    static const int32_t lanes[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return _mm256_maskload_ps(from, _mm256_loadu_si256((const __m256i *)(lanes + 8 - n)));
}
/* In pieces: a masked store takes tens of cycles on AMD. */
CL_INLINE void v_store_n(float *to, vf x, int n) {
    __m128 part = _mm256_castps256_ps128(x);
    if (n & 8) _mm256_storeu_ps(to, x);
    if (n & 4) _mm_storeu_ps(to, part), to += 4, part = _mm256_extractf128_ps(x, 1);
    if (n & 2) _mm_storel_pi((__m64 *)to, part), to += 2, part = _mm_movehl_ps(part, part);
    if (n & 1) _mm_store_ss(to, part);
}
CL_INLINE vf v_load_u8(const uint8_t *from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from)));
}
CL_INLINE vf v_load_half(const uint16_t *from) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from)); }
CL_INLINE vf v_load_bfloat(const uint16_t *from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)from)), 16));
}
CL_INLINE void v_store_half(uint16_t *to, vf x) { _mm_storeu_si128((__m128i *)to, _mm256_cvtps_ph(x, 0)); }
CL_INLINE void v_store_u8(uint8_t *to, vf x) {
    __m256i whole = _mm256_cvtps_epi32(x);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(shorts, shorts));
}
CL_INLINE vf v_set_half(uint16_t x) { return _mm256_cvtph_ps(_mm_set1_epi16((short)x)); }
CL_INLINE vf v_load_u4(const uint8_t *from) {
    int32_t word;
    memcpy(&word, from, 4);
    __m256i low = _mm256_srlv_epi32(_mm256_set1_epi32(word), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return _mm256_cvtepi32_ps(_mm256_and_si256(low, _mm256_set1_epi32(15)));
}
CL_INLINE vf v_load_u2(const uint8_t *from) {
    int16_t word;
    memcpy(&word, from, 2);
    __m256i low = _mm256_srlv_epi32(_mm256_set1_epi16(word), _mm256_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14));
    return _mm256_permutevar_ps(_mm256_setr_ps(0, 1, 2, 3, 0, 1, 2, 3), low);
}

CL_INLINE vf v_add(vf a, vf b) { return _mm256_add_ps(a, b); }
CL_INLINE vf v_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }
CL_INLINE vf v_mul(vf a, vf b) { return _mm256_mul_ps(a, b); }
CL_INLINE vf v_div(vf a, vf b) { return _mm256_div_ps(a, b); }
CL_INLINE vf v_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
CL_INLINE vf v_fnma(vf a, vf b, vf c) { return _mm256_fnmadd_ps(a, b, c); }
CL_INLINE vf v_sqrt(vf x) { return _mm256_sqrt_ps(x); }
CL_INLINE vf v_abs(vf x) { return _mm256_andnot_ps(v_set(-0.0f), x); }
CL_INLINE vf v_max(vf a, vf b) { return _mm256_max_ps(a, b); }
CL_INLINE vf v_min(vf a, vf b) { return _mm256_min_ps(a, b); }
CL_INLINE vf v_max_nan(vf a, vf b) { return _mm256_or_ps(v_max(a, b), _mm256_cmp_ps(a, b, _CMP_UNORD_Q)); }

CL_INLINE vmask v_less(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
CL_INLINE vmask v_equal(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
CL_INLINE vf v_select(vmask where, vf a, vf b) { return _mm256_blendv_ps(b, a, where); }

CL_INLINE vf v_round(vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
CL_INLINE vf v_pow2(vf n) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(v_add(n, v_set(127))), 23));
}
CL_INLINE vf v_exponent(vf x) {
    return v_sub(_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(x), 23)), v_set(127));
}
CL_INLINE vf v_mantissa(vf x) {
    return _mm256_or_ps(_mm256_and_ps(x, _mm256_castsi256_ps(_mm256_set1_epi32(0x7FFFFF))), v_set(1));
}

CL_INLINE float v_sum(vf x) {
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}
CL_INLINE float v_largest(vf x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

CL_INLINE vf v_evens(vf a, vf b) {
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(a, b, 0x88)), 0xD8));
}

CL_INLINE vf v_add_neighbours(vf a, vf b) {
    vf sums = _mm256_add_ps(_mm256_shuffle_ps(a, b, 0x88), _mm256_shuffle_ps(a, b, 0xDD));
    return _mm256_castpd_ps(_mm256_permute4x64_pd(_mm256_castps_pd(sums), 0xD8));
}

CL_INLINE vf v_load_repeated(const float *from, int count) {
    if (count == 8) return v_load(from);
    if (count == 4) return _mm256_broadcast_ps((const __m128 *)from);
    return _mm256_castpd_ps(_mm256_broadcastsd_pd(_mm_castsi128_pd(_mm_loadl_epi64((const __m128i *)from))));
}

CL_INLINE void v_transpose(vf rows[VL]) {
    vf pairs[8], quads[8];
    CL_UNROLL for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    CL_UNROLL for (int i = 0; i < 8; i += 4) {
        quads[i] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[i], pairs[i + 2], 0xEE);
        quads[i + 2] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0x44);
        quads[i + 3] = _mm256_shuffle_ps(pairs[i + 1], pairs[i + 3], 0xEE);
    }
    CL_UNROLL for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#define V_PICKS
CL_INLINE vf v_pick(vf x, const int32_t *lanes) {
    return _mm256_permutevar8x32_ps(x, _mm256_loadu_si256((const __m256i *)lanes));
}

#define V_FLOAT28
CL_INLINE vf v_spread_28(const uint8_t *codes, unsigned *exceptions) {
    __m256i x = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)codes));
    x = _mm256_inserti128_si256(x, _mm_loadu_si128((const __m128i *)(codes + 14)), 1);
    const __m128i by_lane = _mm_set_epi32(0x0D0C0B0A, 0x0A090807, 0x06050403, 0x03020100);
    x = _mm256_shuffle_epi8(x, _mm256_broadcastsi128_si256(by_lane));
    x = _mm256_srai_epi32(_mm256_sllv_epi32(x, _mm256_set1_epi64x(4)), 4);
    x = _mm256_and_si256(x, _mm256_set1_epi32((int)0x87FFFFFF));
    __m256i is_exception = _mm256_cmpgt_epi32(x, _mm256_set1_epi32(0x07F00000 - 1));
    *exceptions = (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(is_exception));
    return _mm256_castsi256_ps(x);
}

#define V_COMPRESSES
CL_INLINE unsigned v_bits(vmask where) { return (unsigned)_mm256_movemask_ps(where); }
CL_INLINE unsigned v_nonzero_bits(vf x) { return v_bits(_mm256_cmp_ps(x, v_zero(), _CMP_NEQ_UQ)); }
CL_INLINE vf v_or(vf a, vf b) { return _mm256_or_ps(a, b); }
CL_INLINE int v_count_bits(unsigned bits) { return _mm_popcnt_u32(bits); }
CL_INLINE vf v_compress(vf x, unsigned bits) {
    /* For each mask, the numbers of its set bits as hexadecimal digits, lowest first. */
#define PREPEND(mask, bit, rest) (((mask) >> bit & 1) * bit | (unsigned)(rest) << 4 * ((mask) >> bit & 1))
#define HIGH_LANES(m) PREPEND(m, 4, PREPEND(m, 5, PREPEND(m, 6, PREPEND(m, 7, 0))))
#define LANES(m) PREPEND(m, 0, PREPEND(m, 1, PREPEND(m, 2, PREPEND(m, 3, HIGH_LANES(m)))))
#define LANES_4(m) LANES(m), LANES(m + 1), LANES(m + 2), LANES(m + 3)
#define LANES_16(m) LANES_4(m), LANES_4(m + 4), LANES_4(m + 8), LANES_4(m + 12)
#define LANES_64(m) LANES_16(m), LANES_16(m + 16), LANES_16(m + 32), LANES_16(m + 48)
    static const uint32_t lanes[256] = {LANES_64(0), LANES_64(64), LANES_64(128), LANES_64(192)};
    __m256i digits =
        _mm256_srlv_epi32(_mm256_set1_epi32((int)lanes[bits]), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return _mm256_permutevar8x32_ps(x, digits);
}
