# What needs a stable sort: the best items, the distinct rows, and non-maximum suppression.

cdef enum:
    FEWEST_FOR_RADIX = 256  # fewer keys are merged faster


cdef inline int64_t key_at(const Array* x, int64_t at) noexcept nogil:
    """An integer in the order of the items. All NaNs are alike and come last, and both zeros are alike."""
    cdef double value
    cdef int64_t bits = 0
    if x.dtype != FLOAT32 and x.dtype != FLOAT64:
        return integer_at(x, at)
    value = real_at(x, at)
    memcpy(&bits, &value, sizeof(bits))
    return INT64_MAX if value != value else -(bits & INT64_MAX) if bits < 0 else bits


cdef inline bint precedes(const int64_t* keys, int64_t width, int64_t one, int64_t other) noexcept nogil:
    """For two rows of keys."""
    cdef int64_t at
    for at in range(width):
        if keys[one * width + at] != keys[other * width + at]:
            return keys[one * width + at] < keys[other * width + at]
    return False


cdef int64_t* sorted_items(const int64_t* keys, int64_t count, int64_t* room) noexcept nogil:
    cdef Keyed* items = <Keyed*>room
    cdef int64_t at
    for at in range(count):
        items[at] = Keyed(<uint64_t>keys[at] ^ (<uint64_t>1 << 63), at)
    items = radix_sorted(items, items + count, count)
    for at in range(count):
        room[at] = items[at].position
    return room


cdef int64_t* sorted_rows(const int64_t* keys, int64_t count, int64_t width, int64_t* room) noexcept nogil:
    """The rows' numbers in order. The result lies in `room`, which holds four times `count` items."""
    if width == 1 and count >= FEWEST_FOR_RADIX:
        return sorted_items(keys, count, room)
    cdef int64_t* order = room
    cdef int64_t* merged = room + count
    cdef int64_t at, start, left, right, middle, end, length = 1
    for at in range(count):
        order[at] = at
    while length < count:
        end = 0
        while end < count:
            start = left = end
            right = middle = min(left + length, count)
            end = min(middle + length, count)
            for at in range(start, end):
                if right < end and (left == middle or precedes(keys, width, order[right], order[left])):
                    merged[at], right = order[right], right + 1
                else:
                    merged[at], left = order[left], left + 1
        order, merged, length = merged, order, 2 * length
    return order


cdef class Best(Kernel):
    """Best(largest): x [rows, n] -> positions [rows, k]"""

    cdef bint largest

    def __init__(self, bint largest):
        self.largest = largest

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        return self.split(call, NULL, extent(x, 0, x.rank - 1) if call.outputs[0].size else 0, 32 * x.shape[x.rank - 1])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t row, at, count = x.shape[x.rank - 1], k = call.outputs[0].shape[x.rank - 1]
        cdef int64_t* keys = <int64_t*>scratch(call, 5 * count * sizeof(int64_t))
        if keys == NULL:
            return FAILED
        for row in range(begin, end):
            for at in range(count):
                keys[at] = ~key_at(x, row * count + at) if self.largest else key_at(x, row * count + at)
            memcpy(<int64_t*>call.outputs[0].data + row * k, sorted_rows(keys, count, 1, keys + count),
                   k * sizeof(int64_t))
        return OK


cdef class DistinctRows(Kernel):
    """DistinctRows(ascending): x [n, width] -> first rows [distinct], groups [n], counts [distinct]"""

    cdef bint ascending

    def __init__(self, bint ascending):
        self.ascending = ascending

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t at, row, first = 0, distinct = 0, count = x.shape[0], width = row_size(x)
        cdef int64_t* keys = <int64_t*>temporary(call, x.size + 5 * count, sizeof(int64_t))
        cdef int64_t* groups = <int64_t*>call.outputs[1].data
        if keys == NULL:
            return FAILED
        for at in range(x.size):
            keys[at] = key_at(x, at)
        cdef int64_t* firsts = keys + x.size  # for each row, the first that equals it
        cdef const int64_t* order = sorted_rows(keys, count, width, firsts + count)
        for at in range(count):
            if at == 0 or precedes(keys, width, first, order[at]):
                first, distinct = order[at], distinct + 1
            firsts[order[at]] = first
        if size_rows(call, 0, distinct) or size_rows(call, 2, distinct):
            return FAILED
        cdef int64_t* counts = <int64_t*>call.outputs[2].data
        distinct = 0
        for at in range(count):
            row = order[at] if self.ascending else at
            if firsts[row] == row:
                (<int64_t*>call.outputs[0].data)[distinct] = row
                groups[row], counts[distinct], distinct = distinct, 0, distinct + 1
            groups[row] = groups[firsts[row]]
            counts[groups[row]] += 1
        return OK


