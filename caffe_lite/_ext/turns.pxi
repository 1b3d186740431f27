# Part of frame.pyx: what a stage hands on, and the turns of a loop whose body is one stage.

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)

cdef enum:
    LARGEST_ROW = 1 << 12  # bytes; a larger output is kept, not copied


@cython.final
cdef class Outputs:
    """Outputs(computed, copied, passed): a stage's, as lists of (name, blob).

    A computed one has memory of its own in each run, so that it can be handed over.
    """

    cdef list computed, copied, passed

    def __cinit__(self, list computed, list copied, list passed):
        self.computed, self.copied, self.passed = computed, copied, passed

    def aim(self, dict targets):
        """Has the computed ones written into the tensors of their names."""
        for name, blob in self.computed:
            (<Blob?>blob).reset(targets.get(name))

    cpdef collect(self, dict tensors, dict fresh):
        """Adds them to `tensors`, and to `fresh` those that nothing else holds."""
        for name, blob in self.computed:
            tensors[name] = fresh[name] = (<Blob?>blob).content
        for name, blob in self.copied:
            tensors[name] = (<Blob?>blob).content.clone()
        for name, blob in self.passed:
            tensors[name] = (<Blob?>blob).content

    cpdef clear(self):
        for _, blob in self.computed:
            (<Blob?>blob).reset()

    cdef collect_turn(self, dict tensors, dict fresh, Frame frame):
        """Then the next turn writes into the tensors that this one's replace, unless something still holds those."""
        cdef list replaced = [tensors.get(name) for name, _ in self.computed]
        cdef Py_ssize_t at
        self.collect(tensors, fresh)
        frame.leave()
        for at in range(len(replaced)):
            spare, blob = replaced[at], self.computed[at][1]
            replaced[at] = None
            (<Blob>blob).reset(spare if is_unshared(<void*>spare) else None)


cdef bint is_unshared(void* value) noexcept:
    """Whether it is a tensor that owns its memory, to which the caller has the only reference."""
    if Py_REFCNT(value) != 1 or type(<object>value) is not Tensor:
        return False
    cdef void* impl = <void*>(<Tensor>value).impl
    cdef void* storage = <void*>(<TensorImpl>impl).storage
    if storage == <void*>None or (<Storage>storage).owner is not None:
        return False
    return Py_REFCNT(impl) == 1 and Py_REFCNT(storage) == 1


cpdef call_on_values(instruction, list given, dict tensors):
    """Runs a ValueOperator."""
    try:
        tensors[instruction.writes[0]] = instruction.operator.call(given)
    except Exception as error:
        raise instruction.place.failure(error) from None


cdef following(entry, dict tensors):
    """The entry after a block's end or a ValueOperator, which this runs. None where that takes more than lookups."""
    instruction = entry.instruction
    if instruction is None:
        targets, condition = entry.targets, entry.condition
        truth = False if condition is None else truth_of(tensors.get(condition))
        return targets[truth] if targets and truth is not None else None
    if not entry.is_on_values or entry.following is None:
        return None
    cdef list given = [tensors.get(name) for name in instruction.reads]
    for value in given:
        if value is None:
            return None
    call_on_values(instruction, given, tensors)
    return entry.following


@cython.final
cdef class Cycle:
    """Cycle(condition, carried, collected): the turns of a loop that hand their outputs straight to the next.

    `condition` is the output that keeps it going. `carried` has (the place of a frame's input, an output's blob),
    and `collected` has (SequenceInsert's instruction, an output's blob).
    """

    cdef Blob condition
    cdef list carried, collected

    def __cinit__(self, Blob condition not None, list carried, list collected):
        self.condition = condition
        self.carried = [(<Py_ssize_t?>at, <Blob?>blob) for at, blob in carried]
        self.collected = [(instruction, <Blob?>blob) for instruction, blob in collected]

    cdef int run(self, Frame frame, run_program, dict tensors) except -1:
        """After a turn: runs more while the sizes stay. The last one's outputs are left in their blobs."""
        cdef list rows = [None] * len(self.collected)
        cdef Py_ssize_t at
        while truth_of(self.condition.content) is True and self.may_collect(tensors, rows) and self.keeps_sizes(frame):
            for at in range(len(rows)):
                self.collect(tensors, rows, at)
            for place, blob in self.carried:
                hand_on(<Blob>blob, <Blob>frame.blobs[<Py_ssize_t>place])
            run_program()
        for at in range(len(rows)):
            self.flush(tensors, rows, at)
        return 0

    cdef bint may_collect(self, dict tensors, list rows) except -1:
        """Small tensors of numbers, each for a sequence that has no others of another dtype."""
        cdef const TensorState* state
        cdef Py_ssize_t at
        for at in range(len(rows)):
            instruction, blob = <tuple>self.collected[at]
            state = (<Blob>blob).tensor
            if state == NULL or state.array.dtype == BYTES:
                return False
            if not 0 < state.array.size * state.array.itemsize <= LARGEST_ROW:
                return False
            if rows[at] is None:
                sequence = tensors.get(instruction.reads[0])
                if type(sequence) is not TensorSequence:
                    return False
                if len(sequence) and (<TensorSequence>sequence).first().dtype != state.array.dtype:
                    return False
        return True

    cdef bint keeps_sizes(self, Frame frame) except -1:
        for place, blob in self.carried:
            if not frame.point_at(place, (<Blob>blob).tensor):
                return False
        return frame.take_sizes() not in (CHANGED, REFUSED)

    cdef int collect(self, dict tensors, list rows, Py_ssize_t at) except -1:
        instruction, blob = <tuple>self.collected[at]
        cdef const Array* row = &(<Blob>blob).tensor.array
        if rows[at] is not None and (<Rows>rows[at]).add(row):
            return 0
        self.flush(tensors, rows, at)
        cdef int64_t most = 4 * LARGEST_ROW // (row.size * row.itemsize)
        try:
            rows[at] = room_for_rows(row, most // 4 if rows[at] is None else min(4 * (<Rows>rows[at]).count, most))
        except MemoryError as error:
            raise instruction.place.failure(error) from None
        (<Rows>rows[at]).add(row)
        return 0

    cdef int flush(self, dict tensors, list rows, Py_ssize_t at) except -1:
        if rows[at] is not None:
            name = self.collected[at][0].reads[0]
            tensors[name] = (<TensorSequence?>tensors[name]).appended(rows[at])
        return 0


cdef void hand_on(Blob output, Blob following) noexcept:
    """The next turn reads the output, and writes into what this one read unless something still holds that."""
    spare = following.content
    following.reset(output.content)
    output.reset(spare if is_unshared(<void*>spare) else None)


def take_turns(Frame frame not None, program, Outputs outputs not None, body, entry, dict tensors, dict fresh,
               Storage arena not None, Cycle cycle):
    """Runs the stage that leads from the entry `body` to `entry`, and again for as long as the way leads back.

    The frame is reshaped for the first turn. Gives the entry at which the caller must go on.
    """
    run, after_stage = program.run, entry
    while True:
        frame.enter(tensors, arena)
        run()
        if cycle is not None:
            cycle.run(frame, run, tensors)
        outputs.collect_turn(tensors, fresh, frame)
        entry = after_stage
        while entry is not body:
            PyErr_CheckSignals()
            successor = following(entry, tensors)
            if successor is None:
                return entry
            entry = successor
        if not frame.reshape(tensors) or frame.nbytes > arena.buffer.nbytes:
            return body
