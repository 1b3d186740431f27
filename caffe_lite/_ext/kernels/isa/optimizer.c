#include "optimizer.h"

#include <math.h>
#include <string.h>

#include "half.h"
#include "row_sums.h"
#include "simd/simd.h"

typedef const cl_rule_settings *settings;

enum { INPUTS = CL_RULE_INPUTS, OUTPUTS = CL_RULE_OPERANDS - CL_RULE_INPUTS };
enum { AHEAD = 32 }; /* how many short rows ahead to prefetch */

/* One piece of each operand, and the inputs of a later piece, to prefetch. */
typedef struct {
    const void *in[INPUTS], *next[INPUTS];
    void *out[OUTPUTS];
} piece;

/* One vector of each operand. */
typedef struct {
    vf in[INPUTS], out[OUTPUTS], squares;
} lanes;

CL_INLINE char *operand(const cl_update *update, int k, int64_t at) {
    return update->data[k] + at * update->by_piece[k] + (update->rows ? update->rows[at] : 0) * update->by_row[k];
}

CL_INLINE piece piece_at(const cl_update *update, int64_t now, int64_t later) {
    piece at;
    CL_UNROLL for (int k = 0; k < INPUTS; k++) at.in[k] = operand(update, k, now);
    CL_UNROLL for (int k = 0; k < INPUTS; k++) at.next[k] = operand(update, k, later);
    CL_UNROLL for (int k = 0; k < OUTPUTS; k++)
        at.out[k] = update->data[INPUTS + k] ? operand(update, INPUTS + k, now) : NULL;
    return at;
}

CL_INLINE void prefetch_line(const piece *at, int inputs, int64_t i) {
    CL_UNROLL for (int k = 0; k < inputs; k++) cl_prefetch((const float *)at->next[k] + i);
}

CL_INLINE int64_t rows_ahead(int64_t width) { return width <= 64 ? AHEAD : 1 + AHEAD * 64 / width; }

/* Defines the rule `name`, which applies `name##_on` to each piece. */
#define DEFINE_RULE(name)                                                                                \
    static void name(const cl_update *given, const int64_t *pieces, int64_t count, int64_t width) {      \
        const cl_update update = *given; /* a copy, which no store can alias */                          \
        int64_t ahead = rows_ahead(width);                                                               \
        for (int64_t i = 0; i < count; i++) {                                                            \
            int64_t now = pieces[i];                                                                     \
            piece at = piece_at(&update, now, pieces[cl_min(i + ahead, count - 1)]);                     \
            float squares = name##_on(&at, width, &update.settings);                                     \
            if (update.squares) update.squares[now] = squares;                                           \
        }                                                                                                \
    }

CL_INLINE int has_outputs(const piece *at, int first, int end) {
    int found = 0;
    CL_UNROLL for (int k = first; k < end; k++) found |= at->out[k] != NULL;
    return found;
}

/* Defines `name##_on`, which applies `name##_of` to each vector. The outputs after `required` are optional; without
 * them, whole cache lines go through a loop that has no tests. */
#define DEFINE_LOOP(name, inputs, required, outputs)                                                           \
    CL_INLINE void name##_at(lanes *x, const piece *at, int64_t i, int left, int stored, settings s) {         \
        CL_UNROLL for (int k = 0; k < inputs; k++) x->in[k] = v_load_some((const float *)at->in[k] + i, left); \
        name##_of(x, s);                                                                                       \
        CL_UNROLL for (int k = 0; k < stored; k++)                                                             \
            if (k < required || at->out[k]) v_store_some((float *)at->out[k] + i, x->out[k], left);            \
    }                                                                                                          \
    CL_INLINE float name##_on(const piece *at, int64_t count, settings s) {                                    \
        lanes x;                                                                                               \
        x.squares = v_zero();                                                                                  \
        int64_t i = 0;                                                                                         \
        if (!has_outputs(at, required, outputs))                                                               \
            for (; i + CL_LINE <= count; i += CL_LINE) {                                                             \
                prefetch_line(at, inputs, i);                                                                  \
                CL_UNROLL for (int k = 0; k < CL_LINE; k += VL) name##_at(&x, at, i + k, VL, required, s);        \
            }                                                                                                  \
        for (; i < count; i += VL) {                                                                           \
            if (i % CL_LINE == 0) prefetch_line(at, inputs, i);                                                   \
            if (i + VL <= count) name##_at(&x, at, i, VL, outputs, s);                                         \
            else name##_at(&x, at, i, (int)(count - i) & (VL - 1), outputs, s);                                \
        }                                                                                                      \
        return v_sum(x.squares);                                                                               \
    }

