#include "reduce.h"

#include <math.h>
#include <string.h>

#include "row_sums.h"

/* How terms combine. The least item is minus the largest of the negated ones. */
enum { SUM, LARGEST, LEAST };
/* The steps of four vectors that a float accumulator takes before it is added to a double. */
enum { STEPS = 32 };
enum { PAGE = 1024 /* floats */ };

CL_INLINE vf squared(vf x) { return v_mul(x, x); }

/* Each is a name, how it combines, its second operand, and an expression in the vectors a and b. */
#define TERMS(X)                                               \
    X(sum, SUM, CL_UNUSED, a)                                  \
    X(abs, SUM, CL_UNUSED, v_abs(a))                           \
    X(square, SUM, CL_UNUSED, squared(a))                      \
    X(max, LARGEST, CL_UNUSED, a)                              \
    X(min, LEAST, CL_UNUSED, v_mul(a, v_set(-1)))              \
    X(deviation, SUM, CL_EACH_TOTAL, squared(v_sub(a, b)))     \
    X(scaled_square, SUM, CL_EACH_TOTAL, squared(v_mul(a, b))) \
    X(product, SUM, CL_EACH_ITEM, v_mul(a, b))                 \
    X(distance, SUM, CL_EACH_ITEM, v_abs(v_sub(a, b)))         \
    X(squared_distance, SUM, CL_EACH_ITEM, squared(v_sub(a, b)))

typedef vf (*term_function)(vf a, vf b);

CL_INLINE vf neutral(int kind) { return v_set(kind == SUM ? 0 : -INFINITY); }
CL_INLINE vf combine(int kind, vf a, vf b) { return kind == SUM ? v_add(a, b) : v_max_nan(a, b); }

#define TERM(at, left) \
    term(v_load_some(a + (at), left), operand == CL_EACH_ITEM ? v_load_some(b + (at), left) : fixed)

/* Lane i combines the lanes of parts[i], for i below `rows`. It overwrites them all. */
CL_INLINE vf across_each(int kind, vf parts[VL], int64_t rows) {
    if (kind == SUM && rows == 1) return v_run_sums(parts, 1, VL);
    for (int64_t i = rows; i < VL; i++) parts[i] = parts[0];
    if (kind == SUM) return v_sums(parts);
    v_transpose(parts);
    CL_UNROLL for (int i = 1; i < VL; i++) parts[i % 4] = combine(kind, parts[i % 4], parts[i]);
    return combine(kind, combine(kind, parts[0], parts[1]), combine(kind, parts[2], parts[3]));
}

/* Up to VL rows, turned so that no lanes need to be combined. For terms of one operand. */
CL_INLINE vf fold_short_rows(term_function term, int kind, const float *a, int64_t stride, int count, int64_t rows) {
    vf columns[VL], found = neutral(kind);
    v_load_transposed(columns, a, stride, rows, count);
    CL_UNROLL for (int j = 0; j < VL; j++) if (j < count) found = combine(kind, found, term(columns[j], v_zero()));
    return found;
}

/* The items from `at` on. All but a sum's last few blocks go to `total`. */
CL_INLINE vf fold_row(term_function term, int kind, int operand, const float *a, const float *b, vf fixed, int64_t at,
                      int64_t count, double *total) {
    const int64_t tail = count % VL, whole = at + count - tail, fours = at + count / (4 * VL) * (4 * VL);
    vf rest = neutral(kind);
    while (at < fours) {
        vf parts[4] = {neutral(kind), neutral(kind), neutral(kind), neutral(kind)};
        for (int64_t stop = cl_min(fours, at + STEPS * 4 * VL); at < stop; at += 4 * VL)
            CL_UNROLL for (int k = 0; k < 4; k++) parts[k] = combine(kind, parts[k], TERM(at + k * VL, VL));
        vf block = combine(kind, combine(kind, parts[0], parts[1]), combine(kind, parts[2], parts[3]));
        if (kind == SUM && at < fours) *total += v_sum(block);
        else rest = combine(kind, rest, block);
    }
    for (; at < whole; at += VL) rest = combine(kind, rest, TERM(at, VL));
    return tail ? combine(kind, rest, v_first_lanes(TERM(at, tail), tail, neutral(kind))) : rest;
}

