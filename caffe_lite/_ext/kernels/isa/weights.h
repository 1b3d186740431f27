/* Reading weights to pack them, a vector of output channels at a time. */
#ifndef CL_WEIGHTS_H
#define CL_WEIGHTS_H

#include "layers.h"
#include "simd/simd.h"

/* Puts in to[i] weight k + i of the `present` outputs from `first` on, and zeros in the other lanes. `to` has room for
 * `count` vectors rounded up to VL. Returns a vector that is NaN if any weight is not finite, and otherwise zero. */
CL_INLINE vf read_weights(const cl_weights *w, int64_t first, int64_t present, int64_t k, int64_t count, vf *to) {
    const float *rows[VL];
    present = cl_min(present, VL);
    CL_UNROLL for (int lane = 0; lane < VL; lane++) rows[lane] = w->data + w->outputs[first + cl_min(lane, present - 1)];
    if (w->inputs_in_order) {
        for (int64_t i = 0; i < count; i += VL) {
            vf block[VL];
            CL_UNROLL for (int lane = 0; lane < VL; lane++) block[lane] = v_load_some(rows[lane] + k + i, count - i);
            v_transpose(block);
            CL_UNROLL for (int lane = 0; lane < VL; lane++) to[i + lane] = block[lane];
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            int64_t at = w->inputs[k + i];
            if (at < 0) to[i] = v_zero();
            else if (w->outputs_in_order) to[i] = v_load_some(rows[0] + at, present);
            else CL_UNROLL for (int lane = 0; lane < VL; lane++) ((float *)(to + i))[lane] = rows[lane][at];
        }
    }
    static const float ones[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    vf scale = v_load_some(w->scales ? w->scales + first : ones, present), spoilt = v_zero();
    for (int64_t i = 0; i < count; i++) {
        to[i] = v_mul(to[i], scale);
        spoilt = v_add(spoilt, v_sub(to[i], to[i]));
    }
    return spoilt;
}

#endif
