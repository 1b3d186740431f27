# Boxes that a net gives as changes to other boxes: BBoxTransform and GenerateProposals.

cdef cl_map exponential = vector.find_map("exp")
cdef float LARGEST_LOG_GROWTH = 4.135166556742356  # ln(1000 / 16)

cdef struct Coding:
    int fields
    float plus
    float lowest_angle
    float highest_angle
    float clip_angle


cdef class BoxCoder:
    """BoxCoder(rotated, plus, angle_bounds, clip_angle): how deltas apply to a box, and how it is clipped."""

    cdef Coding coding

    def __init__(self, bint rotated, bint plus, angle_bounds, float clip_angle):
        lowest, highest = angle_bounds
        self.coding = Coding(ROTATED if rotated else UPRIGHT, plus, lowest, highest, clip_angle)


cdef inline float at_most(float value, float limit) noexcept nogil:
    return limit if limit < value else value


cdef inline float within(float value, float limit) noexcept nogil:
    value = at_most(value, limit)
    return 0 if value < 0 else value


cdef inline void centre_box(const Coding* coding, const float* box, float* centred) noexcept nogil:
    """Gives a box of either kind as its centre, its size and any angle."""
    cdef int axis
    if coding.fields == ROTATED:
        memcpy(centred, box, ROTATED * sizeof(float))
        return
    for axis in range(2):
        centred[2 + axis] = box[2 + axis] - box[axis] + coding.plus
        centred[axis] = box[axis] + <float>0.5 * centred[2 + axis]


cdef inline void move_upright(
    const float* centred, const float* shift, const float* growth, const float* last, float plus, float* box
) noexcept nogil:
    cdef float centre, half
    cdef int axis
    for axis in range(2):
        centre = shift[axis] * centred[2 + axis] + centred[axis]
        half = <float>0.5 * growth[axis] * centred[2 + axis]
        box[axis], box[2 + axis] = within(centre - half, last[axis]), within(centre + half - plus, last[axis])


cdef inline void move_rotated(
    const Coding* coding, const float* centred, const float* shift, const float* growth, float radians,
    const float* last, float* box,
) noexcept nogil:
    cdef float half, low, high, angle = centred[4] + radians * <float>(180 / M_PI)
    cdef int axis
    if angle < coding.lowest_angle:
        angle += coding.highest_angle - coding.lowest_angle
    elif angle > coding.highest_angle:
        angle -= coding.highest_angle - coding.lowest_angle
    box[4] = angle
    for axis in range(2):
        box[axis], box[2 + axis] = shift[axis] * centred[2 + axis] + centred[axis], growth[axis] * centred[2 + axis]
        if fabsf(angle) <= coding.clip_angle:
            half = (box[2 + axis] - coding.plus) / 2
            low, high = within(box[axis] - half, last[axis]), within(box[axis] + half, last[axis])
            box[axis], box[2 + axis] = (low + high) / 2, high - low + coding.plus


cdef enum:
    CLASSES_AT_ONCE = 128