CL_INLINE vf scaled(float factor, vf x) { return v_mul(v_set(factor), x); }
CL_INLINE vf blend(float kept, vf old, vf next) { return v_fma(v_set(kept), old, scaled(1 - kept, next)); }
CL_INLINE vf root_then_epsilon(vf x, settings s) { return v_add(v_sqrt(x), v_set(s->epsilon)); }
CL_INLINE vf epsilon_then_root(vf x, settings s) { return v_sqrt(v_add(x, v_set(s->epsilon))); }
/* x moved `by` towards zero, but not past it. */
CL_INLINE vf shrunk(vf x, float by) { return v_sub(x, v_min(v_set(by), v_max(v_set(-by), x))); }

/* The sum of the squares of weight * x + factor * y, or of x where y is NULL. */
CL_INLINE float squares_of(float weight, const float *x, float factor, const float *y, int64_t count) {
    vf sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()};
    int64_t i = 0;
    for (; i + 4 * VL <= count; i += 4 * VL)
        CL_UNROLL for (int k = 0; k < 4; k++) {
            vf item = v_load(x + i + k * VL);
            if (y) item = v_fma(v_set(factor), v_load(y + i + k * VL), scaled(weight, item));
            sums[k] = v_fma(item, item, sums[k]);
        }
    for (; i < count; i += VL) {
        vf item = v_load_some(x + i, count - i);
        if (y) item = v_fma(v_set(factor), v_load_some(y + i, count - i), scaled(weight, item));
        sums[0] = v_fma(item, item, sums[0]);
    }
    return v_sum(v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3])));
}

static float sum_of_squares(const float *x, int64_t count) { return squares_of(1, x, 0, NULL, count); }

static float dot(const float *x, const float *y, int64_t count) {
    vf sums[2] = {v_zero(), v_zero()};
    int64_t i = 0;
    for (; i + 2 * VL <= count; i += 2 * VL)
        CL_UNROLL for (int k = 0; k < 2; k++) sums[k] = v_fma(v_load(x + i + k * VL), v_load(y + i + k * VL), sums[k]);
    for (; i < count; i += VL) sums[0] = v_fma(v_load_some(x + i, count - i), v_load_some(y + i, count - i), sums[0]);
    return v_sum(v_add(sums[0], sums[1]));
}

/* Rules for each item on its own. */

/* param, moment, grad -> param, moment, effective rate?, update? */
CL_INLINE void adagrad_of(lanes *x, settings s) {
    vf grad = v_fma(v_set(s->weight_decay), x->in[0], x->in[2]);
    x->out[1] = v_fma(grad, grad, scaled(s->decay, x->in[1]));
    x->out[2] = v_div(v_set(s->rate), root_then_epsilon(x->out[1], s));
    x->out[3] = v_mul(x->out[2], grad);
    x->out[0] = v_add(x->in[0], x->out[3]);
}
DEFINE_LOOP(adagrad, 3, 2, 4)

/* param, moment, moment of the steps, grad -> the first three */
CL_INLINE void adadelta_of(lanes *x, settings s) {
    x->out[1] = blend(s->decay, x->in[1], v_mul(x->in[3], x->in[3]));
    vf step = v_mul(v_div(epsilon_then_root(x->in[2], s), epsilon_then_root(x->out[1], s)), x->in[3]);
    x->out[2] = blend(s->decay, x->in[2], v_mul(step, step));
    x->out[0] = v_fma(v_set(s->rate), step, x->in[0]);
}
DEFINE_LOOP(adadelta, 4, 3, 3)

