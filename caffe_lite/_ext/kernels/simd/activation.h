/* A layer's activation, applied in registers. */
#ifndef CL_SIMD_ACTIVATION_H
#define CL_SIMD_ACTIVATION_H

#include "activations.h"
#include "layers.h"

/* On `count` vectors of the same channels, `step` apart, with one branch for them all. */
CL_INLINE void v_activate(vf *x, int count, int step, const cl_activation *activation, int64_t channel) {
    if (activation->kind == CL_RELU) {
        CL_UNROLL for (int i = 0; i < count; i++) x[i * step] = v_max(v_zero(), x[i * step]);
    } else if (activation->kind == CL_CLAMP) {
        CL_UNROLL for (int i = 0; i < count; i++)
            x[i * step] = v_min(v_set(activation->high), v_max(v_set(activation->low), x[i * step]));
    } else if (activation->kind == CL_SLOPES) {
        CL_UNROLL for (int i = 0; i < count; i++) {
            vf value = x[i * step];
            x[i * step] = v_select(v_less(value, v_zero()), v_mul(value, v_load(activation->slopes + channel)), value);
        }
    } else if (activation->kind == CL_HARD_SWISH) {
        CL_UNROLL for (int i = 0; i < count; i++) {
            vf gate = v_fma(x[i * step], v_set(activation->rise), v_set(activation->middle));
            gate = v_min(v_set(activation->high), v_max(v_set(activation->low), gate));
            x[i * step] = v_fma(v_max(v_set(-3), x[i * step]), gate, v_set(activation->shift));
        }
    }
}

/* On `count` vectors of consecutive channels. */
CL_INLINE void v_activate_row(vf *x, int count, const cl_activation *activation, int64_t channel) {
    if (activation->kind != CL_SLOPES) v_activate(x, count, 1, activation, channel);
    else CL_UNROLL for (int i = 0; i < count; i++) v_activate(x + i, 1, 1, activation, channel + i * VL);
}

CL_INLINE vf v_bias(const float *bias, int64_t channel) { return bias ? v_load(bias + channel) : v_zero(); }

/* One pixel through a layer's scale, shift and prologue. */
CL_INLINE vf v_prologue(const cl_layer *layer, vf x, int64_t channel) {
    x = v_fma(x, v_load(layer->scale + channel), v_load(layer->shift + channel));
    v_activate(&x, 1, 1, &layer->prologue, channel);
    return x;
}

#endif
