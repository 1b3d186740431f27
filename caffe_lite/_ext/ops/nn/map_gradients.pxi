# The gradients of activations, pools and regridding.


cdef class ActivationGradient(Kernel):
    """ActivationGradient(name, at, dy, p=0, q=0): a function of activation_gradients.c, on those two inputs."""

    cdef cl_derivative function
    cdef int at, dy
    cdef float p, q

    def __init__(self, str name, int at, int dy, float p=0, float q=0):
        self.function, self.at, self.dy, self.p, self.q = activation_gradients.find(name.encode()), at, dy, p, q
        if self.function == NULL:
            raise KeyError(name)

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, (call.inputs[0].size + PIECE - 1) // PIECE, PIECE // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t first = begin * PIECE, count = min(end * PIECE, call.inputs[0].size) - first
        self.function(source(call, self.at) + first, source(call, self.dy) + first, target(call, 0) + first, count,
                      self.p, self.q)
        return OK


cdef class SoftmaxGradient(RowKernel):
    """SoftmaxGradient(rows, width): y, dy -> dx"""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at = begin * self.width
        back_norm.softmax(source(call, 0) + at, source(call, 1) + at, target(call, 0) + at, end - begin, self.width)
        return OK


cdef class DropGradient(Kernel):
    """DropGradient(ratio): dy, mask -> dx"""

    cdef float ratio

    def __init__(self, float ratio):
        self.ratio = ratio

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 1)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* dy = source(call, 0)
        cdef const uint8_t* mask = <const uint8_t*>call.inputs[1].data
        cdef float* dx = target(call, 0)
        cdef float factor = 1 / (1 - self.ratio)
        cdef int64_t at
        for at in range(begin, end):
            dx[at] = dy[at] * (<float>(mask[at] != 0) * factor)
        return OK


cdef enum:
    BAND_CHANNELS = 128  # in one piece of a channels-last pool


cdef class PoolGradient(Kernel):
    """PoolGradient(kind, channels, channels_last, axes, p=0): x, y, dy -> dx, which isn't empty, for three axes."""

    cdef cl_pooled pool
    cdef int64_t channels, bands, cost
    cdef bint channels_last

    def __init__(self, str kind, channels, bint channels_last, axes, float p=0):
        self.pool.kind, self.pool.p = ("max", "average", "padded_average", "power").index(kind), p
        self.channels_last = channels_last
        self.link(&self.channels, channels)
        for at, axis in enumerate(axes):
            link_slide(self, &self.pool.path[at], axis)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        cdef const cl_slide* path = self.pool.path
        self.pool.pixels = path[0].size * path[1].size * path[2].size
        self.pool.steps = path[0].steps * path[1].steps * path[2].steps
        self.bands, self.cost = (self.channels + BAND_CHANNELS - 1) // BAND_CHANNELS, 20 + 4 * self.pool.pixels

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t planes = call.outputs[0].size // self.pool.pixels
        if self.channels_last:
            return self.split(call, NULL, planes // self.channels * self.bands, self.cost * min(self.channels, 32) // 8)
        return self.split(call, NULL, (planes + back_pool.lanes - 1) // back_pool.lanes, self.cost)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t lanes = back_pool.lanes, pixels = self.pool.pixels, steps = self.pool.steps, at, first, x, y
        cdef int64_t nbytes = 0 if self.channels_last else 2 * lanes * (pixels + steps + 2 * lanes) * sizeof(float)
        cdef float* work = <float*>cpu.scratch(nbytes)
        if work == NULL:
            return out_of_memory(call, nbytes)
        for at in range(begin, end):
            if self.channels_last:
                first = at % self.bands * BAND_CHANNELS
                x = at // self.bands * pixels * self.channels + first
                y = at // self.bands * steps * self.channels + first
                back_pool.pool_pixels(&self.pool, source(call, 0) + x, source(call, 1) + y, source(call, 2) + y,
                                      target(call, 0) + x, self.channels,
                                      <int>min(BAND_CHANNELS, self.channels - first))
            else:
                x, y = at * lanes * pixels, at * lanes * steps
                back_pool.pool_planes(&self.pool, source(call, 0) + x, source(call, 1) + y, source(call, 2) + y,
                                      target(call, 0) + x, <int>min(lanes, (call.outputs[0].size - x) // pixels), work)
        return OK


cdef class GridGradient(Bilinear):
    """As Bilinear, but dy -> dx, which isn't empty. With Regrid's positions it is Regrid's gradient."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t planes = call.outputs[0].size // (self.down.size * self.across.size * self.depth)
        if self.find_blends(call):
            return FAILED
        return self.split(call, NULL, planes, 10 + 2 * call.inputs[0].size // planes)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t depth = self.depth, line = self.across.size * depth, plane, row, column
        cdef float* gathered = <float*>cpu.scratch(line * sizeof(float))
        cdef const float* dy = source(call, 0) + begin * self.down.steps * self.across.steps * depth
        cdef float* dx
        if gathered == NULL:
            return out_of_memory(call, line * sizeof(float))
        for plane in range(begin, end):
            dx = target(call, 0) + plane * self.down.size * line
            fill_floats(dx, self.down.size * line, 0)
            for row in range(self.down.steps):
                fill_floats(gathered, line, 0)
                for column in range(self.across.steps):
                    share_out(dy, depth, gathered, self.columns[column], self.column_shares[column], self.across.size)
                    dy += depth
                share_out(gathered, line, dx, self.rows[row], self.row_shares[row], self.down.size)
        return OK


cdef inline void share_out(
    const float* run, int64_t count, float* runs, int64_t index, float share, int64_t end
) noexcept nogil:
    """Adds a share of `run` to the run after number `index`, if that is before `end`, and the rest to that one."""
    cdef int64_t at
    if index < 0:
        return
    runs += index * count
    if share == 0 or index + 1 == end:
        for at in range(count):
            runs[at] += run[at]
        return
    for at in range(count):
        runs[at] += (1 - share) * run[at]
        runs[at + count] += share * run[at]
