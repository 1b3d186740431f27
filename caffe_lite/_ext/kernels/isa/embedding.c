#include "embedding.h"

#include <string.h>

#include "simd/functions.h"

enum {
    BLOCK = 8,         /* the vectors of a row that one pass over a bag keeps in registers */
    IN_FLIGHT = 12288, /* the bytes between a prefetch and its use, which must cover the latency of main memory */
    MOST_AHEAD = 48,   /* the same in positions, for short rows */
    BIAS_PERIOD = 128, /* rows; the sums of scaled items and of biases cancel, so neither may grow for longer */
};

CL_INLINE int is_fused(cl_row_format format) { return format >= CL_ROWS_FUSED8; }

/* Each format has half the bits of the one before. */
CL_INLINE int64_t bytes_of(cl_row_format format, int64_t items) { return items * (32 >> format) >> 3; }

CL_INLINE vf load_items(cl_row_format format, const uint8_t *from) {
    switch (format) {
    case CL_ROWS_FLOAT: return v_load((const float *)from);
    case CL_ROWS_HALF: return v_load_half((const uint16_t *)from);
    case CL_ROWS_FUSED8: return v_load_u8(from);
    case CL_ROWS_FUSED4: return v_load_u4(from);
    default: return v_load_u2(from);
    }
}

/* `lanes` items, at most VL. */
CL_INLINE vf load_some_items(cl_row_format format, const uint8_t *from, int lanes) {
    if (lanes >= VL) return load_items(format, from);
    if (format == CL_ROWS_FLOAT) return v_load_n((const float *)from, lanes);
    uint16_t copy[VL] = {0};
    memcpy(copy, from, (size_t)bytes_of(format, lanes));
    return load_items(format, (const uint8_t *)copy);
}

/* A cheaper way to widen BLOCK vectors of four-bit items is to take the same nibble of VL 32-bit words. A nibble stays
 * in its place, so it comes out times a power of two; only the top one is moved down, away from the sign. */
CL_INLINE int place_of(int nibble) { return nibble < 7 ? 4 * nibble : 0; }

CL_INLINE vf load_nibbles(const uint8_t *from, int nibble) {
    float items[VL];
    CL_UNROLL for (int i = 0; i < VL; i++) {
        uint32_t word;
        memcpy(&word, from + 4 * i, 4);
        items[i] = (float)(int32_t)(word >> (4 * nibble - place_of(nibble)) & 15u << place_of(nibble));
    }
    return v_load(items);
}

/* Stores the totals of each nibble at their true size, in the order of the items. */
CL_INLINE void store_nibbles(float *to, const vf totals[BLOCK], float factor) {
    float items[BLOCK][VL];
    CL_UNROLL for (int v = 0; v < BLOCK; v++)
        v_store(items[v], v_mul(totals[v], v_set(factor / (float)(1 << place_of(v)))));
    for (int i = 0; i < VL; i++) {
        CL_UNROLL for (int v = 0; v < BLOCK; v++) to[i * BLOCK + v] = items[v][i];
    }
}

/* The scale (0) or the bias (1) of the fused row that ends here. */
CL_INLINE vf load_coefficient(cl_row_format format, const uint8_t *row_end, int which) {
    float single;
    uint16_t half;
    if (format == CL_ROWS_FUSED8) return memcpy(&single, row_end - 8 + 4 * which, 4), v_set(single);
    return memcpy(&half, row_end - 4 + 2 * which, 2), v_set_half(half);
}

CL_INLINE uint64_t id_at(const cl_bags *bags, int64_t position) {
    if (!bags->id_bytes) return (uint64_t)position;
    if (bags->id_bytes == 8) return (uint64_t)((const int64_t *)bags->ids)[position];
    return (uint64_t)((const int32_t *)bags->ids)[position];
}

CL_INLINE int64_t positions_ahead(int64_t bytes) { return cl_min(MOST_AHEAD, IN_FLIGHT / cl_max(1, bytes)); }

/* The id is not yet checked, which is safe: a prefetch never faults. */
CL_INLINE void prefetch_row(const cl_bags *bags, cl_row_format format, int64_t position, int64_t skip, int64_t bytes) {
    uintptr_t row = (uintptr_t)bags->table + id_at(bags, position) * (uint64_t)bags->row_bytes;
    CL_UNROLL for (int64_t at = 0; at < bytes; at += 4 * CL_LINE) cl_prefetch((const void *)(row + skip + at));
    cl_prefetch((const void *)(row + (is_fused(format) ? bags->row_bytes : skip + bytes) - 1));
    if (bags->coefficients) cl_prefetch((const void *)((uintptr_t)bags->coefficients + id_at(bags, position) * 8));
}