CL_INLINE void fold_rows(term_function term, int kind, int operand, const float *a, const float *b, int64_t stride,
                         int64_t count, int64_t outputs, double *totals) {
    const int turns = operand == CL_UNUSED && count <= VL;
    memset(totals, 0, outputs * sizeof *totals);
    for (int64_t first = 0; first < outputs; first += VL) {
        const int64_t rows = cl_min(VL, outputs - first);
        vf parts[VL];
        float found[VL];
        for (int64_t i = first; !turns && i < first + rows; i++) {
            vf fixed = v_set(operand == CL_EACH_TOTAL ? b[i] : 0);
            parts[i - first] = fold_row(term, kind, operand, a, b, fixed, i * stride, count, totals + i);
        }
        v_store(found, turns ? fold_short_rows(term, kind, a + first * stride, stride, (int)count, rows)
                             : across_each(kind, parts, rows));
        for (int64_t i = 0; i < rows; i++)
            totals[first + i] = kind == SUM ? totals[first + i] + found[i] : kind == LEAST ? -found[i] : found[i];
    }
}

/* Folds 1 or 4 rows into the `left` accumulators from column i on; those have room for a whole vector. */
CL_INLINE void fold_strip(term_function term, int kind, int operand, const float *a, const float *b, int64_t stride,
                          int64_t row, int rows, int64_t i, int64_t left, float *partial) {
    int64_t at = row * stride + i;
    vf fixed = operand == CL_EACH_TOTAL ? v_load_some(b + i, left) : v_zero(), x = TERM(at, left);
    if (rows == 4) {
        vf lower = combine(kind, TERM(at + 2 * stride, left), TERM(at + 3 * stride, left));
        x = combine(kind, combine(kind, x, TERM(at + stride, left)), lower);
    }
    v_store(partial + i, combine(kind, v_load(partial + i), x));
}

CL_INLINE void fold_band(term_function term, int kind, int operand, const float *a, const float *b, int64_t stride,
                         int64_t row, int rows, int64_t outputs, float *partial) {
    int64_t i = 0;
    /* The CPU's own prefetcher loses track of several rows in one page. */
    for (; stride < PAGE && i + CL_LINE <= outputs; i += CL_LINE) {
        CL_UNROLL for (int k = 0; k < rows; k++) cl_prefetch(a + (row + rows + k) * stride + i);
        CL_UNROLL for (int k = 0; k < CL_LINE; k += VL)
            fold_strip(term, kind, operand, a, b, stride, row, rows, i + k, VL, partial);
    }
    for (; i + VL <= outputs; i += VL) fold_strip(term, kind, operand, a, b, stride, row, rows, i, VL, partial);
    if (i < outputs) fold_strip(term, kind, operand, a, b, stride, row, rows, i, outputs % VL, partial);
}

CL_INLINE void fold_columns(term_function term, int kind, int operand, const float *a, const float *b, int64_t stride,
                            int64_t count, int64_t outputs, double *totals) {
    float partial[CL_MAX_TOTALS];
    int64_t row = 0;
    memset(totals, 0, outputs * sizeof *totals);
    do {
        int64_t stop = kind == SUM ? cl_min(count, row + 4 * STEPS) : count;
        for (int64_t i = 0; i < outputs; i += VL) v_store(partial + i, neutral(kind));
        for (; row + 4 <= stop; row += 4) fold_band(term, kind, operand, a, b, stride, row, 4, outputs, partial);
        for (; row < stop; row++) fold_band(term, kind, operand, a, b, stride, row, 1, outputs, partial);
        for (int64_t i = 0; i < outputs; i++) totals[i] += kind == LEAST ? -partial[i] : partial[i];
    } while (row < count);
}

