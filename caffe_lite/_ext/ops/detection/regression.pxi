# Boxes that a net gives as changes to other boxes: BBoxTransform and GenerateProposals.

cdef class BoxCoder:
    """BoxCoder(rotated, plus, weights, angle_bounds, clip_angle): how deltas apply to a box, and how it is clipped."""

    cdef cl_coding coding

    def __init__(self, bint rotated, bint plus, weights, angle_bounds, float clip_angle):
        self.coding.fields, self.coding.plus = ROTATED if rotated else UPRIGHT, plus
        self.coding.factors = [1 / weight for weight in weights]
        self.coding.lowest_angle, self.coding.highest_angle = angle_bounds
        self.coding.clip_angle = clip_angle


cdef inline void centre_box(const cl_coding* coding, const float* box, float* centred) noexcept nogil:
    """Gives a box of either kind as its centre, its size and any angle."""
    cdef int axis
    if coding.fields == ROTATED:
        memcpy(centred, box, ROTATED * sizeof(float))
        return
    for axis in range(2):
        centred[2 + axis] = box[2 + axis] - box[axis] + coding.plus
        centred[axis] = box[axis] + <float>0.5 * centred[2 + axis]


cdef inline void to_block(const float* boxes, int fields, int64_t count, cl_box_row* block) noexcept nogil:
    cdef int64_t k
    for k in range(count):
        block[0][k], block[1][k] = boxes[k * fields], boxes[k * fields + 1]
        block[2][k], block[3][k] = boxes[k * fields + 2], boxes[k * fields + 3]
        if fields == ROTATED:
            block[4][k] = boxes[k * fields + 4]


cdef inline void from_block(cl_box_row* block, int64_t first, int64_t count, int fields, float* boxes) noexcept nogil:
    cdef int64_t k
    for k in range(count):
        boxes[k * fields], boxes[k * fields + 1] = block[0][first + k], block[1][first + k]
        boxes[k * fields + 2], boxes[k * fields + 3] = block[2][first + k], block[3][first + k]
        if fields == ROTATED:
            boxes[k * fields + 4] = block[4][first + k]


cdef class TransformBoxes(Kernel):
    """rois [R, (1 +) fields], deltas [R, classes * fields], im_info [N, 3] -> boxes like deltas, counts [N]"""

    cdef cl_coding coding
    cdef bint apply_scale

    def __init__(self, BoxCoder coder, bint apply_scale):
        self.coding, self.apply_scale = coder.coding, apply_scale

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
        cdef cl_box_row[ROTATED] origins, block
        cdef float[ROTATED] original, centred
        cdef float[2] size
        cdef int64_t k, count
        cdef int i, fields = self.coding.fields
        for i in range(fields):
            original[i] = roi[i] / info[2] if i < 4 else roi[i]
        centre_box(&self.coding, original, centred)
        for i in range(fields):
            for k in range(min(classes, <int64_t>CL_BOX_BLOCK)):
                origins[i][k] = centred[i]
        for i in range(2):
            size[i] = <float>floor(info[1 - i] / info[2] + 0.5)
        while classes:
            count = min(classes, <int64_t>CL_BOX_BLOCK)
            # With the number of fields as a constant, the compiler vectorises these copies.
            if fields == UPRIGHT:
                to_block(deltas, UPRIGHT, count, block)
            else:
                to_block(deltas, ROTATED, count, block)
            kernels.move_boxes(&self.coding, size, info[2] if self.apply_scale else 1, origins, block, count)
            if fields == UPRIGHT:
                from_block(block, 0, count, UPRIGHT, boxes)
            else:
                from_block(block, 0, count, ROTATED, boxes)
            deltas += count * fields
            boxes += count * fields
            classes -= count


cdef class Propose(Kernel):
    """scores [N, A, H, W], deltas [N, A * fields, H, W], im_info [N, 3], anchors [A, fields] -> rois, scores

    Of each image's `considered` best anchors it keeps `most` at most, and decodes only those that it gets to.
    """

    cdef cl_coding coding
    cdef float stride, min_size, threshold
    cdef int64_t considered, most

    def __init__(self, BoxCoder coder, float stride, float min_size, float threshold, considered, most):
        self.coding, self.stride, self.min_size, self.threshold = coder.coding, stride, min_size, threshold
        self.link(&self.considered, considered)
        self.link(&self.most, most)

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
        cdef cl_box_row[ROTATED] block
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
                if i % CL_BOX_BLOCK == 0:
                    self.decode(call, image, order + i, min(self.considered - i, <int64_t>CL_BOX_BLOCK), block)
                roi = <float*>call.outputs[0].data + (image * self.most + kept.count) * (1 + fields)
                from_block(block, i % CL_BOX_BLOCK, 1, fields, roi + 1)
                if self.is_usable(call, image, roi + 1) and admit(&kept, roi + 1, self.threshold):
                    roi[0] = image
                    (<float*>call.outputs[1].data)[image * self.most + kept.count - 1] = score_of(order[i])
                    if kept.count == self.most:
                        break
            (<int64_t*>shared)[image] = kept.count
        return OK

    cdef void decode(
        self, Call* call, int64_t image, const Ranked* order, int64_t count, cl_box_row* block
    ) noexcept nogil:
        """The boxes of some of an image's scores."""
        cdef int i, fields = self.coding.fields
        cdef int64_t k, kind, pixel, width = call.inputs[0].shape[3], pixels = call.inputs[0].shape[2] * width
        cdef const float* deltas = <const float*>call.inputs[1].data + image * row_size(&call.inputs[1])
        cdef const float* info = <const float*>call.inputs[2].data + 3 * image
        cdef cl_box_row[ROTATED] origins
        cdef float[ROTATED] anchor, centred
        cdef float[2] corner, size
        for k in range(count):
            kind, pixel = index_of(order[k]) // pixels, index_of(order[k]) % pixels
            corner[0], corner[1] = pixel % width * self.stride, pixel // width * self.stride
            for i in range(fields):
                anchor[i] = (<const float*>call.inputs[3].data)[kind * fields + i]
                if i < 2 or fields == UPRIGHT:
                    anchor[i] += corner[i & 1]
            centre_box(&self.coding, anchor, centred)
            for i in range(fields):
                origins[i][k], block[i][k] = centred[i], deltas[(kind * fields + i) * pixels + pixel]
        size[0], size[1] = truncf(info[1]), truncf(info[0])
        kernels.move_boxes(&self.coding, size, 1, origins, block, count)

    cdef inline bint is_usable(self, Call* call, int64_t image, const float* box) noexcept nogil:
        """False if the box is too small, or its centre is past the image."""
        cdef const float* info = <const float*>call.inputs[2].data + 3 * image
        cdef float least = self.min_size * info[2]
        cdef float[ROTATED] centred
        centre_box(&self.coding, box, centred)
        return centred[0] < info[1] and centred[1] < info[0] and centred[2] >= least and centred[3] >= least
