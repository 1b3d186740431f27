// Products of two dense matrices: FC, MatMul and pointwise convolution.
#include "product.cuh"
#include "reduce.cuh"

PRODUCTS(Matrix, Matrix)

// For up to four columns, where reading `a` once is all the cost. Both operands lie along k; a line is a row of `a`.
KERNEL product_thin(Lines lines, Product p, Matrix a, Matrix b, Divisor rows) {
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
            r.y[at] = r.activation(sums[column] + added, line.index);
        }
    });
}

// `count` is the strips in one split.
KERNEL finish_splits(i64 count, Product p, Divisor strips, Divisor height) {
    EACH(index, count) {
        Four<float> sums = ((const Four<float>*)p.partials)[index];
        _Pragma("unroll 4") for (int split = 1; split < p.splits; split++) {
            const Four<float> more = ((const Four<float>*)p.partials)[split * count + index];
            UNROLL for (int i = 0; i < 4; i++) sums[i] += more[i];
        }
        i64 matrix = index;
        const int across = 4 * (int)strips.take(matrix), down = (int)height.take(matrix);
        Strip(p, matrix, across).write(down, sums);
    }
}
