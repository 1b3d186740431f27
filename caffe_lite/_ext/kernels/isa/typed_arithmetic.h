/* Part of typed.c: functions of two operands, extremes and ramps. */
#include <math.h>
#include <string.h>

/* Each is a name, its dtype and C type, the result's C type, and an expression in the items a and b. */
#define COMPARISONS(X, dtype, T)     \
    X(eq, dtype, T, uint8_t, a == b) \
    X(ne, dtype, T, uint8_t, a != b) \
    X(lt, dtype, T, uint8_t, a < b)  \
    X(le, dtype, T, uint8_t, a <= b) \
    X(gt, dtype, T, uint8_t, a > b)  \
    X(ge, dtype, T, uint8_t, a >= b)
#define ARITHMETIC(X, dtype, T) X(add, dtype, T, T, a + b) X(sub, dtype, T, T, a - b) X(mul, dtype, T, T, a * b)
#define BITWISE(X, dtype, T) X(and, dtype, T, T, a & b) X(or, dtype, T, T, a | b) X(xor, dtype, T, T, a ^ b)
#define INTEGERS(X, dtype, T)                                            \
    COMPARISONS(X, dtype, T) ARITHMETIC(X, dtype, T) BITWISE(X, dtype, T) \
    X(max, dtype, T, T, a > b ? a : b) X(min, dtype, T, T, a < b ? a : b)
#define FUNCTIONS(X)                                                \
    COMPARISONS(X, CL_FLOAT32, float)                               \
    X(pow, CL_FLOAT32, float, float, powf(a, b))                    \
    COMPARISONS(X, CL_FLOAT64, double)                              \
    ARITHMETIC(X, CL_FLOAT64, double)                               \
    X(div, CL_FLOAT64, double, double, a / b)                       \
    X(pow, CL_FLOAT64, double, double, pow(a, b))                   \
    X(max, CL_FLOAT64, double, double, (a > b) | (a != a) ? a : b)  \
    X(min, CL_FLOAT64, double, double, (a < b) | (a != a) ? a : b)  \
    INTEGERS(X, CL_INT32, int32_t)                                  \
    INTEGERS(X, CL_INT64, int64_t)                                  \
    COMPARISONS(X, CL_BOOL, uint8_t)                                \
    BITWISE(X, CL_BOOL, uint8_t)

#define DEFINE_FUNCTION(name, dtype, T, Y, expression)                                     \
    static int name##_##T(const void *left, const void *right, void *y, int64_t count) {   \
        for (int64_t i = 0; i < count; i++) {                                              \
            T a = ((const T *)left)[i], b = ((const T *)right)[i];                         \
            ((Y *)y)[i] = (Y)(expression);                                                 \
        }                                                                                  \
        return 0;                                                                          \
    }
FUNCTIONS(DEFINE_FUNCTION)

/* Each is an expression in the divisor b, the quotient q, which is rounded towards zero, and its remainder r. */
#define DIVISIONS_OF(X, dtype, T) \
    X(div, dtype, T, T, q) X(mod, dtype, T, T, r) X(floor_mod, dtype, T, T, (r != 0) & ((r ^ b) < 0) ? r + b : r)
#define DIVISIONS(X) DIVISIONS_OF(X, CL_INT32, int32_t) DIVISIONS_OF(X, CL_INT64, int64_t)

#define EACH_DIVISION(T, W, quotient, expression)                 \
    for (int64_t i = 0; i < count; i++) {                         \
        W a = (W)left[i], b = (W)right[i], q = quotient, r = a - q * b; \
        ((T *)y)[i] = ((void)r, expression);                      \
    }

/* Vectors only divide floats. Doubles give the exact quotient of small integers, as sizes and positions are.
 * Dividing the lowest integer by -1 wraps, as the other functions do. */
#define DEFINE_DIVISION(name, dtype, T, Y, expression)                                              \
    static int name##_##T(const void *dividends, const void *divisors, void *y, int64_t count) {    \
        const T *left = dividends, *right = divisors;                                               \
        T zeros = 0, large = 0;                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                       \
            zeros |= right[i] == 0 ? 1 : 0;                                                         \
            large |= ((left[i] + (1 << 30)) | (right[i] + (1 << 30))) >> 31;                        \
        }                                                                                           \
        if (zeros) return 1;                                                                        \
        if (large) EACH_DIVISION(T, T, b == -1 ? -a : a / b, expression)                            \
        else EACH_DIVISION(T, int32_t, (int32_t)((double)a / b), expression)                        \
        return 0;                                                                                   \
    }
