// The losses that are a sum over each row of two tensors [rows, width], and their gradients.
#include "elementwise.cuh"
#include "reduce.cuh"

constexpr float LEAST_PROBABILITY = 1e-20f;

// y = factor * the sum of each row's terms, which are times their `weights` unless those are null.
struct RowLoss {
    const float *first, *second, *weights;
    Divisor width;
    double factor;

    DEVICE float weighted(i64 at, float term) const { return weights ? term * weights[at] : term; }
};

// Defines a loss and its gradient by expressions in the items a and b: the term, and its slopes along a and along b.
// `db` may be null.
#define ROW_LOSS(name, term, along_a, along_b)                                                  \
    KERNEL name(Lines lines, RowLoss loss, float* y) {                                          \
        each_line(lines, [&](const Line& line) {                                                \
            const double sum = line.total(0.0, Add(), [&](i64, i64 at) {                        \
                const float a = loss.first[at], b = loss.second[at];                            \
                return loss.weighted(at, term);                                                 \
            });                                                                                 \
            if (line.leads()) y[line.index] = (float)(sum * loss.factor);                       \
        });                                                                                     \
    }                                                                                           \
    KERNEL name##_gradient(i64 count, RowLoss loss, float* da, float* db, const float* dy) {    \
        EACH(i, count) {                                                                        \
            const float a = loss.first[i], b = loss.second[i];                                  \
            const float share = loss.weighted(i, dy[loss.width.quotient(i)] * (float)loss.factor); \
            da[i] = (along_a) * share;                                                          \
            if (db) db[i] = (along_b) * share;                                                  \
        }                                                                                       \
    }

DEVICE float sign_of(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }

ROW_LOSS(product, a * b, b, a)
ROW_LOSS(distance, fabsf(a - b), sign_of(a - b), sign_of(b - a))
ROW_LOSS(squared_distance, (a - b) * (a - b), 2 * (a - b), 2 * (b - a))
ROW_LOSS(cross_entropy, -b * logf(larger(a, LEAST_PROBABILITY)), -b / larger(a, LEAST_PROBABILITY), 0)

// The first is ln(1 + exp(a)) - b * a, in the form whose terms don't cancel.
ROW_LOSS(logistic, softplus(-fabsf(a)) + a * ((a >= 0) - b), sigmoid(a) - b, 0)
ROW_LOSS(logistic_log_d, (2 * b - 1) * softplus(-a), (1 - 2 * b) * sigmoid(-a), 0)
ROW_LOSS(logistic_unjoined, (1 - b) * softplus(a) - b * a, (1 - b) * sigmoid(a) - b, 0)

KERNEL check_probabilities(i64 count, const float* x, Check check) {
    EACH(i, count)
        if (!(x[i] >= 0 && x[i] <= 1)) check.fail(i);
}

KERNEL two_classes(i64 count, float* y, const float* x) { EACH(i, count) y[2 * i] = 1 - x[i], y[2 * i + 1] = x[i]; }
KERNEL two_classes_gradient(i64 count, float* dx, const float* dy) { EACH(i, count) dx[i] = dy[2 * i + 1] - dy[2 * i]; }
