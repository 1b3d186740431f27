# Part of frame.pyx: what a stage hands on, and the turns of a loop whose body is one stage.

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)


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

    def clear(self):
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


def take_turns(Frame frame not None, program, Outputs outputs not None, body, entry, dict tensors, dict fresh,
               Storage arena not None):
    """Runs the stage that leads from the entry `body` to `entry`, and again for as long as the way leads back.

    The frame is reshaped for the first turn. Gives the entry at which the caller must go on.
    """
    run, after_stage = program.run, entry
    while True:
        frame.enter(tensors, arena)
        run()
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
