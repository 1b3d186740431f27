# Loops that look ids up, or hash them.


cdef class WithTable(Kernel):
    """WithTable(ids): the base of loops that look ids up in a fixed list."""

    cdef IdTable table
    cdef int64_t[::1] memory

    def __init__(self, ids):
        self.memory = np.empty(2 * slots_for(len(ids)), np.int64)
        self.table = empty_table(&self.memory[0], len(ids))
        for position, key in enumerate(ids):
            put(self.table, key, position)


cdef class IsMember(WithTable):
    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 3)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at
        for at in range(begin, end):
            (<uint8_t*>call.outputs[0].data)[at] = slot_of(self.table, integer_at(&call.inputs[0], at)).position >= 0
        return OK


cdef class MaskedToDense(WithTable):
    """MaskedToDense(ids, limit): indices, values, default, lengths? -> [rows, ids, ...], presence?"""

    cdef int64_t columns, limit
    cdef int64_t invalid_rows  # over all runs

    def __init__(self, ids, int64_t limit):
        super().__init__(ids)
        self.columns, self.limit = len(ids), limit

    cdef int run(self, Call* call) noexcept nogil:
        cdef int64_t[2] whole = [0, call.inputs[0].size]
        cdef const int64_t* offsets = offsets_of(call, 3, whole[1]) if call.input_count > 3 else <const int64_t*>whole
        cdef int64_t rows = call.inputs[3].size if call.input_count > 3 else 1, width = call.inputs[2].size
        cdef int64_t row, at, key, column, reserved = INT32_MAX if call.inputs[0].dtype == INT32 else INT64_MAX
        cdef uint8_t* present = <uint8_t*>call.outputs[1].data if call.output_count > 1 else NULL
        cdef bint invalid
        if offsets == NULL:
            return FAILED
        if present:
            memset(present, 0, call.outputs[1].size)
        for row in range(rows):
            for at in range(row * self.columns, (row + 1) * self.columns):
                copy_items(&call.outputs[0], at * width, &call.inputs[2], 0, width)
            invalid = False
            for at in range(offsets[row], offsets[row + 1]):
                key = integer_at(&call.inputs[0], at)
                column = slot_of(self.table, key).position
                if key < 0 or key == reserved:
                    invalid = True
                elif column >= 0:
                    column += row * self.columns
                    copy_items(&call.outputs[0], column * width, &call.inputs[1], at * width, width)
                    if present:
                        present[column] = True
            self.invalid_rows += invalid
            if invalid and 0 <= self.limit <= self.invalid_rows:
                return fail(call, 0, "%lld rows have had an invalid index, and max_skipped_indices is %lld",
                            self.invalid_rows, self.limit)
        return OK


cdef class Find(Kernel):
    """Find(missing): ids, queries -> each query's last position among the ids"""

    cdef int64_t missing

    def __init__(self, int64_t missing):
        self.missing = missing

    cdef int run(self, Call* call) noexcept nogil:
        cdef void* memory = temporary(call, slots_for(call.inputs[1].size), sizeof(Slot))
        cdef int64_t at, found, count = call.inputs[0].size
        cdef Slot* slot
        if memory == NULL:
            return FAILED
        # The table holds the queries, which are usually the fewer; `count` stands for one that is not found.
        cdef IdTable table = empty_table(memory, call.inputs[1].size)
        for at in range(call.inputs[1].size):
            put(table, integer_at(&call.inputs[1], at), count)
        for at in range(count):
            slot = slot_of(table, integer_at(&call.inputs[0], at))
            if slot.position >= 0:
                slot.position = at
        for at in range(call.inputs[1].size):
            found = slot_of(table, integer_at(&call.inputs[1], at)).position
            set_integer(&call.outputs[0], at, found if found < count else self.missing)
        return OK


cdef class FindRepeats(Kernel):
    """items -> the int64 positions of those that equal an earlier one"""

    cdef int run(self, Call* call) noexcept nogil:
        cdef const Array* items = &call.inputs[0]
        cdef void* memory = temporary(call, slots_for(items.size), sizeof(Slot))
        cdef int64_t at, key, count = 0
        cdef double value = 0
        if memory == NULL or size_rows(call, 0, items.size):
            return FAILED
        cdef IdTable table = empty_table(memory, items.size)
        for at in range(items.size):
            if items.dtype == FLOAT32 or items.dtype == FLOAT64:
                value = real_at(items, at) + 0.0  # which has one zero
                memcpy(&key, &value, sizeof(key))
            else:
                key = integer_at(items, at)
            if value == value and put(table, key, at) >= 0:
                (<int64_t*>call.outputs[0].data)[count] = at
                count += 1
        return size_rows(call, 0, count)


cdef class IndexHash(Kernel):
    """IndexHash(seed, modulo): a polynomial hash of each id's signed bytes, lowest first, in the id's own width."""

    cdef int64_t seed, modulo

    def __init__(self, int64_t seed, int64_t modulo):
        self.seed, self.modulo = seed, modulo

    cdef int run(self, Call* call) noexcept nogil:
        return self.split(call, NULL, call.inputs[0].size, 8)

    cdef int part(self, Call* call, void* shared, int64_t begin, int64_t end) noexcept nogil:
        cdef int64_t at, key, rest
        cdef uint64_t hashed
        cdef int byte, size = call.inputs[0].itemsize
        for at in range(begin, end):
            key, hashed = integer_at(&call.inputs[0], at), <uint64_t>self.seed * 0xDEADBEEFULL
            for byte in range(size):
                hashed = hashed * 65537 + <uint64_t><int64_t><int8_t>(key >> 8 * byte)
            rest = (<int64_t><int32_t><uint32_t>hashed if size == 4 else <int64_t>hashed) % self.modulo
            set_integer(&call.outputs[0], at, rest + self.modulo if rest < 0 else rest)
        return OK
