# The operators that move whole runs of rows, with or without padding around each.

cdef enum:
    REPEAT_LIMIT = 8192  # bytes; a repeated pattern stops doubling while it still fits the first-level cache
    LONG_RUN = 1 << 20  # bytes; from here on memcpy is left to choose how to use the caches

# `count` rows from `source` go to `target`, after the plan's lead. Padding fills the rest, up to the next run's target.
cdef struct Run:
    int64_t source
    int64_t count
    int64_t target

cdef struct Moves:
    Run* runs  # one more than `count`, to hold the output's rows as its target
    int64_t count
    int64_t lead  # rows of padding before each run
    const char* before  # the padding: `pattern_bytes` bytes to repeat, or NULL for zeros
    const char* after
    int64_t pattern_bytes
    const char* source
    char* target
    int64_t row_bytes


cdef inline void repeat(char* target, int64_t nbytes, const char* pattern, int64_t pattern_bytes) noexcept nogil:
    """Fills `nbytes`, a multiple of `pattern_bytes`, with copies of the pattern, or with zeros for NULL."""
    cdef int64_t at, done = pattern_bytes
    cdef uint32_t word
    cdef uint64_t pair
    if nbytes == 0:
        return
    if pattern == NULL:
        memset(target, 0, nbytes)
    elif pattern_bytes == 4:
        memcpy(&word, pattern, 4)
        for at in range(nbytes // 4):
            memcpy(target + 4 * at, &word, 4)
    elif pattern_bytes == 8:
        memcpy(&pair, pattern, 8)
        for at in range(nbytes // 8):
            memcpy(target + 8 * at, &pair, 8)
    else:
        memcpy(target, pattern, pattern_bytes)
        while done < nbytes:
            memcpy(target + done, target, min(pattern_bytes, nbytes - done))
            done += pattern_bytes
            if done <= REPEAT_LIMIT:
                pattern_bytes = done


cdef class Tile(Kernel):
    """data [rows, ...], lengths [rows] -> [sum of lengths, ...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t rows = call.inputs[1].size
        cdef const int64_t* offsets = offsets_of(call, 1, -1)
        if offsets == NULL or size_rows(call, 0, offsets[rows]):
            return FAILED
        if call.outputs[0].size == 0:
            return OK
        return self.split(call, <void*>offsets, rows, 4 + call.outputs[0].size // rows // 4)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef const int64_t* offsets = <const int64_t*>shared
        cdef int64_t row, nbytes = row_bytes(&call.inputs[0])
        for row in range(begin, end):
            repeat(<char*>call.outputs[0].data + offsets[row] * nbytes, (offsets[row + 1] - offsets[row]) * nbytes,
                   <const char*>call.inputs[0].data + row * nbytes, nbytes)
        return OK


cdef int new_moves(Call* call, Moves* moves, int64_t count) noexcept nogil:
    memset(moves, 0, sizeof(Moves))
    moves.runs, moves.count = <Run*>temporary(call, count + 1, sizeof(Run)), count
    if moves.runs == NULL:
        return FAILED
    moves.runs[0].target = 0
    return OK


cdef int moves_by_lengths(Call* call, Moves* moves, int lengths, int64_t rows) noexcept nogil:
    """A run for each length, which must cover `rows` unless that is negative; without that input, one of all rows."""
    cdef int64_t at
    if new_moves(call, moves, call.inputs[lengths].size if lengths < call.input_count else 1):
        return FAILED
    if lengths >= call.input_count:
        moves.runs[0].source, moves.runs[0].count = 0, rows
        return OK
    cdef const int64_t* offsets = offsets_of(call, lengths, rows)
    if offsets == NULL:
        return FAILED
    for at in range(moves.count):
        moves.runs[at].source, moves.runs[at].count = offsets[at], offsets[at + 1] - offsets[at]
    return OK


cdef inline void give_room(Moves* moves, int64_t at, int64_t rows) noexcept nogil:
    """Places the next run `rows` after run `at`. A total past MAX_LENGTH stays there, and so is refused as a size."""
    moves.runs[at + 1].target = min(moves.runs[at].target + rows, MAX_LENGTH + 1)


cdef inline int64_t total_rows(const Moves* moves) noexcept nogil:
    return moves.runs[moves.count].target if moves.runs[moves.count].target <= MAX_LENGTH else -1


cdef int put_lengths(Call* call, int index, const Moves* moves) noexcept nogil:
    """Writes each run's rows, padding included, to an output if there is one."""
    cdef int64_t at
    for at in range(moves.count if index < call.output_count else 0):
        if put_integer(call, index, at, moves.runs[at + 1].target - moves.runs[at].target):
            return FAILED
    return OK


cdef class Mover(Kernel):
    """The base of the kernels that plan Moves in `run`."""

    cdef int move(self, Call* call, Moves* moves, int source, int target, int64_t nbytes) noexcept nogil:
        """Carries the plan out from an input to an output, whose rows have `nbytes` each."""
        if call.outputs[target].size == 0:
            return OK
        moves.source, moves.target = <const char*>call.inputs[source].data, <char*>call.outputs[target].data
        moves.row_bytes = nbytes
        return self.split(call, moves, moves.count, 8 + call.outputs[target].size // moves.count // 4)

    cdef int size_and_move(self, Call* call, Moves* moves, int source, int target) noexcept nogil:
        if size_rows(call, target, total_rows(moves)):
            return FAILED
        return self.move(call, moves, source, target, row_bytes(&call.outputs[target]))

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef Moves moves = (<Moves*>shared)[0]
        cdef int64_t at, lead = moves.lead * moves.row_bytes, kept, room, rest, zeros
        cdef const char* source
        cdef char* target
        cdef bint in_words = (<size_t>moves.source | <size_t>moves.target | <size_t>moves.row_bytes) % 4 == 0
        for at in range(begin, end):
            source = moves.source + moves.runs[at].source * moves.row_bytes
            target = moves.target + moves.runs[at].target * moves.row_bytes
            kept = moves.runs[at].count * moves.row_bytes
            room = (moves.runs[at + 1].target - moves.runs[at].target) * moves.row_bytes
            repeat(target, lead, moves.before, moves.pattern_bytes)
            rest = room - lead - kept
            if in_words and room < LONG_RUN:
                zeros = 0 if moves.after else rest
                vector.copy_padded(<const float*>source, <float*>(target + lead), kept // 4, zeros // 4)
                rest -= zeros
            else:
                copy_bytes(target + lead, source, kept)
            repeat(target + lead + kept, rest, moves.after, moves.pattern_bytes)
        return OK


cdef class Pad(Mover):
    """Pad(width, value): the base that pads each segment to `width` rows with one item, given as an array."""

    cdef int64_t width
    cdef const uint8_t[::1] value
    cdef bint zero

    def __init__(self, width, value):
        value = np.frombuffer(value.tobytes(), np.uint8)
        self.value, self.zero = value, not value.any()
        self.link(&self.width, width)

    cdef void widen(self, Moves* moves, int64_t width) noexcept nogil:
        cdef int64_t at
        if not self.zero:
            moves.after, moves.pattern_bytes = <char*>&self.value[0], self.value.shape[0]
        for at in range(moves.count):
            moves.runs[at].count = min(moves.runs[at].count, width)
            give_room(moves, at, width)


cdef class PadToLength(Pad):
    """data [rows, ...], lengths [n] -> [n * width, ...]"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at
        if moves_by_lengths(call, &moves, 1, call.inputs[0].shape[0]):
            return FAILED
        for at in range(moves.count):
            if moves.runs[at].count > self.width:
                return fail(call, 1, "length %lld is above target_length, %lld", moves.runs[at].count, self.width)
        self.widen(&moves, self.width)
        return self.move(call, &moves, 0, 0, row_bytes(&call.inputs[0]))


cdef class Pack(Pad):
    """lengths [n], data [rows, ...] -> [n, width, ...] and a mask [n, width]; a negative width is the longest.

    With a third input, the longer segments of `data` have been cut to the width already.
    """

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at, width = max(self.width, 0)
        cdef char* mask
        if moves_by_lengths(call, &moves, 0, call.inputs[1].shape[0] if call.input_count == 2 else -1):
            return FAILED
        if call.input_count > 2 and self.close_up(call, &moves):
            return FAILED
        if self.width < 0:
            for at in range(moves.count):
                width = max(width, moves.runs[at].count)
            for at in range(call.output_count):
                if size_rows(call, <int>at, width):
                    return FAILED
        self.widen(&moves, width)
        if call.output_count > 1 and width:
            for at in range(moves.count):
                mask = <char*>call.outputs[1].data + at * width
                memset(mask, 1, moves.runs[at].count)
                memset(mask + moves.runs[at].count, 0, width - moves.runs[at].count)
        return self.move(call, &moves, 1, 0, row_bytes(&call.inputs[1]))

    cdef int close_up(self, Call* call, Moves* moves) noexcept nogil:
        cdef int64_t at, total = 0
        for at in range(moves.count):
            moves.runs[at].source = total
            total += min(moves.runs[at].count, self.width)
        if total != call.inputs[1].shape[0]:
            return fail(call, 0, "the lengths, once cut, sum to %lld, but there are %lld items",
                        total, call.inputs[1].shape[0])
        return OK


cdef class Unpack(Mover):
    """Unpack(cut, restore): lengths [n], packed [n, width, ...] -> [rows, ...]

    `cut` shortens longer segments to the width, and `restore` then fills them up with zeros.
    """

    cdef bint cut, restore

    def __init__(self, bint cut, bint restore):
        self.cut, self.restore = cut, restore

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at, width = call.inputs[1].shape[1]
        if moves_by_lengths(call, &moves, 0, -1):
            return FAILED
        for at in range(moves.count):
            if moves.runs[at].count > width and not self.cut:
                return fail(call, 0, "length %lld is above the packed width, %lld", moves.runs[at].count, width)
            give_room(&moves, at, moves.runs[at].count if self.restore else min(moves.runs[at].count, width))
            moves.runs[at].source, moves.runs[at].count = at * width, min(moves.runs[at].count, width)
        return self.size_and_move(call, &moves, 1, 0)


cdef class Margins(Mover):
    """Margins(start, end): the base for data [rows, ...] and optional lengths, with rows at both ends of a segment."""

    cdef int64_t start, end

    def __init__(self, int64_t start, int64_t end):
        self.start, self.end = start, end


cdef class AddMargins(Margins):
    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at
        if moves_by_lengths(call, &moves, 1, call.inputs[0].shape[0]):
            return FAILED
        moves.lead, moves.pattern_bytes = self.start, row_bytes(&call.inputs[0])
        if call.input_count > 2:
            moves.before = <const char*>call.inputs[2].data
            moves.after = <const char*>call.inputs[call.input_count - 1].data
        for at in range(moves.count):
            give_room(&moves, at, self.start + moves.runs[at].count + self.end)
        return put_lengths(call, 1, &moves) or self.move(call, &moves, 0, 0, moves.pattern_bytes)


cdef int too_short(Call* call, int64_t length, int64_t needed) noexcept nogil:
    return fail(call, call.input_count - 1, "a segment of %lld rows cannot hold %lld of padding", length, needed)


cdef class RemoveMargins(Margins):
    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at
        if moves_by_lengths(call, &moves, 1, call.inputs[0].shape[0]):
            return FAILED
        for at in range(moves.count):
            if moves.runs[at].count < self.start + self.end:
                return too_short(call, moves.runs[at].count, self.start + self.end)
            moves.runs[at].source += self.start
            moves.runs[at].count -= self.start + self.end
            give_room(&moves, at, moves.runs[at].count)
        return put_lengths(call, 1, &moves) or self.size_and_move(call, &moves, 0, 0)


cdef class SumMargins(Margins):
    """The sums of the start rows and of the end rows, or with one output of both."""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* data = &call.inputs[0]
        cdef Array* ends = &call.outputs[call.output_count - 1]
        cdef int64_t at, row, count = call.inputs[1].size
        cdef const int64_t* offsets = offsets_of(call, 1, -1)
        if offsets == NULL:
            return FAILED
        if offsets[count] > data.shape[0]:
            return fail(call, 1, "the lengths sum to %lld, but there are %lld items", offsets[count], data.shape[0])
        clear(&call.outputs[0])
        clear(ends)
        for at in range(count if ends.size else 0):
            if offsets[at + 1] - offsets[at] < max(self.start, self.end):
                return too_short(call, offsets[at + 1] - offsets[at], max(self.start, self.end))
            for row in range(offsets[at], offsets[at] + self.start):
                add_row(data, row, &call.outputs[0], 0, ends.size)
            for row in range(offsets[at + 1] - self.end, offsets[at + 1]):
                add_row(data, row, ends, 0, ends.size)
        return OK


cdef class PadEmpty(Mover):
    """lengths [n], features [rows, ...], ... -> the same, with one row of zeros for each empty segment"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at
        cdef int index
        if moves_by_lengths(call, &moves, 0, call.inputs[1].shape[0] if call.input_count > 1 else -1):
            return FAILED
        for at in range(moves.count):
            give_room(&moves, at, max(1, moves.runs[at].count))
        for index in range(1, call.input_count):
            if self.size_and_move(call, &moves, index, index):
                return FAILED
        return put_lengths(call, 0, &moves)


cdef class GatherSegments(Mover):
    """items [rows, ...], lengths [n], indices -> the segments that the indices name, end to end"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at, segment
        cdef const int64_t* offsets = offsets_of(call, 1, call.inputs[0].shape[0])
        if offsets == NULL or new_moves(call, &moves, call.inputs[2].size):
            return FAILED
        for at in range(moves.count):
            segment = integer_at(&call.inputs[2], at)
            if not 0 <= segment < call.inputs[1].size:
                return fail(call, 2, "index %lld is out of range for %lld segments", segment, call.inputs[1].size)
            moves.runs[at].source, moves.runs[at].count = offsets[segment], offsets[segment + 1] - offsets[segment]
            give_room(&moves, at, moves.runs[at].count)
        return self.size_and_move(call, &moves, 0, 0)


cdef int read_range(Call* call, int64_t at, Run* run) noexcept nogil:
    """Takes a start and a length from input 1; an empty range may start anywhere."""
    run.count = integer_at(&call.inputs[1], 2 * at + 1)
    run.source = integer_at(&call.inputs[1], 2 * at) if run.count else 0
    if run.count < 0 or not 0 <= run.source <= call.inputs[0].size - run.count:
        return fail(call, 1, "the range from %lld, of length %lld, is not within the data", run.source, run.count)
    return OK


cdef class GatherRanges(Mover):
    """data [items], ranges [examples, features, 2] -> the ranges end to end, and each example's length"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef Moves moves
        cdef int64_t at, features = call.inputs[1].shape[1]
        if new_moves(call, &moves, call.inputs[1].size // 2):
            return FAILED
        for at in range(moves.count):
            if read_range(call, at, &moves.runs[at]):
                return FAILED
            give_room(&moves, at, moves.runs[at].count)
        for at in range(call.outputs[1].size):
            if put_integer(call, 1, at, moves.runs[(at + 1) * features].target - moves.runs[at * features].target):
                return FAILED
        return self.size_and_move(call, &moves, 0, 0)


cdef class SplitAxis(Mover):
    """SplitAxis(axis, scaled): x, lengths -> one slice of the axis for each equal share of the lengths"""

    cdef int axis
    cdef bint scaled

    def __init__(self, int axis, bint scaled):
        self.axis, self.scaled = axis, scaled

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* x = &call.inputs[0]
        cdef int64_t at, first, size, scale = 1, whole = x.shape[self.axis]
        cdef int64_t share = call.inputs[1].size // call.output_count
        cdef const int64_t* offsets = offsets_of(call, 1, -1 if self.scaled else whole)
        cdef Moves moves
        cdef int index
        if offsets == NULL or new_moves(call, &moves, extent(x, 0, self.axis) if x.size else 0):
            return FAILED
        size = offsets[call.inputs[1].size]
        if size != whole:
            if size == 0 or whole % size:
                return fail(call, 1, "the lengths sum to %lld, which does not divide %lld", size, whole)
            scale = whole // size
        for index in range(call.output_count):
            first = offsets[index * share] * scale
            size = offsets[(index + 1) * share] * scale - first
            for at in range(moves.count):
                moves.runs[at].source, moves.runs[at].count = at * whole + first, size
                give_room(&moves, at, size)
            if size_rows(call, index, size):
                return FAILED
            if self.move(call, &moves, 0, index, extent(x, self.axis + 1, x.rank) * x.itemsize):
                return FAILED
        return OK
