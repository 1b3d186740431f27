"""The CPU loops of the sampling family. One thread makes each sum, so results don't depend on their number."""

from libc.stdint cimport int64_t

from caffe_lite._ext cimport cpu
from caffe_lite._ext.array cimport Array, row_size
from caffe_lite._ext.kernel cimport FAILED, OK, Call, Kernel, out_of_memory

cdef extern from "sampling.h" nogil:
    enum:
        CL_POINTS

    ctypedef struct cl_sampler:
        int rank, nearest, padding, align_corners
        int64_t sizes[3]
        int64_t channels, pixels, points
        int planar_input, planar_output

    ctypedef struct cl_slicer:
        int64_t height, width, inputs, outputs, rows, depth, columns
        int has_offset

    ctypedef struct cl_slice_inputs:
        const float* x
        const float* grid
        const float* guide
        const float* dy

    int64_t cl_coefficients(const cl_slicer*)
    int64_t cl_slicer_scratch(const cl_slicer*)

    ctypedef struct cl_sampling:
        void (*sample)(const cl_sampler*, const float*, const float*, float*, int64_t, int64_t, float*) noexcept nogil
        void (*grid_gradient)(
            const cl_sampler*, const float*, const float*, const float*, float*, int64_t, int64_t
        ) noexcept nogil
        void (*image_gradient)(const cl_sampler*, const float*, const float*, float*, int64_t, int64_t) noexcept nogil
        void (*slice)(const cl_slicer*, const cl_slice_inputs*, float*, int64_t, float*) noexcept nogil
        void (*pixel_gradients)(
            const cl_slicer*, const cl_slice_inputs*, float*, float*, int64_t, float*
        ) noexcept nogil
        void (*cell_gradients)(const cl_slicer*, const cl_slice_inputs*, float*, int64_t, float*) noexcept nogil

cdef const cl_sampling* sampling = <const cl_sampling*>cpu.table("sampling")


cdef inline float* image_of(const Array* batch, int64_t image) noexcept nogil:
    return <float*>batch.data + image * row_size(batch)


cdef float* scratch_floats(Call* call, int64_t count) noexcept nogil:
    """On NULL the error is set."""
    cdef float* found = <float*>cpu.scratch(count * sizeof(float))
    if found == NULL:
        out_of_memory(call, count * sizeof(float))
    return found


cdef class Sample(Kernel):
    """Sample(sampler, planar_input, planar_output): X, grid -> Y; or, with dY as a third input, dgrid"""

    cdef cl_sampler s

    def __init__(self, sampler, bint planar_input=False, bint planar_output=False):
        self.s.nearest, self.s.padding, self.s.align_corners = sampler.nearest, sampler.padding, sampler.align_corners
        self.s.rank, self.s.planar_input, self.s.planar_output = len(sampler.sizes), planar_input, planar_output
        self.link(&self.s.channels, sampler.channels)
        self.link(&self.s.points, sampler.points)
        self.link(&self.s.pixels, sampler.pixels)
        for axis in range(self.s.rank):
            self.link(&self.s.sizes[axis], sampler.sizes[axis])

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t blocks = (self.s.points + CL_POINTS - 1) // CL_POINTS
        return self.split(call, &blocks, call.inputs[0].shape[0] * blocks, CL_POINTS * (3 + self.s.channels // 2))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t image, first, last, blocks = (<int64_t*>shared)[0]
        cdef float* scratch = scratch_floats(call, self.s.channels)
        if scratch == NULL:
            return FAILED
        for image in range(begin // blocks, (end + blocks - 1) // blocks):
            first = max(begin - image * blocks, 0) * CL_POINTS
            last = min((end - image * blocks) * CL_POINTS, self.s.points)
            x, grid = image_of(&call.inputs[0], image), image_of(&call.inputs[1], image)
            y = image_of(&call.outputs[0], image)
            if call.input_count == 2:
                sampling.sample(&self.s, x, grid, y, first, last, scratch)
            else:
                sampling.grid_gradient(&self.s, x, grid, image_of(&call.inputs[2], image), y, first, last)
        return OK


cdef class Spread(Sample):
    """Spread(sampler, planar_input): grid, dY -> dX"""

    cdef inline int64_t group(self) noexcept nogil:
        """The channels that go to one thread; if they lie side by side, a cache line of them."""
        return 1 if self.s.planar_input else 16

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t groups = (self.s.channels + self.group() - 1) // self.group()
        cdef int64_t cost = self.group() * (2 * self.s.points + self.s.pixels // 4)
        return self.split(call, &groups, call.inputs[0].shape[0] * groups, cost)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t image, groups = (<int64_t*>shared)[0]
        for image in range(begin // groups, (end + groups - 1) // groups):
            sampling.image_gradient(
                &self.s, image_of(&call.inputs[0], image), image_of(&call.inputs[1], image),
                image_of(&call.outputs[0], image), max(begin - image * groups, 0) * self.group(),
                min((end - image * groups) * self.group(), self.s.channels))
        return OK


cdef class Slice(Kernel):
    """Slice(slicer): X, grid, guide -> Y. With dY as a fourth input it gives dX and dguide, or dgrid alone."""

    cdef cl_slicer s

    def __init__(self, slicer):
        self.s.has_offset = slicer.has_offset
        self.link(&self.s.height, slicer.height)
        self.link(&self.s.width, slicer.width)
        self.link(&self.s.inputs, slicer.inputs)
        self.link(&self.s.outputs, slicer.outputs)
        self.link(&self.s.rows, slicer.rows)
        self.link(&self.s.depth, slicer.depth)
        self.link(&self.s.columns, slicer.columns)

    cdef inline int64_t rows(self, Call* call) noexcept nogil:
        return self.s.rows if call.input_count == 4 and call.output_count == 1 else self.s.height

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t cost = self.s.height * self.s.width * (3 + cl_coefficients(&self.s) // 2)
        return self.split(call, NULL, call.inputs[0].shape[0] * self.rows(call), cost // max(self.rows(call), 1))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, image, row
        cdef cl_slice_inputs given
        cdef float* scratch = scratch_floats(call, cl_slicer_scratch(&self.s))
        if scratch == NULL:
            return FAILED
        for at in range(begin, end):
            image, row = at // self.rows(call), at % self.rows(call)
            given.x, given.grid = image_of(&call.inputs[0], image), image_of(&call.inputs[1], image)
            given.guide = image_of(&call.inputs[2], image)
            given.dy = image_of(&call.inputs[3], image) if call.input_count == 4 else NULL
            result = image_of(&call.outputs[0], image)
            if call.input_count == 3:
                sampling.slice(&self.s, &given, result, row, scratch)
            elif call.output_count == 2:
                sampling.pixel_gradients(&self.s, &given, result, image_of(&call.outputs[1], image), row, scratch)
            else:
                sampling.cell_gradients(&self.s, &given, result, row, scratch)
        return OK