/* param, first moment, second moment, grad -> the first three, step? */
CL_INLINE void adam_step(lanes *x, settings s, int adaptive) {
    x->out[1] = blend(s->momentum, x->in[1], x->in[3]);
    x->out[2] = blend(s->decay, x->in[2], v_mul(x->in[3], x->in[3]));
    x->out[3] = scaled(s->correction, x->out[1]);
    if (adaptive) x->out[3] = v_div(x->out[3], root_then_epsilon(x->out[2], s));
    x->out[0] = v_fma(v_set(s->rate), x->out[3], x->in[0]);
}
CL_INLINE void adam_of(lanes *x, settings s) { adam_step(x, s, 1); }
DEFINE_LOOP(adam, 4, 3, 4)
CL_INLINE void adam_unadapted_of(lanes *x, settings s) { adam_step(x, s, 0); }
DEFINE_LOOP(adam_unadapted, 4, 3, 4)

/* param, first moment, second moment, grad -> the first three */
CL_INLINE void decay_adagrad_of(lanes *x, settings s) {
    x->out[1] = blend(s->momentum, x->in[1], x->in[3]);
    x->out[2] = v_fma(x->in[3], x->in[3], x->in[2]);
    vf step = v_div(scaled(s->correction, x->out[1]), root_then_epsilon(x->out[2], s));
    x->out[0] = v_fma(v_set(s->rate), v_fma(v_set(s->weight_decay), x->in[0], step), x->in[0]);
}
DEFINE_LOOP(decay_adagrad, 4, 3, 3)

/* grad, moment -> step, moment; `correction` is the share of the moment's change that the step looks ahead by. */
CL_INLINE void momentum_of(lanes *x, settings s) {
    x->out[1] = v_fma(v_set(s->rate), x->in[0], scaled(s->momentum, x->in[1]));
    x->out[0] = x->out[1];
    if (s->correction != 0) x->out[0] = v_fma(v_set(s->correction), v_sub(x->out[1], x->in[1]), x->out[1]);
}
DEFINE_LOOP(momentum, 2, 2, 2)

/* grad, moment, param -> step, moment, param */
CL_INLINE void momentum_update_of(lanes *x, settings s) {
    momentum_of(x, s);
    x->out[2] = v_sub(x->in[2], x->out[0]);
}
DEFINE_LOOP(momentum_update, 3, 3, 3)

CL_INLINE void decayed_momentum_of(lanes *x, settings s) {
    x->in[0] = v_fma(v_set(s->weight_decay), x->in[2], x->in[0]);
    momentum_update_of(x, s);
}
DEFINE_LOOP(decayed_momentum, 3, 3, 3)

/* The same in float16. */
CL_INLINE float decayed_momentum_half_on(const piece *at, int64_t count, settings s) {
    for (int64_t i = 0; i < count; i += VL) {
        const size_t bytes = (size_t)cl_min(VL, count - i) * sizeof(uint16_t);
        uint16_t items[VL] = {0};
        lanes x;
        for (int k = 0; k < 3; k++) {
            memcpy(items, (const uint16_t *)at->in[k] + i, bytes);
            x.in[k] = v_load_half(items);
        }
        decayed_momentum_of(&x, s);
        for (int k = 0; k < 3; k++) {
            v_store_half(items, x.out[k]);
            memcpy((uint16_t *)at->out[k] + i, items, bytes);
        }
    }
    return 0;
}

/* grad, mean square, moment -> step, mean square, moment */
CL_INLINE void rms_prop_of(lanes *x, settings s) {
    x->out[1] = blend(s->decay, x->in[1], v_mul(x->in[0], x->in[0]));
    vf step = v_div(scaled(s->rate, x->in[0]), epsilon_then_root(x->out[1], s));
    x->out[0] = x->out[2] = v_fma(v_set(s->momentum), x->in[2], step);
}
DEFINE_LOOP(rms_prop, 3, 3, 3)

/* param, grad -> param, update? */
CL_INLINE void descend_of(lanes *x, settings s) {
    x->squares = v_fma(x->in[1], x->in[1], x->squares);
    x->out[1] = scaled(s->rate, x->in[1]);
    x->out[0] = v_add(x->in[0], x->out[1]);
}
DEFINE_LOOP(descend, 2, 1, 2)