cdef struct Box:
    float top, left, bottom, right, area


cdef inline Box box_of(const float* given, bint centered) noexcept nogil:
    cdef Box box
    if centered:
        box.top, box.bottom = given[1] - given[3] / <float>2, given[1] + given[3] / <float>2
        box.left, box.right = given[0] - given[2] / <float>2, given[0] + given[2] / <float>2
    else:
        box.top, box.bottom = min(given[0], given[2]), max(given[0], given[2])
        box.left, box.right = min(given[1], given[3]), max(given[1], given[3])
    box.area = (box.bottom - box.top) * (box.right - box.left)
    return box


cdef inline bint overlaps_any(const Box* box, const Box* others, int64_t count, float threshold) noexcept nogil:
    cdef int64_t at
    cdef float height, width
    for at in range(count):
        height = min(box.bottom, others[at].bottom) - max(box.top, others[at].top)
        width = min(box.right, others[at].right) - max(box.left, others[at].left)
        if (height > 0) & (width > 0) and height * width / (box.area + others[at].area - height * width) > threshold:
            return True
    return False


cdef struct Selection:
    int64_t most
    float overlap
    int64_t* lists  # for each class of each image, a count and then room for `most` boxes' numbers


cdef class Suppress(Kernel):
    """Suppress(centered): boxes [images, n, 4], scores [images, classes, n], most, overlap, least? -> [kept, 3]"""

    cdef bint centered

    def __init__(self, bint centered):
        self.centered = centered

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* scores = &call.inputs[1]
        cdef int64_t line, at, kept = 0, most = max(min(integer_at(&call.inputs[2], 0), scores.shape[2]), 0)
        cdef int64_t lines = extent(scores, 0, 2) if most else 0
        cdef Selection selection = Selection(most, (<const float*>call.inputs[3].data)[0], NULL)
        if not 0 <= selection.overlap <= 1:
            return fail(call, 3, "the threshold for overlaps must be from 0 to 1", 0, 0)
        selection.lists = <int64_t*>temporary(call, lines * (most + 1), sizeof(int64_t))
        if selection.lists == NULL or self.split(call, &selection, lines, 4 * scores.shape[2]):
            return FAILED
        for line in range(lines):
            kept += selection.lists[line * (most + 1)]
        if size_rows(call, 0, kept):
            return FAILED
        cdef int64_t* y = <int64_t*>call.outputs[0].data
        for line in range(lines):
            chosen = selection.lists + line * (most + 1)
            for at in range(chosen[0]):
                y[0], y[1], y[2] = line // scores.shape[1], line % scores.shape[1], chosen[1 + at]
                y += 3
        return OK

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const Selection* selection = <const Selection*>shared
        cdef const Array* scores = &call.inputs[1]
        cdef int64_t line, at, found, kept, count = scores.shape[2]
        cdef bint takes_all = call.input_count < 5
        cdef float least = 0 if takes_all else (<const float*>call.inputs[4].data)[0]
        cdef int64_t* keys = <int64_t*>scratch(call, 6 * count * sizeof(int64_t) + selection.most * sizeof(Box))
        if keys == NULL:
            return FAILED
        cdef int64_t* candidates = keys + count
        cdef Box* taken = <Box*>(keys + 6 * count)
        for line in range(begin, end):
            boxes = <const float*>call.inputs[0].data + line // scores.shape[1] * count * 4
            chosen = selection.lists + line * (selection.most + 1)
            found = kept = 0
            for at in range(count):
                if takes_all or (<const float*>scores.data)[line * count + at] > least:
                    keys[found], candidates[found] = ~key_at(scores, line * count + at), at
                    found += 1
            order = sorted_rows(keys, found, 1, keys + 2 * count)
            for at in range(found):
                taken[kept] = box_of(boxes + 4 * candidates[order[at]], self.centered)
                if not overlaps_any(&taken[kept], taken, kept, selection.overlap):
                    kept += 1
                    chosen[kept] = candidates[order[at]]
                    if kept == selection.most:
                        break
            chosen[0] = kept
        return OK
