/* From points to the pixels around them and their weights, and the sums over those. */
#ifndef CL_TAPS_H
#define CL_TAPS_H

#include "sampling.h"
#include "simd/activations.h"
#include "simd/special.h"

enum { NO_AXIS = -1 };

/* For each point, its two neighbours along one axis. Every index is within the image, whatever the coordinate; a
 * neighbour that is not has no weight. A slope is the weight's derivative by the coordinate. */
typedef struct {
    float index[2][CL_POINTS], weight[2][CL_POINTS], slope[2][CL_POINTS];
} neighbours;

/* For each point, 1, 4 or 8 pixels. One without weight adds nothing, even if it holds a NaN. */
typedef struct {
    int count;
    int32_t pixel[8][CL_POINTS];
    float weight[8][CL_POINTS];
} taps;

CL_INLINE void set_neighbour(neighbours *n, int side, int at, vf index, vf weight, vf slope, float last) {
    vf within = v_select(v_less(v_zero(), index), v_min(v_set(last), index), v_zero());
    vmask outside = v_less(v_zero(), v_abs(v_sub(index, within)));
    v_store(n->index[side] + at, within);
    v_store(n->weight[side] + at, v_select(outside, v_zero(), weight));
    v_store(n->slope[side] + at, v_select(outside, v_zero(), slope));
}

/* For a vector of places, in pixels, that move at this rate. A NaN gives NaN weights. */
CL_INLINE void set_neighbours(neighbours *n, int at, vf place, vf rate, int64_t size, int clamps, int nearest) {
    const float last = (float)(size - 1);
    place = clamps ? v_clip(place, 0, last) : v_clip(place, -2, last + 2);
    if (clamps) rate = v_select(v_less(v_zero(), v_min(place, v_sub(v_set(last), place))), rate, v_zero());
    vf poison = v_sub(place, place), low = v_round(place);
    if (nearest) {
        set_neighbour(n, 0, at, low, v_add(poison, v_set(1)), v_zero(), last);
        return;
    }
    low = v_select(v_less(place, low), v_sub(low, v_set(1)), low);
    vf share = v_sub(place, low);
    set_neighbour(n, 0, at, low, v_sub(v_set(1), share), v_sub(poison, rate), last);
    set_neighbour(n, 1, at, v_add(low, v_set(1)), share, v_add(poison, rate), last);
}

CL_INLINE void combine(taps *CL_RESTRICT t, const neighbours *CL_RESTRICT axes, const int64_t *sizes, int rank,
                       int count, int derived, int points) {
    t->count = count;
    for (int tap = 0; tap < count; tap++) {
        const float *index[3], *factor[3];
        const int32_t width = (int32_t)sizes[0], height = (int32_t)sizes[1];
        CL_UNROLL for (int axis = 0; axis < rank; axis++) {
            const int side = tap >> axis & 1;
            index[axis] = axes[axis].index[side];
            factor[axis] = axis == derived ? axes[axis].slope[side] : axes[axis].weight[side];
        }
        for (int p = 0; p < points; p++) {
            const int32_t row = (rank == 3 ? (int32_t)index[2][p] * height : 0) + (int32_t)index[1][p];
            t->pixel[tap][p] = row * width + (int32_t)index[0][p];
            t->weight[tap][p] = (rank == 3 ? factor[2][p] : 1) * factor[1][p] * factor[0][p];
        }
    }
}

/* Along the axis `derived` the slopes stand for the weights. The taps are set for whole vectors of points. */
static void make_taps(taps *CL_RESTRICT t, const neighbours *CL_RESTRICT axes, const int64_t *sizes, int rank,
                      int nearest, int derived, int points) {
    points = (points + VL - 1) & -VL;
    if (rank == 2) combine(t, axes, sizes, 2, nearest ? 1 : 4, derived, points);
    else combine(t, axes, sizes, 3, nearest ? 1 : 8, derived, points);
}

/* A channels-last image, and one pixel of zeros. */
typedef struct {
    const float *data, *zeros;
    int64_t channels;
} pixels;

CL_INLINE vf blended(const taps *t, int count, const float *(*from)[CL_POINTS], int p, int64_t channel, int64_t left) {
    vf sum = v_mul(v_set(t->weight[0][p]), v_load_some(from[0][p] + channel, left));
    CL_UNROLL for (int tap = 1; tap < count; tap++)
        sum = v_fma(v_set(t->weight[tap][p]), v_load_some(from[tap][p] + channel, left), sum);
    return sum;
}

