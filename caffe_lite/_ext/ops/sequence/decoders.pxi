# Decoders for connectionist temporal classification. Input 0 is [steps, examples, classes]; class 0 is the blank.


cdef struct Decoding:
    const int64_t* lengths
    int32_t* labels


cdef class GreedyDecoder(Kernel):
    """GreedyDecoder(merge_repeated): scores, lengths? -> lengths, labels"""

    cdef bint merge_repeated

    def __init__(self, bint merge_repeated):
        self.merge_repeated = merge_repeated

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t example, step, first, count = 0, steps = call.inputs[0].shape[0], batch = call.inputs[0].shape[1]
        cdef Decoding job = Decoding(steps_of(call, steps, batch), NULL)
        cdef int32_t label, previous
        if job.lengths == NULL:
            return FAILED
        job.labels = <int32_t*>temporary(call, steps * batch, sizeof(int32_t))
        if job.labels == NULL or size_rows(call, 1, steps * batch):
            return FAILED
        if self.split(call, &job, steps if batch else 0, batch * (4 + call.inputs[0].shape[2] // 4)):
            return FAILED
        cdef int32_t* found = <int32_t*>call.outputs[1].data
        for example in range(batch):
            first, previous = count, 0
            for step in range(job.lengths[example]):
                label = found[count] = job.labels[step * batch + example]
                count += (label != 0) & (label != previous)
                previous = label if self.merge_repeated else 0
            (<int32_t*>call.outputs[0].data)[example] = <int32_t>(count - first)
        return size_rows(call, 1, count)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Decoding* job = <const Decoding*>shared
        cdef const float* scores = <const float*>call.inputs[0].data
        cdef int64_t step, example, at, batch = call.inputs[0].shape[1], classes = call.inputs[0].shape[2]
        for step in range(begin, end):
            for example in range(batch):
                if step < job.lengths[example]:
                    at = step * batch + example
                    job.labels[at] = kernels.first_largest(scores + at * classes, <int32_t>classes)
        return OK


# A sequence of labels: another that has been in the beam, and one more label. The empty one has parent -1.
cdef struct Prefix:
    int64_t parent
    int32_t label, length


cdef struct Candidate:
    Prefix prefix
    double blank, labelled  # the probability of the paths that end in a blank, and of the others
    bint in_beam


cdef struct Generation:
    Candidate* candidates
    int64_t count
    IdTable by_prefix


cdef struct Beam:
    int64_t classes
    Prefix* prefixes
    int64_t prefix_count
    IdTable numbers  # of `prefixes`
    int64_t* order  # a heap of the current generation's candidates, with the best taken out at its far end
    int32_t* likely  # this step's classes
    Generation current, previous


cdef inline int64_t key_of(const Beam* beam, Prefix prefix) noexcept nogil:
    return prefix.parent * beam.classes + prefix.label


cdef inline void clear(Generation* generation, int64_t capacity) noexcept nogil:
    generation.by_prefix, generation.count = empty_table(generation.by_prefix.slots, capacity), 0


cdef Candidate* candidate_for(Beam* beam, Prefix prefix) noexcept nogil:
    """The prefix's place in the current generation, which starts with no probability."""
    cdef Slot* slot = slot_of(beam.current.by_prefix, key_of(beam, prefix))
    if slot.position < 0:
        slot[0] = Slot(key_of(beam, prefix), beam.current.count)
        memset(&beam.current.candidates[slot.position], 0, sizeof(Candidate))
        beam.current.candidates[slot.position].prefix = prefix
        beam.current.count += 1
    return &beam.current.candidates[slot.position]


cdef bint sorts_first(const Prefix* prefixes, Prefix a, Prefix b) noexcept nogil:
    """In dictionary order."""
    cdef bint shorter = a.length < b.length
    while a.length > b.length:
        a = prefixes[a.parent]
    while b.length > a.length:
        b = prefixes[b.parent]
    while a.parent != b.parent:
        a, b = prefixes[a.parent], prefixes[b.parent]
    return shorter if a.label == b.label else a.label < b.label


cdef inline bint beats(const Beam* beam, int64_t one, int64_t other) noexcept nogil:
    cdef const Candidate* a = &beam.current.candidates[one]
    cdef const Candidate* b = &beam.current.candidates[other]
    if a.blank + a.labelled == b.blank + b.labelled:
        return sorts_first(beam.prefixes, a.prefix, b.prefix)
    return a.blank + a.labelled > b.blank + b.labelled


cdef void sink(Beam* beam, int64_t at, int64_t size) noexcept nogil:
    cdef int64_t* order = beam.order
    cdef int64_t child = 2 * at + 1
    while child < size:
        child += child + 1 < size and beats(beam, order[child + 1], order[child])
        if not beats(beam, order[child], order[at]):
            break
        order[at], order[child] = order[child], order[at]
        at, child = child, 2 * child + 1


cdef int64_t rank(Beam* beam, int64_t wanted) noexcept nogil:
    """Finds up to this many of the current generation's best, for `ranked`, and returns their number."""
    cdef int64_t at, size = beam.current.count
    for at in range(size):
        beam.order[at] = at
    for at in range(size // 2 - 1, -1, -1):
        sink(beam, at, size)
    for at in range(size - 1, size - 1 - min(wanted, size), -1):
        beam.order[0], beam.order[at] = beam.order[at], beam.order[0]
        sink(beam, 0, at)
    return min(wanted, size)


cdef inline Candidate* ranked(const Beam* beam, const Generation* generation, int64_t place) noexcept nogil:
    return &generation.candidates[beam.order[generation.count - 1 - place]]


cdef int64_t number_of(Beam* beam, Prefix prefix) noexcept nogil:
    """The prefix's place in `prefixes`, where it is added if it is new."""
    cdef Slot* slot = slot_of(beam.numbers, key_of(beam, prefix))
    if slot.position < 0:
        slot[0] = Slot(key_of(beam, prefix), beam.prefix_count)
        beam.prefixes[slot.position] = prefix
        beam.prefix_count += 1
    return slot.position


cdef void extend(Beam* beam, const Candidate* source, const float* p, double scale, int64_t likely) noexcept nogil:
    """Adds, to the current generation, what one candidate of the beam becomes with each of the likely classes."""
    cdef int64_t at, found, number = number_of(beam, source.prefix)
    cdef double blank = source.blank * scale, labelled = source.labelled * scale
    cdef const Candidate* dropped
    cdef Candidate* longer
    cdef int32_t label
    for at in range(likely):
        label = beam.likely[at]
        if label == 0:
            candidate_for(beam, source.prefix).blank += p[0] * (blank + labelled)
            continue
        if label == source.prefix.label:
            candidate_for(beam, source.prefix).labelled += p[label] * labelled
        longer = candidate_for(beam, Prefix(number, label, source.prefix.length + 1))
        longer.labelled += p[label] * (blank if label == source.prefix.label else blank + labelled)
        # The longer prefix may have been a candidate that missed the beam; its paths still count.
        found = slot_of(beam.previous.by_prefix, key_of(beam, longer.prefix)).position
        if found >= 0 and not beam.previous.candidates[found].in_beam:
            dropped = &beam.previous.candidates[found]
            longer.blank += p[0] * (dropped.blank + dropped.labelled) * scale
            longer.labelled += p[label] * dropped.labelled * scale


cdef class BeamDecoder(Kernel):
    """BeamDecoder(width, threshold, wanted): probabilities, lengths? -> lengths, labels, probabilities?

    It is the prefix search of Hannun et al. (2014), and gives the `wanted` best sequences of each example.
    """

    cdef int64_t width, wanted
    cdef float threshold

    def __init__(self, int64_t width, float threshold, int64_t wanted):
        self.width, self.threshold, self.wanted = width, threshold, wanted

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, count = 0, steps = call.inputs[0].shape[0], batch = call.inputs[0].shape[1]
        cdef const int32_t* lengths = <const int32_t*>call.outputs[0].data
        cdef Decoding job = Decoding(steps_of(call, steps, batch), NULL)
        if job.lengths == NULL:
            return FAILED
        job.labels = <int32_t*>temporary(call, call.outputs[0].size, steps * sizeof(int32_t))
        if job.labels == NULL or self.split(call, &job, batch, 64 * steps * call.inputs[0].shape[2]):
            return FAILED
        for at in range(call.outputs[0].size):
            count += lengths[at]
        if size_rows(call, 1, count):
            return FAILED
        count = 0
        for at in range(call.outputs[0].size):
            if lengths[at]:
                memcpy(<int32_t*>call.outputs[1].data + count, job.labels + at * steps, lengths[at] * sizeof(int32_t))
                count += lengths[at]
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Decoding* job = <const Decoding*>shared
        cdef int64_t example, classes = call.inputs[0].shape[2]
        cdef int64_t prefixes = call.inputs[0].shape[0] * self.width + 1, candidates = self.width * (classes + 1)
        cdef int64_t nbytes = (prefixes * sizeof(Prefix) + candidates * (2 * sizeof(Candidate) + sizeof(int64_t))
                               + (slots_for(prefixes) + 2 * slots_for(candidates)) * sizeof(Slot)
                               + classes * sizeof(int32_t))
        cdef Beam beam
        beam.classes, beam.prefixes = classes, <Prefix*>cpu.scratch(nbytes)
        if beam.prefixes == NULL:
            return out_of_memory(call, nbytes)
        beam.current.candidates = <Candidate*>(beam.prefixes + prefixes)
        beam.previous.candidates = beam.current.candidates + candidates
        beam.numbers.slots = <Slot*>(beam.previous.candidates + candidates)
        beam.current.by_prefix.slots = beam.numbers.slots + slots_for(prefixes)
        beam.previous.by_prefix.slots = beam.current.by_prefix.slots + slots_for(candidates)
        beam.order = <int64_t*>(beam.previous.by_prefix.slots + slots_for(candidates))
        beam.likely = <int32_t*>(beam.order + candidates)
        for example in range(begin, end):
            self.report(call, job, &beam, example, self.search(&call.inputs[0], &beam, example, job.lengths[example]))
        return OK

    cdef int search(self, const Array* x, Beam* beam, int64_t example, int64_t steps) noexcept nogil:
        """Returns the power of two that the probabilities lack: they are rescaled at each step, so as not to vanish."""
        cdef int64_t step, at, likely, size, power = 0
        cdef const Candidate* best
        cdef const float* p
        cdef int exponent
        beam.numbers, beam.prefix_count = empty_table(beam.numbers.slots, steps * self.width + 1), 0
        clear(&beam.current, 1)
        candidate_for(beam, Prefix(-1, 0, 0)).blank = 1
        for step in range(steps):
            p = <const float*>x.data + (step * x.shape[1] + example) * beam.classes
            size, likely = rank(beam, self.width), self.choose_classes(beam, p)
            beam.previous, beam.current = beam.current, beam.previous
            clear(&beam.current, size * (likely + 1))
            best, exponent = ranked(beam, &beam.previous, 0), 0
            if isfinite(best.blank + best.labelled):
                frexp(best.blank + best.labelled, &exponent)
            power += exponent
            for at in range(size):
                ranked(beam, &beam.previous, at).in_beam = True
            for at in range(size):
                extend(beam, ranked(beam, &beam.previous, at), p, ldexp(1, -exponent), likely)
        return <int>clamped(power, -4096, 4096)

    cdef int64_t choose_classes(self, Beam* beam, const float* p) noexcept nogil:
        """Lists the classes above the threshold, or else all, and returns their number."""
        cdef int32_t label, count = 0
        for label in range(beam.classes):
            beam.likely[count] = label
            count += p[label] > self.threshold
        if count:
            return count
        for label in range(beam.classes):
            beam.likely[label] = label
        return beam.classes

    cdef void report(self, Call* call, const Decoding* job, Beam* beam, int64_t example, int power) noexcept nogil:
        cdef int64_t place, at, found = rank(beam, self.wanted)
        cdef Candidate result
        for place in range(self.wanted):
            at = example * self.wanted + place
            memset(&result, 0, sizeof(result))
            if place < found:
                result = ranked(beam, &beam.current, place)[0]
            (<int32_t*>call.outputs[0].data)[at] = result.prefix.length
            if call.output_count > 2:
                (<float*>call.outputs[2].data)[at] = ldexp(result.blank + result.labelled, power)
            while result.prefix.length:
                job.labels[at * call.inputs[0].shape[0] + result.prefix.length - 1] = result.prefix.label
                result.prefix = beam.prefixes[result.prefix.parent]
