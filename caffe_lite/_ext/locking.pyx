"""Locks on blobs, and waiting without them.

One list has every thread's holds, in the order in which they were asked for. A thread takes all the blobs of a lock at
once, so the order of blobs cannot cause a deadlock, and blobs are compared only while another thread is on the list.
The GIL guards all of this.
"""

import os

cimport cython
from libc.stdint cimport uint64_t

include "footprints.pxi"
include "sleeping.pxi"

cdef enum State:
    HELD
    IN_LINE  # it waits for a conflicting hold to end, and those that come later don't overtake it
    AWAY  # it waits for something else, and is in nobody's way

cdef list holds = []
cdef uint64_t changes = 0  # to the holds; a comparison may run Python, and so other threads
cdef uint64_t generation = 0  # goes up in the child of a fork


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Hold:
    """One thread's use of one lock."""

    cdef BlobLock lock
    cdef unsigned long thread
    cdef State state
    cdef bint entered  # it has been held
    cdef Hold blocker  # what it waits for while it is in line
    cdef list waiting  # the Sleepers to wake when it changes, or None

    cdef inline void become(self, State state) noexcept:
        global changes
        changes += 1
        if state == AWAY and self.waiting is not None:
            wake(self.waiting)
        self.state, self.blocker = state, None

    cdef int end(self) except -1:
        self.become(AWAY)
        if holds[len(holds) - 1] is self:
            holds.pop()
        else:
            holds.remove(self)
        return 0


@cython.final
cdef class BlobLock:
    """BlobLock(family=None, reads=(), writes=(), steps=(), everything=False), for `with`.

    It covers those blobs and the steps' own, or else `everything` in its family of workspaces. It waits for the other
    threads' locks that write what it covers, or read what it writes, be that through another blob on the same memory.
    One thread at a time is inside it, so one without blobs is a mutex. A thread's own locks never conflict.
    """

    cdef object family
    cdef object reads, writes, steps
    cdef bint everything
    cdef Footprint known

    def __cinit__(self, family=None, reads=(), writes=(), steps=(), bint everything=False):
        self.family, self.reads, self.writes, self.steps, self.everything = family, reads, writes, steps, everything

    cdef Footprint footprint(self):
        if self.known is None:
            reads, writes = list(self.reads), list(self.writes)
            for step in self.steps:
                reads += step.inputs
                writes += step.outputs
            self.known = Footprint(reads, writes)
        return self.known

    cdef bint conflicts_with(self, BlobLock other) except -1:
        if self is other or ((self.everything or other.everything) and self.family is other.family):
            return True
        return self.footprint().conflicts_with(other.footprint())

    def aliases(self):
        """The pairs of its blobs that are on the same memory now, and of which it writes the first."""
        return self.footprint().extents().overlapping()

    def __enter__(self):
        cdef Hold hold = Hold.__new__(Hold)
        hold.lock, hold.thread, hold.state = self, this_thread(), AWAY
        holds.append(hold)
        if is_alone(hold):
            hold.become(HELD)
        else:
            enter_among_others(hold)
        hold.entered = True

    def __exit__(self, kind, error, traceback):
        cdef unsigned long thread = this_thread()
        cdef Py_ssize_t at
        for at in range(len(holds) - 1, -1, -1):
            if (<Hold>holds[at]).lock is self and (<Hold>holds[at]).thread == thread:
                (<Hold>holds[at]).end()
                return


cdef inline bint is_alone(Hold hold) noexcept:
    """But for threads that are away, and not inside its lock."""
    cdef Hold other
    for other in holds:
        if other.thread != hold.thread and (other.state != AWAY or other.lock is hold.lock):
            return False
    return True


cdef list held_by(unsigned long thread):
    cdef Hold hold
    return [hold for hold in tuple(holds) if hold.thread == thread and hold.state == HELD]


cdef void set_state(list group, State state) noexcept:
    cdef Hold hold
    for hold in group:
        hold.become(state)


cdef list suspend():
    """Lets go of all that this thread holds, and gives the holds for `resume`."""
    group = held_by(this_thread())
    set_state(group, AWAY)
    return group


cdef Hold blocker_of(list group, bint overtakes):
    """Another thread's hold that keeps one of these from being taken, or None.

    That of a thread inside the same lock comes first, and then the latest, so that an end wakes few threads.
    """
    cdef Hold first = group[0], hold, other, found = None
    cdef bint earlier = False
    for other in tuple(holds)[::-1]:
        earlier |= other is first
        if other.thread == first.thread:
            continue
        for hold in group:
            if other.entered and other.lock is hold.lock:
                return other
            if found is None and (other.state == HELD or (other.state == IN_LINE and earlier and not overtakes)):
                if hold.lock.conflicts_with(other.lock):
                    found = other
    return found


