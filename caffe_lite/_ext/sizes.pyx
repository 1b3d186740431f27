"""SizeProgram: evaluates size expressions and checks their guards in C. ops/schema/shape_env.py writes it."""

cimport cython
from cpython.mem cimport PyMem_Free
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from caffe_lite._ext.array cimport BOOL, INT32, INT64, Array, integer_at
from caffe_lite._ext.kernel cimport Sized, zeroed

cdef enum:
    CONSTANT, ADD, MUL, DIV, MAX, SQRT, SCALE, ZERO, NONZERO, NATURAL

cdef enum:
    AXIS, ITEM, OUTER

cdef tuple OPERATIONS = ("constant", "add", "mul", "div", "max", "sqrt", "scale", "zero", "nonzero", "natural")
cdef tuple SOURCES = ("axis", "item", "outer")
cdef double LIMIT = 9e18  # a little below 2^63


cdef inline bint compute(int operation, int64_t a, int64_t b, int64_t* y) noexcept nogil:
    """False if a guard fails, or the result is undefined or beyond int64."""
    cdef double factor
    if operation == ADD:
        y[0] = <int64_t>(<unsigned long long>a + <unsigned long long>b)
        return (a ^ y[0]) & (b ^ y[0]) >= 0
    if operation == MUL:
        y[0] = <int64_t>(<unsigned long long>a * <unsigned long long>b)
        return fabs(<double>a * <double>b) < LIMIT
    if operation == DIV:
        if b == 0 or fabs(<double>a) >= LIMIT:
            return False
        y[0] = a // b - (a % b != 0 and (a < 0) != (b < 0))
    elif operation == MAX:
        y[0] = max(a, b)
    elif operation == SQRT:
        if not 0 <= a < <int64_t>1 << 52:  # where the double's root rounds down to the right integer
            return False
        y[0] = <int64_t>sqrt(<double>a)
    elif operation == SCALE:
        memcpy(&factor, &b, sizeof(double))
        if not fabs(a * factor) < LIMIT:
            return False
        y[0] = <int64_t><float>(a * factor)
    else:
        return a == 0 if operation == ZERO else a != 0 if operation == NONZERO else a >= 0
    return True


@cython.final
cdef class SizeProgram:
    """SizeProgram(sources, results, instructions, links, outer=None)

    There is a Source for each symbol. An instruction is (operation, slot, slot), or ("constant", value, 0). `results`
    are slots, and a link is (Sized, the address of its field, slot).
    """

    def __cinit__(self, list sources, list results, list instructions, list links, SizeProgram outer=None):
        cdef int at
        self.outer = outer
        self.kept = list({id(owner): <Sized?>owner for owner, _, _ in links}.values())
        self.symbol_count, self.instruction_count = len(sources), len(instructions)
        self.link_count, self.owner_count = len(links), len(self.kept)
        self.nbytes = (len(sources) * (sizeof(int64_t) + sizeof(Source)) + len(links) * sizeof(Link)
                       + len(instructions) * (sizeof(int64_t) + sizeof(Instruction))
                       + len(self.kept) * sizeof(void*) + len(results) * sizeof(int))
        self.slots = <int64_t*>zeroed(self.nbytes, 1)
        self.links = <Link*>(self.slots + self.symbol_count + self.instruction_count)
        self.owners = <void**>(self.links + self.link_count)
        self.sources = <Source*>(self.owners + self.owner_count)
        self.instructions = <Instruction*>(self.sources + self.symbol_count)
        self.results = <int*>(self.instructions + self.instruction_count)
        for at, (kind, index, position) in enumerate(sources):
            self.sources[at] = Source(SOURCES.index(kind), index, position)
        for at, (operation, a, b) in enumerate(instructions):
            if operation == "constant":
                self.slots[self.symbol_count + at] = a
            else:
                self.instructions[at] = Instruction(OPERATIONS.index(operation), a, b)
        for at, (_, address, slot) in enumerate(links):
            self.links[at] = Link(<int64_t*><size_t>address, slot)
        for at, slot in enumerate(results):
            self.results[at] = slot
        for at, owner in enumerate(self.kept):
            self.owners[at] = <void*>owner

    def __dealloc__(self):
        PyMem_Free(self.slots)

    def accepts(self, list symbols):
        """Whether these values of the symbols pass the guards. The next `update` reads them anew."""
        for at in range(self.symbol_count):
            self.slots[at] = symbols[at]
        self.valid = False
        return self.evaluate()

    @property
    def symbols(self):
        """Their values, as last read."""
        return [self.slots[at] for at in range(self.symbol_count)]

    cdef bint evaluate(self) noexcept nogil:
        cdef const Instruction* step
        cdef int at
        for at in range(self.instruction_count):
            step = &self.instructions[at]
            if step.operation == CONSTANT:
                continue
            if not compute(step.operation, self.slots[step.a], self.slots[step.b], &self.slots[self.symbol_count + at]):
                return False
        return True

    cdef int update(self, TensorState*** inputs) noexcept nogil:
        """Reads the symbols, and evaluates the program if one has changed. An input that is no tensor is NULL."""
        cdef const Source* source
        cdef const Array* array
        cdef int64_t value
        cdef bint same = self.valid
        cdef int at
        self.valid = False
        for at in range(self.symbol_count):
            source = &self.sources[at]
            if source.kind == OUTER:
                value = self.outer.slots[source.position]
            elif inputs[source.input][0] == NULL:
                return REFUSED
            else:
                array = &inputs[source.input][0].array
                if source.kind == AXIS and source.position < array.rank:
                    value = array.shape[source.position]
                elif source.kind == ITEM and source.position < array.size and holds_integers(array):
                    value = integer_at(array, source.position)
                else:
                    return REFUSED
            same = same and value == self.slots[at]
            self.slots[at] = value
        self.valid = same or self.evaluate()
        return UNCHANGED if same else CHANGED if self.valid else REFUSED

    cdef int64_t result(self, int index) noexcept nogil:
        return self.slots[self.results[index]]

    cdef void reshape_kernels(self) noexcept nogil:
        cdef int at
        for at in range(self.link_count):
            self.links[at].field[0] = self.slots[self.links[at].slot]
        for at in range(self.owner_count):
            (<Sized>self.owners[at]).reshape()


cdef inline bint holds_integers(const Array* array) noexcept nogil:
    return array.data != NULL and array.dtype in (INT32, INT64, BOOL)