DIVISIONS(DEFINE_DIVISION)

static cl_itemwise find(const char *wanted, int wanted_dtype) {
#define MATCH(name, dtype, T, Y, expression) if (dtype == wanted_dtype && !strcmp(wanted, #name)) return name##_##T;
    FUNCTIONS(MATCH)
    DIVISIONS(MATCH)
    return NULL;
}

enum { PIECE = 4096, CHUNK = 64 }; /* bytes */

/* Room for a piece of an operand, and for the chunk that runs past it. */
typedef union {
    float floats[(PIECE + CHUNK) / 4];
    double doubles[(PIECE + CHUNK) / 8];
    int32_t ints[(PIECE + CHUNK) / 4];
    int64_t longs[(PIECE + CHUNK) / 8];
} piece;

/* Writes whole chunks. */
CL_INLINE void repeat_item(const char *x, char *y, int64_t nbytes, int64_t itemsize) {
    uint64_t word = 0, chunk[CHUNK / 8];
    if (itemsize == 8) memcpy(&word, x, 8);
    else if (itemsize == 4) memcpy(&word, x, 4), word |= word << 32;
    else word = (uint8_t)*x * (uint64_t)0x0101010101010101;
    for (int i = 0; i < CHUNK / 8; i++) chunk[i] = word;
    for (int64_t at = 0; at < nbytes; at += CHUNK) memcpy(y + at, chunk, CHUNK);
}

typedef struct {
    const char *data;
    int64_t stride, step;
    const char *packed_from; /* what `copy` holds, if that can be used again */
    piece copy;
} operand;

/* Some rows, or part of one, side by side. No piece is larger than the first of its row. */
CL_INLINE const void *piece_of(operand *x, int64_t row, int64_t rows, int64_t column, int64_t columns,
                               int64_t itemsize) {
    const char *from = x->data + (row * x->stride + column * x->step) * itemsize;
    char *to = (char *)&x->copy;
    if (x->step && (rows == 1 || x->stride == columns)) return from;
    if (from == x->packed_from) return to;
    x->packed_from = from;
    for (int64_t i = 0; i < rows; i++, from += x->stride * itemsize) {
        if (x->step) memcpy(to + i * columns * itemsize, from, (size_t)(columns * itemsize));
        else repeat_item(from, to + i * columns * itemsize, columns * itemsize, itemsize);
    }
    return to;
}

static int broadcast(cl_itemwise function, const cl_operands *o, int64_t itemsize, int64_t y_itemsize) {
    operand a, b;
    a.data = o->a, a.stride = o->a_stride, a.step = o->a_step, a.packed_from = NULL;
    b.data = o->b, b.stride = o->b_stride, b.step = o->b_step, b.packed_from = NULL;
    int64_t most = PIECE / itemsize, band = cl_max(1, most / cl_max(o->columns, 1));
    for (int64_t row = 0; row < o->rows; row += band)
        for (int64_t column = 0; column < o->columns; column += most) {
            int64_t rows = cl_min(band, o->rows - row), columns = cl_min(most, o->columns - column);
            const void *left = piece_of(&a, row, rows, column, columns, itemsize);
            const void *right = piece_of(&b, row, rows, column, columns, itemsize);
            char *y = (char *)o->y + (row * o->columns + column) * y_itemsize;
            if (function(left, right, y, rows * columns)) return 1;
        }
    return 0;
}

#define RETURN_EXTREME(T, beats)                                       \
    {                                                                  \
        const T *items = x;                                            \
        T best = items[0];                                             \
        for (int64_t i = 0; i < count; i++) best = items[i] beats best ? items[i] : best; \
        return best;                                                   \
    }

static int64_t extreme(const void *x, int dtype, int64_t count, int largest) {
    if (dtype == CL_INT32 && largest) RETURN_EXTREME(int32_t, >)
    if (dtype == CL_INT32) RETURN_EXTREME(int32_t, <)
    if (largest) RETURN_EXTREME(int64_t, >)
    RETURN_EXTREME(int64_t, <)
}

#define RAMP(T) \
    for (T value = (T)start, *to = y, *end = to + count; to < end; value += (T)step) *to++ = value

static void ramp(void *y, int dtype, int64_t start, int64_t step, int64_t count) {
    if (dtype == CL_INT32) RAMP(int32_t);
    else RAMP(int64_t);
}
