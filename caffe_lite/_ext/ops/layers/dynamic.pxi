# Layers whose 8-bit coding is known only when they run.

cdef class DynamicChain(Chain):
    """As Chain, where two more inputs are the first layer's zero point and scale. Without a `scale_at`, that is 1."""

    cdef int zero_at, scale_at

    def __init__(self, layers, bands, places, int zero_at, int scale_at=0):
        super().__init__(layers, bands, places)
        self.zero_at, self.scale_at = zero_at, scale_at

    cdef int run(self, Call* call) noexcept nogil:
        cdef cl_coding* coding = &(<cl_layer*>self.links[0].layer).input
        cdef uint8_t zero = (<const uint8_t*>call.inputs[self.zero_at].data)[0]
        coding.zero = zero ^ 0x80 if coding.type == CL_INT8 else zero
        if self.scale_at:
            coding.scale = (<const float*>call.inputs[self.scale_at].data)[0]
        return Chain.run(self, call)


cdef enum:
    MOST_RANGES = 32
    WORTH_A_RANGE = 1 << 14  # items


cdef struct Ranges:
    const float* items
    int64_t count, tasks
    float found[MOST_RANGES][2]


cdef int find_range_of_part(void* context, int64_t task) noexcept nogil:
    cdef Ranges* job = <Ranges*>context
    cdef int64_t first = job.count * task // job.tasks, end = job.count * (task + 1) // job.tasks
    layers.find_range(job.items + first, end - first, job.found[task])
    return 0


cdef class QuantizeToRange(Chain):
    """x -> y, scale, zero point: a chain of one layer that quantizes to uint8, over the range of x and 0."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef cl_coding* coding = &(<cl_layer*>self.links[0].layer).output
        cdef float[2] found
        cdef Ranges job
        job.items, job.count = <const float*>call.inputs[0].data, call.inputs[0].size
        job.tasks = min(1 + job.count // WORTH_A_RANGE, <int64_t>MOST_RANGES)
        cpu.parallel(job.tasks, find_range_of_part, &job)
        layers.find_range(job.found[0], 2 * job.tasks, found)
        coding.scale = (found[1] - found[0]) / 255 if found[1] != found[0] else 1
        cdef float zero = nearbyintf(-found[0] / coding.scale)
        coding.zero = <int32_t>min(zero, 255) if zero > 0 else 0
        (<float*>call.outputs[1].data)[0], (<uint8_t*>call.outputs[2].data)[0] = coding.scale, coding.zero
        return Chain.run(self, call)