cdef bint waits_for(unsigned long thread, unsigned long wanted) noexcept:
    """Directly, or through other threads."""
    cdef Py_ssize_t _turn, at
    for _turn in range(len(holds)):
        for at in range(len(holds)):
            if (<Hold>holds[at]).thread == thread and (<Hold>holds[at]).blocker is not None:
                thread = (<Hold>holds[at]).blocker.thread
                break
        if thread == wanted:
            return True
    return False


cdef int take(list group) except -1:
    """Waits until all of these holds can be held. After an exception none is.

    The thread keeps what it holds meanwhile, unless that could keep the wait from ending: then those join the group.
    """
    cdef unsigned long thread = this_thread()
    cdef Sleeper sleeper = None
    cdef Hold blocker
    cdef uint64_t seen
    cdef bint holding, may_last
    try:
        while True:
            seen = changes
            holding = len(held_by(thread)) > 0
            blocker = blocker_of(group, holding)
            if seen != changes:
                continue
            if blocker is None:
                set_state(group, HELD)
                return 0
            if sleeper is None:
                sleeper = Sleeper()
                sleepers.append(sleeper)
                continue
            # A thread that is inside the same lock and waits itself may keep it for any time.
            may_last = blocker.entered and blocker.state != HELD and blocker.lock in [(<Hold>h).lock for h in group]
            if holding and (may_last or waits_for(blocker.thread, thread)):
                group[:0] = suspend()
                continue
            if blocker.waiting is None:
                blocker.waiting = []
            if seen == changes:
                sleep_behind(blocker, group, sleeper, AWAY if may_last else IN_LINE)
    except BaseException:
        set_state(group, AWAY)
        raise
    finally:
        if sleeper is not None:
            sleepers.remove(sleeper)


cdef int sleep_behind(Hold blocker, list group, Sleeper sleeper, State state) except -1:
    set_state(group, state)
    if state == IN_LINE:
        (<Hold>group[0]).blocker = blocker
    blocker.waiting.append(sleeper)
    cdef double started = cpu.now()
    sleeper.sleep()
    blocker.waiting.remove(sleeper)
    (<Hold>group[0]).blocker = None
    if not (<Hold>group[len(group) - 1]).entered:
        check_cancelled()
    if state == AWAY or cpu.now() - started >= SECONDS_BETWEEN_POLLS:
        set_state(group, AWAY)  # a signal's handler may take locks
        sleeper.poll()
    return 0


cdef int enter_among_others(Hold hold) except -1:
    group = [hold]
    try:
        take(group)
    except BaseException:
        group.remove(hold)
        hold.end()
        resume(group)
        raise
    return 0


cdef int resume(list group) except -1:
    """The code that follows counts on its locks, even if it only cleans up. So it takes two interrupts to give up."""
    if group:
        try:
            take(group)
        except BaseException:
            take(group)
            raise
    return 0


@cython.final
cdef class unlocked:
    """Within `with unlocked():` the thread holds no locks, so it may wait for other threads but not touch blobs."""

    cdef list group

    def __enter__(self):
        self.group = suspend()

    def __exit__(self, kind, error, traceback):
        resume(self.group)


@cython.final
cdef class Condition:
    """Where threads wait for a change that another thread makes and then tells with `notify`."""

    cdef list waiting
    cdef uint64_t generation

    def __cinit__(self):
        self.waiting, self.generation = [], generation

    def notify(self):
        wake(self.waiting)

    def wait(self, ready, seconds=None):
        """Waits, holding no locks, until `ready()`; False if the seconds pass first.

        By the time that the thread has its locks again, another may have undone the change.
        """
        if ready():
            return True
        cdef Sleeper sleeper = Sleeper(INFINITY if seconds is None else seconds)
        group = suspend()
        self.waiting.append(sleeper)
        sleepers.append(sleeper)
        try:
            while not ready():
                check_cancelled()
                if cpu.now() >= sleeper.deadline:
                    return False
                if seconds is None and self.generation != generation and threading.active_count() == 1:
                    raise RuntimeError("it would wait for ever: the parent's threads don't run in the child of a fork")
                sleeper.sleep()
                sleeper.poll()
            return True
        finally:
            sleepers.remove(sleeper)
            self.waiting.remove(sleeper)
            resume(group)


def _after_fork():
    """Only the thread that forked goes on in the child."""
    global generation
    cdef Hold hold
    generation += 1
    holds[:] = [hold for hold in holds if hold.thread == this_thread()]
    forget_other_sleepers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