/* param -> param */
CL_INLINE void scale_of(lanes *x, settings s) { x->out[0] = scaled(s->correction, x->in[0]); }
DEFINE_LOOP(scale, 1, 1, 1)
CL_INLINE void shrink_of(lanes *x, settings s) { x->out[0] = shrunk(x->in[0], s->lambda1); }
DEFINE_LOOP(shrink, 1, 1, 1)
CL_INLINE void clip_of(lanes *x, settings s) { x->out[0] = v_min(v_set(s->high), v_max(v_set(s->low), x->in[0])); }
DEFINE_LOOP(clip, 1, 1, 1)

/* param, n, z, grad -> the first three */
CL_INLINE void ftrl_apart_of(lanes *x, settings s) {
    float inverse_rate = 1 / s->rate;
    x->out[1] = v_fma(x->in[3], x->in[3], x->in[1]);
    vf root = v_sqrt(x->out[1]), sigma = scaled(inverse_rate, v_sub(root, v_sqrt(x->in[1])));
    x->out[2] = v_fnma(sigma, x->in[0], v_add(x->in[2], x->in[3]));
    vf excess = shrunk(v_sub(v_zero(), x->out[2]), s->lambda1);
    vf param = v_div(excess, v_fma(v_add(root, v_set(s->beta)), v_set(inverse_rate), v_set(s->lambda2)));
    x->out[0] = v_select(v_equal(excess, v_zero()), v_zero(), param);
}
DEFINE_LOOP(ftrl_apart, 4, 3, 3)

/* param, pairs of n and z, grad -> the first two */
CL_INLINE float ftrl_on(const piece *at, int64_t count, settings s) {
    enum { RUN = 256 };
    float n[RUN], z[RUN];
    for (int64_t first = 0; first < count; first += RUN) {
        int64_t size = cl_min(RUN, count - first);
        const float *pairs = (const float *)at->in[1] + 2 * first;
        float *new_pairs = (float *)at->out[1] + 2 * first;
        const float *next_pairs = (const float *)at->next[1] + 2 * first;
        piece apart = {
            {(const float *)at->in[0] + first, n, z, (const float *)at->in[2] + first},
            {(const float *)at->next[0] + first, next_pairs, next_pairs + size, (const float *)at->next[2] + first},
            {(float *)at->out[0] + first, n, z}};
        for (int64_t i = 0; i < size; i++) n[i] = pairs[2 * i], z[i] = pairs[2 * i + 1];
        ftrl_apart_on(&apart, size, s);
        for (int64_t i = 0; i < size; i++) new_pairs[2 * i] = n[i], new_pairs[2 * i + 1] = z[i];
    }
    return 0;
}

/* Rules for whole rows. */

CL_INLINE void decayed_descent_of(lanes *x, settings s) {
    vf grad = v_fma(v_set(s->weight_decay), x->in[0], scaled(s->correction, x->in[1]));
    x->out[0] = v_fma(v_set(s->rate), grad, x->in[0]);
}
DEFINE_LOOP(decayed_descent, 2, 1, 1)

CL_INLINE void averaged_descent_of(lanes *x, settings s) {
    x->out[1] = blend(s->momentum, x->in[1], x->in[2]);
    x->out[2] = scaled(s->correction, x->out[1]);
    x->out[0] = v_fma(v_set(s->rate), x->out[2], x->in[0]);
}
DEFINE_LOOP(averaged_descent, 3, 2, 3)

/* param, first moment, the row's second moment, grad -> the first three, step? */
CL_INLINE float row_adam_on(const piece *at, int64_t count, settings given) {
    cl_rule_settings s = *given;
    float mean_square = sum_of_squares(at->in[3], count) / (float)count;
    float moment = *(float *)at->out[2] = s.decay * *(const float *)at->in[2] + (1 - s.decay) * mean_square;
    s.correction /= sqrtf(moment) + s.epsilon;
    cl_prefetch(at->next[2]);
    piece rest = {{at->in[0], at->in[1], at->in[3]},
                  {at->next[0], at->next[1], at->next[3]},
                  {at->out[0], at->out[1], at->out[3]}};
    return averaged_descent_on(&rest, count, &s);
}