cdef class TransformBoxes(Kernel):
    """rois [R, (1 +) fields], deltas [R, classes * fields], im_info [N, 3] -> boxes like deltas, counts [N]"""

    cdef Coding coding
    cdef float[4] factors
    cdef bint apply_scale

    def __init__(self, BoxCoder coder, weights, bint apply_scale):
        self.coding, self.apply_scale = coder.coding, apply_scale
        self.factors = [1 / weight for weight in weights]

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t row, image, rows = call.inputs[0].shape[0], images = call.inputs[2].shape[0]
        cdef float* counts = <float*>call.outputs[1].data if call.output_count > 1 else NULL
        if counts:
            memset(counts, 0, images * sizeof(float))
            for row in range(rows):
                image = image_of(call, 0, row, self.coding.fields, images)
                if image < 0:
                    return FAILED
                counts[image] += 1
        return self.split(call, NULL, rows, 16 + call.inputs[1].shape[1])

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t row, image, width = call.inputs[1].shape[1]
        cdef const float* info
        for row in range(begin, end):
            image = image_of(call, 0, row, self.coding.fields, call.inputs[2].shape[0])
            if image < 0:
                return FAILED
            info = <const float*>call.inputs[2].data + 3 * image
            if not info[2] > 0:
                return fail(call, 2, "the scale of image %lld is not positive", image, 0)
            self.transform(
                box_of(&call.inputs[0], row, self.coding.fields), info, <const float*>call.inputs[1].data + row * width,
                width // self.coding.fields, <float*>call.outputs[0].data + row * width)
        return OK

    cdef void transform(
        self, const float* roi, const float* info, const float* deltas, int64_t classes, float* boxes
    ) noexcept nogil:
        cdef Coding coding = self.coding
        cdef float[2 * CLASSES_AT_ONCE] growth
        cdef float[ROTATED] original, centred, box
        cdef float[4] factors
        cdef float[2] shift, last
        cdef float scale = info[2] if self.apply_scale else 1
        cdef int64_t k, count
        cdef int i
        memcpy(factors, self.factors, sizeof(factors))
        for i in range(coding.fields):
            original[i] = roi[i] / info[2] if i < 4 else roi[i]
        centre_box(&coding, original, centred)
        for i in range(2):
            last[i] = <float>floor(info[1 - i] / info[2] + 0.5) - coding.plus
        while classes:
            count = min(classes, <int64_t>CLASSES_AT_ONCE)
            for k in range(count):
                for i in range(2):
                    growth[2 * k + i] = at_most(deltas[k * coding.fields + 2 + i] * factors[2 + i], LARGEST_LOG_GROWTH)
            exponential(growth, growth, 2 * count, 0, 0)
            for k in range(count):
                shift[0], shift[1] = deltas[0] * factors[0], deltas[1] * factors[1]
                if coding.fields == ROTATED:
                    move_rotated(&coding, centred, shift, &growth[2 * k], deltas[4], last, box)
                    boxes[4] = box[4]
                else:
                    move_upright(centred, shift, &growth[2 * k], last, coding.plus, box)
                for i in range(4):
                    boxes[i] = box[i] * scale
                deltas += coding.fields
                boxes += coding.fields
            classes -= count


cdef class Propose(Kernel):
    """scores [N, A, H, W], deltas [N, A * fields, H, W], im_info [N, 3], anchors [A, fields] -> rois, scores

    Of each image's `considered` best anchors it keeps `most` at most, and decodes only those that it gets to.
    """

    cdef Coding coding
    cdef float stride, min_size, threshold
    cdef int64_t considered, most

    def __init__(self, BoxCoder coder, float stride, float min_size, float threshold, int64_t considered, int64_t most):
        self.coding, self.stride, self.min_size, self.threshold = coder.coding, stride, min_size, threshold
        self.considered, self.most = considered, most

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t image, total = 0, images = call.inputs[0].shape[0] if self.most else 0
        cdef int64_t* counts = <int64_t*>temporary(call, images, sizeof(int64_t))
        cdef int64_t nbytes
        cdef char* data
        cdef int output
        if counts == NULL or size_rows(call, 0, images * self.most) or size_rows(call, 1, images * self.most):
            return FAILED
        if self.split(call, counts, images, 16 * row_size(&call.inputs[0])):
            return FAILED
        for image in range(images):
            for output in range(2):
                data, nbytes = <char*>call.outputs[output].data, row_size(&call.outputs[output]) * sizeof(float)
                memmove(data + total * nbytes, data + image * self.most * nbytes, counts[image] * nbytes)
            total += counts[image]
        return size_rows(call, 0, total) or size_rows(call, 1, total)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int fields = self.coding.fields
        cdef int64_t image, i, count = row_size(&call.inputs[0])
        cdef Ranked* order = <Ranked*>scratch(call, 2 * count * sizeof(Ranked) + list_bytes(self.most, fields))
        cdef const float* scores
        cdef float* roi
        cdef BoxList kept
        if order == NULL:
            return FAILED
        for image in range(begin, end):
            scores = <const float*>call.inputs[0].data + image * count
            for i in range(count):
                order[i] = ranked(scores[i], i)
            sort_best(order, order + count, count, self.considered)
            kept = empty_list(order + 2 * count, self.most, fields, self.coding.plus)
            for i in range(self.considered):
                roi = <float*>call.outputs[0].data + (image * self.most + kept.count) * (1 + fields)
                if self.decode(call, image, index_of(order[i]), roi + 1) and admit(&kept, roi + 1, self.threshold):
                    roi[0] = image
                    (<float*>call.outputs[1].data)[image * self.most + kept.count - 1] = score_of(order[i])
                    if kept.count == self.most:
                        break
            (<int64_t*>shared)[image] = kept.count
        return OK

    cdef bint decode(self, Call* call, int64_t image, int64_t index, float* box) noexcept nogil:
        """The box of a score; False if it is too small or its centre is past the image."""
        cdef const Coding* coding = &self.coding
        cdef int64_t width = call.inputs[0].shape[3], pixels = call.inputs[0].shape[2] * width
        cdef int64_t kind = index // pixels, pixel = index % pixels
        cdef const float* info = <const float*>call.inputs[2].data + 3 * image
        cdef const float* deltas = <const float*>call.inputs[1].data + pixel
        cdef float[ROTATED] anchor, centred
        cdef float[2] corner, shift, growth, last
        cdef int axis
        deltas += (image * call.inputs[0].shape[1] + kind) * coding.fields * pixels
        memcpy(anchor, <const float*>call.inputs[3].data + kind * coding.fields, coding.fields * sizeof(float))
        corner[0], corner[1] = pixel % width * self.stride, pixel // width * self.stride
        for axis in range(2):
            anchor[axis] += corner[axis]
            if coding.fields == UPRIGHT:
                anchor[2 + axis] += corner[axis]
            shift[axis] = deltas[axis * pixels]
            growth[axis] = expf(at_most(deltas[(2 + axis) * pixels], LARGEST_LOG_GROWTH))
            last[axis] = truncf(info[1 - axis]) - coding.plus
        centre_box(coding, anchor, centred)
        if coding.fields == ROTATED:
            move_rotated(coding, centred, shift, growth, deltas[4 * pixels], last, box)
        else:
            move_upright(centred, shift, growth, last, coding.plus, box)
        centre_box(coding, box, centred)
        for axis in range(2):
            if not (centred[2 + axis] >= self.min_size * info[2] and centred[axis] < info[1 - axis]):
                return False
        return True
