// y = softmax(q x transposed k * scale + mask) x v, with the meanings of _ext/kernels/attention.h.
#pragma once

#include "narrow.cuh"
#include "softmax.cuh"

// Where the rows of a [batch, heads, rows, items] operand lie. `group` consecutive heads are one.
struct Rows {
    i64 start, batch, head, row;
    Divisor group;

    DEVICE i64 at(i64 sample, i64 own_head) const { return start + sample * batch + group.quotient(own_head) * head; }
};

// One head of one sample.
template <class T> struct Head {
    const T *q, *k, *v;
    const float* mask;
    i64 y;
};

template <class T> struct Attention {
    Target result;
    const T *queries, *keys, *values;
    const float* masks;  // may be null
    Rows q, k, v, mask, y;
    Divisor heads;
    int query_count, key_count, depth, width;
    float scale, floor;
    int zeroes_nan;

    DEVICE Head<T> head(i64 sample) const {
        const i64 own = heads.take(sample);
        return {queries + q.at(sample, own), keys + k.at(sample, own), values + v.at(sample, own),
                masks ? masks + mask.at(sample, own) : nullptr, y.at(sample, own)};
    }

    DEVICE float score(const Head<T>& h, float product, int query, int key) const {
        if (!h.mask) return product * scale;
        const float bias = h.mask[query * mask.row + key];
        return floor < bias ? fmaf(product, scale, bias) : bias;
    }

    // `total` is the sum of the weights that went into `sum`.
    DEVICE float mean(float sum, float total) const {
        return key_count == 0 || (zeroes_nan && !(total > 0)) ? 0 : sum / total;
    }

    DEVICE void write(const Head<T>& h, int query, int column, const Four<float>& means) const {
        result.visit<T>([&](auto* items) { put(items + h.y + query * y.row + column, means, width - column); });
    }
};

// A tile is SIDE queries by SIDE keys, or by SIDE columns of the values; a thread has 4 x 4 of it.
constexpr int SIDE = 64, LANES = SIDE / 4, PITCH = SIDE + 4, STEPS = 16;

struct Square {
    Four<float> at[4];

    // Adds the products of `steps` lines of two panels [steps, PITCH].
    DEVICE void add(const float* down, const float* across, int steps) {
        _Pragma("unroll 8") for (int k = 0; k < steps; k++) {
            const Four<float> a = *(const Four<float>*)(down + k * PITCH);
            const Four<float> b = *(const Four<float>*)(across + k * PITCH);
            UNROLL for (int i = 0; i < 4; i++)
                UNROLL for (int j = 0; j < 4; j++) at[i][j] += a[i] * b[j];
        }
    }
};

// Copies STEPS items of each of SIDE rows to a panel, transposed. Only `rows` and `items` exist.
template <class T> DEVICE void fill_transposed(float* panel, const T* x, i64 stride, int rows, int items) {
    const int row = threadIdx.x / 4, k = threadIdx.x % 4 * 4;
    const Four<float> found = load4_padded(x + row * stride + k, row < rows ? items - k : 0);
    UNROLL for (int i = 0; i < 4; i++) panel[(k + i) * PITCH + row] = found[i];
}

struct Largest {
    DEVICE Four<float> operator()(const Four<float>& a, const Four<float>& b) const {
        return {{larger(a[0], b[0]), larger(a[1], b[1]), larger(a[2], b[2]), larger(a[3], b[3])}};
    }
};

