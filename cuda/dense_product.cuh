// The kernels for products of two dense matrices, and the end of every product whose depth was split.
#pragma once

#include "product.cuh"
#include "reduce.cuh"

// For up to four columns, where reading `a` once is all the cost. Both operands lie along k; a line is a row of `a`.
template <class X>
DEVICE void multiply_thin(const Lines& lines, const Product& p, const Matrix<X>& a, const Matrix<X>& b, Divisor rows) {
    each_line(lines, [&](const Line& line) {
        i64 matrix = line.index;
        const i64 row = rows.take(matrix);
        const Offsets start = p.stack.locate(matrix);
        Sums<float, 4> sums = {};
        line.each([&](i64 quad, i64) {
            const int k = 4 * (int)quad;
            const Four<float> weights = load4_padded(a.data + start.a + row * a.stride + k, p.depth - k);
            UNROLL for (int column = 0; column < 4; column++) {
                if (column == p.columns) break;
                const Four<float> x = load4_padded(b.data + start.b + column * b.stride + k, p.depth - k);
                UNROLL for (int i = 0; i < 4; i++) sums[column] += weights[i] * x[i];
            }
        });
        sums = combine(sums, Add(), line.lanes);
        if (!line.leads()) return;
        const Result& r = p.result;
        UNROLL for (int column = 0; column < 4; column++) {
            if (column == p.columns) break;
            const u32 down = r.flipped ? column : (u32)row, across = r.flipped ? (u32)row : column;
            const i64 at = matrix * r.stack_stride + r.down(down).offset + r.across(across).offset;
            const float added = (r.bias ? r.bias[line.index] : 0) + (r.residual ? r.residual[at] : 0);
            r.y.visit<X>([&](auto* y) { put(y + at, r.activation(sums[column] + added, line.index)); });
        }
    });
}

// `count` is the strips in one split.
template <class X> DEVICE void add_splits(i64 count, const Product& p, Divisor strips, Divisor height) {
    EACH(index, count) {
        Four<float> sums = ((const Four<float>*)p.partials)[index];
        _Pragma("unroll 4") for (int split = 1; split < p.splits; split++) {
            const Four<float> more = ((const Four<float>*)p.partials)[split * count + index];
            UNROLL for (int i = 0; i < 4; i++) sums[i] += more[i];
        }
        i64 matrix = index;
        const int across = 4 * (int)strips.take(matrix), down = (int)height.take(matrix);
        Strip(p, matrix, across).write<X>(down, sums);
    }
}

#define DENSE_PRODUCTS(X)                                                                  \
    PRODUCTS(Matrix<X>, Matrix<X>)                                                         \
    KERNEL product_thin(Lines lines, Product p, Matrix<X> a, Matrix<X> b, Divisor rows) {  \
        multiply_thin(lines, p, a, b, rows);                                               \
    }                                                                                      \
    KERNEL finish_splits(i64 count, Product p, Divisor strips, Divisor height) {           \
        add_splits<X>(count, p, strips, height);                                           \
    }
