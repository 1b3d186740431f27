# Part of frame.pyx: a call that runs just what the call before it ran.


@cython.final
cdef class Replay:
    """Replay(frame, program, outputs, arena, threads, weights_read): a stage on the CPU that is a whole net.

    It was compiled for so many threads, and with the values of those weights.
    """

    cdef Frame frame
    cdef Outputs outputs
    cdef Storage arena
    cdef object run_program, weights_read
    cdef int threads

    def __cinit__(self, Frame frame not None, program, Outputs outputs not None, Storage arena not None, int threads,
                  weights_read):
        self.frame, self.run_program, self.outputs, self.arena = frame, program.run, outputs, arena
        self.threads, self.weights_read = threads, weights_read

    cdef bint takes(self, dict tensors) except -1:
        """Whether the session would choose the same stage, and keep its arena as it is."""
        if cpu.threads() != self.threads or (self.weights_read and not self.weights_read.isdisjoint(tensors)):
            return False
        if not self.frame.reshape(tensors):
            return False
        return (self.arena.buffer.nbytes + 3) // 4 <= self.frame.nbytes <= self.arena.buffer.nbytes

    cdef dict run(self, dict tensors):
        cdef dict fresh = {}
        try:
            self.frame.enter(tensors, self.arena)
            self.run_program()
            self.outputs.collect(tensors, fresh)
        finally:
            self.frame.leave()
            self.outputs.clear()
        return fresh


def replayed(list idle, dict tensors, threads):
    """As `run` of the last of the idle sessions, on up to so many threads. None unless its `replay` takes the call."""
    if not idle:
        return None
    cdef int count = cpu.threads() if threads is None else threads
    cdef Replay replay = idle[len(idle) - 1].replay
    if replay is None:
        return None
    session = idle.pop()
    cdef int before = cpu.set_call_threads(count)
    try:
        return replay.run(tensors) if replay.takes(tensors) else None
    finally:
        cpu.set_call_threads(before)
        idle.append(session)
