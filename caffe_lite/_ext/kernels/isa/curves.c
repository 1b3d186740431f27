#include "curves.h"

#include "exp2.h"
#include "gelu.h"

#ifdef V_LOOKS_UP
/* |x| times the normal distribution's tail beyond it, as a polynomial about each multiple of 0.36. */
CL_INLINE vf v_rough_gelu(vf x) {
    static const float fits[5][16] = {
        {0.0011016f, 0.0008087882f, 0.0001393506f, -0.0004316219f, -0.0006108613f, -0.0004509023f,
         -0.0001878418f, -3.029102e-06f, 6.414659e-05f, 5.951097e-05f, 3.488077e-05f,
         1.551549e-05f, 5.558501e-06f, 1.649012e-06f, 4.114678e-07f, 0},
        {6.319659e-06f, 0.004016202f, 0.005957119f, 0.005273758f, 0.003052948f, 0.0008557198f,
         -0.0004175555f, -0.0007601442f, -0.0006052387f, -0.00034446f, -0.0001549802f,
         -5.734341e-05f, -1.780157e-05f, -4.691412e-06f, -1.05757e-06f, 0},
        {-0.05170363f, -0.04531822f, -0.02955622f, -0.01202764f, 0.0006742447f, 0.006343691f,
         0.006685978f, 0.004699547f, 0.002572453f, 0.001154155f, 0.0004345692f,
         0.0001391135f, 3.816403e-05f, 9.019934e-06f, 1.843392e-06f, 0},
        {0.18f, 0.08093585f, 0.005082178f, -0.03614055f, -0.04635681f, -0.03822578f,
         -0.02456032f, -0.01301121f, -0.00582308f, -0.002229503f, -0.0007356521f,
         -0.0002101662f, -5.21475e-05f, -1.126252e-05f, -2.120619e-06f, 0},
        {0, 0.1293925f, 0.169749f, 0.1512768f, 0.1079045f, 0.06467458f,
         0.03323448f, 0.01478671f, 0.005726521f, 0.001936381f, 0.000572791f,
         0.0001484007f, 3.37024e-05f, 6.712914e-06f, 1.173154e-06f, 0},
    };
    vf steps = v_min(v_set(15), v_mul(v_abs(x), v_set(1 / 0.36f))), piece = v_add(steps, v_set(0x1p23f));
    vf rest = v_sub(steps, v_sub(piece, v_set(0x1p23f))), tail = v_look_up(fits[0], piece);
    CL_UNROLL for (int i = 1; i < 5; i++) tail = v_fma(tail, rest, v_look_up(fits[i], piece));
    return v_sub(v_max(v_zero(), x), tail);
}
#else
/* The fit is to the logarithm of the normal distribution's tail. */
CL_INLINE vf v_rough_gelu(vf x) {
    static const float fit[] = {-4.9252540e-4f, 7.2297235e-3f, -5.2221037e-2f, -0.45952621f, -1.1510181f, -1.0000033f};
    vf size = v_min(v_set(10), v_abs(x));
    return v_fnma(size, v_bounded_exp2(v_polynomial(size, fit, 6)), v_max(v_zero(), x));
}
#endif

enum { ROUGH_GELU = -1 };

CL_INLINE void curve_of(vf *x, int count, int kind) {
#ifdef V_LOOKS_UP
    if (kind == CL_GELU) gelu_by_tables(x, count);
#endif
    CL_UNROLL for (int i = 0; kind != CL_GELU && i < count; i++)
        x[i] = kind == CL_SWISH ? v_swish(x[i]) : kind == ROUGH_GELU ? v_rough_gelu(x[i]) : v_fast_gelu(x[i]);
}

/* On `count` vectors, `step` floats apart. */
CL_INLINE void apply_to(int kind, float *data, int count, int64_t step, int64_t present) {
    vf x[4];
    CL_UNROLL for (int i = 0; i < count; i++) x[i] = v_load_some(data + i * step, present);
    curve_of(x, count, kind);
    CL_UNROLL for (int i = 0; i < count; i++) v_store_some(data + i * step, x[i], present);
}

/* Four vectors at a time, since each is one long chain of dependent operations: along the rows, and then down. */
CL_INLINE void apply(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    const int64_t fours = columns / (4 * VL) * (4 * VL);
    for (int64_t row = 0; fours && row < rows; row++)
        for (int64_t c = 0; c < fours; c += 4 * VL) apply_to(kind, data + row * pitch + c, 4, VL, VL);
    for (int64_t row = 0; fours < columns && row < rows; row += 4)
        for (int64_t c = fours; c < columns; c += VL) {
            if (row + 4 <= rows) apply_to(kind, data + row * pitch + c, 4, pitch, columns - c);
            else for (int64_t i = row; i < rows; i++) apply_to(kind, data + i * pitch + c, 1, 0, columns - c);
        }
}

#ifdef V_LOOKS_UP
static void apply_gelu(float *data, int64_t rows, int64_t pitch, int64_t columns) {
    apply(CL_GELU, data, rows, pitch, columns);
}
#else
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
#endif

void apply_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    if (pitch == columns) columns *= rows, rows = 1;
    if (kind == CL_SWISH) apply(CL_SWISH, data, rows, pitch, columns);
    else if (kind == CL_GELU) apply_gelu(data, rows, pitch, columns);
    else if (kind == CL_FAST_GELU) apply(CL_FAST_GELU, data, rows, pitch, columns);
}

void apply_rough_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    if (kind == CL_GELU) apply(ROUGH_GELU, data, rows, pitch, columns);
    else apply_curve(kind, data, rows, pitch, columns);
}
