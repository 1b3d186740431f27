/* Plain C, in a shape that compilers turn into the machine's baseline vector instructions. */
#include <math.h>

#include "half.h"

#define CL_ISA_NAME(name) name##_portable
enum { VL = 4, V_REGISTERS = 16 };

#ifdef __GNUC__
typedef float vf __attribute__((vector_size(16)));
#define LANE(x) (x)[i]
#define ARITHMETIC(a, operation, b) return a operation b
#else
typedef struct {
    float lanes[VL];
} vf;
#define LANE(x) (x).lanes[i]
#define ARITHMETIC(a, operation, b) EACH(LANE(a) operation LANE(b))
#endif
typedef vf vmask;

#define EACH(expression)                               \
    vf result = {0};                                   \
    for (int i = 0; i < VL; i++) LANE(result) = (expression); \
    return result

CL_INLINE vf v_set(float x) { EACH(x); }
CL_INLINE vf v_zero(void) { return v_set(0); }
CL_INLINE vf v_load(const float *from) {
    vf x;
    memcpy(&x, from, sizeof x);
    return x;
}
CL_INLINE void v_store(float *to, vf x) { memcpy(to, &x, sizeof x); }
static inline vf v_load_n(const float *from, int n) { EACH(i < n ? from[i] : 0); }
static inline void v_store_n(float *to, vf x, int n) {
    for (int i = 0; i < VL && i < n; i++) to[i] = LANE(x);
}
CL_INLINE vf v_load_u8(const uint8_t *from) { EACH(from[i]); }
static inline vf v_load_u4(const uint8_t *from) { EACH((float)(from[i / 2] >> i % 2 * 4 & 15)); }
static inline vf v_load_u2(const uint8_t *from) { EACH((float)(from[0] >> i * 2 & 3)); }
static inline vf v_set_half(uint16_t x) { return v_set(cl_half_to_float(x)); }
/* Adding 2^23 leaves the rounded value in the low bits. */
static inline void v_store_u8(uint8_t *to, vf x) {
    for (int i = 0; i < VL; i++) to[i] = (uint8_t)cl_float_bits(LANE(x) + 8388608.0f);
}
static inline vf v_load_half(const uint16_t *from) { EACH(cl_half_to_float(from[i])); }
static inline vf v_load_bfloat(const uint16_t *from) { EACH(cl_bits_float((uint32_t)from[i] << 16)); }
static inline void v_store_half(uint16_t *to, vf x) {
    for (int i = 0; i < VL; i++) to[i] = cl_float_to_half(LANE(x));
}

CL_INLINE vf v_add(vf a, vf b) { ARITHMETIC(a, +, b); }
CL_INLINE vf v_sub(vf a, vf b) { ARITHMETIC(a, -, b); }
CL_INLINE vf v_mul(vf a, vf b) { ARITHMETIC(a, *, b); }
CL_INLINE vf v_div(vf a, vf b) { ARITHMETIC(a, /, b); }
CL_INLINE vf v_fma(vf a, vf b, vf c) { return v_add(v_mul(a, b), c); }
CL_INLINE vf v_fnma(vf a, vf b, vf c) { return v_sub(c, v_mul(a, b)); }
static inline vf v_sqrt(vf x) { EACH(sqrtf(LANE(x))); }
static inline vf v_abs(vf x) { EACH(fabsf(LANE(x))); }
static inline vf v_max(vf a, vf b) { EACH(LANE(a) > LANE(b) ? LANE(a) : LANE(b)); }
static inline vf v_min(vf a, vf b) { EACH(LANE(a) < LANE(b) ? LANE(a) : LANE(b)); }
static inline vf v_max_nan(vf a, vf b) { EACH(LANE(a) > LANE(b) || LANE(a) != LANE(a) ? LANE(a) : LANE(b)); }

static inline vmask v_less(vf a, vf b) { EACH(LANE(a) < LANE(b) ? 1.0f : 0.0f); }
static inline vmask v_equal(vf a, vf b) { EACH(LANE(a) == LANE(b) ? 1.0f : 0.0f); }
static inline vf v_select(vmask where, vf a, vf b) { EACH(LANE(where) != 0 ? LANE(a) : LANE(b)); }

CL_INLINE vf v_round(vf x) { return v_sub(v_add(x, v_set(12582912.0f)), v_set(12582912.0f)); }
/* Adding 2^23 + 127 leaves the biased exponent in the low bits. */
static inline vf v_pow2(vf n) { EACH(cl_bits_float(cl_float_bits(LANE(n) + 8388735.0f) << 23)); }
static inline vf v_exponent(vf x) { EACH((float)((int)(cl_float_bits(LANE(x)) >> 23) - 127)); }
static inline vf v_mantissa(vf x) { EACH(cl_bits_float((cl_float_bits(LANE(x)) & 0x7FFFFF) | 127u << 23)); }

static inline float v_sum(vf x) {
    float total = 0;
    for (int i = 0; i < VL; i++) total += LANE(x);
    return total;
}
static inline float v_largest(vf x) {
    float largest = -INFINITY;
    for (int i = 0; i < VL; i++) largest = LANE(x) > largest ? LANE(x) : largest;
    return largest;
}

static inline vf v_evens(vf a, vf b) {
    float both[2 * VL];
    v_store(both, a), v_store(both + VL, b);
    EACH(both[2 * i]);
}

static inline vf v_add_neighbours(vf a, vf b) {
    float both[2 * VL];
    v_store(both, a), v_store(both + VL, b);
    EACH(both[2 * i] + both[2 * i + 1]);
}

static inline vf v_load_repeated(const float *from, int count) { EACH(from[i % count]); }

static inline void v_transpose(vf rows[VL]) {
    float items[VL][VL];
    memcpy(items, rows, sizeof items);
    for (int row = 0; row < VL; row++)
        for (int i = 0; i < VL; i++) LANE(rows[row]) = items[i][row];
}

#undef EACH
#undef ARITHMETIC
#undef LANE
