// The register-tiled product behind FC, MatMul and the convolutions and their gradients:
//
//     y[row, column] = activation(sum over k of a[row, k] * b[column, k] + bias[row] + residual[row, column])
//
// An operand is a dense Matrix, or Patches, whose indices are mixed-radix numbers; that expresses windows, strides and
// both orders without im2col. Both have items of one type, X, and the sums are float32.
// ops/nn/gpu/product.py fills these structs. Indices are below 2^31, and offsets 64-bit.
#pragma once

#include "narrow.cuh"

// Where an index leads: an offset, and the image coordinates that need a bounds test, as bit fields of one word.
struct Position {
    i64 offset;
    u32 coordinates;
};

// An index as four digits, lowest first.
struct Walk {
    struct Digit {
        u32 size, magic, shift;
        int stride;
        u32 move;
    };
    Digit digits[4];

    DEVICE Position operator()(u32 index) const {
        Position at = {0, 0};
        UNROLL for (int i = 0; i < 4; i++) {
            const u32 rest = i < 3 ? magic_quotient(index, digits[i].magic, digits[i].shift) : 0;
            const u32 digit = index - rest * digits[i].size;
            at.offset += (i64)(int)digit * digits[i].stride, at.coordinates += digit * digits[i].move;
            index = rest;
        }
        return at;
    }
};

// Contiguous along k if `along_depth`, and else along the rows; `stride` is the other one.
template <class X> struct Matrix {
    typedef X Item;
    const X* data;
    i64 stride;
    int along_depth;
};

// Each field of `coordinates` is biased so that its top bit, which is in `guards`, is set from coordinate 0 on. After
// subtracting `sizes` that bit is set from the image's end on, so one test covers every axis.
template <class X> struct Patches {
    typedef X Item;
    const X* data;
    const X* zero;  // read in place of padding, so that no load needs a branch
    Position origin;
    Walk rows, depth;
    u32 guards, sizes;
    int along_depth;  // which way neighbouring threads should go

    DEVICE bool holds(u32 coordinates) const { return (coordinates & ~(coordinates - sizes) & guards) == guards; }
};

// The result as [down, across], where `across` has the shorter steps in memory: the rows if `flipped`.
struct Result {
    Target y;
    const float* residual;
    const float* bias;
    Activation activation;
    Walk down, across;
    i64 stack_stride;
    int height, width, flipped;
};

// A stack of products; the groups of a convolution are one, and have `rows` channels each. With more than one split,
// blockIdx.y takes `chunk` steps of k, and `finish_splits` adds up the `partials` [split, stack, down, across].
struct Product {
    Result result;
    Loops stack;
    i64 stack_size;
    float* partials;
    int rows, columns, depth, chunk, splits;
};

// Up to four neighbours across one matrix of the result.
struct Strip {
    const Result& r;
    i64 start, channel;
    int first, left;
    Four<int> offsets;  // from `start`; the last repeats past the edge
    bool contiguous;

    DEVICE Strip(const Product& p, i64 matrix, int across)
        : r(p.result), start(r.across(across).offset), channel(matrix * p.rows), first(across), left(r.width - across) {
        UNROLL for (int i = 0; i < 4; i++)
            offsets[i] = i ? (int)(r.across(first + smaller(i, left - 1)).offset - start) : 0;
        start += matrix * r.stack_stride, contiguous = left >= 4 && offsets[3] == 3;
    }

    DEVICE Four<float> residual(int down) const {
        const float* line = r.residual + start + r.down(down).offset;
        if (contiguous && is_aligned<Four<float>>(line)) return *(const Four<float>*)line;
        return {{line[0], line[offsets[1]], line[offsets[2]], line[offsets[3]]}};
    }

    DEVICE Four<float> by_channel(const float* values, int down) const {
        const float* from = values + channel + (r.flipped ? first : down);
        const int last = r.flipped ? left - 1 : 0;
        return {{from[0], from[smaller(1, last)], from[smaller(2, last)], from[smaller(3, last)]}};
    }

    // Adds the bias, and applies the activation.
    template <class X> DEVICE void write(int down, Four<float> sums) const {
        if (r.bias) {
            const Four<float> bias = by_channel(r.bias, down);
            UNROLL for (int i = 0; i < 4; i++) sums[i] += bias[i];
        }
        if (r.activation.slopes) {
            const Four<float> slopes = by_channel(r.activation.slopes, down);
            UNROLL for (int i = 0; i < 4; i++) sums[i] *= sums[i] < 0 ? slopes[i] : 1;
        }
        if (r.activation.is_hard_swish) {
            UNROLL for (int i = 0; i < 4; i++) sums[i] = hard_swish(sums[i]);
        }
        UNROLL for (int i = 0; i < 4; i++) sums[i] = clamped(sums[i], r.activation.low, r.activation.high);
        r.y.visit<X>([&](auto* y) { store(y + start + r.down(down).offset, sums); });
    }

