# Losses and measures of rankings.

cdef enum:
    PAIRS_AT_ONCE = 512  # whose losses are taken in one call, unless one item has more
    FEW_TO_ADD = 16
    SPARE_BITS = 29  # of a float32 as a float64

cdef cl_map softplus_row = vector.find_map("softplus")
cdef cl_map sigmoid_row = vector.find_map("sigmoid")


cdef inline double sum_of(const float* items, int64_t count) noexcept nogil:
    cdef double total = 0
    cdef int64_t at
    if count > FEW_TO_ADD:
        row_sum(items, NULL, count, count, 1, &total)
        return total
    for at in range(count):
        total += items[at]
    return total


cdef inline double dot(const float* one, const float* other, int64_t count) noexcept nogil:
    cdef double total = 0
    row_product(one, other, count, count, 1, &total)
    return total


cdef class Sessions(Kernel):
    """Sessions(lengths): the base of loops over the pairs in each run of input 0.

    Input `lengths` has the runs' lengths; without it all items are one run.
    """

    cdef int lengths

    def __init__(self, int lengths):
        self.lengths = lengths

    cdef void session(self, Call* call, int64_t index, int64_t first, int64_t count, float* room) noexcept nogil:
        """`room` holds 6 * max(count, PAIRS_AT_ONCE) floats."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t[2] whole = [0, call.inputs[0].size]
        cdef int64_t sessions = 1
        cdef const int64_t* offsets = whole
        if self.lengths < call.input_count:
            sessions, offsets = call.inputs[self.lengths].size, offsets_of(call, self.lengths, whole[1])
        if offsets == NULL:
            return FAILED
        cdef int64_t usual = min(whole[1] // max(sessions, 1), 1 << 20)
        return self.split(call, <void*>offsets, sessions, 20 + 2 * usual * usual)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t index, longest = PAIRS_AT_ONCE
        for index in range(begin, end):
            longest = max(longest, offsets[index + 1] - offsets[index])
        cdef float* room = <float*>cpu.scratch(6 * longest * sizeof(float))
        if room == NULL:
            return out_of_memory(call, 6 * longest * sizeof(float))
        for index in range(begin, end):
            self.session(call, index, offsets[index], offsets[index + 1] - offsets[index], room)
        return OK


cdef inline int64_t compare_with_earlier(
    const float* scores, const float* labels, int64_t item, float tie, float* signs, float* shortfalls
) noexcept nogil:
    """For each earlier item: 1, -1 or 0 as `item` should rank above it, below it or either way, and by how much the
    scores say the opposite. Gives the number of pairs whose labels differ by `tie` or more.
    """
    cdef int64_t at, pairs = 0
    cdef float label = labels[item], score = scores[item]
    cdef int sign
    for at in range(item):
        sign = <int>(label - labels[at] >= tie) - <int>(labels[at] - label >= tie)
        signs[at] = sign
        shortfalls[at] = signs[at] * (scores[at] - score)
        pairs += sign & 1
    for at in range(item):
        shortfalls[at] = shortfalls[at] if signs[at] != 0 else -INFINITY
    return pairs


cdef inline void push_apart(float* gradient, int64_t item, const float* signs, float* slopes) noexcept nogil:
    """Adds the gradients of an item's pairs with the earlier ones, given their slopes by the shortfalls."""
    cdef int64_t at
    for at in range(item):
        slopes[at] *= signs[at]
        gradient[at] += slopes[at]
    gradient[item] = <float>-sum_of(slopes, item)


cdef struct Pairs:  # of some items of a session, each with all before it
    int64_t end  # of the items
    int64_t count
    int64_t ordered  # those whose labels differ, here and in the earlier Pairs
    float* signs
    float* shortfalls


cdef inline Pairs first_pairs(int64_t count, float* room) noexcept nogil:
    return Pairs(0, 0, 0, room, room + max(count, <int64_t>PAIRS_AT_ONCE))


cdef inline void next_pairs(Call* call, int64_t first, int64_t count, Pairs* pairs) noexcept nogil:
    pairs.count = 0
    while pairs.end < count and (not pairs.count or pairs.count + pairs.end <= PAIRS_AT_ONCE):
        pairs.ordered += compare_with_earlier(floats(call.inputs) + first, floats(&call.inputs[1]) + first, pairs.end,
                                              FLT_EPSILON, pairs.signs + pairs.count, pairs.shortfalls + pairs.count)
        pairs.count += pairs.end
        pairs.end += 1