#define PARAMETERS const float *a, const float *b, int64_t stride, int64_t count, int64_t outputs, double *totals
#define DEFINE(name, kind, operand, expression)                                        \
    static inline vf name##_of(vf a, vf b) { return (void)b, expression; }             \
    static void name##_rows(PARAMETERS) {                                              \
        fold_rows(name##_of, kind, operand, a, b, stride, count, outputs, totals);     \
    }                                                                                  \
    static void name##_columns(PARAMETERS) {                                           \
        fold_columns(name##_of, kind, operand, a, b, stride, count, outputs, totals);  \
    }
TERMS(DEFINE)

static const cl_term *find(const char *wanted) {
#define ENTRY(name, kind, operand, expression) {#name, operand, name##_rows, name##_columns},
    static const cl_term terms[] = {TERMS(ENTRY)};
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++)
        if (!strcmp(wanted, terms[i].name)) return &terms[i];
    return NULL;
}

/* Minus the places where a row of up to 2^24 items has the wanted one or a NaN; the first is the largest. */
CL_INLINE vf negated_places(const float *x, vf wanted, int64_t count) {
    enum { BETWEEN_LOOKS = 32 * VL };
    const vf nowhere = v_set(-INFINITY);
    vf found = nowhere, places = v_sub(v_zero(), v_lane_numbers());
    for (int64_t at = 0; at < count; at += VL, places = v_sub(places, v_set(VL))) {
        vf items = v_load_some(x + at, count - at); /* zeros after the end, which come too late to count */
        found = v_max(found, v_select(v_equal(items, items), v_select(v_equal(items, wanted), places, nowhere), places));
        if ((at + VL) % BETWEEN_LOOKS == 0 && v_largest(found) > -INFINITY) break;
    }
    return found;
}

static void locate_in_rows(const float *x, const float *wanted, int64_t count, int64_t rows, int64_t *places) {
    for (; rows > 0; rows -= VL, wanted += VL, places += VL) {
        const int64_t taken = cl_min(VL, rows);
        vf parts[VL];
        float found[VL];
        for (int64_t i = 0; i < taken; i++, x += count) parts[i] = negated_places(x, v_set(wanted[i]), count);
        v_store(found, v_max(v_set((float)(1 - count)), across_each(LARGEST, parts, taken)));
        for (int64_t i = 0; i < taken; i++) places[i] = -(int32_t)found[i];
    }
}

/* Each item sinks through the places, with no branch to mispredict, and the lines are side by side in vectors. */
CL_INLINE void rank_items(const float *CL_RESTRICT x, int64_t lines, int64_t apart, int64_t position,
                          uint64_t *CL_RESTRICT best) {
    for (int64_t i = 0; i < lines; i++) {
        uint64_t rank = cl_ranking(x[i * apart], position);
        CL_UNROLL for (int place = 0; place < CL_FEW_PLACES; place++) {
            uint64_t held = best[place * CL_RANKED_LINES + i];
            best[place * CL_RANKED_LINES + i] = held > rank ? held : rank;
            rank = held > rank ? rank : held;
        }
    }
}

static void rank_lines(const float *x, int64_t lines, int64_t apart, int64_t count, int64_t stride, uint64_t *best) {
    memset(best, 0, CL_FEW_PLACES * CL_RANKED_LINES * sizeof *best);
    for (int64_t j = 0; j < count; j++) {
        if (apart == 1) rank_items(x + j * stride, lines, 1, j, best);
        else rank_items(x + j * stride, lines, apart, j, best);
    }
}

const cl_reduce CL_ISA_NAME(cl_reduce) = {.find = find, .locate_in_rows = locate_in_rows, .rank_lines = rank_lines};