    template <class Y> DEVICE void store(Y* line, const Four<float>& sums) const {
        if (contiguous && is_aligned<Four<Y>>(line)) {
            *(Four<Y>*)line = narrowed<Y>(sums);
            return;
        }
        UNROLL for (int i = 0; i < 4; i++)
            if (i < left) put(line + offsets[i], sums[i]);
    }
};

// A block makes SIDE x SIDE results, PARTS x PARTS squares of 4 x 4 in each thread, DEPTH steps of k at a time.
// Each thread loads four items of each operand for those steps.
template <int SIDE_, int PARTS_> struct Tile {
    static constexpr int SIDE = SIDE_, PARTS = PARTS_, SPAN = SIDE / PARTS, LANES = SPAN / 4, THREADS = LANES * LANES;
    static constexpr int DEPTH = 4 * THREADS / SIDE, PITCH = SIDE + 4;
};

// A thread's part in copying an operand's panels to shared memory, where they are [DEPTH, PITCH].
template <class T, class Operand> struct Reader;

template <class T, class X> struct alignas(16) Reader<T, Matrix<X>> {
    const X* items;  // in the panel that starts at k = 0
    int limit;       // the first k of a panel in which this thread has nothing
    short rows_left, slot;

    DEVICE void start(const Matrix<X>& m, i64 matrix, int first_row, int rows, int, int end) {
        const int thread = threadIdx.x;
        const int row = m.along_depth ? thread / (T::DEPTH / 4) : thread % (T::SIDE / 4) * 4;
        const int k = m.along_depth ? thread % (T::DEPTH / 4) * 4 : thread / (T::SIDE / 4);
        rows_left = (short)smaller(rows - first_row - row, 4), slot = (short)(k * T::PITCH + row);
        limit = rows_left > 0 ? end - k : 0;
        items = m.data + matrix + (m.along_depth ? (first_row + row) * m.stride + k : k * m.stride + first_row + row);
    }

    DEVICE Four<float> fetch(const Matrix<X>& m, int first_k) const {
        const int left = m.along_depth || first_k >= limit ? limit - first_k : rows_left;
        return load4_padded(items + first_k * (m.along_depth ? 1 : m.stride), left);
    }

    DEVICE void put(const Matrix<X>& m, float* panel, const Four<float>& items) const {
        if (m.along_depth) {
            UNROLL for (int i = 0; i < 4; i++) panel[slot + i * T::PITCH] = items[i];
        } else {
            *(Four<float>*)(panel + slot) = items;
        }
    }
};

// Four rows at one k, so that each panel costs one walk. Rows past the end repeat the last, and are never written.
// To save registers, offsets are 32-bit and count from the block's first item; the binding makes sure that they fit.
template <class T, class X> struct alignas(16) Reader<T, Patches<X>> {
    static constexpr int APART = T::SIDE / 4;
    u32 offsets[4], coordinates[4];
    const X* corner;
    int end;
    short k, slot;

    DEVICE void start(const Patches<X>& p, i64 matrix, int first_row, int rows, int first_k, int end_k) {
        const int thread = threadIdx.x, row = p.along_depth ? thread / T::DEPTH : thread % APART;
        const i64 first = p.rows(first_row).offset + p.depth(first_k).offset;
        k = (short)(p.along_depth ? thread % T::DEPTH : thread / APART), end = end_k;
        slot = (short)(k * T::PITCH + row), corner = p.data + (matrix + p.origin.offset + first);
        UNROLL for (int i = 0; i < 4; i++) {
            const Position at = p.rows(smaller(first_row + row + i * APART, rows - 1));
            offsets[i] = (u32)(at.offset - first), coordinates[i] = p.origin.coordinates + at.coordinates;
        }
    }

    DEVICE Four<float> fetch(const Patches<X>& p, int first_k) const {
        const Position at = p.depth(first_k + k);
        Four<float> items;
        UNROLL for (int i = 0; i < 4; i++) {
            const X* item = corner + (int)(offsets[i] + (u32)at.offset);
            items[i] = fetched((first_k + k < end) & p.holds(coordinates[i] + at.coordinates) ? item : p.zero);
        }
        return items;
    }

    DEVICE void put(const Patches<X>&, float* panel, const Four<float>& items) const {
        UNROLL for (int i = 0; i < 4; i++) panel[slot + i * APART] = items[i];
    }
};

// Where a block's tile starts.
struct Corner {
    u32 matrix;
    int row, column;

    DEVICE int down(const Product& p) const { return p.result.flipped ? column : row; }
    DEVICE int across(const Product& p) const { return p.result.flipped ? row : column; }
};

DEVICE Corner corner_of(const Product& p, u32 side) {
    const u32 row_tiles = (p.rows + side - 1) / side, column_tiles = (p.columns + side - 1) / side;
    const u32 rest = blockIdx.x / row_tiles;
    return {rest / column_tiles, (int)(blockIdx.x % row_tiles * side), (int)(rest % column_tiles * side)};
}