cdef class PairLoss(Sessions):
    """scores, labels, lengths? -> the mean logistic loss of each session's pairs"""

    cdef void session(self, Call* call, int64_t index, int64_t first, int64_t count, float* room) noexcept nogil:
        cdef Pairs pairs = first_pairs(count, room)
        cdef double total = 0
        while pairs.end < count:
            next_pairs(call, first, count, &pairs)
            softplus_row(pairs.shortfalls, pairs.shortfalls, pairs.count, 0, 0)
            total += sum_of(pairs.shortfalls, pairs.count)
        floats(call.outputs)[index] = <float>(total / max(pairs.ordered, 1))


cdef class PairLossGradient(Sessions):
    """scores, labels, dloss, lengths? -> dscores"""

    cdef void session(self, Call* call, int64_t index, int64_t first, int64_t count, float* room) noexcept nogil:
        cdef float* gradient = floats(call.outputs) + first
        cdef Pairs pairs = first_pairs(count, room)
        cdef int64_t item, at, begin
        while pairs.end < count:
            begin, at = pairs.end, 0
            next_pairs(call, first, count, &pairs)
            sigmoid_row(pairs.shortfalls, pairs.shortfalls, pairs.count, 0, 0)
            for item in range(begin, pairs.end):
                push_apart(gradient, item, pairs.signs + at, pairs.shortfalls + at)
                at += item
        cdef float share = floats(&call.inputs[2])[index] / max(pairs.ordered, 1)
        for item in range(count):
            gradient[item] *= share


cdef void find_discounts(const float* scores, int64_t count, float* discounts) noexcept nogil:
    """1 / log2(rank + 1), where the highest score has rank 1 and a tie goes to the earlier item."""
    cdef int64_t item, at
    cdef int32_t ahead
    for item in range(count):
        ahead = 0
        for at in range(item):
            ahead += scores[at] >= scores[item]
        for at in range(item + 1, count):
            ahead += scores[at] > scores[item]
        discounts[item] = <float>1 / log2f(ahead + <float>2)


cdef class LambdaRank(Sessions):
    """LambdaRank(gap_as_loss, normalizes, exponential): scores, relevances, lengths -> losses, lambdas"""

    cdef bint gap_as_loss, normalizes, exponential

    def __init__(self, bint gap_as_loss, bint normalizes, bint exponential):
        super().__init__(2)
        self.gap_as_loss, self.normalizes, self.exponential = gap_as_loss, normalizes, exponential

    cdef void session(self, Call* call, int64_t index, int64_t first, int64_t count, float* room) noexcept nogil:
        cdef const float* scores = floats(call.inputs) + first
        cdef const float* relevances = floats(&call.inputs[1]) + first
        cdef float* lambdas = floats(&call.outputs[1]) + first
        cdef float* gains = room
        cdef float* discounts = room + count
        cdef double ideal, loss, divisor, relevant = 0
        cdef int64_t item
        for item in range(count):
            gains[item] = exp2f(relevances[item]) if self.exponential else relevances[item]
            relevant += fabs(relevances[item])
            lambdas[item] = 0
        floats(call.outputs)[index] = 0
        if relevant < 1e-6:
            return
        find_discounts(relevances, count, discounts)
        ideal = dot(gains, discounts, count)
        find_discounts(scores, count, discounts)
        loss = self.weigh_pairs(scores, gains, discounts, count, lambdas, room + 2 * count)
        if self.gap_as_loss:
            loss = ideal - dot(gains, discounts, count)
        divisor = max(ideal, 1e-5) if self.normalizes else 1
        floats(call.outputs)[index] = <float>(loss / divisor)
        for item in range(count):
            lambdas[item] /= <float>divisor

    cdef double weigh_pairs(
        self, const float* scores, const float* gains, const float* discounts, int64_t count, float* lambdas,
        float* room
    ) noexcept nogil:
        """Writes the lambdas. Gives the pairs' weighted logistic loss, each pair counted twice, if that is wanted."""
        cdef float* signs = room
        cdef float* shortfalls = room + count
        cdef float* weights = room + 2 * count
        cdef float* terms = room + 3 * count
        cdef double loss = 0
        cdef int64_t item, at
        for item in range(1, count):
            compare_with_earlier(scores, gains, item, FLT_MIN, signs, shortfalls)
            for at in range(item):
                weights[at] = fabsf((gains[item] - gains[at]) * (discounts[item] - discounts[at]))
            if not self.gap_as_loss:
                softplus_row(shortfalls, terms, item, 0, 0)
                loss += 2 * dot(weights, terms, item)
            sigmoid_row(shortfalls, terms, item, 0, 0)
            for at in range(item):
                terms[at] *= weights[at]
            push_apart(lambdas, item, signs, terms)
        return loss


