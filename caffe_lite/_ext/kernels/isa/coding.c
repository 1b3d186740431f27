/* The layers between float and 8-bit images. */
#include "coding.h"

static cl_layout layout(const cl_layer *layer) { return rows_layout(layer, 6); }

CL_INLINE void quantize_run(const cl_layer *layer, const float *from, uint8_t *to, int64_t first, int64_t end,
                            cl_rounding_to_bytes rounding, int by_channel) {
    vf step = v_set(layer->output.scale);
    int64_t c = first;
    for (; !by_channel && c + 4 * VL <= end; c += 4 * VL) {
        vf x[4];
        CL_UNROLL for (int i = 0; i < 4; i++) x[i] = v_div(v_load(from + c + i * VL), step);
        vi_store(to + c, vi_bytes(x, rounding));
    }
    for (; c < end; c += 4 * VL) {
        vf x[4];
        CL_UNROLL for (int i = 0; i < 4; i++) {
            int64_t at = c + i * VL < end ? c + i * VL : c;
            x[i] = v_load_some(from + at, end - at);
            x[i] = by_channel ? v_fused(x[i], v_load(layer->scale + at), v_load(layer->shift + at)) : v_div(x[i], step);
        }
        vi_store_some(to + c, vi_bytes(x, rounding), end - c);
    }
}

static void quantize(const cl_layer *given, const cl_work *work) {
    const cl_layer layer = *given; /* the stores cannot change a copy, so its fields stay in registers */
    cl_rounding_to_bytes rounding = rounding_of(&layer.output, &layer.activation);
    int flat = is_flat(&layer, work);
    int64_t first = first_channel(work), end = flat ? layer.x.steps * layer.outputs : end_channel(&layer, work);
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < (flat ? 1 : layer.x.steps); x++) {
            const float *from = cl_row(&work->input, row) + x * work->input.pitch;
            uint8_t *to = byte_row(&work->output, row) + x * work->output.pitch;
            if (layer.scale) quantize_run(&layer, from, to, first, end, rounding, 1);
            else quantize_run(&layer, from, to, first, end, rounding, 0);
        }
}

static void dequantize(const cl_layer *layer, const cl_work *work) {
    int flat = is_flat(layer, work), flip = flip_of(&layer->input), zero = layer->input.zero;
    int64_t end = flat ? layer->x.steps * layer->outputs : end_channel(layer, work);
    vf step = v_set(layer->input.scale);
    for (int64_t row = work->begin; row < work->end; row++)
        for (int64_t x = 0; x < (flat ? 1 : layer->x.steps); x++) {
            const uint8_t *from = byte_row(&work->input, row) + x * work->input.pitch;
            float *to = cl_row(&work->output, row) + x * work->output.pitch;
            int64_t c = first_channel(work);
            for (; c + VL <= end; c += VL) v_store(to + c, v_mul(v_load_centred(from + c, VL, flip, zero), step));
            if (c < end) v_store_n(to + c, v_mul(v_load_centred(from + c, end - c, flip, zero), step), (int)(end - c));
        }
}

void CL_ISA_NAME(cl_find_range)(const float *items, int64_t count, float range[2]) {
    vf low[4], high[4];
    int64_t at = 0;
    CL_UNROLL for (int i = 0; i < 4; i++) low[i] = high[i] = v_zero();
    for (; at + 4 * VL <= count; at += 4 * VL)
        CL_UNROLL for (int i = 0; i < 4; i++) {
            vf x = v_load(items + at + i * VL);
            low[i] = v_min(low[i], x), high[i] = v_max_nan(high[i], x);
        }
    for (; at < count; at += VL) {
        vf x = v_load_some(items + at, count - at);
        low[0] = v_min(low[0], x), high[0] = v_max_nan(high[0], x);
    }
    CL_UNROLL for (int i = 1; i < 4; i++) low[0] = v_min(low[0], low[i]), high[0] = v_max_nan(high[0], high[i]);
    range[0] = -v_largest(v_sub(v_zero(), low[0]));
    range[1] = isnan(v_sum(high[0])) ? NAN : v_largest(high[0]);
}

const cl_layer_kernel CL_ISA_NAME(cl_quantize_layer) = {layout, quantize, NULL};
const cl_layer_kernel CL_ISA_NAME(cl_dequantize_layer) = {layout, dequantize, NULL};
