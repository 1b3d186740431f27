/* Kernels for object detection, and for the pixels that go into and come out of a style-transfer net. */
#ifndef CL_DETECTION_H
#define CL_DETECTION_H

#include "platform.h"

typedef struct {
    int64_t offset;
    float weight;
} cl_tap;

/* A list of boxes is five rows of floats, `stride` apart, in this order. */
enum { CL_LEFT, CL_TOP, CL_RIGHT, CL_BOTTOM, CL_AREA, CL_BOX_FIELDS };

/* How deltas apply to boxes. */
typedef struct {
    int fields;       /* 4, or 5 for rotated boxes */
    float plus;       /* a side's length less the difference of its ends */
    float factors[4]; /* of dx, dy, dw and dh */
    float lowest_angle, highest_angle, clip_angle;
} cl_coding;

/* A block of boxes has a row for each field. */
enum { CL_BOX_BLOCK = 128 };
typedef float cl_box_row[CL_BOX_BLOCK];

/* What a logit's focal loss is multiplied by where its label is `target`, and where it is another that isn't -1. */
typedef struct {
    float target, hit, miss, gamma;
} cl_focus;

typedef struct cl_detection {
    /* Replaces each delta in `boxes` by what it makes of the box in `centred` (centre, size and any angle), clipped to
     * an image whose width and height are `size`, and scaled. Upright boxes come out as corners. */
    void (*move_boxes)(const cl_coding *coding, const float size[2], float scale, cl_box_row *centred,
                       cl_box_row *boxes, int64_t count);
    /* y[c] = the sum over every row r and column k of r.weight * k.weight * x[r.offset + k.offset + c]. */
    void (*blend)(const float *x, const cl_tap *rows, int64_t row_count, const cl_tap *columns, int64_t column_count,
                  float *y, int64_t channels);
    /* The intersection over union of `box` with each of a list; nonzero if any is NaN or above `threshold`.
     * A side's length is the difference of its ends plus `plus`. No intersection counts for more than either area, so
     * the bounds and true areas of rotated boxes give an upper limit. */
    int (*overlaps)(const float box[CL_BOX_FIELDS], const float *list, int64_t stride, int64_t count, float plus,
                    float threshold, float *ratios);
    /* planes[c * stride + i] = pixels[4 * i + c] - mean[c] + noise[c * noise_stride + i], for c below 3. */
    void (*unpack_pixels)(const uint8_t *pixels, const float mean[3], const float *noise, int64_t noise_stride,
                          float *planes, int64_t stride, int64_t count);
    /* pixels[4 * i + c] = planes[c * stride + i] + mean[c], clamped and truncated; the fourth byte is 255. */
    void (*pack_pixels)(const float *planes, int64_t stride, const float mean[3], uint8_t *pixels, int64_t count);
    /* Both give the sum of `count` losses; or, unless `dx` is NULL, write each one's slope there instead. */
    double (*focal)(const cl_focus *focus, const float *x, const float *labels, float *dx, int64_t count);
    /* Of factor * outside * huber(inside * (x - y)); the weights may both be NULL, for ones. */
    double (*huber)(const float *x, const float *y, const float *inside, const float *outside, float beta,
                    float factor, float *dx, int64_t count);
} cl_detection;

#endif
