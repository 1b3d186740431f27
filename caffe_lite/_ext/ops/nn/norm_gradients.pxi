# The gradients of the normalisations.


cdef inline cl_mix mix_of(double scale, double mean, double factor, cl_sums sums, double count) noexcept nogil:
    """For y = (x - mean) * factor * scale, where the statistics come from `count` items whose scaled dy has these sums.

    A count of 0 stands for fixed statistics.
    """
    cdef double share = factor / count if count else 0
    cdef double slope = -sums.products * factor * factor * share if count else 0
    return cl_mix(scale * factor, mean, slope, -sums.dy * share if count else 0)


cdef struct Totals:
    cl_sums* sums  # [samples, channels]
    float* band_sums  # [samples, bands, 2, channels]
    float* mixes  # [samples, 4, channels]
    int64_t bands
    int64_t band_rows
    bint interleaved
    bint measured


cdef class StandardizeGradient(Grouped):
    """StandardizeGradient(samples, runs, groups, members, inner, fixed=False, batches=1), shaped as Standardize.

    x, dy, mean, inv_std, scale -> dscale, dbias, dx; without `scale` there is no dx. With `fixed` the statistics
    didn't depend on x. Two more inputs are dscale and dbias summed over this many `batches`, to be used instead.
    """

    cdef int64_t batches, count

    def __init__(self, samples, runs, groups, members, inner, bint fixed=False, int64_t batches=1):
        super().__init__(samples, runs, groups, members, inner)
        self.batches = batches
        self.link(&self.count, 0 if fixed else runs * members * inner)

    cdef int run(self, Call* call) noexcept nogil:
        cdef Totals job
        cdef int64_t c
        if call.inputs[0].size == 0:
            fill_floats(target(call, 0), self.channels, 0)
            fill_floats(target(call, 1), self.channels, 0)
            return OK
        job.sums = <cl_sums*>temporary(call, self.samples * self.channels, sizeof(cl_sums))
        if job.sums == NULL:
            return FAILED
        job.interleaved = self.inner == 1
        for c in range(self.samples * self.groups if job.interleaved else 0):
            job.interleaved &= not cl_is_extreme(source(call, 3)[c])
        if not job.interleaved:
            self.split(call, &job, self.samples * self.groups, 20 + self.runs * self.members * self.inner)
        elif self.run_interleaved(call, &job):
            return FAILED
        for c in range(self.channels):
            self.record(call, &job, c)
        return OK

    cdef void record(self, Call* call, Totals* job, int64_t channel) noexcept nogil:
        cdef double dscale = 0, dbias = 0
        cdef int64_t sample
        for sample in range(self.samples):
            dbias += job.sums[sample * self.channels + channel].dy
            dscale += (job.sums[sample * self.channels + channel].products
                       * source(call, 3)[sample * self.groups + channel // self.members])
        if call.input_count > 5:
            dscale, dbias = source(call, 5)[channel] / self.batches, source(call, 6)[channel] / self.batches
        target(call, 0)[channel], target(call, 1)[channel] = <float>dscale, <float>dbias

    cdef cl_sums group_sums(self, Call* call, Totals* job, int64_t index) noexcept nogil:
        """Over a sample's group, of dy times the scale."""
        cdef int64_t first = index % self.groups * self.members, member
        cdef const float* scale = source(call, 4) + first
        cdef double factor = source(call, 3)[index], share = <double>scale[0] / self.batches
        cdef cl_sums total = cl_sums(0, 0)
        if call.input_count > 5:
            return cl_sums(source(call, 6)[index] * share, source(call, 5)[index] * share / factor if factor else 0)
        for member in range(self.members):
            total.dy += scale[member] * job.sums[index * self.members + member].dy
            total.products += scale[member] * job.sums[index * self.members + member].products
        return total

    cdef cl_mix mix_for(self, Call* call, int64_t index, int64_t member, cl_sums total) noexcept nogil:
        cdef double scale = source(call, 4)[index % self.groups * self.members + member]
        return mix_of(scale, source(call, 2)[index], source(call, 3)[index], total, self.count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            if (<Totals*>shared).interleaved:
                self.do_band(call, <Totals*>shared, at)
            else:
                self.do_planes(call, <Totals*>shared, at)
        return OK

    cdef void do_planes(self, Call* call, Totals* job, int64_t index) noexcept nogil:
        """One group from start to end, so that it is read from memory once if it fits in the cache."""
        cdef int64_t stride = self.channels * self.inner, member, run, at
        cdef int64_t start = index // self.groups * self.runs * stride + index % self.groups * self.members * self.inner
        cdef cl_sums total, more
        cdef cl_mix by
        for member in range(self.members):
            total = cl_sums(0, 0)
            for run in range(self.runs if call.input_count <= 5 else 0):
                at = start + run * stride + member * self.inner
                more = back_norm.sums(
                    source(call, 0) + at, source(call, 1) + at, NULL, self.inner, source(call, 2)[index])
                total.dy += more.dy
                total.products += more.products
            job.sums[index * self.members + member] = total
        if call.output_count < 3:
            return
        total = self.group_sums(call, job, index)
        for member in range(self.members):
            by = self.mix_for(call, index, member, total)
            for run in range(self.runs):
                at = start + run * stride + member * self.inner
                back_norm.mix(source(call, 0) + at, source(call, 1) + at, NULL, target(call, 2) + at, self.inner, by)

    cdef int run_interleaved(self, Call* call, Totals* job) noexcept nogil:
        """Sums bands of pixels, merges the results, then maps the bands. The bands depend only on the shape."""
        cdef int64_t channels = self.channels, index, member, band
        cdef cl_sums total
        cdef cl_mix by
        cdef float* terms
        job.band_rows = band_rows_for(self.runs)
        job.bands, job.measured = (self.runs + job.band_rows - 1) // job.band_rows, False
        job.band_sums = <float*>temporary(call, self.samples * job.bands * channels, 2 * sizeof(float))
        job.mixes = <float*>temporary(call, self.samples * channels, 4 * sizeof(float))
        if job.band_sums == NULL or job.mixes == NULL:
            return FAILED
        for index in range(self.samples * channels):
            terms = job.mixes + index // channels * 4 * channels + index % channels
            terms[channels] = source(call, 2)[index // self.members]
        cdef int64_t cost = 1 + min(job.band_rows, self.runs) * channels // 2
        self.split(call, job, self.samples * job.bands, cost)
        for index in range(self.samples * channels):
            total = cl_sums(0, 0)
            terms = job.band_sums + index // channels * job.bands * 2 * channels + index % channels
            for band in range(job.bands):
                total.dy += terms[2 * band * channels]
                total.products += terms[(2 * band + 1) * channels]
            job.sums[index] = total
        if call.output_count < 3:
            return OK
        for index in range(self.samples * self.groups):
            total = self.group_sums(call, job, index)
            for member in range(self.members):
                by = self.mix_for(call, index, member, total)
                terms = job.mixes + index // self.groups * 4 * channels + index % self.groups * self.members + member
                terms[0], terms[2 * channels], terms[3 * channels] = by.scale, by.slope, by.shift
        job.measured = True
        return self.split(call, job, self.samples * job.bands, cost)

    cdef void do_band(self, Call* call, Totals* job, int64_t index) noexcept nogil:
        cdef int64_t sample = index // job.bands, top = index % job.bands * job.band_rows, channels = self.channels
        cdef int64_t rows = min(job.band_rows, self.runs - top), at = (sample * self.runs + top) * channels
        cdef const float* by = job.mixes + sample * 4 * channels
        cdef float* sums = job.band_sums + index * 2 * channels
        if job.measured:
            back_norm.mix_columns(source(call, 0) + at, source(call, 1) + at, target(call, 2) + at, rows, channels, by)
        else:
            fill_floats(sums, 2 * channels, 0)
            back_norm.column_sums(source(call, 0) + at, source(call, 1) + at, rows, channels, by + channels, sums)


cdef class RowNormGradient(RowKernel):
    """RowNormGradient(rows, width, centered), for LayerNorm or else RMSNorm.

    x, dy, std or rrms, mean (unread unless `centered`), gamma? -> dx, and with gamma also dgamma and dbeta.
    """

    cdef bint centered
    cdef int64_t bands

    def __init__(self, rows, width, bint centered):
        super().__init__(rows, width)
        self.centered = centered
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        self.bands = min((self.rows + 15) // 16, MAX_BANDS) if self.width else 0

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t width = self.width if call.output_count > 1 else 0, band, at
        cdef float* sums = <float*>temporary(call, self.bands * width, 2 * sizeof(float))  # [bands, 2, width]
        cdef double dgamma, dbeta
        if sums == NULL or self.split(call, sums, self.bands, self.rows // max(self.bands, 1) * (10 + self.width)):
            return FAILED
        for at in range(width):
            dgamma = dbeta = 0
            for band in range(self.bands):
                dbeta += sums[2 * band * width + at]
                dgamma += sums[(2 * band + 1) * width + at]
            target(call, 1)[at], target(call, 2)[at] = <float>dgamma, <float>dbeta
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const float* gamma = source(call, 4) if call.output_count > 1 else NULL
        cdef int64_t width = self.width, band, row
        cdef float* standard = <float*>cpu.scratch(width * sizeof(float))
        cdef const float* x
        cdef const float* dy
        cdef float mean
        cdef double factor
        cdef cl_sums sums
        if standard == NULL:
            return out_of_memory(call, width * sizeof(float))
        for band in range(begin, end):
            if gamma:
                fill_floats(<float*>shared + 2 * band * width, 2 * width, 0)
            for row in range(self.rows * band // self.bands, self.rows * (band + 1) // self.bands):
                x, dy = source(call, 0) + row * width, source(call, 1) + row * width
                mean = source(call, 3)[row] if self.centered else 0
                factor = 1 / <double>source(call, 2)[row] if self.centered else source(call, 2)[row]
                if gamma:
                    norm.standardize(x, standard, width, mean, factor, NULL, NULL)
                    back_norm.column_sums(standard, dy, 1, width, NULL, <float*>shared + 2 * band * width)
                sums = back_norm.sums(x, dy, gamma, width, mean)
                if not self.centered:
                    sums.dy = 0
                back_norm.mix(x, dy, gamma, target(call, 0) + row * width, width, mix_of(1, mean, factor, sums, width))
        return OK


cdef class UnitNormGradient(UnitNorm):
    """As UnitNorm, but x, dy -> dx. In doubles, where no float's square overflows."""

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t piece, left, column
        for piece in range(begin, end):
            left = piece % self.strips * COLUMNS
            for column in range(left, min(left + COLUMNS, self.inner)):
                self.do_vector(call, piece // self.strips * self.length * self.inner + column)
        return OK

    cdef void do_vector(self, Call* call, int64_t start) noexcept nogil:
        cdef const float* x = source(call, 0) + start
        cdef const float* dy = source(call, 1) + start
        cdef double size = 0, along = 0, item, factor
        cdef int64_t at, step = self.inner
        for at in range(self.length):
            item = x[at * step]
            size += item * item if self.p == 2 else fabs(item)
            along += item * dy[at * step]
        size = sqrt(size) if self.p == 2 else size
        if size <= self.least:
            factor, along = 1 / self.least if self.least else 0, 0
        else:
            factor = 1 / size
        for at in range(self.length):
            item = x[at * step]
            item = item * factor if self.p == 2 else (item > 0) - (item < 0)
            target(call, 0)[start + at * step] = <float>((dy[at * step] - item * along * factor) * factor)


cdef class LocalNormGradient(Kernel):
    """LocalNormGradient(channels, inner, size, alpha, beta, bias): x, y, dy -> dx, which isn't empty."""

    cdef int64_t channels, inner, size, reach, strip, strips
    cdef float alpha, beta, bias

    def __init__(self, channels, inner, int64_t size, double alpha, float beta, float bias):
        self.size, self.alpha, self.beta, self.bias = size, alpha / size, beta, bias
        self.link(&self.channels, channels)
        self.link(&self.inner, inner)
        self.reshape()

    cdef void reshape(self) noexcept nogil:
        self.reach, self.strip = min(self.size // 2, self.channels - 1), min(self.inner, 64)
        self.strips = (self.inner + self.strip - 1) // self.strip

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t outer = call.inputs[0].size // (self.channels * self.inner)
        return self.split(call, NULL, outer * self.strips, 20 + 3 * self.channels * self.strip)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        """Copies strips of all the channels side by side, between margins of zeros."""
        cdef int64_t room = (self.channels + 2 * self.reach) * self.strip + back_norm.lanes
        cdef int64_t piece, start, width, count
        cdef float* memory = <float*>cpu.scratch(3 * room * sizeof(float))
        if memory == NULL:
            return out_of_memory(call, 3 * room * sizeof(float))
        cdef float* x = memory + self.reach * self.strip
        cdef float* work = x + room
        cdef float* errors = work + room
        for piece in range(begin, end):
            start = piece % self.strips * self.strip
            width = min(self.strip, self.inner - start)
            start += piece // self.strips * self.channels * self.inner
            count = self.channels * width
            fill_floats(memory, 2 * room, 0)
            self.copy_strip(source(call, 0) + start, self.inner, x, width, width)
            self.copy_strip(source(call, 2) + start, self.inner, errors, width, width)
            back_norm.local_norm(x, errors, errors, work, count, width, self.reach, self.alpha, self.beta, self.bias)
            self.copy_strip(errors, width, target(call, 0) + start, self.inner, width)
        return OK

    cdef void copy_strip(
        self, const float* x, int64_t x_pitch, float* y, int64_t y_pitch, int64_t width
    ) noexcept nogil:
        cdef int64_t c
        if width == self.inner:
            memcpy(y, x, self.channels * width * sizeof(float))
            return
        for c in range(self.channels):
            memcpy(y + c * y_pitch, x + c * x_pitch, width * sizeof(float))
