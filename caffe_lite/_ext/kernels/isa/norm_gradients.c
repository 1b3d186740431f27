#include "norm_gradients.h"

#include <string.h>

#include "norm.h"
#include "simd/functions.h"

enum { BLOCK = 2048 /* items that are summed in floats */ };

CL_INLINE vf weighted(const float *dy, const float *gamma, int64_t at, int64_t left) {
    return gamma ? v_mul(v_load_some(dy + at, left), v_load_some(gamma + at, left)) : v_load_some(dy + at, left);
}

CL_INLINE double weighted_item(const float *dy, const float *gamma, int64_t at) {
    return gamma ? (double)dy[at] * gamma[at] : dy[at];
}

/* Whether floats hold it with room to spare. If not, the loops run in doubles. */
CL_INLINE int is_in_range(double x) { return fabs(x) > 1e-30 && fabs(x) < 1e30; }

static cl_sums float_sums(const float *x, const float *dy, const float *gamma, int64_t count, float center) {
    cl_sums total = {0, 0};
    for (int64_t i = 0; i < count;) {
        vf plain[2] = {v_zero(), v_zero()}, products[2] = {v_zero(), v_zero()};
        int64_t end = cl_min(count, i + BLOCK);
#define ADD(k, at, left)                                                                           \
    {                                                                                              \
        vf item = weighted(dy, gamma, at, left);                                                   \
        plain[k] = v_add(plain[k], item);                                                          \
        products[k] = v_fma(item, v_sub(v_load_some(x + at, left), v_set(center)), products[k]);   \
    }
        for (; i + 2 * VL <= end; i += 2 * VL) { ADD(0, i, VL) ADD(1, i + VL, VL) }
        for (; i < end; i += VL) ADD(0, i, end - i)
        total.dy += v_sum(v_add(plain[0], plain[1]));
        total.products += v_sum(v_add(products[0], products[1]));
    }
    return total;
}

static cl_sums sums(const float *x, const float *dy, const float *gamma, int64_t count, float center) {
    cl_sums total = float_sums(x, dy, gamma, count, center);
    if (is_in_range(total.products) || (total.products == 0 && total.dy == 0)) return total;
    total.products = 0;
    for (int64_t i = 0; i < count; i++) total.products += weighted_item(dy, gamma, i) * ((double)x[i] - center);
    return total;
}

CL_INLINE vf mixed(vf x, vf dy, vf scale, vf center, vf slope, vf shift) {
    return v_fma(dy, scale, v_fma(v_sub(x, center), slope, shift));
}

static void mix(const float *x, const float *dy, const float *gamma, float *dx, int64_t count, cl_mix by) {
    if (!is_in_range(by.scale) || (by.slope != 0 && !is_in_range(by.slope))) {
        for (int64_t i = 0; i < count; i++)
            dx[i] = (float)(weighted_item(dy, gamma, i) * by.scale + (x[i] - by.center) * by.slope + by.shift);
        return;
    }
    vf scale = v_set((float)by.scale), center = v_set((float)by.center);
    vf slope = v_set((float)by.slope), shift = v_set((float)by.shift);
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf result = mixed(v_load_some(x + i, left), weighted(dy, gamma, i, left), scale, center, slope, shift);
        v_store_some(dx + i, result, left);
    }
}

static void column_sums(const float *x, const float *dy, int64_t rows, int64_t width, const float *centers,
                        float *totals) {
    enum { TOGETHER = 16 };
    for (int64_t top = 0; top < rows; top += TOGETHER)
        for (int64_t j = 0, left = width; left > 0; j += VL, left -= VL) {
            vf center = centers ? v_load_some(centers + j, left) : v_zero(), plain = v_zero(), products = v_zero();
            for (int64_t at = top * width + j; at < cl_min(rows, top + TOGETHER) * width; at += width) {
                vf item = v_load_some(dy + at, left);
                plain = v_add(plain, item);
                products = v_fma(item, v_sub(v_load_some(x + at, left), center), products);
            }
            v_store_some(totals + j, v_add(v_load_some(totals + j, left), plain), left);
            v_store_some(totals + width + j, v_add(v_load_some(totals + width + j, left), products), left);
        }
}

static void mix_columns(const float *x, const float *dy, float *dx, int64_t rows, int64_t width, const float *by) {
    for (; rows--; x += width, dy += width, dx += width)
        for (int64_t j = 0, left = width; left > 0; j += VL, left -= VL) {
#define TERM(index) v_load_some(by + index * width + j, left)
            vf result = mixed(v_load_some(x + j, left), v_load_some(dy + j, left), TERM(0), TERM(1), TERM(2), TERM(3));
            v_store_some(dx + j, result, left);
        }
}

static void softmax(const float *y, const float *dy, float *dx, int64_t rows, int64_t count) {
    for (; rows--; y += count, dy += count, dx += count) {
        vf mean = v_set((float)float_sums(y, dy, NULL, count, 0).products);
        for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL)
            v_store_some(dx + i, v_mul(v_load_some(y + i, left), v_sub(v_load_some(dy + i, left), mean)), left);
    }
}

static double local_base(const float *x, int64_t step, int64_t reach, double alpha, double bias) {
    double squares = 0;
    for (int64_t k = -reach; k <= reach; k++) squares += (double)x[k * step] * x[k * step];
    return squares * alpha + bias;
}

static void local_norm_in_doubles(const float *x, const float *dy, float *dx, int64_t count, int64_t step,
                                  int64_t reach, double alpha, double beta, double bias) {
    for (int64_t i = 0; i < count; i++) {
        double total = 0;
        for (int64_t at = i - reach * step; at <= i + reach * step; at += step) {
            if (at < 0 || at >= count) continue;
            double base = local_base(x + at, step, reach, alpha, bias);
            total += dy[at] * pow(base, -beta) * ((at == i) - 2 * alpha * beta * x[i] * x[at] / base);
        }
        dx[i] = (float)total;
    }
}

static void local_norm(const float *x, const float *dy, float *dx, float *work, int64_t count, int64_t step,
                       int64_t reach, float alpha, float beta, float bias) {
    vf largest = v_zero();
    for (int64_t i = 0; i < count; i += VL) largest = v_max(v_abs(v_load(x + i)), largest);
    if (cl_is_extreme_locally(v_largest(largest), bias)) {
        memcpy(work, dy, (size_t)count * sizeof(float));
        local_norm_in_doubles(x, work, dx, count, step, reach, alpha, beta, bias);
        return;
    }
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf squares = v_zero();
        for (int64_t k = -reach; k <= reach; k++)
            squares = v_fma(v_load(x + i + k * step), v_load(x + i + k * step), squares);
        vf base = v_fma(squares, v_set(alpha), v_set(bias));
        vf direct = v_mul(v_load_some(dy + i, left), v_exp(v_mul(v_log(base), v_set(-beta))));
        v_store_some(work + i, v_div(v_mul(direct, v_load(x + i)), base), left);
        v_store_some(dx + i, direct, left);
    }
    for (int64_t i = 0, left = count; left > 0; i += VL, left -= VL) {
        vf total = v_zero();
        for (int64_t k = -reach; k <= reach; k++) total = v_add(total, v_load(work + i + k * step));
        vf indirect = v_mul(v_mul(total, v_load(x + i)), v_set(2 * alpha * beta));
        v_store_some(dx + i, v_sub(v_load_some(dx + i, left), indirect), left);
    }
}

const cl_norm_gradients CL_ISA_NAME(cl_norm_gradients) = {softmax, sums, mix, column_sums, mix_columns, local_norm, VL};
