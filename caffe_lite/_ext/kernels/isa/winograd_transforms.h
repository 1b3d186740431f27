/* Winograd's one-dimensional transforms, for 4 to 8 points.
 *
 * The points are 0, then pairs +p and -p, then infinity if their number is even. The pairs' product is 1, which keeps
 * the numbers near 1 and the rounding error small. Seven points round least with larger ones, for lack of infinity.
 */
#ifndef CL_WINOGRAD_TRANSFORMS_H
#define CL_WINOGRAD_TRANSFORMS_H

#include <math.h>

#include "simd/simd.h"

enum { MOST_POINTS = 8, POSITIONS = MOST_POINTS * MOST_POINTS, MOST_TAPS = 5 };

CL_INLINE int finite_points(int points) { return (points - 1) | 1; }

CL_INLINE double pair_point(int points, int pair) {
    if (finite_points(points) == 5) return pair ? 1.4142135623730951 : 0.7071067811865476;
    if (points == 7) return pair == 0 ? 1.125 : pair == 1 ? 0.625 : 3.25;
    return pair == 0 ? 1 : pair == 1 ? 0.5 : 2;
}

CL_INLINE double pair_square(int points, int pair) { return pair_point(points, pair) * pair_point(points, pair); }

CL_INLINE vf v_scaled_add(double factor, vf x, vf sum) {
    return factor == 1 ? v_add(x, sum) : v_fma(v_set((float)factor), x, sum);
}

CL_INLINE void plus_and_minus(vf even, double point, vf odd, vf *t) {
    t[0] = v_scaled_add(point, odd, even);
    t[1] = point == 1 ? v_sub(even, odd) : v_fnma(v_set((float)point), odd, even);
}

/* t[i] is d against the coefficients of the polynomial that vanishes at every other finite point. */
CL_INLINE void transform_input(const vf *d, vf *t, int points) {
    if (points == 4) {
        t[0] = v_sub(d[2], d[0]);
        plus_and_minus(d[2], 1, d[1], t + 1);
        t[3] = v_sub(d[3], d[1]);
    } else if (points <= 6) {
        t[0] = v_fnma(v_set(2.5f), d[2], v_add(d[0], d[4]));
        plus_and_minus(v_fnma(v_set(2), d[2], d[4]), pair_point(6, 0), v_fnma(v_set(2), d[1], d[3]), t + 1);
        plus_and_minus(v_fnma(v_set(0.5f), d[2], d[4]), pair_point(6, 1), v_fnma(v_set(0.5f), d[1], d[3]), t + 3);
        if (points == 6) t[5] = v_fnma(v_set(2.5f), d[3], v_add(d[1], d[5]));
    } else {
        CL_UNROLL for (int pair = 0; pair < 3; pair++) {
            double one = pair_square(points, (pair + 1) % 3), other = pair_square(points, (pair + 2) % 3);
            vf middle = v_set((float)(one + other));
            vf even = v_fnma(middle, d[4], v_scaled_add(one * other, d[2], d[6]));
            vf odd = v_fnma(middle, d[3], v_scaled_add(one * other, d[1], d[5]));
            plus_and_minus(even, pair_point(points, pair), odd, t + 1 + 2 * pair);
            if (points == 7 && pair == 0) {
                vf lower = v_fnma(middle, d[2], v_scaled_add(one * other, d[0], d[4]));
                t[0] = v_fnma(v_set((float)pair_square(points, pair)), lower, even);
            }
        }
        if (points == 7) return;
        t[0] = v_fma(v_set(5.25f), v_sub(d[2], d[4]), v_sub(d[6], d[0]));
        t[7] = v_fma(v_set(5.25f), v_sub(d[3], d[5]), v_sub(d[7], d[1]));
    }
}

/* That down and across a tile's pixels, for the `present` channels from c on. The positions lie `pitch` apart.
 * With V_COMPRESSES, the result is zero only in the channels whose pixels all are. */
CL_INLINE vf input_vector(const float *const *pixels, int64_t c, int present, float *to, int64_t pitch, int points) {
    vf half[MOST_POINTS][MOST_POINTS], d[MOST_POINTS], t[MOST_POINTS], any = v_zero();
    for (int y = 0; y < points; y++) {
        CL_UNROLL for (int x = 0; x < points; x++) d[x] = v_load_some(pixels[y * points + x] + c, present);
#ifdef V_COMPRESSES
        CL_UNROLL for (int x = 0; x < points; x++) any = v_or(any, d[x]);
#endif
        transform_input(d, half[y], points);
    }
    for (int x = 0; x < points; x++) {
        CL_UNROLL for (int y = 0; y < points; y++) d[y] = half[y][x];
        transform_input(d, t, points);
        CL_UNROLL for (int y = 0; y < points; y++) v_store(to + (y * points + x) * pitch, t[y]);
    }
    return any;
}

/* The sum of squares at nine of a tile's positions, one or more of which each of its inputs reaches. */
CL_INLINE vf transformed_energy(const float *positions, int64_t pitch, int points) {
    const int lines[] = {0, 1, points - 1};
    vf sums[3] = {v_zero(), v_zero(), v_zero()};
    CL_UNROLL for (int i = 0; i < 9; i++) {
        vf item = v_load(positions + (lines[i / 3] * points + lines[i % 3]) * pitch);
        sums[i % 3] = v_fma(item, item, sums[i % 3]);
    }
    return v_add(v_add(sums[0], sums[1]), sums[2]);
}