/* What gives a row the norm `high`, unless its norm is at most `low`. */
static double norm_factor(double squares, settings s) {
    double norm = sqrt(squares);
    return (float)norm <= s->low ? 1 : s->high / (norm + 1e-12);
}

/* param -> param */
CL_INLINE float normalize_on(const piece *at, int64_t count, settings s) {
    const float *x = at->in[0];
    double squares = sum_of_squares(x, count);
    if (squares < INFINITY)
        return scale_on(at, count, &(cl_rule_settings){.correction = (float)norm_factor(squares, s)});
    squares = 0;
    for (int64_t i = 0; i < count; i++) squares += (double)x[i] * x[i];
    double factor = norm_factor(squares, s);
    for (int64_t i = 0; i < count; i++) ((float *)at->out[0])[i] = (float)(factor * x[i]);
    return 0;
}

/* The same in float16. */
CL_INLINE float normalize_half_on(const piece *at, int64_t count, settings s) {
    const uint16_t *x = at->in[0];
    uint16_t *y = at->out[0];
    int64_t whole = count / VL * VL;
    vf sums = v_zero();
    for (int64_t i = 0; i < whole; i += VL) sums = v_fma(v_load_half(x + i), v_load_half(x + i), sums);
    float squares = v_sum(sums);
    for (int64_t i = whole; i < count; i++) squares += cl_half_to_float(x[i]) * cl_half_to_float(x[i]);
    float factor = (float)norm_factor(squares, s);
    for (int64_t i = 0; i < whole; i += VL) v_store_half(y + i, scaled(factor, v_load_half(x + i)));
    for (int64_t i = whole; i < count; i++) y[i] = cl_float_to_half(factor * cl_half_to_float(x[i]));
    return 0;
}

/* scale and descend in float64. */
CL_INLINE float scale_double_on(const piece *at, int64_t count, settings s) {
    for (int64_t i = 0; i < count; i++) ((double *)at->out[0])[i] = s->correction * ((const double *)at->in[0])[i];
    return 0;
}
CL_INLINE float descend_double_on(const piece *at, int64_t count, settings s) {
    const double *param = at->in[0], *grad = at->in[1];
    for (int64_t i = 0; i < count; i++) ((double *)at->out[0])[i] = param[i] + s->rate * grad[i];
    return 0;
}

#define RULES(X)                                                                                              \
    X(adagrad) X(adadelta) X(adam) X(adam_unadapted) X(decay_adagrad) X(momentum) X(momentum_update) X(rms_prop) \
    X(descend) X(scale) X(shrink) X(clip) X(ftrl) X(row_adam) X(normalize) X(normalize_half) \
    X(scale_double) X(descend_double) X(averaged_descent) X(decayed_momentum) X(decayed_momentum_half)
RULES(DEFINE_RULE)

/* The two hottest sparse rules find their own operands: a short row costs little more than finding all that a rule may
 * have. Their gradients are multiplied by any `factors`. */

CL_INLINE const float *gradient_row(const cl_update *update, int64_t piece, int64_t width) {
    return (const float *)update->data[2] + (update->sources ? update->sources[piece] : piece) * width;
}

CL_INLINE float factor_of(const cl_update *update, int64_t piece) {
    return update->factors ? update->factors[piece] : 1;
}

CL_INLINE void weighted_adagrad_of(lanes *x, settings s) {
    x->in[2] = scaled(s->correction, x->in[2]);
    adagrad_of(x, s);
}
DEFINE_LOOP(weighted_adagrad, 3, 2, 2)