cdef class ScaleSessions(Kernel):
    """scores, lengths, lambdas, dloss -> each lambda times its session's dloss"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const int64_t* offsets = offsets_of(call, 1, call.outputs[0].size)
        cdef int64_t index, at
        cdef float factor
        if offsets == NULL:
            return FAILED
        for index in range(call.inputs[1].size):
            factor = floats(&call.inputs[3])[index]
            for at in range(offsets[index], offsets[index + 1]):
                floats(call.outputs)[at] = factor * floats(&call.inputs[2])[at]
        return OK


cdef inline int64_t merge_ranked(
    const Keyed* old, int64_t olds, const Keyed* fresh, int64_t news, int64_t least, Keyed* merged
) noexcept nogil:
    """Leaves out the old items whose positions are below `least`, and gives the count. A tie goes to the old item."""
    cdef int64_t at, taken = 0, count = 0
    for at in range(olds):
        while taken < news and fresh[taken].key < old[at].key:
            merged[count] = fresh[taken]
            count, taken = count + 1, taken + 1
        merged[count] = old[at]
        count += old[at].position >= least
    copy_bytes(merged + count, fresh + taken, (news - taken) * sizeof(Keyed))
    return count + news - taken


cdef inline double mean_precision(Keyed* ranked, int64_t count) noexcept nogil:
    """At the items with odd positions. It overwrites the keys."""
    cdef int64_t at, hits = 0
    cdef double total = 0
    for at in range(count):  # moves the hits' ranks to the front, without a branch
        ranked[hits].key = at + 1
        hits += ranked[at].position & 1
    for at in range(hits):
        total += <double>(at + 1) / <int64_t>ranked[at].key
    return total / max(hits, 1)


cdef class AveragePrecision(Kernel):
    """AveragePrecision(rankings): scores [n, classes], labels [n, classes] -> [classes]

    `rankings` [classes, rows, 2] keeps each class's latest rows from run to run, best first. A row is a Keyed whose
    position is twice its number, plus its label.
    """

    cdef int64_t[:, :, ::1] rankings
    cdef int64_t seen  # rows

    def __init__(self, rankings):
        self.rankings = rankings

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t at, label, before = self.seen, rows = call.inputs[0].shape[0], room = self.rankings.shape[1]
        for at in range(call.inputs[1].size):
            label = integer_at(&call.inputs[1], at)
            if <uint64_t>label > 1:
                return fail(call, 1, "label %lld, at position %lld, is neither 0 nor 1", label, at)
        self.seen += min(rows, room)
        return self.split(call, &before, call.outputs[0].size, 3 * min(before, room) + 20 * min(rows, room))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t before = (<int64_t*>shared)[0], room = self.rankings.shape[1], classes = call.outputs[0].size
        cdef int64_t column, row, at, count, olds = min(before, room), news = min(call.inputs[0].shape[0], room)
        cdef Keyed* items = <Keyed*>cpu.scratch((3 * news + olds + 1) * sizeof(Keyed))
        if items == NULL:
            return out_of_memory(call, (3 * news + olds) * sizeof(Keyed))
        for column in range(begin, end):
            for row in range(news):
                at = (call.inputs[0].shape[0] - news + row) * classes + column
                items[row] = Keyed(~(key_of_real(floats(call.inputs)[at]) >> SPARE_BITS),
                                   2 * (before + row) + (integer_at(&call.inputs[1], at) & 1))
            kept, merged = <Keyed*>&self.rankings[column, 0, 0], items + 2 * news
            count = merge_ranked(kept, olds, radix_sorted(items, items + news, news), news, 2 * (before + news - room),
                                 merged)
            copy_bytes(kept, merged, min(count, room) * sizeof(Keyed))
            floats(call.outputs)[column] = <float>mean_precision(merged, count)
        return OK
