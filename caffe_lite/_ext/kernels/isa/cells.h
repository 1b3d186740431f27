/* One example's step through a recurrent cell, given the sums that go into its gates.
 * A NULL cl_cell stands for the usual one: sigmoid gates, tanh, and nothing else. */
#ifndef CL_CELLS_H
#define CL_CELLS_H

#include "recurrent.h"
#include "simd/activations.h"

static vf v_cell_function(vf x, const cl_cell_function *function) {
    vf alpha = v_set(function->alpha), beta = v_set(function->beta);
    switch (function->kind) {
    case CL_CELL_SIGMOID: return v_logistic(x);
    case CL_CELL_TANH: return v_tanh(x);
    case CL_CELL_RELU: return v_max(v_zero(), x);
    case CL_CELL_AFFINE: return v_fma(alpha, x, beta);
    case CL_CELL_LEAKY_RELU: return v_select(v_less(x, v_zero()), v_mul(alpha, x), x);
    case CL_CELL_THRESHOLDED_RELU: return v_select(v_less(alpha, x), x, v_select(v_equal(x, x), v_zero(), x));
    case CL_CELL_SCALED_TANH: return v_mul(alpha, v_tanh(v_mul(beta, x)));
    case CL_CELL_HARD_SIGMOID: return v_clip(v_fma(alpha, x, beta), 0, 1);
    case CL_CELL_ELU: return v_selu(x, v_set(1), alpha);
    case CL_CELL_SOFTSIGN: return v_softsign(x);
    default: return v_softplus(x);
    }
}

CL_INLINE vf v_clipped_function(vf sum, const cl_cell *cell, int which) {
    return v_cell_function(v_clip(sum, -cell->clip, cell->clip), &cell->functions[which]);
}

/* As much of x as a gate with this sum lets through. */
CL_INLINE vf v_through_gate(vf x, vf sum, const cl_cell *cell) {
    return cell ? v_mul(x, v_clipped_function(sum, cell, 0)) : v_gated(x, v_sub(v_zero(), sum));
}

CL_INLINE vf v_candidate(vf sum, const cl_cell *cell) { return cell ? v_clipped_function(sum, cell, 1) : v_tanh(sum); }

typedef struct {
    const float *input, *forget, *output, *candidate;
    float forget_bias;
    const float *peepholes; /* for the input, output and forget gates, `pitch` apart; or NULL */
    int64_t pitch;
} cl_lstm_gates;

CL_INLINE vf v_peeping(vf sum, vf state, cl_lstm_gates gates, int gate, int64_t at, int64_t left) {
    return gates.peepholes ? v_fma(v_load_some(gates.peepholes + gate * gates.pitch + at, left), state, sum) : sum;
}

CL_INLINE void lstm_cell(cl_lstm_gates gates, const float *state, float *new_hidden, float *new_state, int64_t width,
                         const cl_cell *cell) {
    /* Two passes: in one, the chain through both tanh is too long for iterations to overlap. */
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf before = v_load_some(state + i, left);
        vf input = v_peeping(v_load_some(gates.input + i, left), before, gates, 0, i, left);
        vf forget = v_add(v_load_some(gates.forget + i, left), v_set(gates.forget_bias));
        vf kept = cell && cell->couples_gates
                      ? v_mul(before, v_sub(v_set(1), v_clipped_function(input, cell, 0)))
                      : v_through_gate(before, v_peeping(forget, before, gates, 2, i, left), cell);
        vf added = v_through_gate(v_candidate(v_load_some(gates.candidate + i, left), cell), input, cell);
        v_store_some(new_state + i, v_add(kept, added), left);
    }
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf after = v_load_some(new_state + i, left);
        vf output = v_peeping(v_load_some(gates.output + i, left), after, gates, 1, i, left);
        vf squashed = cell ? v_cell_function(after, &cell->functions[2]) : v_tanh(after);
        v_store_some(new_hidden + i, v_through_gate(squashed, output, cell), left);
    }
}

/* The reset gate has been applied to the candidate's sums already. */
CL_INLINE void gru_cell(const float *updates, const float *candidates, const float *hidden, float *new_hidden,
                        int64_t width, const cl_cell *cell) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf update = v_through_gate(v_set(1), v_load_some(updates + i, left), cell);
        vf rest = v_mul(v_sub(v_set(1), update), v_candidate(v_load_some(candidates + i, left), cell));
        v_store_some(new_hidden + i, v_fma(update, v_load_some(hidden + i, left), rest), left);
    }
}

CL_INLINE void add_run(const float *a, const float *b, float *sum, int64_t count) {
    for (int64_t i = 0; i < count; i += VL)
        v_store_some(sum + i, v_add(v_load_some(a + i, count - i), v_load_some(b + i, count - i)), count - i);
}

#endif
