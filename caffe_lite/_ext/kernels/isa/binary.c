#include "binary.h"

#include <string.h>

#include "simd/activations.h"

/* ln(1 + e^x) - x * target, without overflow. */
CL_INLINE vf logistic_loss(vf x, vf target) {
    vf slope = v_sub(v_select(v_less(x, v_zero()), v_zero(), v_set(1)), target);
    return v_fma(x, slope, v_softplus(v_sub(v_zero(), v_abs(x))));
}

/* Each is a name and an expression in the vectors a and b. */
#define FUNCTIONS(X)        \
    X(add, v_add(a, b))     \
    X(sub, v_sub(a, b))     \
    X(mul, v_mul(a, b))     \
    X(div, v_div(a, b))     \
    X(max, v_max_nan(a, b)) \
    X(gated, v_select(v_equal(a, v_zero()), v_zero(), v_mul(a, b))) /* 0 for a zero a, whatever b is */ \
    X(matches, v_select(v_equal(a, b), v_set(1), v_zero())) \
    X(logistic, logistic_loss(a, b)) \
    X(logistic_log_d, v_mul(v_fma(b, v_set(2), v_set(-1)), v_softplus(v_sub(v_zero(), a)))) \
    X(logistic_unjoined, v_fnma(a, b, v_mul(v_sub(v_set(1), b), v_softplus(a)))) \
    X(min, v_select(v_equal(a, a), v_min(a, b), a))

CL_INLINE void apply(const cl_operands *operands, vf (*function)(vf, vf), int a_step, int b_step) {
    const cl_operands o = *operands;
    int64_t whole = o.columns / VL * VL;
    int tail = (int)(o.columns - whole);
    for (int64_t row = 0; row < o.rows; row++) {
        const float *a = (const float *)o.a + row * o.a_stride, *b = (const float *)o.b + row * o.b_stride;
        float *y = (float *)o.y + row * o.columns;
        vf a0 = v_set(*a), b0 = v_set(*b);
        for (int64_t j = 0; j < whole; j += VL)
            v_store(y + j, function(a_step ? v_load(a + j) : a0, b_step ? v_load(b + j) : b0));
        if (tail) {
            vf last = function(a_step ? v_load_n(a + whole, tail) : a0, b_step ? v_load_n(b + whole, tail) : b0);
            v_store_n(y + whole, last, tail);
        }
    }
}

enum { BATCH = 128 };

/* An operand's `rows` rows from `first` on, side by side. `copy` has room for BATCH vectors. */
static const float *packed(const float *x, int64_t stride, int64_t step, int64_t first, int64_t rows, int columns,
                           float *copy) {
    x += first * stride;
    if (step && stride == columns) return x;
    if (stride == 0 && first > 0) return copy; /* as the batch before left it */
    for (int64_t row = 0; row < rows; row++, x += stride)
        v_store(copy + row * columns, step ? v_load_n(x, columns) : v_set(*x));
    return copy;
}

/* Rows that are shorter than a vector go through `function` in batches, each as one long row. */
static void apply_to_short_rows(const cl_operands *o, cl_binary_function function) {
    float a[BATCH * VL], b[BATCH * VL];
    for (int64_t first = 0; first < o->rows; first += BATCH) {
        int64_t rows = cl_min(BATCH, o->rows - first);
        cl_operands flat = {
            .a = packed(o->a, o->a_stride, o->a_step, first, rows, (int)o->columns, a),
            .b = packed(o->b, o->b_stride, o->b_step, first, rows, (int)o->columns, b),
            .y = (float *)o->y + first * o->columns,
            .rows = 1, .columns = rows * o->columns, .a_step = 1, .b_step = 1};
        function(&flat);
    }
}

#define DEFINE(name, expression)                                                     \
    static inline vf name##_of(vf a, vf b) { return expression; }                    \
    static void binary_##name(const cl_operands *o) {                                \
        if (o->columns < VL && o->rows >= 16) apply_to_short_rows(o, binary_##name); \
        else if (!o->a_step) apply(o, name##_of, 0, 1);                              \
        else if (!o->b_step) apply(o, name##_of, 1, 0);                              \
        else apply(o, name##_of, 1, 1);                                              \
    }
FUNCTIONS(DEFINE)

static cl_binary_function find(const char *wanted) {
#define MATCH(name, expression) if (!strcmp(wanted, #name)) return binary_##name;
    FUNCTIONS(MATCH)
    return NULL;
}

static void blend(const float *a, float a_weight, const float *b, float b_weight, float *y, int64_t count) {
    vf p = v_set(a_weight), q = v_set(b_weight);
    int64_t i = 0;
    for (; i + VL <= count; i += VL) v_store(y + i, v_fma(v_load(b + i), q, v_mul(v_load(a + i), p)));
    int tail = (int)(count - i);
    if (tail) v_store_n(y + i, v_fma(v_load_n(b + i, tail), q, v_mul(v_load_n(a + i, tail), p)), tail);
}

const cl_binary CL_ISA_NAME(cl_binary) = {.find = find, .blend = blend};
