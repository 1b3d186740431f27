/* One row with many zeros times a large matrix, as a sum of the matrix's rows.
 *
 * The weights stay [depth][columns], so a zero skips one long run. In panels it skips a few cache lines, most of which
 * the CPU fetches anyway.
 */
#include "curves.h"
#include "narrow.h"
#include "weights.h"

enum { PART_COLUMNS = 64, STREAMS = 4 };

static int64_t pitch_of(const cl_layer *layer) { return cl_round_up(layer->outputs, VL); }

static cl_layout layout(const cl_layer *layer) {
    return (cl_layout){
        .units_per_slab = 1,
        .parts = cl_ceil_div(layer->outputs, PART_COLUMNS),
        .scratch_floats = pitch_of(layer),
        .weight_floats = layer->inputs * pitch_of(layer),
        .unit_cost = 1 + layer->inputs * pitch_of(layer) / VL,
    };
}

static int pack(const cl_layer *layer, const cl_weights *weights, int64_t part, float *packed) {
    const int64_t pitch = pitch_of(layer), end = cl_min(layer->outputs, (part + 1) * PART_COLUMNS);
    vf spoilt = v_zero();
    for (int64_t k = 0; k < layer->inputs; k += VL)
        for (int64_t c = part * PART_COLUMNS; c < end; c += VL) {
            int64_t count = cl_min(VL, layer->inputs - k);
            spoilt = v_add(spoilt, read_weights(weights, c, end - c, k, count, packed + k * pitch + c, pitch));
        }
    return v_sum(spoilt) == 0;
}

/* Adds the rows of weights that start at these items, each times its factor. */
CL_INLINE void add_rows(const cl_layer *layer, const int64_t *starts, const vf *factors, int rows, float *sums,
                        int64_t first, int64_t end, int narrow) {
    const char *weights = (const char *)layer->weights;
    for (int64_t c = first; c < end; c += VL) {
        vf sum = v_load(sums + c);
        CL_UNROLL for (int i = 0; i < rows; i++)
            sum = v_fma(factors[i], v_load_weights(weights + stored_bytes(starts[i] + c, narrow), narrow, NULL), sum);
        v_store(sums + c, sum);
    }
}

CL_INLINE void add_all_rows(const cl_layer *layer, const float *row, float *sums, int64_t first, int64_t end,
                            int narrow) {
    int64_t starts[STREAMS];
    vf factors[STREAMS];
    int count = 0;
    for (int64_t k = 0; k < layer->inputs; k++) {
        starts[count] = k * pitch_of(layer), factors[count] = v_set(row[k]);
        count += row[k] != 0 || !layer->skips_zeros;
        if (count == STREAMS) add_rows(layer, starts, factors, STREAMS, sums, first, end, narrow), count = 0;
    }
    for (int i = 0; i < count; i++) add_rows(layer, starts + i, factors + i, 1, sums, first, end, narrow);
}

static void run(const cl_layer *layer, const cl_work *work) {
    const int64_t first = work->first_part * PART_COLUMNS, end = cl_min(layer->outputs, work->end_part * PART_COLUMNS);
    float *sums = work->scratch;
    for (int64_t c = first; c < end; c += VL) v_store(sums + c, v_bias(layer->bias, c));
    CL_UNROLL for (int known = CL_FLOAT32; known <= CL_FLOAT16; known++)
        if (layer->narrow == known) add_all_rows(layer, work->input.data, sums, first, end, known);
    for (int64_t c = first; c < end; c += VL) {
        vf sum = v_load(sums + c);
        if (work->residual.data) sum = v_add(sum, v_load_some(work->residual.data + c, end - c));
        v_activate(&sum, 1, 1, &layer->activation, c);
        v_store_some(work->output.data + c, sum, end - c);
    }
    apply_curve(layer->activation.kind, work->output.data + first, 1, end - first, end - first);
}

const cl_layer_kernel CL_ISA_NAME(cl_sparse_row) = {layout, run, pack};
