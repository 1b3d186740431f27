// Arithmetic on two or more float32 tensors. The other dtypes, which few nets need, are compiled apart.
#include "elementwise.cuh"

BINARY(add_float32, float, float, a + b)
BINARY(sub_float32, float, float, a - b)
BINARY(mul_float32, float, float, a * b)
BINARY(div_float32, float, float, a / b)
BINARY(max_float32, float, float, larger(a, b))
BINARY(min_float32, float, float, smaller(a, b))
BINARY(pow_float32, float, float, powf(a, b))
BINARY(gated_float32, float, float, a == 0 ? 0 : a * b)
BINARY(matches_float32, float, float, a == b)

struct Terms {
    struct Term {
        const float* items;
        const float* weight;  // null for 1
    };
    i64 count;
    Term terms[8];
};

// y = the sum of the weighted terms, over `divisor`, and no less than `low`.
KERNEL weighted_sum(i64 count, float* y, Terms sum, float divisor, float low) {
    EACH_FOUR(at, left, count) {
        Four<float> total = four_of(-0.0f);
        UNROLL for (int k = 0; k < 8; k++) {
            if (k == sum.count) break;
            const Four<float> x = load4(sum.terms[k].items + at, left);
            const float weight = sum.terms[k].weight ? *sum.terms[k].weight : 1;
            UNROLL for (int i = 0; i < 4; i++) total[i] += x[i] * weight;
        }
        UNROLL for (int i = 0; i < 4; i++) total[i] = larger(divisor == 1 ? total[i] : total[i] / divisor, low);
        store4(y + at, total, left);
    }
}