CL_INLINE void blend_planes(const taps *t, int count, const float *(*from)[CL_POINTS], int64_t channel, int left,
                            float *y, int64_t plane, int points) {
    for (int p = 0; p < points; p += VL) {
        vf block[VL];
        CL_UNROLL for (int i = 0; i < VL; i++) block[i] = blended(t, count, from, p + i, channel, left);
        v_transpose(block);
        for (int i = 0; i < left; i++) v_store_some(y + (channel + i) * plane + p, block[i], points - p);
    }
}

CL_INLINE void blend_taps(const taps *t, int count, pixels x, float *y, int64_t plane, int points) {
    const float *from[8][CL_POINTS];
    const int64_t whole = x.channels / VL * VL;
    const int tail = (int)(x.channels - whole), padded = (int)cl_round_up(points, VL);
    for (int tap = 0; tap < count; tap++)
        for (int p = 0; p < padded; p++) {
            const float *pixel = x.data + t->pixel[tap][p] * x.channels;
            from[tap][p] = t->weight[tap][p] == 0 ? x.zeros : pixel;
        }
    if (plane) {
        for (int64_t c = 0; c < whole; c += VL) blend_planes(t, count, from, c, VL, y, plane, points);
        if (tail) blend_planes(t, count, from, whole, tail, y, plane, points);
        return;
    }
    for (int p = 0; p < points; p++, y += x.channels) {
        for (int64_t c = 0; c < whole; c += VL) v_store(y + c, blended(t, count, from, p, c, VL));
        if (tail) v_store_n(y + whole, blended(t, count, from, p, whole, tail), tail);
    }
}

/* The weighted sums. The channels of y lie `plane` floats apart; with 0 it is channels-last. */
static void blend(const taps *t, pixels x, float *y, int64_t plane, int points) {
    if (t->count == 1) blend_taps(t, 1, x, y, plane, points);
    else if (t->count == 4) blend_taps(t, 4, x, y, plane, points);
    else blend_taps(t, 8, x, y, plane, points);
}

/* The taps' values in one channel, whose pixels lie together. */
CL_INLINE void gather(const taps *t, int count, const float *x, float (*found)[CL_POINTS], int points) {
    for (int tap = 0; tap < count; tap++)
        for (int64_t p = 0; p < points; p += VL)
            CL_UNROLL for (int i = 0; i < VL; i++) found[tap][p + i] = x[t->pixel[tap][p + i]];
}

CL_INLINE vf add_weighted(vf sum, const float *weights, vf values) {
    return v_select(v_equal(v_load(weights), v_zero()), sum, v_fma(v_load(weights), values, sum));
}

CL_INLINE void blend_plane_taps(const taps *t, int count, const float *x, float *y, int points) {
    float found[8][CL_POINTS];
    gather(t, count, x, found, points);
    for (int p = 0; p < points; p += VL) {
        vf sum = v_zero();
        CL_UNROLL for (int tap = 0; tap < count; tap++)
            sum = add_weighted(sum, t->weight[tap] + p, v_load(found[tap] + p));
        v_store_some(y + p, sum, points - p);
    }
}

/* `blend` for one channel, whose pixels lie together. */
static void blend_plane(const taps *t, const float *x, float *y, int points) {
    if (t->count == 1) blend_plane_taps(t, 1, x, y, points);
    else if (t->count == 4) blend_plane_taps(t, 4, x, y, points);
    else blend_plane_taps(t, 8, x, y, points);
}

/* The reverse of `blend`: adds `count` channels of each point of dy to its pixels. Both are channels-last. */
static void spread(const taps *t, const float *dy, float *dx, int64_t channels, int64_t count, int points) {
    const int64_t whole = count / VL * VL;
    for (int tap = 0; tap < t->count; tap++)
        for (int p = 0; p < points; p++) {
            const float weight = t->weight[tap][p], *from = dy + p * channels;
            float *to = dx + t->pixel[tap][p] * channels;
            if (weight == 0) continue;
            for (int64_t c = 0; c < whole; c += VL)
                v_store(to + c, v_fma(v_set(weight), v_load(from + c), v_load(to + c)));
            CL_UNROLL for (int i = 0; i < VL - 1; i++) {
                if (whole + i == count) break;
                to[whole + i] += weight * from[whole + i];
            }
        }
}

/* The reverse of `blend_plane`. */
static void spread_plane(const taps *t, const float *dy, float *dx, int points) {
    for (int tap = 0; tap < t->count; tap++)
        for (int p = 0; p < points; p++)
            if (t->weight[tap][p] != 0) dx[t->pixel[tap][p]] += t->weight[tap][p] * dy[p];
}

#endif
