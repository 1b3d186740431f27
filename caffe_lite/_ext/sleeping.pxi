# How a thread sleeps, and what wakes it besides the thing that it waits for: a signal, a cancellation, the exit.

import sys
import threading
from contextvars import ContextVar

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from caffe_lite._ext cimport cpu


cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interruptible)
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long this_thread "PyThread_get_thread_ident"()

cdef double SECONDS_BETWEEN_POLLS = 0.05  # a signal may reach another thread, and then interrupts no wait
cdef double SECONDS_BETWEEN_EXIT_POLLS = 0.25  # all that the other threads poll for
cdef double SECONDS_FOR_DAEMONS = 5  # to wake somebody once the main thread has ended

cdef list sleepers = []
cdef double last_waking = 0
cdef unsigned long main_thread = threading.main_thread().ident
cdef double main_ended = INFINITY  # when that was first seen

cancellation = ContextVar("cancellation", default=None)


class Cancelled(BaseException):
    """Ends a thread whose work is no longer wanted. As with KeyboardInterrupt, `except Exception` lets it pass."""


@cython.final
cdef class Cancellation:
    """Cancellation(outer=None): stops the threads that have it, or one inside it, as their `cancellation`."""

    cdef Cancellation outer
    cdef bint own

    def __cinit__(self, Cancellation outer=None):
        self.outer = outer

    @property
    def cancelled(self):
        return self.own or (self.outer is not None and self.outer.cancelled)

    def cancel(self):
        self.own = True
        wake(sleepers)


cpdef int check_cancelled() except -1:
    """For a loop that may go on without ever waiting."""
    current = cancellation.get()
    if current is not None and current.cancelled:
        raise Cancelled()
    return 0


@cython.final
cdef class Sleeper:
    """One wait of one thread. A waking that comes before the sleep is not lost."""

    cdef PyThread_type_lock bell
    cdef unsigned long thread
    cdef double deadline
    cdef bint woken

    def __cinit__(self, double seconds=INFINITY):
        self.bell = PyThread_allocate_lock()
        if self.bell == NULL:
            raise MemoryError()
        PyThread_acquire_lock_timed(self.bell, 0, False)
        self.thread, self.deadline = this_thread(), cpu.now() + seconds

    def __dealloc__(self):
        if self.bell:
            PyThread_free_lock(self.bell)

    cdef void sleep(self) noexcept:
        """Until it is woken, the deadline, or the time for `poll`."""
        cdef double most = SECONDS_BETWEEN_POLLS if self.thread == main_thread else SECONDS_BETWEEN_EXIT_POLLS
        cdef double seconds = max(0, min(self.deadline - cpu.now(), most))
        cdef bint rang
        with nogil:
            rang = PyThread_acquire_lock_timed(self.bell, <long long>(seconds * 1e6) + 1, True) == 1
        if rang:
            self.woken = False

    cdef int poll(self) except -1:
        """Raises what should end the wait."""
        PyErr_CheckSignals()
        if sys.is_finalizing():
            raise RuntimeError("it would wait for another thread, but the interpreter has stopped them all")
        if self.deadline == INFINITY and cpu.now() - last_waking > SECONDS_BETWEEN_POLLS and holds_up_exit():
            print(f"caffe_lite: the program has ended, so {threading.current_thread().name} stops waiting",
                  file=sys.stderr)
            raise SystemExit()
        return 0


cdef void wake(list some) noexcept:
    global last_waking
    cdef Sleeper sleeper
    for sleeper in some:
        last_waking = cpu.now()
        if not sleeper.woken:
            sleeper.woken = True
            PyThread_release_lock(sleeper.bell)


cdef void forget_other_sleepers() noexcept:
    """In the child of a fork."""
    global main_thread, main_ended
    cdef Sleeper sleeper
    main_thread, main_ended = this_thread(), INFINITY
    sleepers[:] = [sleeper for sleeper in sleepers if sleeper.thread == main_thread]


cdef bint holds_up_exit() except -1:
    """Whether the process stays only for threads that wait here, as this one does, and that nobody will wake."""
    global main_ended
    main = threading.main_thread()
    if this_thread() == main_thread or main.is_alive():
        return False
    main_ended = min(main_ended, cpu.now())
    cdef Sleeper each
    stuck = {each.thread for each in sleepers if each.deadline == INFINITY and not each.woken}
    threads = [thread for thread in threading.enumerate() if thread is not main]
    if not any([thread.ident == this_thread() and not thread.daemon for thread in threads]):
        return False
    working = [thread for thread in threads if thread.ident not in stuck]
    idle = cpu.now() - max(last_waking, main_ended)
    return not working or (idle > SECONDS_FOR_DAEMONS and all([thread.daemon for thread in working]))
