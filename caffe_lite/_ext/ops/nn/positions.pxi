# Where the items of a padded or resized axis come from.

cdef enum:
    CONSTANT, EDGE, WRAP, REFLECT

cdef enum:
    PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL

cdef enum:
    HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP

# In the order of the enums.
BORDERS = ("constant", "edge", "wrap", "reflect")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
TRANSFORMATIONS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


cdef inline double clipped(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef class Positions(Kernel):
    """An axis of `size` items that becomes one of `steps`. As a kernel, it writes each step's int64 index."""

    cdef int64_t size, steps

    def __init__(self, size, steps):
        self.link(&self.size, size)
        self.link(&self.steps, steps)

    cdef int64_t index(self, int64_t step) noexcept nogil:
        """Of the item that a step copies, or -1 for none."""
        return step

    cdef double between(self, int64_t step) noexcept nogil:
        """The same, plus the share of the next item, for a step that blends two."""
        return self.index(step)

    cdef int run(self, Call* call) noexcept nogil:
        self.write(<int64_t*>call.outputs[0].data)
        return OK

    cdef void write(self, int64_t* indices) noexcept nogil:
        cdef int64_t step
        for step in range(self.steps):
            indices[step] = self.index(step)

    cdef void write_blends(self, int64_t* indices, float* shares) noexcept nogil:
        cdef int64_t step
        cdef double at
        for step in range(self.steps):
            at = self.between(step)
            indices[step] = <int64_t>at
            shares[step] = <float>(at - indices[step])

    def indices(self):
        return [self.index(step) for step in range(self.steps)]


cdef class Padded(Positions):
    """Padded(size, before, after, mode, start=0): the mode is one of BORDERS, and the items lie from `start` on."""

    cdef int64_t before, start
    cdef int mode

    def __init__(self, size, before, after, str mode, start=0):
        super().__init__(size, before + size + after)
        self.link(&self.before, before)
        self.link(&self.start, start)
        self.mode = BORDERS.index(mode)

    cdef int64_t index(self, int64_t step) noexcept nogil:
        cdef int64_t at = step - self.before, period = self.size if self.mode == WRAP else 2 * self.size - 2
        if 0 <= at < self.size:
            return self.start + at
        if self.mode == CONSTANT:
            return -1
        if self.mode == EDGE or self.size == 1:
            return self.start + (0 if at < 0 else self.size - 1)
        at = (at % period + period) % period
        return self.start + (at if at < self.size else period - at)


cdef class Scaled(Positions):
    """Scaled(size, steps, scale): step i copies item floor(i / scale), worked out in float32."""

    cdef float scale

    def __init__(self, size, steps, float scale):
        super().__init__(size, steps)
        self.scale = scale

    cdef int64_t index(self, int64_t step) noexcept nogil:
        cdef float at = <float>step / self.scale
        return <int64_t>min(<double>at, <double>(self.size - 1))


cdef class Stretched(Positions):
    """Stretched(size, steps, transformation, rounding="floor", scale=0, start=0, end=1): an axis of ONNX's Resize.

    A scale of 0 stands for steps / size. `start` and `end` are the shares of the axis that cropping keeps.
    """

    cdef int transformation, rounding
    cdef double scale, start, end

    def __init__(self, size, steps, str transformation, str rounding="floor", double scale=0, double start=0,
                 double end=1):
        super().__init__(size, steps)
        self.transformation, self.rounding = TRANSFORMATIONS.index(transformation), ROUNDINGS.index(rounding)
        self.scale, self.start, self.end = scale, start, end

    cdef inline double width(self) noexcept nogil:
        """What `steps` would be if it weren't a whole number."""
        return self.size * self.scale if self.scale else self.steps

    cdef double position(self, int64_t step) noexcept nogil:
        cdef int kind = self.transformation
        cdef double first = self.start * (self.size - 1), last = self.end * (self.size - 1)
        if kind in (CORNERS, CROP) and self.steps > 1:
            return last if step == self.steps - 1 else step * ((last - first) / (self.steps - 1)) + first
        if kind in (CORNERS, CROP, PYTORCH) and self.steps == 1:
            return (first + last) / 2 if kind == CROP else 0
        cdef double centre = (step + 0.5 * (kind != ASYMMETRIC)) * self.size / self.width()
        if kind == SYMMETRIC:
            centre += 0.5 * self.size * (1 - self.steps / self.width())
        return centre if kind in (ASYMMETRIC, TF_HALF_PIXEL) else centre - 0.5

    cdef bint leaves(self, int64_t step) noexcept nogil:
        return not 0 <= self.position(step) <= self.size - 1

    def outside(self):
        """Whether each step lies outside the input."""
        return [self.leaves(step) for step in range(self.steps)]

    cdef double between(self, int64_t step) noexcept nogil:
        return clipped(self.position(step), 0, self.size - 1)

    cdef int64_t index(self, int64_t step) noexcept nogil:
        """Rounding to float32 first keeps a factor such as 0.6 from moving a position that is meant to be whole."""
        cdef double at = <float>self.between(step)
        if self.rounding == PREFER_FLOOR or self.rounding == CEIL:
            at = ceil(at - 0.5 * (self.rounding == PREFER_FLOOR))
        else:
            at = floor(at + 0.5 * (self.rounding == PREFER_CEIL))
        return <int64_t>clipped(at, 0, self.size - 1)