/* The transforms leave rounding errors in proportion to that energy in every result. Where it is more than this many
 * times the energy that a result depends on, they could pass about 3e-4 of the result. NaN is never tolerable. */
CL_INLINE int is_tolerable(float transformed, float own, int points) {
    float most = points == 4 ? 0x1p16f : points <= 6 ? 0x1p17f : points == 7 ? 0x1p24f : 0x1p19f;
    return transformed < INFINITY && transformed <= own * most;
}

/* y[i] is the sum of m[j] times point j to the power i. */
CL_INLINE void transform_output(const vf *m, vf *y, int points, int tile) {
    CL_UNROLL for (int pair = 0; pair < finite_points(points) / 2; pair++) {
        vf sum = v_add(m[1 + 2 * pair], m[2 + 2 * pair]), difference = v_sub(m[1 + 2 * pair], m[2 + 2 * pair]);
        double power = 1;
        CL_UNROLL for (int i = 0; i < tile; i++, power *= pair_point(points, pair)) {
            vf term = i % 2 ? difference : sum;
            if (pair) y[i] = v_scaled_add(power, term, y[i]);
            else if (i == 0) y[i] = v_add(term, m[0]);
            else if (i == tile - 1 && points % 2 == 0) y[i] = v_scaled_add(power, term, m[points - 1]);
            else y[i] = power == 1 ? term : v_mul(v_set((float)power), term);
        }
    }
}

/* Its transpose, for an even number of points: m[j] is the polynomial with the coefficients y, at point j. */
CL_INLINE void transform_error(const vf *y, vf *m, int points, int tile) {
    m[0] = y[0], m[points - 1] = y[tile - 1];
    CL_UNROLL for (int pair = 0; pair < points / 2 - 1; pair++) {
        double point = pair_point(points, pair), power = point * point;
        vf halves[2] = {y[0], y[1]};
        CL_UNROLL for (int i = 2; i < tile; i++) {
            halves[i % 2] = v_scaled_add(power, y[i], halves[i % 2]);
            if (i % 2) power *= point * point;
        }
        plus_and_minus(halves[0], point, halves[1], m + 1 + 2 * pair);
    }
}

/* The matrix that takes `taps` weights to the points. */
static void weight_matrix(int points, int taps, float matrix[MOST_POINTS][MOST_POINTS]) {
    double at[MOST_POINTS] = {0};
    int finite = finite_points(points);
    for (int i = 1; i < finite; i++) at[i] = (i % 2 ? 1 : -1) * pair_point(points, (i - 1) / 2);
    for (int i = 0; i < finite; i++) {
        double entry = 1;
        for (int other = 0; other < finite; other++) entry /= other == i ? 1 : at[i] - at[other];
        for (int j = 0; j < taps; j++, entry *= at[i]) matrix[i][j] = (float)entry;
    }
    for (int j = 0; finite < points && j < taps; j++) matrix[finite][j] = j == taps - 1;
}

/* By the transpose of that matrix, whose rows for a pair of points differ only in the odd taps' signs. */
CL_INLINE void transform_to_taps(const float matrix[][MOST_POINTS], const vf *m, vf *result, int points, int taps) {
    CL_UNROLL for (int j = 0; j < taps; j++) {
        result[j] = j == 0 ? v_mul(v_set(matrix[0][0]), m[0]) : j == taps - 1 ? m[points - 1] : v_zero();
        CL_UNROLL for (int i = 1; i < points - 1; i += 2)
            result[j] = v_fma(v_set(matrix[i][j]), j % 2 ? v_sub(m[i], m[i + 1]) : v_add(m[i], m[i + 1]), result[j]);
    }
}

/* The inverse of that matrix: tap j is what a tile's first output gives for an impulse at j. */
CL_INLINE void recovery_matrix(int points, int taps, vf matrix[][MOST_POINTS]) {
    for (int j = 0; j < taps; j++) {
        vf impulse[MOST_POINTS];
        for (int i = 0; i < MOST_POINTS; i++) impulse[i] = v_set(i == j);
        transform_input(impulse, matrix[j], points);
    }
}

CL_INLINE vf recover_tap(const vf *response, const vf *transformed, int points) {
    vf tap = v_zero();
    for (int i = 0; i < finite_points(points); i++) tap = v_fma(response[i], transformed[i], tap);
    return tap;
}

/* A kernel's weights, from the transformed ones that lie `pitch` floats apart. One that is zero but for rounding
 * becomes zero again, since it may multiply a huge input. */
CL_INLINE void recover_kernel(vf matrix[][MOST_POINTS], const float *transformed, int64_t pitch, int points, int taps,
                              vf *kernel) {
    vf line[MOST_POINTS], half[MOST_POINTS][MOST_POINTS], size = v_zero();
    for (int x = 0; x < finite_points(points); x++) {
        for (int y = 0; y < finite_points(points); y++) line[y] = v_load(transformed + (y * points + x) * pitch);
        for (int y = 0; y < taps; y++) half[y][x] = recover_tap(matrix[y], line, points);
    }
    for (int i = 0; i < taps * taps; i++) {
        kernel[i] = recover_tap(matrix[i % taps], half[i / taps], points);
        size = v_max(size, v_abs(kernel[i]));
    }
    vf noise = v_mul(size, v_set(points > 6 ? 3e-5f : 8e-6f));
    for (int i = 0; i < taps * taps; i++) kernel[i] = v_select(v_less(v_abs(kernel[i]), noise), v_zero(), kernel[i]);
}

#endif
