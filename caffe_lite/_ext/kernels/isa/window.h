/* What the layers that keep channels apart have in common. */
#ifndef CL_WINDOW_H
#define CL_WINDOW_H

#include "layers.h"
#include "simd/simd.h"

/* Their unit is an output row, and their part this many channels. */
enum { PART_CHANNELS = 64 };

CL_INLINE cl_layout rows_layout(const cl_layer *layer, int64_t vector_operations) {
    return (cl_layout){
        .units_per_slab = 1,
        .parts = cl_ceil_div(layer->outputs, PART_CHANNELS),
        .unit_cost = 1 + layer->x.steps * cl_ceil_div(layer->outputs, VL) * vector_operations / 4,
        .cuts_rows = 1,
    };
}

CL_INLINE int64_t first_channel(const cl_work *work) { return work->first_part * PART_CHANNELS; }
CL_INLINE int64_t end_channel(const cl_layer *layer, const cl_work *work) {
    return cl_min(layer->outputs, work->end_part * PART_CHANNELS);
}

/* Keeps a loaded vector in a register: left alone, GCC loads it again for each use. */
CL_INLINE vf v_in_register(vf x) {
#if defined(__GNUC__) && (defined(CL_ISA_AVX2) || defined(__AVX512F__))
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* The taps [first, end) of one step's window that fall inside the image; tap i reads origin + i * dilation. */
typedef struct {
    int64_t origin, first, end;
} taps;

CL_INLINE taps taps_of(const cl_axis *axis, int64_t step) {
    int64_t origin = step * axis->stride - axis->before;
    int64_t first = cl_max(0, -origin), end = cl_max(0, axis->size - origin);
    if (axis->dilation > 1) first = cl_ceil_div(first, axis->dilation), end = cl_ceil_div(end, axis->dilation);
    end = cl_min(end, axis->kernel);
    return (taps){origin, cl_min(first, end), end};
}

#endif
