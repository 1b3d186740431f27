// The gradients of the reductions over segments: each position gets its share of its segment's.
#include "reduce.cuh"

// By the running sums of the lengths. A position past their end has segment -1.
KERNEL segments_by_offsets(i64 count, i64* segments, const i64* offsets, i64 segment_count) {
    EACH(position, count) {
        i64 low = 0, high = segment_count;
        while (low < high) {
            const i64 middle = (low + high) / 2;
            if (offsets[middle + 1] <= position) low = middle + 1;
            else high = middle;
        }
        segments[position] = low < segment_count ? low : -1;
    }
}

struct Members {
    Integers segments;  // of each position
    i64 segment_count;
    Divisor width;
    const float* gradients;
    Check check;

    // Negative for one that is refused.
    DEVICE i64 segment_of(i64 position) const {
        const i64 segment = segments[position];
        if ((u64)segment < (u64)segment_count) return segment;
        check.fail(segment, segment_count);
        return -1;
    }
};

// `weights` may be null, and `offsets` is unless the reduction is a mean. With `reduced`, the reduction is a maximum
// if `largest`, and else the logarithm of a sum or a mean of exponentials.
KERNEL spread_gradient(i64 count, Members m, float* dx, const float* weights, const i64* offsets, const float* x,
                       const float* reduced, int largest) {
    EACH(i, count) {
        i64 position = i;
        const i64 column = m.width.take(position), segment = m.segment_of(position);
        if (segment < 0) {
            dx[i] = 0;
            continue;
        }
        const i64 at = segment * m.width.value + column;
        float gradient = m.gradients[at];
        if (weights) gradient *= weights[position];
        if (offsets) gradient /= (float)(offsets[segment + 1] - offsets[segment]);
        if (reduced && largest) gradient = x[i] == reduced[at] ? gradient : 0;
        else if (reduced) gradient *= expf(x[i] - reduced[at]);
        dx[i] = gradient;
    }
}

// A line is a position, whose row of the table is named by `indices` unless those are null.
KERNEL weight_gradient(Lines lines, Members m, float* dweights, const float* table, i64 rows, Integers indices,
                       Check check) {
    each_line(lines, [&](const Line& line) {
        const i64 segment = line.exists ? m.segment_of(line.index) : -1;
        const i64 row = line.exists && indices.data ? indices[line.index] : line.index;
        const bool valid = (u64)row < (u64)rows;
        if (line.exists && !valid) check.fail(row, rows);
        const double sum = line.total(0.0, Add(), [&](i64 i, i64) {
            if (!valid || segment < 0) return 0.0;
            return (double)table[row * line.length + i] * m.gradients[segment * line.length + i];
        });
        if (line.leads()) dweights[line.index] = (float)sum;
    });
}
