"""ImageInput's loops over one image's pixels, whose channels are last. They let go of the GIL."""

import numpy as np

from libc.math cimport fmax, fmin
from libc.stdint cimport int64_t, uint8_t

# The shares of blue, green and red in grey.
cdef float[3] LUMA = [0.114, 0.587, 0.299]


# The source pixels that one scaled pixel covers along an axis: from `first` up to `end`.
cdef struct Cover:
    int64_t first, end
    double start, stop


cdef inline Cover cover_of(int64_t index, int64_t size, int64_t scaled) noexcept nogil:
    cdef int64_t low = index * size, high = low + size
    return Cover(low // scaled, (high + scaled - 1) // scaled, <double>low / scaled, <double>high / scaled)


cdef inline float share_of(const Cover* cover, int64_t pixel) noexcept nogil:
    return (fmin(cover.stop, pixel + 1) - fmax(cover.start, pixel)) / (cover.stop - cover.start)


def crop_scaled(
    const uint8_t[:, :, ::1] image not None,
    int64_t height,
    int64_t width,
    int64_t top,
    int64_t left,
    bint mirror,
    float[:, :, ::1] out not None,
):
    """Fills `out` with a part of the image as if it were scaled to this height and width, without scaling the rest.

    A scaled pixel is the rounded mean of the area that it covers.
    """
    cdef int64_t rows = out.shape[0], columns = out.shape[1], channels = out.shape[2]
    if not (0 <= top <= height - rows and 0 <= left <= width - columns and image.shape[2] == channels):
        raise ValueError("the crop is not within the scaled image")
    if not (0 < image.shape[0] * image.shape[1] and rows * columns * channels > 0):
        raise ValueError("the image has no pixels")
    if max(<double>height * image.shape[0], <double>width * image.shape[1]) > 2.0 ** 53:
        raise ValueError("the scaled image is too large")
    cdef int64_t first = cover_of(left, image.shape[1], width).first
    cdef int64_t span = cover_of(left + columns - 1, image.shape[1], width).end - first
    cdef float[::1] line = np.empty(span * channels, np.float32)  # a row that is scaled in height only
    cdef float[::1] shares = np.empty(span + columns, np.float32)
    cdef int64_t[:, ::1] taps = np.empty((columns, 2), np.int64)  # where in `line` they start, and how many they are
    cdef int64_t x, y, at, item, channel, count = 0
    cdef float* sums = &line[0]
    cdef const float* weights
    cdef const float* pixel
    cdef const uint8_t* source
    cdef float* target
    cdef float share, total
    cdef Cover cover
    with nogil:
        for x in range(columns):
            cover = cover_of(left + x, image.shape[1], width)
            taps[x, 0], taps[x, 1] = (cover.first - first) * channels, cover.end - cover.first
            for at in range(cover.first, cover.end):
                shares[count] = share_of(&cover, at)
                count += 1
        for y in range(rows):
            cover = cover_of(top + y, image.shape[0], height)
            for item in range(span * channels):
                sums[item] = 0
            for at in range(cover.first, cover.end):
                share, source = share_of(&cover, at), &image[at, first, 0]
                for item in range(span * channels):
                    sums[item] += share * source[item]
            weights = &shares[0]
            for x in range(columns):
                pixel, target = sums + taps[x, 0], &out[y, columns - 1 - x if mirror else x, 0]
                for channel in range(channels):
                    total = 0.5
                    for at in range(taps[x, 1]):
                        total += weights[at] * pixel[at * channels + channel]
                    target[channel] = <int>total
                weights += taps[x, 1]


cdef inline float grey_of(const float* pixel) noexcept nogil:
    return LUMA[0] * pixel[0] + LUMA[1] * pixel[1] + LUMA[2] * pixel[2]


def jitter(float[:, :, ::1] image not None, float saturation, float contrast, float brightness):
    """Scales the distance of each BGR pixel from its own grey, from the mean grey, and from black, in any order."""
    if image.shape[2] != 3:
        raise ValueError("the image has no colours")
    cdef int64_t pixels = image.shape[0] * image.shape[1], at, channel
    cdef float* data = &image[0, 0, 0]
    cdef float own = brightness * contrast * saturation, by_grey = brightness * contrast * (1 - saturation), base, rest
    cdef double total = 0
    with nogil:
        for at in range(pixels):
            total += grey_of(data + 3 * at)
        base = brightness * (1 - contrast) * total / pixels
        for at in range(pixels):
            rest = base + by_grey * grey_of(data + 3 * at)
            for channel in range(3):
                data[3 * at + channel] = own * data[3 * at + channel] + rest


def normalize(float[:, :, ::1] image not None, means, deviations):
    """With one mean and one deviation for each channel."""
    cdef int64_t channels = image.shape[2], channel, at, count = image.shape[0] * image.shape[1]
    cdef float* data = &image[0, 0, 0]
    cdef float mean, factor
    for channel in range(channels):
        mean, factor = means[channel], 1 / deviations[channel]
        with nogil:
            for at in range(count):
                data[at * channels + channel] = (data[at * channels + channel] - mean) * factor
