/* What the products with weights of 8 or 4 bits share.
 *
 * Every panel is WIDTH columns wide. It is a run of groups, each with a float scale and a byte's zero point for each
 * column, and then `segment` rows of codes; the last group may have fewer.
 */
#ifndef CL_CODED_PRODUCT_H
#define CL_CODED_PRODUCT_H

#include "curves.h"
#include "panel.h"
#include "simd/integers.h"

enum { WIDTH = PANEL_VECTORS * VL, HEADER = 5 * WIDTH, AHEAD = 2048 /* bytes */ };

CL_INLINE int64_t group_count(const cl_layer *layer) { return cl_ceil_div(layer->inputs, layer->segment); }
CL_INLINE int64_t panel_bytes(const cl_layer *layer) {
    return group_count(layer) * HEADER + layer->inputs * WIDTH / layer->word_items * 4;
}

CL_INLINE cl_layout coded_layout(const cl_layer *layer, int64_t scratch_floats, int64_t vectors_a_nanosecond) {
    int64_t parts = cl_ceil_div(layer->outputs, WIDTH);
    return (cl_layout){
        .units_per_slab = layer->x.steps,
        .parts = parts,
        .scratch_floats = scratch_floats,
        .weight_floats = parts * panel_bytes(layer) / 4,
        .unit_cost = 1 + parts * layer->inputs * PANEL_VECTORS / vectors_a_nanosecond,
    };
}

CL_INLINE vf v_load_scales(const uint8_t *group, int v) { return v_load((const float *)group + v * VL); }
CL_INLINE const uint8_t *zeros_of(const uint8_t *group, int v) { return group + 4 * WIDTH + v * VL; }

/* Aims a product at one panel's columns of the rows from `first` on, and returns the panel. */
CL_INLINE const uint8_t *aim_at_panel(cl_product *p, const cl_layer *layer, const cl_work *work, int64_t first,
                                      int64_t part) {
    p->bias = layer->bias, p->activation = &layer->activation;
    p->channel = part * WIDTH, p->columns = (int)cl_min(WIDTH, layer->outputs - p->channel);
    p->output_pitch = work->output.pitch, p->residual_pitch = work->residual.pitch;
    p->output = work->output.data + first * p->output_pitch + p->channel;
    p->residual = work->residual.data ? work->residual.data + first * p->residual_pitch + p->channel : NULL;
    return (const uint8_t *)layer->weights + part * panel_bytes(layer);
}

CL_INLINE void start_row(const cl_product *p, vf results[PANEL_VECTORS]) {
    CL_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
        results[v] = v * VL < p->columns ? v_bias(p->bias, p->channel + v * VL) : v_zero();
}

CL_INLINE void finish_row(const cl_product *p, int64_t row, const vf results[PANEL_VECTORS]) {
    for (int at = 0; at < p->columns; at += VL) {
        vf y = results[at / VL];
        if (p->residual) y = v_add(y, v_load_some(p->residual + row * p->residual_pitch + at, p->columns - at));
        v_activate(&y, 1, 1, p->activation, p->channel + at);
        v_store_some(p->output + row * p->output_pitch + at, y, p->columns - at);
    }
}

#endif
