#include "sequence.h"

#include "simd/activations.h"

CL_INLINE vf negated(const float *x, int64_t left) { return v_sub(v_zero(), v_load_some(x, left)); }

static void lstm(const float *gates, const float *cell, float *new_hidden, float *new_cell, int64_t width,
                 float forget_bias) {
    /* Two passes: in one, the chain through both tanh is too long for iterations to overlap. */
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf kept = v_gated(v_load_some(cell + i, left), v_sub(negated(gates + width + i, left), v_set(forget_bias)));
        vf added = v_gated(v_tanh(v_load_some(gates + 3 * width + i, left)), negated(gates + i, left));
        v_store_some(new_cell + i, v_add(kept, added), left);
    }
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf hidden = v_gated(v_tanh(v_load_some(new_cell + i, left)), negated(gates + 2 * width + i, left));
        v_store_some(new_hidden + i, hidden, left);
    }
}

static void gru(const float *gates, const float *hidden, float *new_hidden, int64_t width) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf update = v_gated(v_set(1), negated(gates + width + i, left));
        vf candidate = v_tanh(v_load_some(gates + 2 * width + i, left));
        vf rest = v_mul(v_sub(v_set(1), update), candidate);
        v_store_some(new_hidden + i, v_fma(update, v_load_some(hidden + i, left), rest), left);
    }
}

CL_INLINE vf sigmoid_of(vf x) { return v_gated(v_set(1), v_sub(v_zero(), x)); }

/* A gradient taken back through a sigmoid or a tanh that gave y. */
CL_INLINE vf through_sigmoid(vf gradient, vf y) { return v_mul(gradient, v_fnma(y, y, y)); }
CL_INLINE vf through_tanh(vf gradient, vf y) { return v_mul(gradient, v_fnma(y, y, v_set(1))); }

static void lstm_gradient(const float *gates, const float *cell, const float *new_cell, const float *dnew_hidden,
                          const float *dnew_cell, float *dcell, float *dgates, int64_t width, float forget_bias) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf output = sigmoid_of(v_load_some(gates + 2 * width + i, left));
        vf squashed = v_tanh(v_load_some(new_cell + i, left)), dh = v_load_some(dnew_hidden + i, left);
        v_store_some(dgates + 2 * width + i, through_sigmoid(v_mul(dh, squashed), output), left);
        v_store_some(dcell + i, v_add(v_load_some(dnew_cell + i, left), through_tanh(v_mul(dh, output), squashed)), left);
    }
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf input = sigmoid_of(v_load_some(gates + i, left)), dc = v_load_some(dcell + i, left);
        vf forget = sigmoid_of(v_add(v_load_some(gates + width + i, left), v_set(forget_bias)));
        vf candidate = v_tanh(v_load_some(gates + 3 * width + i, left));
        v_store_some(dgates + i, through_sigmoid(v_mul(dc, candidate), input), left);
        v_store_some(dgates + width + i, through_sigmoid(v_mul(dc, v_load_some(cell + i, left)), forget), left);
        v_store_some(dgates + 3 * width + i, through_tanh(v_mul(dc, input), candidate), left);
        v_store_some(dcell + i, v_mul(dc, forget), left);
    }
}

static void gru_gradient(const float *gates, const float *hidden, const float *dnew_hidden, float *dhidden,
                         float *dgates, int64_t width) {
    for (int64_t i = 0; i < width; i += VL) {
        int64_t left = width - i;
        vf update = sigmoid_of(v_load_some(gates + width + i, left)), dh = v_load_some(dnew_hidden + i, left);
        vf candidate = v_tanh(v_load_some(gates + 2 * width + i, left));
        vf change = v_sub(v_load_some(hidden + i, left), candidate);
        v_store_some(dgates + i, v_zero(), left);
        v_store_some(dgates + width + i, through_sigmoid(v_mul(dh, change), update), left);
        v_store_some(dgates + 2 * width + i, through_tanh(v_fnma(dh, update, dh), candidate), left);
        v_store_some(dhidden + i, v_mul(dh, update), left);
    }
}

/* Each lane's largest value so far, and where the vector that held it starts. */
typedef struct {
    vf value, start;
} leader;

CL_INLINE void challenge(leader *best, const float *x, int32_t start) {
    vf next = v_load(x + start);
    vmask better = v_less(best->value, next);
    best->value = v_select(better, next, best->value);
    best->start = v_select(better, v_set((float)start), best->start);
}

/* The least place in `best` that holds `largest`, negated. */
CL_INLINE vf places_of(leader best, vf largest) {
    static const float back[16] = {0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15};
    return v_select(v_equal(best.value, largest), v_sub(v_load(back), best.start), v_set(-INFINITY));
}

static int32_t first_largest(const float *x, int32_t count) {
    float largest = x[0];
    if (count < VL || largest != largest) {
        int32_t place = 0;
        for (int32_t i = 1; i < count; i++) {
            place = x[i] > largest ? i : place;
            largest = x[i] > largest ? x[i] : largest;
        }
        return place;
    }
    leader even = {v_set(largest), v_zero()}, odd = even;
    int32_t i = 0;
    for (; i + 2 * VL <= count; i += 2 * VL) challenge(&even, x, i), challenge(&odd, x, i + VL);
    if (i + VL <= count) challenge(&even, x, i);
    challenge(&odd, x, count - VL);
    vf top = v_set(v_largest(v_max(even.value, odd.value)));
    return (int32_t)-v_largest(v_max(places_of(even, top), places_of(odd, top)));
}

const cl_sequence CL_ISA_NAME(cl_sequence) = {
    .lstm = lstm, .gru = gru, .lstm_gradient = lstm_gradient, .gru_gradient = gru_gradient,
    .first_largest = first_largest};