/* As adagrad, on rows of two tables. */
static void sparse_adagrad(const cl_update *given, const int64_t *pieces, int64_t count, int64_t width) {
    const cl_update update = *given;
    cl_rule_settings own = update.settings;
    const int64_t *rows = update.rows, ahead = rows_ahead(width);
    float *param = (float *)update.data[0], *moment = (float *)update.data[1];
    for (int64_t i = 0; i < count; i++) {
        int64_t later = pieces[cl_min(i + ahead, count - 1)], row = rows[pieces[i]] * width, next = rows[later] * width;
        piece at = {{param + row, moment + row, gradient_row(&update, pieces[i], width)},
                    {param + next, moment + next, gradient_row(&update, later, width)},
                    {param + row, moment + row}};
        own.correction = factor_of(&update, pieces[i]);
        weighted_adagrad_on(&at, width, &own);
    }
}

/* With weight decay a row's step depends on the row, so each waits for the one before. */
static void decayed_row_adagrad(const cl_update *given, const int64_t *pieces, int64_t count, int64_t width) {
    const cl_update update = *given;
    const cl_rule_settings own = update.settings;
    const int64_t *rows = update.rows, ahead = rows_ahead(width);
    float *table = (float *)update.data[0], *moment = (float *)update.data[1];
    const double *seen = (const double *)update.data[3];
    for (int64_t i = 0; i < count; i++) {
        int64_t later = pieces[cl_min(i + ahead, count - 1)], row = rows[pieces[i]];
        const float *grad = gradient_row(&update, pieces[i], width);
        float *param = table + row * width, decay = own.weight_decay, factor = factor_of(&update, pieces[i]);
        if (seen && seen[row] > 0) decay *= (float)(own.decay / seen[row]);
        moment[row] += squares_of(factor, grad, decay, param, width) / (float)width;
        cl_prefetch(moment + rows[later]);
        cl_rule_settings step = {
            .rate = own.rate / (sqrtf(moment[row]) + own.epsilon), .weight_decay = decay, .correction = factor};
        piece at = {{param, grad}, {table + rows[later] * width, gradient_row(&update, later, width)}, {param}};
        decayed_descent_on(&at, width, &step);
    }
}

/* The rates of up to VL pieces at once, a piece to a lane. It advances their rows' moments, in order. */
CL_INLINE vf row_rates(const cl_update *update, const int64_t *pieces, int64_t count, int64_t width) {
    vf sums[VL];
    float factors[VL], totals[VL], *moment = (float *)update->data[1];
    CL_UNROLL for (int k = 0; k < VL; k++) {
        const int64_t now = pieces[cl_min(k, count - 1)];
        const float *grad = gradient_row(update, now, width);
        factors[k] = factor_of(update, now);
        vf sum = v_zero();
        for (int64_t i = 0; i < width; i += VL) {
            vf item = v_load_some(grad + i, width - i);
            sum = v_fma(item, item, sum);
        }
        sums[k] = sum;
    }
    vf factor = update->factors ? v_load(factors) : v_set(1);
    v_store(totals, v_div(v_mul(v_mul(v_sums(sums), factor), factor), v_set((float)width)));
    for (int64_t k = 0; k < count; k++) totals[k] = moment[update->rows[pieces[k]]] += totals[k];
    return v_div(scaled(update->settings.rate, factor), root_then_epsilon(v_load(totals), &update->settings));
}

CL_INLINE void plain_descent_of(lanes *x, settings s) { x->out[0] = v_fma(v_set(s->rate), x->in[1], x->in[0]); }
DEFINE_LOOP(plain_descent, 2, 1, 1)

CL_INLINE void plain_row_adagrad(const cl_update *given, const int64_t *pieces, int64_t count, int64_t width) {
    const cl_update update = *given;
    const int64_t *rows = update.rows, ahead = cl_max(VL, rows_ahead(width));
    float *table = (float *)update.data[0], rates[VL];
    for (int64_t first = 0; first < count; first += VL) {
        const int64_t end = cl_min(first + VL, count);
        if (end - first == VL) v_store(rates, row_rates(&update, pieces + first, VL, width));
        else v_store(rates, row_rates(&update, pieces + first, end - first, width));
        for (int64_t i = first; i < end; i++) {
            int64_t later = pieces[cl_min(i + ahead, count - 1)];
            float *param = table + rows[pieces[i]] * width;
            cl_prefetch((const float *)update.data[1] + rows[later]);
            piece at = {{param, gradient_row(&update, pieces[i], width)},
                        {table + rows[later] * width, gradient_row(&update, later, width)},
                        {param}};
            plain_descent_on(&at, width, &(cl_rule_settings){.rate = rates[i - first]});
        }
    }
}