/* One bag, and how far the positions may be read ahead. */
typedef struct {
    int64_t first, end, horizon;
    float *output;
} span;

/* One pass over a bag, for `vectors` vectors of `lanes` items from `column`. It prefetches the same columns of later
 * positions, in this bag or the next ones, so that the memory is never idle. */
CL_INLINE int64_t reduce_columns(const cl_bags *bags, cl_row_format format, int largest, span bag, int64_t column,
                                 int vectors, int lanes, int by_nibbles) {
    const int64_t skip = bytes_of(format, column), step = bytes_of(format, VL);
    const int64_t distance = positions_ahead(vectors * step);
    vf totals[BLOCK];
    CL_UNROLL for (int v = 0; v < vectors; v++) totals[v] = v_set(largest && bag.first < bag.end ? -INFINITY : 0);
    for (int64_t at = bag.first; at < bag.end;) {
        const int64_t stop = is_fused(format) ? cl_min(bag.end, at + BIAS_PERIOD) : bag.end;
        vf bias = v_zero();
        while (at < stop) { /* the test for the horizon stays out of the inner loop */
            const int64_t ahead = at + distance < bag.horizon ? distance : 0;
            const int64_t until = cl_min(stop, bag.horizon - ahead);
            for (; at < until; at++) {
                prefetch_row(bags, format, at + ahead, skip, vectors * step);
                const uint64_t id = id_at(bags, at);
                if (id >= (uint64_t)bags->rows) return at;
                const uint8_t *row = (const uint8_t *)bags->table + id * (uint64_t)bags->row_bytes;
                vf weight = v_set(bags->weights ? bags->weights[at] : 1);
                if (is_fused(format)) {
                    const uint8_t *end =
                        bags->coefficients ? (const uint8_t *)(bags->coefficients + 2 * id + 2) : row + bags->row_bytes;
                    const vf offset = load_coefficient(format, end, 1);
                    bias = bags->weights ? v_fma(weight, offset, bias) : v_add(offset, bias);
                    weight = v_mul(weight, load_coefficient(format, end, 0));
                }
                CL_UNROLL for (int v = 0; v < vectors; v++) {
                    vf items = by_nibbles ? load_nibbles(row + skip, v)
                                          : load_some_items(format, row + skip + v * step, lanes);
                    totals[v] = largest ? v_max_nan(totals[v], items) : v_fma(items, weight, totals[v]);
                }
            }
        }
        if (is_fused(format)) {
            CL_UNROLL for (int v = 0; v < vectors; v++)
                totals[v] = v_fma(bias, v_set(by_nibbles ? (float)(1 << place_of(v)) : 1), totals[v]);
        }
    }
    const float factor = bags->reducer == CL_BAG_MEAN ? 1.0f / (float)cl_max(1, bag.end - bag.first) : 1;
    if (by_nibbles) return store_nibbles(bag.output + column, totals, factor), -1;
    CL_UNROLL for (int v = 0; v < vectors; v++)
        v_store_some(bag.output + column + v * VL, v_mul(totals[v], v_set(factor)), lanes);
    return -1;
}

/* An unweighted lookup gets a loop for each size of id. That is shorter, so the CPU has more rows in flight. */
CL_INLINE int64_t reduce_wide(const cl_bags *bags, cl_row_format format, int largest, span bag, int64_t column,
                              int vectors) {
    if (largest || bags->weights || !bags->id_bytes)
        return reduce_columns(bags, format, largest, bag, column, vectors, VL, 0);
    cl_bags plain = *bags;
    plain.weights = NULL;
    const int by_nibbles = format == CL_ROWS_FUSED4 && vectors == BLOCK; /* without weights, no total can overflow */
    if (bags->id_bytes == 8)
        return plain.id_bytes = 8, reduce_columns(&plain, format, 0, bag, column, vectors, VL, by_nibbles);
    return plain.id_bytes = 4, reduce_columns(&plain, format, 0, bag, column, vectors, VL, by_nibbles);
}

