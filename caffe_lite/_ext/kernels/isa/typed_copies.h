/* Part of typed.c: strided copies, and choosing between items. */
#include <string.h>

enum { LONGEST_INLINE = 512 }; /* bytes */

/* At least `width` bytes, in moves of that many, of which the last overlaps the one before it. */
CL_INLINE void copy_by(const char *x, char *y, int64_t nbytes, size_t width) {
    for (int64_t at = 0; at < nbytes - (int64_t)width; at += (int64_t)width) memcpy(y + at, x + at, width);
    memcpy(y + nbytes - width, x + nbytes - width, width);
}

CL_INLINE void copy_bytes(const char *x, char *y, int64_t nbytes) {
    if (x == y) return;
    if (nbytes < 8 || nbytes > LONGEST_INLINE) memcpy(y, x, (size_t)nbytes);
    else if (nbytes >= 64) copy_by(x, y, nbytes, 64);
    else if (nbytes >= 32) copy_by(x, y, nbytes, 32);
    else copy_by(x, y, nbytes, 8);
}

#define EACH_RUN(statement) for (int64_t row = 0; row < rows; row++, x += x_rows, y += y_rows) statement
#define COPY_RUNS(x_step, y_step) EACH_RUN(for (int64_t i = 0; i < count; i++) y[i * (y_step)] = x[i * (x_step)])

/* The steps that colours, pairs and mirrors have are constants here, so that their loops become shuffles. */
#define DEFINE_COPY(T)                                                                                  \
    static void copy_##T(const T *x, T *y, const cl_steps *outer, const cl_steps *inner) {              \
        int64_t rows = outer->size, x_rows = outer->source, y_rows = outer->target;                     \
        int64_t count = inner->size, from = inner->source, to = inner->target;                          \
        if (to != 1) COPY_RUNS(from, to);                                                               \
        else if (from == 1) EACH_RUN(copy_bytes((const char *)x, (char *)y, count * (int64_t)sizeof(T))); \
        else if (from == 0) EACH_RUN({                                                                  \
            T item = *x;                                                                                \
            for (int64_t i = 0; i < count; i++) y[i] = item;                                            \
        })                                                                                              \
        else if (from == -1) COPY_RUNS(-1, 1);                                                          \
        else if (from == 2) COPY_RUNS(2, 1);                                                            \
        else if (from == 3) COPY_RUNS(3, 1);                                                            \
        else if (from == 4) COPY_RUNS(4, 1);                                                            \
        else COPY_RUNS(from, 1);                                                                        \
    }
DEFINE_COPY(uint8_t)
DEFINE_COPY(uint16_t)
DEFINE_COPY(uint32_t)
DEFINE_COPY(uint64_t)

static void copy(const void *x, void *y, const cl_steps *outer, const cl_steps *inner, int64_t itemsize) {
    if (itemsize == 4) copy_uint32_t(x, y, outer, inner);
    else if (itemsize == 8) copy_uint64_t(x, y, outer, inner);
    else if (itemsize == 2) copy_uint16_t(x, y, outer, inner);
    else copy_uint8_t(x, y, outer, inner);
}

/* Both are loaded, so that the choice needs no branch. */
#define CHOOSE_EACH(T)                                        \
    for (int64_t i = 0; i < count; i++) {                     \
        T one = ((const T *)a)[i], other = ((const T *)b)[i]; \
        ((T *)y)[i] = conditions[i] ? one : other;            \
    }

static void choose(const uint8_t *conditions, const void *a, const void *b, void *y, int64_t count, int64_t itemsize) {
    if (itemsize == 4) CHOOSE_EACH(uint32_t)
    else if (itemsize == 8) CHOOSE_EACH(uint64_t)
    else if (itemsize == 2) CHOOSE_EACH(uint16_t)
    else CHOOSE_EACH(uint8_t)
}
