# The gradient of a convolution's filters.

cdef extern from "filters.h" nogil:
    ctypedef struct cl_correlation:
        int64_t batch, groups, rows, columns, pixels, image_floats, group_floats, points, channel_step, tap_step
        const int32_t* windows
        const int64_t* taps
        int channels_last, depthwise
        cl_axis y, x

    ctypedef struct cl_filters:
        int64_t (*work_floats)(const cl_correlation* shape) noexcept nogil
        int (*correlate)(
            const cl_correlation* shape, const float* x, const float* dy, float* dw, float* work) noexcept nogil

cdef const cl_filters* filters = <const cl_filters*>cpu.table("filters")


cdef class Offsets(Sized):
    """Offsets(loops): where the items of an array lie, given a positive size and a step for each dimension."""

    cdef Loop loops[MAX_RANK]
    cdef int rank

    def __init__(self, loops):
        if len(loops) > MAX_RANK:
            raise ValueError("too many dimensions for a table of offsets")
        self.rank = len(loops)
        for at, (size, step) in enumerate(loops):
            self.link(&self.loops[at].size, size)
            self.link(&self.loops[at].a, step)


ctypedef fused offset:
    int32_t
    int64_t


cdef void write_offsets(Offsets offsets, offset* table) noexcept nogil:
    cdef int64_t index, at, count = 1
    cdef Loop loop
    cdef int axis
    table[0] = 0
    for axis in range(offsets.rank - 1, -1, -1):
        loop = offsets.loops[axis]
        for index in range(1, loop.size):
            for at in range(count):
                table[index * count + at] = table[at] + <offset>(index * loop.a)
        count *= loop.size


cdef class Correlation(Kernel):
    """x, dy -> dw, none of them empty: a cl_correlation, whose fields filters.h explains.

    `windows` and `taps` give its tables as (size, step) for each dimension.
    """

    cdef cl_correlation shape
    cdef Offsets windows, taps

    def __init__(self, batch, groups, rows, columns, *, windows=(), taps=(), image_floats=0, group_floats=0,
                 channels_last=False, depthwise=False, points=0, axes=(), channel_step=0, tap_step=0):
        cdef cl_correlation* shape = &self.shape
        shape.groups, shape.rows, shape.columns, shape.points = groups, rows, columns, points
        self.link(&shape.batch, batch)
        if points:
            link_axis(self, &shape.y, axes[0])
            link_axis(self, &shape.x, axes[1])
            shape.channel_step, shape.tap_step = channel_step, tap_step
            return
        self.windows, self.taps = Offsets(windows), Offsets(taps)
        self.link(&shape.pixels, math.prod([size for size, _ in windows]))
        self.link(&shape.image_floats, image_floats)
        self.link(&shape.group_floats, group_floats)
        shape.channels_last, shape.depthwise = channels_last, depthwise

    cdef int fill_tables(self, Call* call) noexcept nogil:
        cdef int32_t* windows = <int32_t*>temporary(call, self.shape.pixels, sizeof(int32_t))
        cdef int64_t* taps = <int64_t*>temporary(call, self.shape.rows, sizeof(int64_t))
        if windows == NULL or taps == NULL:
            return FAILED
        write_offsets(self.windows, windows)
        write_offsets(self.taps, taps)
        self.shape.windows, self.shape.taps = windows, taps
        return OK

    cdef int run(self, Call* call) noexcept nogil:
        if not self.shape.points and self.fill_tables(call):
            return FAILED
        cdef float* work = <float*>temporary(call, filters.work_floats(&self.shape), sizeof(float))
        if work == NULL:
            return FAILED
        if filters.correlate(&self.shape, <float*>call.inputs[0].data, <float*>call.inputs[1].data,
                             <float*>call.outputs[0].data, work):
            return out_of_memory(call, 2 << 20)
        return OK
