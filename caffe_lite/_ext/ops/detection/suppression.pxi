# BoxWithNMSLimit.

cdef extern from "platform.h" nogil:
    void cl_prefetch_l2(const void* address) noexcept

cdef enum Method:
    HARD
    LINEAR
    GAUSSIAN

# The candidates of one class in one image. Suppression leaves the survivors at the front, best first.
cdef struct Group:
    Ranked* items  # their indices count from the image's first row
    int64_t count
    int64_t first_row


cdef inline int64_t split_at(const Array* splits, int64_t image) noexcept nogil:
    """An item of batch_splits; negative if it is no count."""
    if splits.dtype != FLOAT32:
        return integer_at(splits, image)
    cdef float count = (<const float*>splits.data)[image]
    return <int64_t>count if 0 <= count < 1e18 and count == floorf(count) else -1


cdef class Suppress(Kernel):
    """scores [R, 1 + classes], boxes [R, ...], batch_splits [N]? -> the outputs of BoxWithNMSLimit

    The foreground classes' columns start at `first_column`, in both inputs.
    """

    cdef int fields, first_column, first_label
    cdef bint shared_boxes
    cdef Method method
    cdef float plus, score_threshold, threshold, sigma, floor
    cdef int64_t limit, top_k

    def __init__(
        self, *, bint rotated, bint plus, float score_threshold, float threshold, int64_t limit, str method,
        float sigma, float floor, int first_column, bint shared_boxes, int first_label, int64_t top_k,
    ):
        self.fields, self.plus = ROTATED if rotated else UPRIGHT, plus
        self.score_threshold, self.threshold = score_threshold, threshold
        self.limit = limit if limit > 0 else INT64_MAX
        self.top_k = top_k if top_k > 0 else INT64_MAX
        self.method = {"hard": HARD, "linear": LINEAR, "gaussian": GAUSSIAN}[method]
        self.sigma, self.floor = sigma, floor
        self.first_column, self.shared_boxes, self.first_label = first_column, shared_boxes, first_label

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t images = call.inputs[2].size if call.input_count > 2 else 1
        cdef int64_t image, classes = call.inputs[0].shape[1] - 1
        cdef Group* groups = <Group*>temporary(call, images, classes * sizeof(Group))
        cdef int64_t candidates = self.gather(call, groups, images, classes) if groups else -1
        if candidates < 0 or self.split(call, groups, images * classes, 64 * candidates // max(images * classes, 1)):
            return FAILED
        for image in range(images):
            if self.keep_best(call, groups + image * classes, classes):
                return FAILED
        return self.write(call, groups, images, classes)

    cdef int64_t gather(self, Call* call, Group* groups, int64_t images, int64_t classes) noexcept nogil:
        """Puts the scores above the threshold into their groups, and returns how many there are, or -1."""
        cdef int64_t rows = call.inputs[0].shape[0], first = 0, total = 0
        cdef int64_t image, count, row, k, i, found
        cdef float threshold = self.score_threshold
        cdef const float* scores
        cdef Group* group
        cdef uint32_t* places  # in `scores`, of one image's candidates
        cdef Ranked* items
        for image in range(images):
            count = split_at(&call.inputs[2], image) if call.input_count > 2 else rows
            if not 0 <= count <= rows - first:
                fail(call, 2, "split %lld is not a count of the %lld boxes that are left", image, rows - first)
                return -1
            places = <uint32_t*>scratch(call, count * classes * sizeof(uint32_t))
            if places == NULL:
                return -1
            scores = <const float*>call.inputs[0].data + first * (classes + 1) + self.first_column
            group, found = groups + image * classes, 0
            for row in range(count):
                for k in range(row * (classes + 1), row * (classes + 1) + classes):
                    places[found] = <uint32_t>k
                    found += scores[k] > threshold
            items = <Ranked*>temporary(call, found, sizeof(Ranked))
            if items == NULL:
                return -1
            for k in range(classes):
                group[k] = Group(NULL, 0, first)
            for i in range(found):
                group[places[i] % <uint32_t>(classes + 1)].count += 1
            for k in range(classes):
                group[k].items = items
                items += group[k].count
                group[k].count = 0
            for i in range(found):
                row, k = places[i] // <uint32_t>(classes + 1), places[i] % <uint32_t>(classes + 1)
                group[k].items[group[k].count] = ranked(scores[places[i]], row)
                group[k].count += 1
            first += count
            total += found
        if first != rows:
            fail(call, 2, "the splits add up to %lld, but there are %lld boxes", first, rows)
            return -1
        return total

    cdef inline const float* boxes_of(self, Call* call, const Group* group, int64_t k) noexcept nogil:
        """The box of class k in the group's first row."""
        cdef int64_t column = 0 if self.shared_boxes else (self.first_column + k) * self.fields
        return <const float*>call.inputs[1].data + group.first_row * call.inputs[1].shape[1] + column

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, i, classes = call.inputs[0].shape[1] - 1, stride = call.inputs[1].shape[1]
        cdef const float* column
        cdef Group* group
        cdef Ranked* spare
        cdef BoxList boxes
        for at in range(begin, end):
            group = <Group*>shared + at
            if group.count < 2:
                continue
            spare = <Ranked*>scratch(call, group.count * sizeof(Ranked) + list_bytes(group.count, self.fields))
            if spare == NULL:
                return FAILED
            column = self.boxes_of(call, group, at % classes)
            for i in range(group.count):
                cl_prefetch_l2(column + index_of(group.items[i]) * stride)
            boxes = empty_list(spare + group.count, group.count, self.fields, self.plus)
            if self.method == HARD:
                sort_ranked(group.items, spare, group.count)
                group.count = min(group.count, self.top_k)
                self.discard(group, column, stride, &boxes)
            else:
                self.decay(group, column, stride, &boxes, <float*>spare)
        return OK

    cdef void discard(self, Group* group, const float* boxes, int64_t stride, BoxList* kept) noexcept nogil:
        cdef int64_t i
        for i in range(group.count):
            if admit(kept, boxes + index_of(group.items[i]) * stride, self.threshold):
                group.items[kept.count - 1] = group.items[i]
                if kept.count == self.limit:
                    break
        group.count = kept.count

    cdef void decay(
        self, Group* group, const float* boxes, int64_t stride, BoxList* pending, float* ratios
    ) noexcept nogil:
        """Soft suppression. The items before `done` are settled, and the rest stand where their boxes do."""
        cdef Ranked* items = group.items
        cdef Ranked item, best = items[0], lowest = ranked(self.floor, <uint32_t>-1)
        cdef float exact_above = self.threshold if self.method == LINEAR else 0
        cdef int64_t i, best_at = 0, done = 0
        cdef Outline chosen, moved
        memset(&moved, 0, sizeof(moved))
        pending.count = group.count
        for i in range(group.count):
            trace(pending, boxes + index_of(items[i]) * stride, &moved)
            put(pending, i, &moved)
            if items[i] < best:
                best, best_at = items[i], i
        # Only negative scores rise as they decay, so without them nothing past the limit can count.
        while done < pending.count and (done < self.limit or self.floor < 0):
            get(pending, best_at, &chosen)
            get(pending, done, &moved)
            put(pending, best_at, &moved)
            items[best_at] = items[done]
            items[done] = best
            done += 1
            measure_overlaps(pending, done, &chosen, exact_above, ratios)
            i, best = done, <Ranked>-1
            while i < pending.count:
                item = items[i]
                if not ratios[i] <= exact_above:
                    items[i] = item = ranked(score_of(item) * self.weight(ratios[i]), index_of(item))
                if item > lowest:
                    pending.count -= 1
                    get(pending, pending.count, &moved)
                    put(pending, i, &moved)
                    items[i], ratios[i] = items[pending.count], ratios[pending.count]
                    continue
                if item < best:
                    best, best_at = item, i
                i += 1
        group.count = done

    cdef inline float weight(self, float ratio) noexcept nogil:
        if self.method == GAUSSIAN:
            return expf(-ratio * ratio / self.sigma)
        return 1 - ratio if ratio > self.threshold else 1

    cdef int keep_best(self, Call* call, Group* groups, int64_t classes) noexcept nogil:
        """Cuts an image's groups down to the limit. Among equal scores, the earlier class wins."""
        cdef int64_t k, i, kept, total = 0
        for k in range(classes):
            total += groups[k].count
        if total <= self.limit:
            return OK
        cdef Ranked* order = <Ranked*>scratch(call, 2 * total * sizeof(Ranked))
        if order == NULL:
            return FAILED
        total = 0
        for k in range(classes):
            for i in range(groups[k].count):
                order[total] = ranked(score_of(groups[k].items[i]), total)
                total += 1
        sort_best(order, order + total, total, self.limit)
        total = 0
        for k in range(classes):
            kept = 0
            for i in range(groups[k].count):
                groups[k].items[kept] = groups[k].items[i]
                kept += ranked(score_of(groups[k].items[i]), total) <= order[self.limit - 1]
                total += 1
            groups[k].count = kept
        return OK

    cdef int write(self, Call* call, const Group* groups, int64_t images, int64_t classes) noexcept nogil:
        cdef int64_t image, k, i, first, total = 0
        cdef Array* outputs = call.outputs
        cdef const Group* group = groups
        cdef const float* box
        cdef int output
        for k in range(images * classes):
            total += groups[k].count
        for output in range(min(call.output_count, 5)):
            if output != 3 and size_rows(call, output, total):
                return FAILED
        total = 0
        for image in range(images):
            first = total
            for k in range(classes):
                for i in range(group.count):
                    box = self.boxes_of(call, group, k) + index_of(group.items[i]) * call.inputs[1].shape[1]
                    (<float*>outputs[0].data)[total] = score_of(group.items[i])
                    memcpy(<float*>outputs[1].data + total * self.fields, box, self.fields * sizeof(float))
                    (<float*>outputs[2].data)[total] = self.first_label + k
                    if call.output_count > 4:
                        (<int32_t*>outputs[4].data)[total] = <int32_t>index_of(group.items[i])
                    total += 1
                if call.output_count > 5:
                    (<int32_t*>outputs[5].data)[image * (classes + 1) + 1 + k] = <int32_t>group.count
                group += 1
            if call.output_count > 3:
                (<float*>outputs[3].data)[image] = total - first
            if call.output_count > 5:
                (<int32_t*>outputs[5].data)[image * (classes + 1)] = 0
        return OK
