#include "curves.h"

#include "exp2.h"
#include "simd/activations.h"

/* The fit is to the logarithm of the normal distribution's tail. */
CL_INLINE vf v_rough_gelu(vf x) {
    static const float fit[] = {-4.9252540e-4f, 7.2297235e-3f, -5.2221037e-2f, -0.45952621f, -1.1510181f, -1.0000033f};
    vf size = v_min(v_set(10), v_abs(x));
    return v_fnma(size, v_bounded_exp2(v_polynomial(size, fit, 6)), v_max(v_zero(), x));
}

CL_INLINE vf v_curve(vf x, int kind) {
    return kind == CL_SWISH ? v_swish(x) : kind == CL_GELU ? v_rough_gelu(x) : v_fast_gelu(x);
}

/* Four vectors at a time, since each is one long chain of dependent operations. */
CL_INLINE void apply(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    for (; rows--; data += pitch) {
        int64_t c = 0;
        for (; c + 4 * VL <= columns; c += 4 * VL) {
            vf x[4];
            CL_UNROLL for (int i = 0; i < 4; i++) x[i] = v_curve(v_load(data + c + i * VL), kind);
            CL_UNROLL for (int i = 0; i < 4; i++) v_store(data + c + i * VL, x[i]);
        }
        for (; c < columns; c += VL)
            v_store_some(data + c, v_curve(v_load_some(data + c, columns - c), kind), columns - c);
    }
}

enum { BATCH = 24 /* vectors */ };

/* Gelu's chain is too long for the CPU to overlap with the next, so each part of it is a loop of its own. */
static void gelu_of_vectors(float *const *at, int count) {
    vf t[BATCH], powers[BATCH];
    for (int i = 0; i < count; i++) t[i] = v_gelu_t(v_load(at[i]));
    for (int i = 0; i < count; i++) powers[i] = v_gelu_exponent(v_load(at[i]), t[i]);
    for (int i = 0; i < count; i++) powers[i] = v_exp(powers[i]);
    for (int i = 0; i < count; i++) v_store(at[i], v_gelu_from(v_load(at[i]), t[i], powers[i]));
}

static void apply_gelu(float *data, int64_t rows, int64_t pitch, int64_t columns) {
    float *waiting[BATCH];
    int count = 0;
    for (; rows--; data += pitch) {
        int64_t c = 0;
        for (; c + VL <= columns; c += VL) {
            waiting[count++] = data + c;
            if (count == BATCH) gelu_of_vectors(waiting, count), count = 0;
        }
        if (c < columns) v_store_some(data + c, v_gelu(v_load_some(data + c, columns - c)), columns - c);
    }
    if (count) gelu_of_vectors(waiting, count);
}

void apply_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    if (pitch == columns) columns *= rows, rows = 1;
    if (kind == CL_SWISH) apply(CL_SWISH, data, rows, pitch, columns);
    else if (kind == CL_GELU) apply_gelu(data, rows, pitch, columns);
    else if (kind == CL_FAST_GELU) apply(CL_FAST_GELU, data, rows, pitch, columns);
}

void apply_rough_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    if (kind == CL_GELU) apply(CL_GELU, data, rows, pitch, columns);
    else apply_curve(kind, data, rows, pitch, columns);
}