// A block of MAX_THREADS takes SIDE queries through all keys, and keeps no more than one tile of their scores: the sums
// so far shrink whenever a higher score turns up. It makes SLABS * SIDE columns, from those of blockIdx.y on.
template <int SLABS, class T> DEVICE void attend(const Attention<T>& a, Divisor tiles) {
    __shared__ Four<float> weight_memory[SIDE * PITCH / 4], operand_memory[SIDE * PITCH / 4];
    float *const weights = (float*)weight_memory, *const operands = (float*)operand_memory;
    const int down = threadIdx.x / LANES * 4, across = threadIdx.x % LANES * 4;
    i64 matrix = blockIdx.x;
    const int top = (int)tiles.take(matrix) * SIDE, left = blockIdx.y * SLABS * SIDE + across;
    const Head<T> h = a.head(matrix);
    Square sums[SLABS] = {};
    Sums<float, 4> totals = {};  // of this thread's keys
    Four<float> highest = four_of(-INFINITY);

    for (int first = 0; first < a.key_count; first += SIDE) {
        const int keys = smaller(a.key_count - first, SIDE);
        Square scores = {};
        for (int k = 0; k < a.depth; k += STEPS) {
            float* const of_keys = operands + STEPS * PITCH;
            fill_transposed(operands, h.q + top * a.q.row + k, a.q.row, a.query_count - top, a.depth - k);
            fill_transposed(of_keys, h.k + first * a.k.row + k, a.k.row, keys, a.depth - k);
            __syncthreads();
            scores.add(operands + down, of_keys + across, STEPS);
            __syncthreads();
        }

        Four<float> raised = highest;
        UNROLL for (int i = 0; i < 4; i++) {
            const int query = smaller(top + down + i, a.query_count - 1);
            UNROLL for (int j = 0; j < 4; j++) {
                float& score = scores.at[i][j];
                score = across + j < keys ? a.score(h, score, query, first + across + j) : -INFINITY;
                raised[i] = larger(raised[i], score);
            }
        }
        raised = combine(raised, Largest(), LANES);
        UNROLL for (int i = 0; i < 4; i++) {
            const float base = raised[i] == -INFINITY ? 0 : raised[i], shrink = expf(highest[i] - base);
            totals[i] *= shrink;
            UNROLL for (int j = 0; j < 4; j++) {
                totals[i] += scores.at[i][j] = expf(scores.at[i][j] - base);
                UNROLL for (int slab = 0; slab < SLABS; slab++) sums[slab].at[i][j] *= shrink;
            }
        }
        highest = raised;
        UNROLL for (int j = 0; j < 4; j++) {
            const Four<float> column = {{scores.at[0][j], scores.at[1][j], scores.at[2][j], scores.at[3][j]}};
            *(Four<float>*)(weights + (across + j) * PITCH + down) = column;
        }

        UNROLL for (int slab = 0; slab < SLABS; slab++) {
            const int column = left + slab * SIDE;
            for (int key = threadIdx.x / LANES; key < keys; key += MAX_THREADS / LANES)
                *(Four<float>*)(operands + key * PITCH + across) =
                    load4_padded(h.v + (first + key) * a.v.row + column, a.width - column);
            __syncthreads();
            sums[slab].add(weights + down, operands + across, keys);
            __syncthreads();
        }
    }

    totals = combine(totals, Add(), LANES);
    UNROLL for (int slab = 0; slab < SLABS; slab++) {
        UNROLL for (int i = 0; i < 4; i++) {
            const int query = top + down + i, column = left + slab * SIDE;
            if (query >= a.query_count || column >= a.width) continue;
            Four<float> means;
            UNROLL for (int j = 0; j < 4; j++) means[j] = a.mean(sums[slab].at[i][j], totals[i]);
            a.write(h, query, column, means);
        }
    }
}

// For a decoder's few queries, which would leave a tile empty. A block takes one, and keeps its weights in `scratch`.
template <class T> DEVICE void attend_singly(const Attention<T>& a, Divisor queries, float* scratch) {
    i64 matrix = blockIdx.x;
    const int query = (int)queries.take(matrix), thread = threadIdx.x;
    const Head<T> h = a.head(matrix);
    const Line line = {blockIdx.x, (i64)blockIdx.x * a.key_count, 1, a.key_count, thread, (int)blockDim.x, true};
    line.each([&](i64 key, i64 at) {
        float product = 0;
        for (int k = 0; k < a.depth; k += 4) {
            const Four<float> q = load4_padded(h.q + query * a.q.row + k, a.depth - k);
            const Four<float> row = load4_padded(h.k + key * a.k.row + k, a.depth - k);
            UNROLL for (int i = 0; i < 4; i++) product += q[i] * row[i];
        }
        scratch[at] = a.score(h, product, query, (int)key);
    });
    const Softmax softmax(line, scratch);
    line.each([&](i64, i64 at) { scratch[at] = expf(scratch[at] - softmax.largest); });
    __syncthreads();

    const int teams = blockDim.x / LANES;
    for (int first = 0; first < a.width; first += SIDE) {
        const int column = first + thread % LANES * 4;
        Sums<float, 4> sums = {};
        _Pragma("unroll 4") for (int key = thread / LANES; key < a.key_count; key += teams) {
            const Four<float> row = load4_padded(h.v + key * a.v.row + column, a.width - column);
            UNROLL for (int i = 0; i < 4; i++) sums[i] += scratch[line.start + key] * row[i];
        }
        sums = combine(sums, Add(), teams, LANES);
        if (thread >= LANES || column >= a.width) continue;
        Four<float> means;
        UNROLL for (int i = 0; i < 4; i++) means[i] = a.mean(sums[i], softmax.sum);
        a.write(h, query, column, means);
    }
}

#define ATTENTION(T)                                                                  \
    KERNEL attend_64(Attention<T> a, Divisor tiles) { attend<1>(a, tiles); }          \
    KERNEL attend_128(Attention<T> a, Divisor tiles) { attend<2>(a, tiles); }         \
    KERNEL attend_query(Attention<T> a, Divisor queries, float* scratch) { attend_singly(a, queries, scratch); }
