// What the kernels that pool over RoIs share.
#pragma once

#include "common.cuh"

struct Boxes {
    const float* rois;
    i64 columns;  // 5 if a box starts with its image's index
    i64 images, height, width;
    float scale;
    Check bad_image, bad_number;

    DEVICE const float* corners(i64 roi) const { return rois + (roi + 1) * columns - 4; }

    // Negative if it is refused.
    DEVICE i64 image_of(i64 roi) const {
        const float image = columns > 4 ? corners(roi)[-1] : 0;
        if (image >= 0 && (double)image < (double)images) return (i64)image;
        bad_image.fail(roi, images);
        return -1;
    }

    // The same, for a kernel that reads the corners too.
    DEVICE i64 checked_image_of(i64 roi) const {
        const i64 image = image_of(roi);
        bool finite = true;
        UNROLL for (int i = 0; i < 4; i++) finite &= fabsf(corners(roi)[i]) * larger(scale, 1.0f) < 1e15f;
        if (!finite) bad_number.fail(roi);
        return finite ? image : -1;
    }
};
