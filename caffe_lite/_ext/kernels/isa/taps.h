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

/* Along the axis `derived` the slopes stand for the weights. The taps are set for whole vectors of points. */
static void make_taps(taps *CL_RESTRICT t, const neighbours *CL_RESTRICT axes, const int64_t *sizes, int rank,
                      int nearest, int derived, int points) {
    points = (int)cl_round_up(points, VL);
    t->count = nearest ? 1 : 1 << rank;
    for (int tap = 0; tap < t->count; tap++)
        for (int axis = rank - 1; axis >= 0; axis--) {
            const int side = tap >> axis & 1;
            const int32_t size = (int32_t)sizes[axis];
            const float *index = axes[axis].index[side];
            const float *factor = axis == derived ? axes[axis].slope[side] : axes[axis].weight[side];
            int32_t *pixel = t->pixel[tap];
            float *weight = t->weight[tap];
            if (axis == rank - 1)
                for (int p = 0; p < points; p++) pixel[p] = (int32_t)index[p], weight[p] = factor[p];
            else
                for (int p = 0; p < points; p++) pixel[p] = pixel[p] * size + (int32_t)index[p], weight[p] *= factor[p];
        }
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

/* The weighted sums of one channel, whose pixels lie together. */
static void blend_plane(const taps *t, const float *x, float *y, int points) {
    for (int p = 0; p < points; p += VL) {
        vf sum = v_zero();
        for (int tap = 0; tap < t->count; tap++) {
            float found[VL];
            CL_UNROLL for (int i = 0; i < VL; i++) found[i] = x[t->pixel[tap][p + i]];
            vf weight = v_load(t->weight[tap] + p);
            sum = v_select(v_equal(weight, v_zero()), sum, v_fma(weight, v_load(found), sum));
        }
        v_store_some(y + p, sum, points - p);
    }
}

/* The reverse of `blend`: adds `count` channels of each point of dy to its pixels. Both are channels-last. */
static void spread(const taps *t, const float *dy, float *dx, int64_t channels, int64_t count, int points) {
    for (int p = 0; p < points; p++, dy += channels)
        for (int tap = 0; tap < t->count; tap++) {
            const float weight = t->weight[tap][p];
            float *pixel = dx + t->pixel[tap][p] * channels;
            int64_t c = 0;
            if (weight == 0) continue;
            for (; c + VL <= count; c += VL) v_store(pixel + c, v_fma(v_set(weight), v_load(dy + c), v_load(pixel + c)));
            for (; c < count; c++) pixel[c] += weight * dy[c];
        }
}

#endif
