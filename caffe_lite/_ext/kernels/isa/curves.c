#include "curves.h"

#include "simd/activations.h"

CL_INLINE vf v_curve(vf x, int kind) {
    return kind == CL_SWISH ? v_swish(x) : kind == CL_GELU ? v_gelu(x) : v_fast_gelu(x);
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

void apply_curve(int kind, float *data, int64_t rows, int64_t pitch, int64_t columns) {
    if (pitch == columns) columns *= rows, rows = 1;
    if (kind == CL_SWISH) apply(CL_SWISH, data, rows, pitch, columns);
    else if (kind == CL_GELU) apply(CL_GELU, data, rows, pitch, columns);
    else if (kind == CL_FAST_GELU) apply(CL_FAST_GELU, data, rows, pitch, columns);
}
