"""Counts that threads share. No Python runs within a method, so the GIL makes each one atomic."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t


cdef class Count:
    """Count(count=0): an int64."""

    cdef public int64_t count

    def __init__(self, int64_t count=0):
        self.count = count

    def add(self, int64_t step):
        """Gives the count before that."""
        if self.count > INT64_MAX - step if step > 0 else self.count < INT64_MIN - step:
            raise OverflowError(f"{self.count} + {step} overflows int64")
        self.count += step
        return self.count - step

    def exchange(self, int64_t count):
        self.count, count = count, self.count
        return count


@cython.final
cdef class NamedCounts:
    """Integers of any size, by name."""

    cdef dict counts

    def __cinit__(self):
        self.counts = {}

    def add(self, tuple keys not None, tuple amounts not None):
        cdef Py_ssize_t at
        for at in range(min(len(keys), len(amounts))):
            self.counts[keys[at]] = self.counts.get(keys[at], 0) + amounts[at]

    def take(self, bint reset):
        taken = {}
        for key, count in self.counts.items():
            taken[key] = count
            if reset:
                self.counts[key] = 0
        return taken
