#include "detection.h"

#include <string.h>

#include "detection_losses.h"
#include "simd/functions.h"

#define LARGEST_LOG_GROWTH 4.13516656f /* ln(1000 / 16) */
#define DEGREES_PER_RADIAN 57.2957795f

CL_INLINE vf wrapped(const cl_coding *coding, vf angle) {
    vf low = v_set(coding->lowest_angle), high = v_set(coding->highest_angle), period = v_sub(high, low);
    vf lowered = v_select(v_less(high, angle), v_sub(angle, period), angle);
    return v_select(v_less(angle, low), v_add(angle, period), lowered);
}

static void move_boxes(const cl_coding *coding, const float size[2], float scale, cl_box_row *centred,
                       cl_box_row *boxes, int64_t count) {
    int rotated = coding->fields == 5;
    vf plus = v_set(coding->plus), half = v_set(0.5f);
    for (int64_t i = 0; i < count; i += VL) {
        int64_t left = count - i;
        vf angle = v_zero();
        if (rotated) {
            vf turn = v_load_some(boxes[4] + i, left);
            angle = wrapped(coding, v_fma(turn, v_set(DEGREES_PER_RADIAN), v_load_some(centred[4] + i, left)));
            v_store(boxes[4] + i, angle);
        }
        CL_UNROLL for (int axis = 0; axis < 2; axis++) {
            vf shift = v_mul(v_load_some(boxes[axis] + i, left), v_set(coding->factors[axis]));
            vf growth = v_mul(v_load_some(boxes[2 + axis] + i, left), v_set(coding->factors[2 + axis]));
            vf side = v_load_some(centred[2 + axis] + i, left);
            vf centre = v_fma(shift, side, v_load_some(centred[axis] + i, left));
            side = v_mul(side, v_exp(v_min(v_set(LARGEST_LOG_GROWTH), growth)));
            vf reach = v_mul(half, rotated ? v_sub(side, plus) : side), last = v_sub(v_set(size[axis]), plus);
            vf low = v_sub(centre, reach), high = rotated ? v_add(centre, reach) : v_sub(v_add(centre, reach), plus);
            low = v_max(v_zero(), v_min(last, low));
            high = v_max(v_zero(), v_min(last, high));
            vmask slanted = v_less(v_set(coding->clip_angle), v_abs(angle));
            vf first = rotated ? v_select(slanted, centre, v_mul(half, v_add(low, high))) : low;
            vf second = rotated ? v_select(slanted, side, v_add(v_sub(high, low), plus)) : high;
            v_store(boxes[axis] + i, v_mul(first, v_set(scale)));
            v_store(boxes[2 + axis] + i, v_mul(second, v_set(scale)));
        }
    }
}

enum { WIDEST = 8 }; /* the vectors that `blend` sums at a time */

/* `vectors` of channels, the last of which has `lanes`. */
CL_INLINE void blend_vectors(const float *x, const cl_tap *rows, int64_t row_count, const cl_tap *columns,
                             int64_t column_count, float *y, int vectors, int64_t lanes) {
    vf sums[WIDEST];
    CL_UNROLL for (int v = 0; v < vectors; v++) sums[v] = v_zero();
    for (int64_t r = 0; r < row_count; r++)
        for (int64_t k = 0; k < column_count; k++) {
            const float *pixel = x + rows[r].offset + columns[k].offset;
            vf weight = v_set(rows[r].weight * columns[k].weight);
            CL_UNROLL for (int v = 0; v < vectors; v++)
                sums[v] = v_fma(weight, v_load_some(pixel + v * VL, v + 1 < vectors ? VL : lanes), sums[v]);
        }
    CL_UNROLL for (int v = 0; v < vectors; v++) v_store_some(y + v * VL, sums[v], v + 1 < vectors ? VL : lanes);
}

static void blend(const float *x, const cl_tap *rows, int64_t row_count, const cl_tap *columns, int64_t column_count,
                  float *y, int64_t channels) {
    int64_t c = 0;
    for (; c + WIDEST * VL <= channels; c += WIDEST * VL)
        blend_vectors(x + c, rows, row_count, columns, column_count, y + c, WIDEST, VL);
    for (; c + 2 * VL <= channels; c += 2 * VL)
        blend_vectors(x + c, rows, row_count, columns, column_count, y + c, 2, VL);
    for (; c < channels; c += VL) blend_vectors(x + c, rows, row_count, columns, column_count, y + c, 1, channels - c);
}