template <class T> struct Accumulators {
    Four<float> sums[T::PARTS][4 * T::PARTS];  // [strip, line]

    // `down` and `across` point at this thread's first items in the two panels.
    DEVICE void add(const float* down, const float* across) {
        UNROLL for (int k = 0; k < T::DEPTH; k++) {
            Four<float> a[T::PARTS], b[T::PARTS];
            UNROLL for (int part = 0; part < T::PARTS; part++) {
                a[part] = *(const Four<float>*)(down + k * T::PITCH + part * T::SPAN);
                b[part] = *(const Four<float>*)(across + k * T::PITCH + part * T::SPAN);
            }
            UNROLL for (int line = 0; line < 4 * T::PARTS; line++)
                UNROLL for (int strip = 0; strip < T::PARTS; strip++)
                    UNROLL for (int i = 0; i < 4; i++) sums[strip][line][i] += a[line / 4][line % 4] * b[strip][i];
        }
    }

    // Calls f(strip, down, sums) for each of this thread's strips that is inside the result.
    template <class F> DEVICE void each(const Product& p, Corner corner, F f) {
        const int top = corner.down(p) + threadIdx.x / T::LANES * 4;
        const int left = corner.across(p) + threadIdx.x % T::LANES * 4;
        UNROLL for (int part = 0; part < T::PARTS; part++) {
            if (left + part * T::SPAN >= p.result.width) break;
            const Strip strip(p, corner.matrix, left + part * T::SPAN);
            UNROLL for (int line = 0; line < 4 * T::PARTS; line++) {
                const int down = top + line / 4 * T::SPAN + line % 4;
                if (down < p.result.height) f(strip, down, sums[part][line]);
            }
        }
    }
};

// The next panels are fetched into registers while the present ones are multiplied, and go to the other half of
// shared memory, so one barrier a step is enough.
template <class T, class A, class B> DEVICE void multiply(const Product& p, const A& a, const B& b) {
    constexpr int PANEL = T::DEPTH * T::PITCH;
    __shared__ Four<float> memory[PANEL];
    float* const panels = (float*)memory;  // [half, operand, PANEL]
    // The largest tile's sums and operands take most of the 128 registers that let two blocks share a processor.
    __shared__ Corner parked;
    __shared__ Reader<T, A> parked_a[T::THREADS];
    __shared__ Reader<T, B> parked_b[T::THREADS];

    // The sums start from the residual, whose loads then overlap. It may be the output: a thread reads what it writes.
    const Corner corner = corner_of(p, T::SIDE);
    if (threadIdx.x == 0) parked = corner;
    Accumulators<T> tile = {};
    if (p.result.residual && blockIdx.y == 0)
        tile.each(p, corner, [](const Strip& strip, int down, Four<float>& sums) { sums = strip.residual(down); });

    const int begin = blockIdx.y * p.chunk, end = begin + smaller(p.chunk, p.depth - begin);
    const Offsets start = p.stack.locate(corner.matrix);
    Reader<T, A> own_a, &from_a = T::PARTS > 1 ? parked_a[threadIdx.x] : own_a;
    Reader<T, B> own_b, &from_b = T::PARTS > 1 ? parked_b[threadIdx.x] : own_b;
    from_a.start(a, start.a, corner.row, p.rows, begin, end);
    from_b.start(b, start.b, corner.column, p.columns, begin, end);
    const int down = (p.result.flipped ? PANEL : 0) + threadIdx.x / T::LANES * 4;
    const int across = (p.result.flipped ? 0 : PANEL) + threadIdx.x % T::LANES * 4;
    Four<float> next_a = from_a.fetch(a, begin), next_b = from_b.fetch(b, begin);
    int k = begin, half = 0;
    do {
        from_a.put(a, panels + half, next_a);
        from_b.put(b, panels + half + PANEL, next_b);
        __syncthreads();
        k += T::DEPTH;
        next_a = from_a.fetch(a, k), next_b = from_b.fetch(b, k);
        tile.add(panels + half + down, panels + half + across);
        half ^= 2 * PANEL;
    } while (k < end);

    tile.each(p, parked, [&](const Strip& strip, int line, Four<float>& sums) {
        if (p.splits == 1) return strip.write<typename A::Item>(line, sums);
        const i64 row = (blockIdx.y * p.stack_size + parked.matrix) * p.result.height + line;
        *(Four<float>*)(p.partials + row * ((p.result.width + 3) & ~3) + strip.first) = sums;
    });
}

#define PRODUCT(side, parts, A, B)                                                       \
    extern "C" __global__ void __launch_bounds__((Tile<side, parts>::THREADS), 4 - parts) \
        product_##side(Product p, A a, B b) {                                            \
        multiply<Tile<side, parts>>(p, a, b);                                            \
    }

// The kernels for one pair of operands. Each pair has a source, so that a net compiles only what it uses.
#define PRODUCTS(A, B) PRODUCT(128, 2, A, B) PRODUCT(64, 1, A, B) PRODUCT(32, 1, A, B)
