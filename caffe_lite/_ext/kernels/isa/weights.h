/* Reading weights to pack them, a vector of output channels at a time. */
#ifndef CL_WEIGHTS_H
#define CL_WEIGHTS_H

#include "layers.h"
#include "simd/simd.h"

/* Puts at to + i * pitch weight k + i of the `present` outputs from `first` on, and zeros in the other lanes.
 * Returns a vector that is NaN if any weight is not finite, and otherwise zero. */
CL_INLINE vf read_weights(const cl_weights *w, int64_t first, int64_t present, int64_t k, int64_t count, float *to,
                          int64_t pitch) {
    static const float ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const float *rows[VL];
    const int64_t *inputs = w->inputs + k;
    present = cl_min(present, VL);
    CL_UNROLL for (int lane = 0; lane < VL; lane++)
        rows[lane] = w->data + w->outputs[first + cl_min(lane, present - 1)];
    vf scale = v_load_some(w->scales ? w->scales + first : ones, present), spoilt = v_zero();
#define PUT(i, weights)                                  \
    {                                                    \
        vf scaled = v_mul(weights, scale);               \
        spoilt = v_add(spoilt, v_sub(scaled, scaled));   \
        v_store(to + (i) * pitch, scaled);               \
    }
    if (w->inputs_in_order) {
        for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
            vf block[VL];
            CL_UNROLL for (int lane = 0; lane < VL; lane++) block[lane] = v_load_some(rows[lane] + k + i, left);
            v_transpose(block);
            CL_UNROLL for (int lane = 0; lane < VL; lane++) if (lane < left) PUT(i + lane, block[lane])
        }
    } else if (w->outputs_in_order) {
        for (int64_t i = 0; i < count; i++) {
            cl_prefetch_l2(rows[0] + inputs[i] + 2 * 16); /* for a later panel */
            PUT(i, inputs[i] < 0 ? v_zero() : v_load_some(rows[0] + inputs[i], present))
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            int64_t at = inputs[i];
            if (at < 0) v_store(to + i * pitch, v_zero());
            else CL_UNROLL for (int lane = 0; lane < VL; lane++) to[i * pitch + lane] = rows[lane][at];
        }
        for (int64_t i = 0; i < count; i++) PUT(i, v_load(to + i * pitch))
    }
#undef PUT
    return spoilt;
}

#endif
