# Loops under a sliding window. Images are [planes, spatial sizes..., depth]: the depth is 1 for channels first.


cdef int link_slide(Sized owner, cl_slide* field, axis) except -1:
    field.stride, field.dilation = axis.stride, axis.dilation
    owner.link(&field.size, axis.size)
    owner.link(&field.steps, axis.steps)
    owner.link(&field.kernel, axis.kernel)
    return owner.link(&field.before, axis.before)


cdef class Patches(Kernel):
    """Patches(planes, depth, channels_last, axes, fold): Im2Col, or with `fold` Col2Im. The output isn't empty."""

    cdef cl_slide path[2]
    cdef int64_t planes, depth, rows, image_size, patches_size
    cdef bint fold, by_rows

    def __init__(self, planes, depth, bint channels_last, axes, bint fold):
        down, across = axes
        self.by_rows, self.fold = channels_last, fold
        link_slide(self, &self.path[0], down)
        link_slide(self, &self.path[1], across)
        self.link(&self.planes, planes)
        self.link(&self.depth, depth)
        self.link(&self.rows, (down.size if fold else down.steps) if channels_last else 1)
        self.link(&self.image_size, down.size * across.size * depth)
        self.link(&self.patches_size, down.steps * across.steps * down.kernel * across.kernel * depth)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.planes * self.rows, 10 + self.patches_size // self.rows // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* x
        cdef float* y
        cdef cl_span band
        cdef int64_t plane
        for plane in range(begin // self.rows, (end - 1) // self.rows + 1):
            x = source(call, 0) + plane * (self.patches_size if self.fold else self.image_size)
            y = target(call, 0) + plane * (self.image_size if self.fold else self.patches_size)
            if self.by_rows:
                band = cl_span(max(begin - plane * self.rows, 0), min(end - plane * self.rows, self.rows))
                (patches.fold_rows if self.fold else patches.unfold_rows)(x, y, self.path, self.depth, band)
            else:
                (patches.fold_plane if self.fold else patches.unfold_plane)(x, y, self.path)
        return OK


cdef class PowerPool(Kernel):
    """PowerPool(depth, axes, p): the Lp norm under a window in three dimensions."""

    cdef cl_slide path[3]
    cdef int64_t depth, cost
    cdef double p

    def __init__(self, depth, axes, double p):
        self.p = p
        self.link(&self.depth, depth)
        for at, axis in enumerate(axes):
            link_slide(self, &self.path[at], axis)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        cdef int at
        self.cost = self.depth
        for at in range(3):
            self.cost *= min(self.path[at].kernel, self.path[at].size)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.outputs[0].size // max(self.depth, 1), 20 + self.cost)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef double* totals = <double*>cpu.scratch(self.depth * sizeof(double))
        cdef const cl_slide* path = self.path
        cdef cl_span taps[3]
        cdef int64_t starts[3]
        cdef int64_t at, plane, i, j, k, c, line
        cdef int axis
        if totals == NULL:
            return out_of_memory(call, self.depth * sizeof(double))
        for at in range(begin, end):
            plane = at
            for axis in range(2, -1, -1):
                starts[axis] = plane % path[axis].steps * path[axis].stride - path[axis].before
                taps[axis] = cl_inside(starts[axis], path[axis].dilation, path[axis].kernel, path[axis].size)
                plane //= path[axis].steps
            for c in range(self.depth):
                totals[c] = 0
            for i in range(taps[0].first, taps[0].end):
                for j in range(taps[1].first, taps[1].end):
                    line = plane * path[0].size + starts[0] + i * path[0].dilation
                    line = (line * path[1].size + starts[1] + j * path[1].dilation) * path[2].size + starts[2]
                    for k in range(taps[2].first, taps[2].end):
                        add_powers(source(call, 0) + (line + k * path[2].dilation) * self.depth, totals, self.depth,
                                   self.p)
            for c in range(self.depth):
                target(call, 0)[at * self.depth + c] = <float>(
                    sqrt(totals[c]) if self.p == 2 else pow(totals[c], 1 / self.p))
        return OK


cdef inline void add_powers(const float* x, double* totals, int64_t count, double p) noexcept nogil:
    cdef int64_t at
    if p == 2:
        for at in range(count):
            totals[at] += <double>x[at] * x[at]
    else:
        for at in range(count):
            totals[at] += fabs(x[at]) if p == 1 else pow(fabs(x[at]), p)


MOST_POOLED_ROWS, WIDEST_POOL = CL_MOST_POOLED_ROWS, CL_WIDEST_POOL


cdef class PlanePool(Kernel):
    """PlanePool(axes, is_max, counts_padding): a pool in three dimensions, as kernels/patches.h limits it."""

    cdef cl_plane_pool pool

    def __init__(self, axes, bint is_max, bint counts_padding):
        self.pool.is_max, self.pool.counts_padding = is_max, counts_padding
        for at, axis in enumerate(axes):
            link_slide(self, &self.pool.path[at], axis)

    cdef int run(self, Call* call) noexcept nogil:
        cdef const cl_slide* path = self.pool.path
        cdef int64_t taps = path[0].kernel * path[1].kernel + path[2].kernel
        return self.split(call, NULL, call.outputs[0].size // path[2].steps, 8 + path[2].size * taps // 8)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t nbytes = (cl_plane_pool_band(&self.pool) + 1) * cl_plane_pool_pitch(&self.pool) * sizeof(float)
        cdef float* work = <float*>cpu.scratch(nbytes)
        if work == NULL:
            return out_of_memory(call, nbytes)
        patches.pool_planes(&self.pool, source(call, 0), target(call, 0), cl_span(begin, end), work)
        return OK


cdef class Halving(Kernel):
    """Halving(width, is_max): pools 2 x 2 pixels with stride 2, into rows of this width. The planes have even sizes.

    x -> y, or for the gradient x, y, dy -> dx.
    """

    cdef int64_t width, band
    cdef bint is_max

    def __init__(self, width, bint is_max):
        self.is_max = is_max
        self.link(&self.width, width)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        self.band = max(1, PIECE // 4 // self.width)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size // (4 * self.width), 2 + self.width)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t nbytes = 4 * self.band * self.width * sizeof(float), rows, at
        cdef float* work = <float*>cpu.scratch(nbytes)
        if work == NULL:
            return out_of_memory(call, nbytes)
        while begin < end:
            rows, at = min(self.band, end - begin), begin * self.width
            if call.input_count == 1:
                patches.halve(self.is_max, source(call, 0) + 4 * at, target(call, 0) + at, rows, self.width, work)
            else:
                back_pool.pool_halved(self.is_max, source(call, 0) + 4 * at, source(call, 1) + at, source(call, 2) + at,
                                      target(call, 0) + 4 * at, rows, self.width, work)
            begin += rows
        return OK