/* A copy of the loop is compiled for a gradient with a row for each piece, and no factors. */
CL_INLINE void usual_row_adagrad(const cl_update *update, const int64_t *pieces, int64_t count, int64_t width) {
    cl_update own = *update;
    own.sources = NULL, own.factors = NULL;
    if (update->sources || update->factors) plain_row_adagrad(update, pieces, count, width);
    else plain_row_adagrad(&own, pieces, count, width);
}

/* param, the row's moment, grad, the row's float64 count or NULL -> the first two; `decay` is the count's half-life.
 * The usual widths get loops without counters. */
static void row_adagrad(const cl_update *update, const int64_t *pieces, int64_t count, int64_t width) {
    if (update->settings.weight_decay != 0) decayed_row_adagrad(update, pieces, count, width);
    else if (width == 32) usual_row_adagrad(update, pieces, count, 32);
    else if (width == 64) usual_row_adagrad(update, pieces, count, 64);
    else plain_row_adagrad(update, pieces, count, width);
}

/* param, first moment, second moment, grad -> the first three. `correction` is what the first moment kept over the
 * missed steps, `beta` the same for the second, and `lambda1` the sum of the shares of it that those steps took. */
CL_INLINE void catch_up_of(lanes *x, settings s) {
    x->out[1] = v_fma(v_set(s->correction), x->in[1], scaled(1 - s->momentum, x->in[3]));
    x->out[2] = v_fma(v_set(s->beta), x->in[2], scaled(1 - s->decay, v_mul(x->in[3], x->in[3])));
    vf step = v_div(v_fma(v_set(s->lambda1), x->in[1], x->out[1]), root_then_epsilon(x->out[2], s));
    x->out[0] = v_fma(v_set(s->rate), step, x->in[0]);
}
DEFINE_LOOP(catch_up, 4, 3, 3)

/* Adam on rows whose last update was `factors` iterations ago. */
static void smart_decay_adam(const cl_update *given, const int64_t *pieces, int64_t count, int64_t width) {
    const cl_update update = *given;
    cl_rule_settings own = update.settings;
    float gap = -1;
    for (int64_t i = 0, ahead = rows_ahead(width); i < count; i++) {
        if (gap != update.factors[pieces[i]]) {
            gap = update.factors[pieces[i]];
            own.correction = powf(own.momentum, gap), own.beta = powf(own.decay, gap);
            own.lambda1 = own.momentum == 1 ? gap - 1 : (own.momentum - own.correction) / (1 - own.momentum);
            if (gap == 0) own.lambda1 = 0;
        }
        piece at = piece_at(&update, pieces[i], pieces[cl_min(i + ahead, count - 1)]);
        catch_up_on(&at, width, &own);
    }
}

static cl_rule find_rule(const char *wanted) {
#define MATCH(name) if (!strcmp(wanted, #name)) return name;
    RULES(MATCH)
    MATCH(sparse_adagrad)
    MATCH(row_adagrad)
    MATCH(smart_decay_adam)
    return NULL;
}

/* The compiler vectorizes these two. */

static int copy_rows(const void *indices, int index_bytes, int64_t count, int64_t limit, int64_t *rows) {
    int64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = index_bytes == 8 ? ((const int64_t *)indices)[i] : ((const int32_t *)indices)[i];
        rows[i] = row;
        signs |= row | (int64_t)((uint64_t)limit - 1 - (uint64_t)row);
    }
    return signs >= 0;
}

static void count_up(int64_t first, int64_t count, int64_t *pieces) {
    for (int64_t i = 0; i < count; i++) pieces[i] = first + i;
}

const cl_optimizer CL_ISA_NAME(cl_optimizer) = {
    .find_rule = find_rule, .sum_of_squares = sum_of_squares, .dot = dot, .copy_rows = copy_rows, .count_up = count_up};
