# Intersection over union between one box and a list of others, upright or rotated. For two boxes without area it is
# NaN, which counts as overlapping.

cdef enum:
    OVERLAPS_AT_ONCE = 64
    MOST_CORNERS = 20  # each of four cuts adds at most half as many again, whatever the rounding

cdef struct Point:
    double x
    double y

cdef struct Rectangle:
    Point centre
    Point half  # of the width and the height
    Point along  # the direction of the width

cdef struct Outline:
    float bounds[CL_BOX_FIELDS]
    Rectangle rectangle  # only of a rotated box

cdef struct BoxList:
    float* bounds  # [CL_BOX_FIELDS, capacity]
    Rectangle* rectangles  # NULL for upright boxes
    int64_t count
    int64_t capacity
    float plus


cdef inline int64_t list_bytes(int64_t capacity, int fields) noexcept nogil:
    return capacity * <int64_t>(CL_BOX_FIELDS * sizeof(float) + (sizeof(Rectangle) if fields == ROTATED else 0))


cdef inline BoxList empty_list(void* memory, int64_t capacity, int fields, float plus) noexcept nogil:
    """On `list_bytes` of memory."""
    if fields == ROTATED:
        return BoxList(<float*>(<Rectangle*>memory + capacity), <Rectangle*>memory, 0, capacity, 0)
    return BoxList(<float*>memory, NULL, 0, capacity, plus)


cdef inline void trace(const BoxList* boxes, const float* box, Outline* outline) noexcept nogil:
    """Describes a box of the list's kind."""
    cdef float* bounds = outline.bounds
    if boxes.rectangles == NULL:
        memcpy(bounds, box, UPRIGHT * sizeof(float))
        bounds[CL_AREA] = (box[2] - box[0] + boxes.plus) * (box[3] - box[1] + boxes.plus)
        return
    cdef Point half = Point(fabs(box[2]) / 2, fabs(box[3]) / 2)
    cdef Point along = Point(cos(box[4] * M_PI / 180), -sin(box[4] * M_PI / 180))
    cdef double across = half.x * fabs(along.x) + half.y * fabs(along.y)
    cdef double down = half.x * fabs(along.y) + half.y * fabs(along.x)
    outline.rectangle.centre = Point(box[0], box[1])
    outline.rectangle.half = half
    outline.rectangle.along = along
    bounds[CL_LEFT], bounds[CL_RIGHT] = <float>(box[0] - across), <float>(box[0] + across)
    bounds[CL_TOP], bounds[CL_BOTTOM] = <float>(box[1] - down), <float>(box[1] + down)
    bounds[CL_AREA] = fabsf(box[2] * box[3])


cdef inline void put(BoxList* boxes, int64_t at, const Outline* outline) noexcept nogil:
    cdef int field
    for field in range(CL_BOX_FIELDS):
        boxes.bounds[field * boxes.capacity + at] = outline.bounds[field]
    if boxes.rectangles:
        boxes.rectangles[at] = outline.rectangle


cdef inline void get(const BoxList* boxes, int64_t at, Outline* outline) noexcept nogil:
    cdef int field
    for field in range(CL_BOX_FIELDS):
        outline.bounds[field] = boxes.bounds[field * boxes.capacity + at]
    if boxes.rectangles:
        outline.rectangle = boxes.rectangles[at]


cdef inline Point seen_from(const Rectangle* frame, double x, double y) noexcept nogil:
    return Point(x * frame.along.x + y * frame.along.y, y * frame.along.x - x * frame.along.y)


cdef inline int cut_and_turn(const Point* corners, int count, double edge, Point* left) noexcept nogil:
    """The part of a polygon where x <= edge, turned by a right angle so that the next edge is again upright."""
    cdef Point a, b
    cdef int i, kept = 0
    for i in range(count):
        a = corners[i - 1 if i else count - 1]
        b = corners[i]
        if (a.x <= edge) != (b.x <= edge):
            left[kept] = Point(a.y + (b.y - a.y) * (edge - a.x) / (b.x - a.x), -edge)
            kept += 1
        if b.x <= edge:
            left[kept] = Point(b.y, -b.x)
            kept += 1
    return kept


cdef float rotated_overlap(const Rectangle* a, const Rectangle* b) noexcept nogil:
    """Cuts b by each of a's sides, in a's frame."""
    cdef Point[2][MOST_CORNERS] polygons
    cdef Point* corners = polygons[0]
    cdef Point centre = seen_from(a, b.centre.x - a.centre.x, b.centre.y - a.centre.y)
    cdef Point along = seen_from(a, b.along.x, b.along.y)
    cdef double u, v, shared = 0
    cdef int i, count = 4
    for i in range(4):
        u, v = b.half.x if i == 0 or i == 3 else -b.half.x, b.half.y if i < 2 else -b.half.y
        corners[i] = Point(centre.x + u * along.x - v * along.y, centre.y + u * along.y + v * along.x)
    for i in range(4):
        count = cut_and_turn(polygons[i & 1], count, a.half.y if i & 1 else a.half.x, polygons[~i & 1])
    for i in range(count):
        centre = corners[i - 1 if i else count - 1]
        shared += (centre.x * corners[i].y - corners[i].x * centre.y) / 2
    shared = shared if shared > 0 else 0
    return <float>(shared / (4 * (a.half.x * a.half.y + b.half.x * b.half.y) - shared))


cdef void measure_overlaps(
    const BoxList* boxes, int64_t first, const Outline* outline, float exact_above, float* ratios
) noexcept nogil:
    """Fills `ratios` from `first` on. One that is not above `exact_above` may be an overestimate."""
    cdef int64_t i
    kernels.overlaps(
        outline.bounds, boxes.bounds + first, boxes.capacity, boxes.count - first, boxes.plus, 0, ratios + first)
    if boxes.rectangles:
        for i in range(first, boxes.count):
            if not ratios[i] <= exact_above:
                ratios[i] = rotated_overlap(&outline.rectangle, &boxes.rectangles[i])


cdef bint admit(BoxList* kept, const float* box, float threshold) noexcept nogil:
    """A step of greedy suppression: adds the box unless it overlaps one in the list by more than `threshold`."""
    cdef float[OVERLAPS_AT_ONCE] ratios
    cdef Outline outline
    cdef int64_t block, first, count, i
    trace(kept, box, &outline)
    for block in range((kept.count + OVERLAPS_AT_ONCE - 1) // OVERLAPS_AT_ONCE):
        first = block * OVERLAPS_AT_ONCE
        count = min(<int64_t>OVERLAPS_AT_ONCE, kept.count - first)
        if not kernels.overlaps(
            outline.bounds, kept.bounds + first, kept.capacity, count, kept.plus, threshold, ratios
        ):
            continue
        if kept.rectangles == NULL:
            return False
        for i in range(count):
            if not ratios[i] <= threshold:
                if not rotated_overlap(&outline.rectangle, &kept.rectangles[first + i]) <= threshold:
                    return False
    put(kept, kept.count, &outline)
    kept.count += 1
    return True