/* The last vector of a row overlaps the one before, so that only rows narrower than a vector need partial loads. */
CL_INLINE int64_t reduce_bag(const cl_bags *bags, cl_row_format format, int largest, span bag) {
    const int64_t width = bags->width;
    int64_t column = 0, wrong = -1;
    if (width < VL) return reduce_columns(bags, format, largest, bag, 0, 1, (int)width, 0);
    while (column < width && wrong < 0) {
        const int64_t left = (width - column) / VL;
        const int vectors = left >= BLOCK ? BLOCK : left >= 4 ? 4 : left >= 2 ? 2 : 1;
        switch (vectors) {
        case BLOCK: wrong = reduce_wide(bags, format, largest, bag, column, BLOCK); break;
        case 4: wrong = reduce_wide(bags, format, largest, bag, column, 4); break;
        case 2: wrong = reduce_columns(bags, format, largest, bag, column, 2, VL, 0); break;
        default: wrong = reduce_columns(bags, format, largest, bag, cl_min(column, width - VL), 1, VL, 0);
        }
        column += vectors * VL;
    }
    return wrong;
}

/* Turns a bag's maxima into the logarithm of the sum or mean of its exponentials. */
static int64_t finish_log_exp(const cl_bags *bags, span bag) {
    const float divisor = bags->reducer == CL_BAG_LOG_MEAN_EXP ? (float)(bag.end - bag.first) : 1;
    for (int64_t column = 0; column < bags->width; column += VL) {
        const int64_t left = bags->width - column;
        vf largest = v_load_some(bag.output + column, left), total = v_zero();
        for (int64_t at = bag.first; at < bag.end; at++) {
            const uint64_t id = id_at(bags, at);
            if (id >= (uint64_t)bags->rows) return at;
            vf items = v_load_some((const float *)bags->table + id * (uint64_t)bags->width + column, left);
            total = v_add(total, v_exp(v_sub(items, largest)));
        }
        vf result = v_add(largest, v_log(v_div(total, v_set(divisor))));
        v_store_some(bag.output + column, v_select(v_less(v_abs(largest), v_set(INFINITY)), result, largest), left);
    }
    return -1;
}

CL_INLINE int64_t reduce_bags(const cl_bags *given, cl_row_format format, int largest, int apart, int64_t begin,
                              int64_t end) {
    cl_bags bags = *given; /* a copy that no store can alias */
    if (!apart) bags.coefficients = NULL;
    int64_t wrong = -1;
    const int64_t ready = cl_min(bags.offsets[begin] + positions_ahead(bags.row_bytes), bags.offsets[end]);
    for (int64_t at = bags.offsets[begin]; at < ready; at++) prefetch_row(&bags, format, at, 0, bags.row_bytes);
    for (int64_t b = begin; b < end && wrong < 0; b++) {
        span bag = {bags.offsets[b], bags.offsets[b + 1], bags.offsets[end], bags.output + b * bags.width};
        wrong = reduce_bag(&bags, format, largest, bag);
        if (largest && bags.reducer != CL_BAG_MAX && bag.first < bag.end && wrong < 0)
            wrong = finish_log_exp(given, bag);
    }
    return wrong;
}

/* A function for each kind, since compilers allot registers badly in one that holds them all. */
#define DEFINE_REDUCE(name, format, largest, apart)                         \
    static int64_t name(const cl_bags *bags, int64_t begin, int64_t end) {  \
        return reduce_bags(bags, format, largest, apart, begin, end);       \
    }
DEFINE_REDUCE(largest_float, CL_ROWS_FLOAT, 1, 0)
DEFINE_REDUCE(sum_float, CL_ROWS_FLOAT, 0, 0)
DEFINE_REDUCE(sum_half, CL_ROWS_HALF, 0, 0)
DEFINE_REDUCE(sum_fused8, CL_ROWS_FUSED8, 0, 0)
DEFINE_REDUCE(sum_bytes_apart, CL_ROWS_FUSED8, 0, 1)
DEFINE_REDUCE(sum_fused4, CL_ROWS_FUSED4, 0, 0)
DEFINE_REDUCE(sum_fused2, CL_ROWS_FUSED2, 0, 0)

static int64_t reduce(const cl_bags *bags, int64_t begin, int64_t end) {
    static int64_t (*const sums[])(const cl_bags *, int64_t, int64_t) = {
        sum_float, sum_half, sum_fused8, sum_fused4, sum_fused2};
    if (bags->coefficients) return sum_bytes_apart(bags, begin, end);
    return (bags->reducer >= CL_BAG_MAX ? largest_float : sums[bags->format])(bags, begin, end);
}

const cl_embedding CL_ISA_NAME(cl_embedding) = {.reduce = reduce};
