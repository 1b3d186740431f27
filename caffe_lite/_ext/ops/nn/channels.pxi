# Per-channel maps and normalisations. A tensor is [batch, channels, inner]: channels last has inner = 1.

cdef enum:
    MAX_BANDS = 32  # the most pieces that one sample's pixels are summed in


cdef class ChannelMap(Kernel):
    """ChannelMap(channels, inner): x, scale, bias -> x * scale + bias; or x, slope -> PRelu."""

    cdef int64_t channels, inner

    def __init__(self, channels, inner):
        self.link(&self.channels, channels)
        self.link(&self.inner, inner)

    cdef int run(self, Call* call) noexcept nogil:
        cdef const float* bias = source(call, 2) if call.input_count > 2 else NULL
        return self.apply(call, cl_channels(self.channels, self.inner, NULL, source(call, 1), bias))

    cdef int apply(self, Call* call, cl_channels by) noexcept nogil:
        return self.split(call, &by, (call.inputs[0].size + PIECE - 1) // PIECE, PIECE // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const cl_channels* by = <const cl_channels*>shared
        cdef cl_channel_map function = norm.centered_affine if by.center else norm.affine if by.bias else norm.prelu
        function(source(call, 0), target(call, 0), begin * PIECE, min(end * PIECE, call.inputs[0].size), by)
        return OK


cdef inline double variance_of(cl_moments moments) noexcept nogil:
    return moments.squares / moments.count if moments.count else 0


cdef inline void set_coefficients(
    Call* call, int64_t channel, double mean, double factor, float* center, float* scale, float* bias
) noexcept nogil:
    """For (x - mean) * factor, scaled by input 1 and shifted by input 2. The bias makes up for rounding the mean."""
    factor *= source(call, 1)[channel]
    center[0], scale[0] = <float>mean, <float>factor
    bias[0] = <float>(source(call, 2)[channel] + (center[0] - mean) * factor)


cdef void record_batch(
    Call* call, int64_t channel, cl_moments moments, double factor, double momentum
) noexcept nogil:
    """Writes one channel of SpatialBN's outputs 1 to 4. An empty running statistic starts from zero."""
    cdef double mean = source(call, 3)[channel] if call.inputs[3].size else 0
    cdef double variance = source(call, 4)[channel] if call.inputs[4].size else 0
    if moments.count:
        mean = momentum * mean + (1 - momentum) * moments.mean
        variance = momentum * variance + (1 - momentum) * moments.squares / max(moments.count - 1, 1)
    target(call, 1)[channel], target(call, 2)[channel] = <float>mean, <float>variance
    target(call, 3)[channel], target(call, 4)[channel] = <float>moments.mean, <float>factor if moments.count else 0


cdef class GivenBatchNorm(ChannelMap):
    """GivenBatchNorm(channels, inner, epsilon, momentum, batches): SpatialBN with statistics from its inputs.

    With one output they are a mean and a variance. With five, they are sums and sums of squares over `batches` like x.
    """

    cdef double epsilon, momentum, batches

    def __init__(self, channels, inner, double epsilon, double momentum, double batches):
        super().__init__(channels, inner)
        self.epsilon, self.momentum, self.batches = epsilon, momentum, batches

    cdef int run(self, Call* call) noexcept nogil:
        cdef float* center = <float*>temporary(call, self.channels, 3 * sizeof(float))
        if center == NULL:
            return FAILED
        cdef float* scale = center + self.channels
        cdef float* bias = scale + self.channels
        cdef cl_moments moments = cl_moments(0, 0, 0)
        cdef double factor, total, count = call.inputs[0].size // max(self.channels, 1) * self.batches
        cdef int64_t c
        for c in range(self.channels):
            if call.output_count == 1:
                moments = cl_moments(1, source(call, 3)[c], source(call, 4)[c])
            elif count:
                total = source(call, 5)[c]
                moments = cl_moments(count, total / count, source(call, 6)[c] - total * total / count)
                if moments.squares < 0:
                    moments.squares = 0
            factor = 1 / sqrt(variance_of(moments) + self.epsilon)
            set_coefficients(call, c, moments.mean, factor, center + c, scale + c, bias + c)
            if call.output_count > 1:
                record_batch(call, c, moments, factor, self.momentum)
        return self.apply(call, cl_channels(self.channels, self.inner, center, scale, bias))


cdef inline int64_t band_rows_for(int64_t pixels) noexcept nogil:
    return max(128, (pixels + MAX_BANDS - 1) // MAX_BANDS)


cdef struct Interleaved:
    cl_moments* moments  # [samples, bands, channels]
    float* coefficients  # [samples, 3, channels]
    int64_t bands
    int64_t band_rows
    bint measured


cdef class Grouped(Kernel):
    """A base for x [samples, runs, groups * members channels, inner]."""

    cdef int64_t samples, runs, groups, members, channels, inner

    def __init__(self, samples, runs, groups, members, inner):
        self.link(&self.samples, samples)
        self.link(&self.runs, runs)
        self.link(&self.groups, groups)
        self.link(&self.members, members)
        self.link(&self.channels, groups * members)
        self.link(&self.inner, inner)


cdef class Standardize(Grouped):
    """Standardize(samples, runs, groups, members, inner, epsilon, momentum=0).

    x, scale, bias -> y, where each sample's groups are brought to mean 0 and variance 1 before the channels' scale and
    bias. Outputs 1 and 2, where present, take the means and the reciprocal deviations; five outputs are SpatialBN's.
    """

    cdef double epsilon, momentum

    def __init__(self, samples, runs, groups, members, inner, double epsilon, double momentum=0):
        super().__init__(samples, runs, groups, members, inner)
        self.epsilon, self.momentum = epsilon, momentum

    cdef int run(self, Call* call) noexcept nogil:
        return self.run_interleaved(call) if self.inner == 1 and call.inputs[0].size else self.run_planes(call)

    cdef int run_planes(self, Call* call) noexcept nogil:
        return self.split(call, NULL, self.samples * self.groups, 20 + self.runs * self.members * self.inner // 2)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            if shared == NULL:
                self.do_planes(call, at)
            else:
                self.do_band(call, <Interleaved*>shared, at)
        return OK

    cdef double factor_of(self, cl_moments moments) noexcept nogil:
        return 1 / sqrt(variance_of(moments) + self.epsilon)

    cdef void record(self, Call* call, int64_t index, cl_moments moments, double factor) noexcept nogil:
        if call.output_count == 5:
            record_batch(call, index, moments, factor, self.momentum)
            return
        if target(call, 1):
            target(call, 1)[index] = <float>moments.mean
        if target(call, 2):
            target(call, 2)[index] = <float>factor

    cdef void do_planes(self, Call* call, int64_t index) noexcept nogil:
        """One group from start to end, so that it is read from memory once if it fits in the cache."""
        cdef int64_t stride = self.channels * self.inner, first = index % self.groups * self.members, member, run, at
        cdef int64_t start = index // self.groups * self.runs * stride + first * self.inner
        cdef cl_moments moments = cl_moments(0, 0, 0)
        cdef float center, scale, bias
        cdef cl_channels by = cl_channels(1, self.inner, &center, &scale, &bias)
        if call.inputs[0].size:
            moments = norm.moments(source(call, 0) + start, self.runs, stride, self.members * self.inner)
        cdef double factor = self.factor_of(moments)
        cdef bint in_two_steps = cl_is_extreme(factor)
        cdef const float* x
        for member in range(self.members if moments.count else 0):
            if in_two_steps:
                set_coefficients(call, first + member, 0, 1, &center, &scale, &bias)
            else:
                set_coefficients(call, first + member, moments.mean, factor, &center, &scale, &bias)
            for run in range(self.runs):
                at = start + run * stride + member * self.inner
                x = source(call, 0) + at
                if in_two_steps:
                    norm.standardize(x, target(call, 0) + at, self.inner, moments.mean, factor, NULL, NULL)
                    x = target(call, 0) + at
                norm.centered_affine(x, target(call, 0) + at, 0, self.inner, &by)
        self.record(call, index, moments, factor)

    cdef int run_interleaved(self, Call* call) noexcept nogil:
        """Measures bands of pixels, merges the results, then maps the bands. The bands depend only on the shape."""
        cdef Interleaved job
        cdef int64_t index
        job.band_rows = band_rows_for(self.runs)
        job.bands, job.measured = (self.runs + job.band_rows - 1) // job.band_rows, False
        job.moments = <cl_moments*>temporary(call, self.samples * job.bands * self.channels, sizeof(cl_moments))
        job.coefficients = <float*>temporary(call, self.samples * self.channels, 3 * sizeof(float))
        cdef cl_moments* merged = <cl_moments*>temporary(call, self.samples * self.groups, sizeof(cl_moments))
        if job.moments == NULL or job.coefficients == NULL or merged == NULL:
            return FAILED
        cdef int64_t cost = 1 + min(job.band_rows, self.runs) * self.channels // 4
        self.split(call, &job, self.samples * job.bands, cost)
        for index in range(self.samples * self.groups):
            merged[index] = self.merge_group(&job, index)
            if cl_is_extreme(self.factor_of(merged[index])):
                return self.run_planes(call)
        for index in range(self.samples * self.groups):
            self.prepare_group(call, &job, index, merged[index])
        job.measured = True
        return self.split(call, &job, self.samples * job.bands, cost)

    cdef cl_moments merge_group(self, Interleaved* job, int64_t index) noexcept nogil:
        cdef int64_t sample = index // self.groups, first = index % self.groups * self.members, band, c
        cdef cl_moments moments = cl_moments(0, 0, 0)
        for band in range(sample * job.bands, (sample + 1) * job.bands):
            for c in range(first, first + self.members):
                cl_merge_moments(&moments, job.moments[band * self.channels + c])
        return moments

    cdef void prepare_group(self, Call* call, Interleaved* job, int64_t index, cl_moments moments) noexcept nogil:
        cdef int64_t first = index % self.groups * self.members, c
        cdef float* center = job.coefficients + index // self.groups * 3 * self.channels
        cdef double factor = self.factor_of(moments)
        for c in range(first, first + self.members):
            set_coefficients(
                call, c, moments.mean, factor, center + c, center + self.channels + c, center + 2 * self.channels + c)
        self.record(call, index, moments, factor)

    cdef void do_band(self, Call* call, Interleaved* job, int64_t index) noexcept nogil:
        cdef int64_t sample = index // job.bands, top = index % job.bands * job.band_rows
        cdef int64_t rows = min(job.band_rows, self.runs - top), start = (sample * self.runs + top) * self.channels
        cdef const float* center = job.coefficients + sample * 3 * self.channels
        cdef cl_channels by = cl_channels(self.channels, 1, center, center + self.channels, center + 2 * self.channels)
        if job.measured:
            norm.centered_affine(source(call, 0) + start, target(call, 0) + start, 0, rows * self.channels, &by)
        else:
            norm.column_moments(source(call, 0) + start, rows, self.channels, job.moments + index * self.channels)
