// Embedding bags, and the other reductions of segments. A thread makes four columns of one bag.
#include "fused_rows.cuh"
#include "groups.cuh"

enum { SUM, MEAN, MAX };

struct Bags {
    const void* table;
    i64 rows, width;
    Divisor fours;  // in a row
    const i64* offsets;
    const Entry* order;  // of the positions; null if the segments follow each other
    i64 positions;     // lengths that were refused may reach past these
    Integers indices;  // null for the rows in order
    const float* weights;
    i64 places;          // if not negative, the weights are this many, for the places in a bag
    const int* mapping;  // the row for each index, with -1 for one of zeros
    i64 mapped;          // its size, or negative if there is none
    i64 reducer;
    Check bad_index, too_long;
};

template <class T> struct PlainRows {
    static DEVICE Four<float> items(const void* table, i64 row, i64 column, i64 width) {
        return widened(load4((const T*)table + row * width + column, width - column));
    }
};

// The row that an index names, or -1.
DEVICE i64 row_of(const Bags& b, bool pruned, i64 index) {
    if (pruned) {
        if ((u64)index >= (u64)b.mapped) return b.bad_index.fail(index, b.mapped), -1;
        index = b.mapping[index];
        if (index == -1) return -1;
    }
    if ((u64)index >= (u64)b.rows) return b.bad_index.fail(index, b.rows), -1;
    return index;
}

constexpr int AHEAD = 8;  // rows in flight: a lookup is bound by latency

template <class Rows> DEVICE void reduce_bags(i64 count, const Bags& b, float* y) {
    const bool pruned = b.mapped >= 0 && !(b.mapped == 1 && b.mapping[0] == 0);
    EACH(thread, count) {
        i64 bag = thread;
        const i64 column = 4 * b.fours.take(bag), begin = b.offsets[bag];
        i64 end = smaller(b.offsets[bag + 1], b.positions);
        if (b.places >= 0 && end - begin > b.places) b.too_long.fail(end - begin, b.places), end = begin;
        Four<float> total = four_of(b.reducer == MAX && begin < end ? -INFINITY : 0.0f);
        for (i64 first = begin; first < end; first += AHEAD) {
            i64 rows[AHEAD];
            float weights[AHEAD];
            Four<float> items[AHEAD];
            UNROLL for (int k = 0; k < AHEAD; k++) {
                const i64 slot = smaller(first + k, end - 1), at = b.order ? b.order[slot].position : slot;
                rows[k] = b.indices.data ? b.indices[at] : at;
                weights[k] = b.weights ? b.weights[b.places < 0 ? at : at - begin] : 1;
            }
            UNROLL for (int k = 0; k < AHEAD; k++) rows[k] = first + k < end ? row_of(b, pruned, rows[k]) : -1;
            UNROLL for (int k = 0; k < AHEAD; k++)
                items[k] = rows[k] < 0 ? four_of(0.0f) : Rows::items(b.table, rows[k], column, b.width);
            UNROLL for (int k = 0; k < AHEAD; k++) {
                if (rows[k] < 0) continue;
                UNROLL for (int i = 0; i < 4; i++)
                    total[i] = b.reducer == MAX ? larger(total[i], items[k][i])
                                                : fmaf(weights[k], items[k][i], total[i]);
            }
        }
        if (b.reducer == MEAN && begin < end) {
            UNROLL for (int i = 0; i < 4; i++) total[i] /= (float)(end - begin);
        }
        store4(y + bag * b.width + column, total, b.width - column);
    }
}

KERNEL bags_float32(i64 count, Bags b, float* y) { reduce_bags<PlainRows<float>>(count, b, y); }
KERNEL bags_float16(i64 count, Bags b, float* y) { reduce_bags<PlainRows<__half>>(count, b, y); }
KERNEL bags_fused8(i64 count, Bags b, float* y) { reduce_bags<FusedRows<8, float>>(count, b, y); }
KERNEL bags_fused4(i64 count, Bags b, float* y) { reduce_bags<FusedRows<4, __half>>(count, b, y); }
KERNEL bags_fused2(i64 count, Bags b, float* y) { reduce_bags<FusedRows<2, __half>>(count, b, y); }
