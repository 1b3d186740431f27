// The scan of a vector of lengths.
#include "reduce.cuh"

constexpr i64 MOST_ROWS = 1ll << 59;

// Of some lengths. The sum stops just past MOST_ROWS, so it never overflows.
struct Extent {
    i64 sum, longest;
};

struct Join {
    DEVICE Extent operator()(Extent a, Extent b) const {
        return {smaller(a.sum + b.sum, MOST_ROWS + 1), larger(a.longest, b.longest)};
    }
};

// Each block takes `share` lengths. They count as no more than `limit`, and as 0 if negative.
struct Lengths {
    Integers values;
    i64 count, share, limit;

    DEVICE i64 end() const { return smaller(count, (blockIdx.x + 1) * share); }
    DEVICE Extent at(i64 i) const {
        const i64 length = i < end() ? clamped(values[i], 0ll, smaller(limit, MOST_ROWS + 1)) : 0;
        return {length, length};
    }
};

KERNEL lengths_totals(Lengths lengths, Extent* totals) {
    Extent total = {0, 0};
    for (i64 i = blockIdx.x * lengths.share + threadIdx.x; i < lengths.end(); i += blockDim.x)
        total = Join()(total, lengths.at(i));
    total = combine(total, Join(), blockDim.x);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Writes the count + 1 running sums, and then the longest length. `totals` is only read by blocks after the first.
// The sum must be `expected` unless that is negative, and no length may be above `most`.
KERNEL lengths_offsets(Lengths lengths, const Extent* totals, i64* offsets, i64 expected, i64 most, Check invalid,
                       Check mismatch, Check above) {
    const Join join;
    Extent before = {0, 0};
    for (int block = threadIdx.x; block < (int)blockIdx.x; block += blockDim.x) before = join(before, totals[block]);
    if (blockIdx.x) before = combine(before, join, blockDim.x);
    for (i64 round = blockIdx.x * lengths.share; round < lengths.end(); round += 4 * blockDim.x) {
        const i64 first = round + 4 * threadIdx.x;
        Extent own[4], all = {0, 0}, running = before;
        UNROLL for (int i = 0; i < 4; i++) own[i] = lengths.at(first + i), all = join(all, own[i]);
        for (int distance = 1; distance < (int)blockDim.x; distance *= 2) {
            const Extent other = exchange(all, distance);
            if (threadIdx.x & distance) running = join(running, other);
            all = join(all, other);
        }
        UNROLL for (int i = 0; i < 4; i++) {
            if (first + i >= lengths.end()) break;
            const i64 given = lengths.values[first + i];
            if (given < 0 || (running.sum <= MOST_ROWS && given > MOST_ROWS - running.sum))
                invalid.fail(given, first + i);
            if (given > most) above.fail(given, most);
            offsets[first + i] = running.sum;
            running = join(running, own[i]);
        }
        before = join(before, all);
    }
    __syncthreads();  // so that a bad length is named before the sum that it spoils
    if (blockIdx.x + 1 < gridDim.x || threadIdx.x) return;
    offsets[lengths.count] = before.sum, offsets[lengths.count + 1] = before.longest;
    if (expected >= 0 && before.sum != expected) mismatch.fail(before.sum, expected);
}