/* The length that two intervals share. */
CL_INLINE vf shared_length(vf low, vf high, vf other_low, vf other_high, vf plus) {
    return v_max(v_zero(), v_add(v_sub(v_min(high, other_high), v_max(low, other_low)), plus));
}

CL_INLINE vf overlap_of(const vf a[CL_BOX_FIELDS], const float *list, int64_t stride, int64_t lanes, vf plus) {
    vf b[CL_BOX_FIELDS];
    CL_UNROLL for (int field = 0; field < CL_BOX_FIELDS; field++) b[field] = v_load_some(list + field * stride, lanes);
    vf shared = v_mul(shared_length(a[CL_LEFT], a[CL_RIGHT], b[CL_LEFT], b[CL_RIGHT], plus),
                      shared_length(a[CL_TOP], a[CL_BOTTOM], b[CL_TOP], b[CL_BOTTOM], plus));
    shared = v_min(v_min(v_abs(a[CL_AREA]), v_abs(b[CL_AREA])), shared);
    return v_div(shared, v_sub(v_add(a[CL_AREA], b[CL_AREA]), shared));
}

static int overlaps(const float box[CL_BOX_FIELDS], const float *list, int64_t stride, int64_t count, float plus,
                    float threshold, float *ratios) {
    vf a[CL_BOX_FIELDS], hits = v_zero();
    CL_UNROLL for (int field = 0; field < CL_BOX_FIELDS; field++) a[field] = v_set(box[field]);
    int64_t i = 0;
    for (; i + VL <= count; i += VL) {
        vf ratio = overlap_of(a, list + i, stride, VL, v_set(plus));
        v_store(ratios + i, ratio);
        hits = v_select(v_less(v_set(threshold), ratio), v_set(1), v_select(v_equal(ratio, ratio), hits, v_set(1)));
    }
    int any = v_largest(hits) > 0;
    if (i < count) v_store_n(ratios + i, overlap_of(a, list + i, stride, count - i, v_set(plus)), (int)(count - i));
    for (; i < count; i++) any |= !(ratios[i] <= threshold);
    return any;
}

/* These two treat a pixel as a little-endian word, which compilers vectorise well. */
static void unpack_pixels(const uint8_t *CL_RESTRICT pixels, const float mean[3], const float *CL_RESTRICT noise,
                          int64_t noise_stride, float *CL_RESTRICT planes, int64_t stride, int64_t count) {
    for (int c = 0; c < 3; c++) {
        float centre = mean[c];
        for (int64_t i = 0; i < count; i++) {
            uint32_t word;
            memcpy(&word, pixels + 4 * i, 4);
            planes[c * stride + i] = (float)(int32_t)(word >> 8 * c & 255) - centre + noise[c * noise_stride + i];
        }
    }
}

static void pack_pixels(const float *planes, int64_t stride, const float mean[3], uint8_t *pixels, int64_t count) {
    enum { BLOCK = 256 };
    float levels[3][BLOCK];
    for (int64_t first = 0; first < count; first += BLOCK) {
        int64_t size = cl_min(BLOCK, count - first);
        for (int c = 0; c < 3; c++)
            for (int64_t i = 0; i < size; i += VL) {
                vf level = v_add(v_load_some(planes + c * stride + first + i, size - i), v_set(mean[c]));
                v_store(levels[c] + i, v_select(v_less(v_zero(), level), v_min(v_set(255), level), v_zero()));
            }
        for (int64_t i = 0; i < size; i++) {
            uint32_t word = 0xFF000000u;
            CL_UNROLL for (int c = 0; c < 3; c++) word |= (uint32_t)(int32_t)levels[c][i] << 8 * c;
            memcpy(pixels + 4 * (first + i), &word, 4);
        }
    }
}

const cl_detection CL_ISA_NAME(cl_detection) = {
    .move_boxes = move_boxes,
    .blend = blend,
    .overlaps = overlaps,
    .unpack_pixels = unpack_pixels,
    .pack_pixels = pack_pixels,
    .focal = focal,
    .huber = huber,
};
