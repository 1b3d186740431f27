# Runs a program's steps as their dependencies allow, several at once.

from libc.math cimport INFINITY


cdef extern from "threads.h" nogil:
    void cl_store(int64_t* at, int64_t value)
    bint cl_swap_if(int64_t* at, int64_t old, int64_t value)
    void cl_yield()


cdef struct Node:
    Py_ssize_t first, end  # its followers, in `Branches.followers`
    Py_ssize_t before  # how many steps it follows
    Py_ssize_t pending  # of those, in this run; -1 once it has run


cdef struct Stack:
    Py_ssize_t* items
    Py_ssize_t count


cdef inline void push(Stack* stack, Py_ssize_t item) noexcept nogil:
    stack.items[stack.count] = item
    stack.count += 1


cdef inline Py_ssize_t pop(Stack* stack) noexcept nogil:
    stack.count -= 1
    return stack.items[stack.count]


cdef int run_lane(void* branches, int64_t lane) noexcept nogil:
    (<Branches>branches).work(lane)
    return OK


@cython.final
cdef class Branches:
    """Branches(program, followers, lanes): `followers[i]` lists the later steps that must wait for step i.

    While several steps are ready, up to `lanes` of the pool's threads take one each. A step that is ready alone has the
    whole pool. Those that need Python are set aside for the calling thread.
    """

    cdef Program program
    cdef Node* nodes
    cdef Py_ssize_t* followers
    cdef Reserve* reserves  # one for each lane
    cdef int lanes
    cdef int64_t latch  # guards what follows, while the lanes run
    cdef Stack ready, aside
    cdef bint regrouping  # the lanes are to come back to the caller
    cdef double deadline
    cdef Py_ssize_t failed  # the first step that did, or -1
    cdef Context failure

    def __cinit__(self, Program program not None, list followers not None, int lanes):
        cdef Py_ssize_t at, follower, end = 0
        if len(followers) != program.count or lanes < 1:
            raise ValueError("the followers or the lanes don't fit the program")
        self.nodes = <Node*>zeroed(program.count, sizeof(Node))
        self.followers = <Py_ssize_t*>zeroed(sum([len(<list?>each) for each in followers]), sizeof(Py_ssize_t))
        self.ready.items = <Py_ssize_t*>zeroed(program.count, sizeof(Py_ssize_t))
        self.aside.items = <Py_ssize_t*>zeroed(program.count, sizeof(Py_ssize_t))
        self.reserves = <Reserve*>zeroed(lanes, sizeof(Reserve))
        self.program, self.lanes = program, lanes
        for at in range(program.count):
            self.nodes[at].first = end
            for follower in sorted(followers[at], reverse=True):  # so that the earliest comes off the stack first
                if not at < follower < program.count:
                    raise ValueError(f"step {follower} cannot follow step {at}")
                self.followers[end] = follower
                self.nodes[follower].before += 1
                end += 1
            self.nodes[at].end = end

    def __dealloc__(self):
        for lane in range(self.lanes):
            cpu.release(self.reserves[lane].memory)
        PyMem_Free(self.nodes)
        PyMem_Free(self.followers)
        PyMem_Free(self.ready.items)
        PyMem_Free(self.aside.items)
        PyMem_Free(self.reserves)

    def run(self, still_holds):
        """Runs once. If `still_holds()` is false after a step in Python, the rest run in their order."""
        cdef Py_ssize_t at
        self.program.enter()
        try:
            self.run_while(still_holds)
        finally:
            self.program.running = 0
        for at in range(self.program.count):
            if self.nodes[at].pending >= 0:
                self.program.execute(Span(at, at + 1, at, 1, NULL, 0))

    cdef int run_while(self, still_holds) except -1:
        cdef Py_ssize_t at
        self.ready.count, self.aside.count, self.failed = 0, 0, -1
        for at in range(self.program.count - 1, -1, -1):
            self.nodes[at].pending = self.nodes[at].before
            if self.nodes[at].pending == 0:
                self.offer(at)
        while self.failed >= 0 or self.aside.count or self.ready.count:
            if self.failed >= 0 or self.aside.count:
                self.attend()
                if not still_holds():
                    break
            else:
                with nogil:
                    self.run_ready()
            self.program.signals.check()
        return 0

    cdef int attend(self) except -1:
        """Raises a step's failure, or does a step that needs Python."""
        cdef Py_ssize_t at = self.failed
        if at < 0:
            at = pop(&self.aside)
            self.program.prepare(&self.failure)
        self.failed = -1
        with CountedArrays():
            self.program.attend_or_explain(<Step>self.program.order[at], &self.failure)
        self.program.signals.check()
        self.finish(at)
        return 0

    cdef inline void offer(self, Py_ssize_t at) noexcept nogil:
        push(&self.ready if (<Step>self.program.order[at]).kernel else &self.aside, at)

    cdef void finish(self, Py_ssize_t at) noexcept nogil:
        cdef Py_ssize_t edge, follower
        self.nodes[at].pending = -1
        for edge in range(self.nodes[at].first, self.nodes[at].end):
            follower = self.followers[edge]
            self.nodes[follower].pending -= 1
            if self.nodes[follower].pending == 0:
                self.offer(follower)

    cdef void conclude(self, Py_ssize_t at, bint done, const Context* context) noexcept nogil:
        if done:
            self.finish(at)
        elif not context.failures:
            push(&self.aside, at)
        elif self.failed < 0 or at < self.failed:
            self.failed, self.failure = at, context[0]

    cdef inline bint may_go_on(self) noexcept nogil:
        return self.ready.count > 0 and self.failed < 0 and cpu.now() < self.deadline

    cdef void run_ready(self) noexcept nogil:
        """Runs until no kernel is ready, a step needs Python, or it is time to poll for signals."""
        cdef Context context
        cdef Span span
        cdef Py_ssize_t at
        self.deadline = cpu.now() + SECONDS_BETWEEN_POLLS if this_thread() == main_thread else INFINITY
        while self.may_go_on() and not self.aside.count:
            if self.ready.count > 1:
                self.regrouping = False
                cpu.parallel(min(self.ready.count, self.lanes), run_lane, <void*>self)
                continue
            at = pop(&self.ready)
            span = Span(at, at + 1, at, 1, NULL, 0)
            self.program.prepare(&context)
            self.program.run_bound(&context, &span, False)
            self.conclude(at, span.times == 0, &context)

    cdef void work(self, int64_t lane) noexcept nogil:
        """Once one lane finds nothing to do, all come back, and the caller deals the threads anew."""
        cdef Context context
        cdef Py_ssize_t at = -1
        cdef void* step
        cdef bint done = False
        while True:
            while not cl_swap_if(&self.latch, 0, 1):
                cl_yield()
            if at >= 0:
                self.conclude(at, done, &context)
            self.regrouping |= not self.may_go_on()
            at = -1 if self.regrouping else pop(&self.ready)
            cl_store(&self.latch, 0)
            if at < 0:
                return
            self.program.prepare(&context)
            context.reserve = &self.reserves[lane]
            step = self.program.order[at]
            if (<Step>step).stays():
                done = (<Step>step).compute(&context) == OK
            else:
                done = (<Step>step).is_bound() and (<Step>step).launch(&context) == OK
