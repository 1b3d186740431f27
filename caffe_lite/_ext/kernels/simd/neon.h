#include <arm_neon.h>
#include <string.h>

#define CL_ISA_NAME(name) name##_neon
enum { VL = 4, V_REGISTERS = 32 };
typedef float32x4_t vf;
typedef uint32x4_t vmask;

CL_INLINE vf v_zero(void) { return vdupq_n_f32(0); }
CL_INLINE vf v_set(float x) { return vdupq_n_f32(x); }
CL_INLINE vf v_load(const float *from) { return vld1q_f32(from); }
CL_INLINE void v_store(float *to, vf x) { vst1q_f32(to, x); }
CL_INLINE vf v_load_n(const float *from, int n) {
    if (n == 4) return v_load(from);
    vf x = vld1q_lane_f32(from, v_zero(), 0);
    if (n > 1) x = vld1q_lane_f32(from + 1, x, 1);
    return n > 2 ? vld1q_lane_f32(from + 2, x, 2) : x;
}
CL_INLINE void v_store_n(float *to, vf x, int n) {
    vst1q_lane_f32(to, x, 0);
    if (n > 1) vst1q_lane_f32(to + 1, x, 1);
    if (n > 2) vst1q_lane_f32(to + 2, x, 2);
    if (n > 3) vst1q_lane_f32(to + 3, x, 3);
}
CL_INLINE vf v_load_u8(const uint8_t *from) {
    uint32_t four;
    memcpy(&four, from, 4);
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(four))))));
}
CL_INLINE vf v_load_half(const uint16_t *from) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }
CL_INLINE vf v_load_bfloat(const uint16_t *from) { return vreinterpretq_f32_u32(vshll_n_u16(vld1_u16(from), 16)); }
CL_INLINE void v_store_half(uint16_t *to, vf x) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x))); }
CL_INLINE void v_store_u8(uint8_t *to, vf x) {
    uint16x4_t shorts = vmovn_u32(vcvtnq_u32_f32(x));
    uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(shorts, shorts))), 0);
    memcpy(to, &four, 4);
}
CL_INLINE vf v_set_half(uint16_t x) { return vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(x))); }
CL_INLINE vf v_load_u4(const uint8_t *from) {
    static const int32_t shifts[4] = {0, -4, -8, -12};
    uint32x4_t all = vdupq_n_u32((uint32_t)(from[0] | from[1] << 8));
    return vcvtq_f32_u32(vandq_u32(vshlq_u32(all, vld1q_s32(shifts)), vdupq_n_u32(15)));
}
CL_INLINE vf v_load_u2(const uint8_t *from) {
    static const int32_t shifts[4] = {0, -2, -4, -6};
    return vcvtq_f32_u32(vandq_u32(vshlq_u32(vdupq_n_u32(from[0]), vld1q_s32(shifts)), vdupq_n_u32(3)));
}

CL_INLINE vf v_add(vf a, vf b) { return vaddq_f32(a, b); }
CL_INLINE vf v_sub(vf a, vf b) { return vsubq_f32(a, b); }
CL_INLINE vf v_mul(vf a, vf b) { return vmulq_f32(a, b); }
CL_INLINE vf v_div(vf a, vf b) { return vdivq_f32(a, b); }
CL_INLINE vf v_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
CL_INLINE vf v_fnma(vf a, vf b, vf c) { return vfmsq_f32(c, a, b); }
CL_INLINE vf v_sqrt(vf x) { return vsqrtq_f32(x); }
CL_INLINE vf v_abs(vf x) { return vabsq_f32(x); }
CL_INLINE vf v_max(vf a, vf b) { return vmaxq_f32(a, b); }
CL_INLINE vf v_min(vf a, vf b) { return vminq_f32(a, b); }
CL_INLINE vf v_max_nan(vf a, vf b) { return vmaxq_f32(a, b); }

CL_INLINE vmask v_less(vf a, vf b) { return vcltq_f32(a, b); }
CL_INLINE vmask v_equal(vf a, vf b) { return vceqq_f32(a, b); }
CL_INLINE vf v_select(vmask where, vf a, vf b) { return vbslq_f32(where, a, b); }

CL_INLINE vf v_round(vf x) { return vrndnq_f32(x); }
CL_INLINE vf v_pow2(vf n) { return vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(v_add(n, v_set(127))), 23)); }
CL_INLINE vf v_exponent(vf x) { return v_sub(vcvtq_f32_u32(vshrq_n_u32(vreinterpretq_u32_f32(x), 23)), v_set(127)); }
CL_INLINE vf v_mantissa(vf x) { return vbslq_f32(vdupq_n_u32(0x7FFFFF), x, v_set(1)); }

CL_INLINE float v_sum(vf x) { return vaddvq_f32(x); }
CL_INLINE float v_largest(vf x) { return vmaxvq_f32(x); }

CL_INLINE vf v_evens(vf a, vf b) { return vuzp1q_f32(a, b); }
CL_INLINE vf v_add_neighbours(vf a, vf b) { return vpaddq_f32(a, b); }
CL_INLINE vf v_load_repeated(const float *from, int count) {
    return count == 4 ? vld1q_f32(from) : vcombine_f32(vld1_f32(from), vld1_f32(from));
}

CL_INLINE void v_transpose(vf rows[VL]) {
    float32x4x2_t top = vtrnq_f32(rows[0], rows[1]), bottom = vtrnq_f32(rows[2], rows[3]);
    for (int i = 0; i < 2; i++) {
        rows[i] = vcombine_f32(vget_low_f32(top.val[i]), vget_low_f32(bottom.val[i]));
        rows[i + 2] = vcombine_f32(vget_high_f32(top.val[i]), vget_high_f32(bottom.val[i]));
    }
}
