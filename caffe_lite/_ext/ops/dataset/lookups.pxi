# Maps of integers, and indexes, which number their keys.


cdef struct Entry:
    int64_t key
    int64_t value


@cython.final
cdef class IdMap:
    """IdMap(key_dtype, value_dtype): a map between int32 or int64."""

    cdef int key_code, value_code
    cdef Integers memory
    cdef IdTable table  # of positions among the entries
    cdef Entry* entries
    cdef int64_t count, room

    def __cinit__(self, key_dtype=np.int64, value_dtype=np.int64):
        self.key_code, self.value_code = dtype_code(key_dtype), dtype_code(value_dtype)
        if self.key_code not in (INT32, INT64) or self.value_code not in (INT32, INT64):
            kinds = type_name(self.key_code), type_name(self.value_code)
            raise KernelError(f"a map's keys and values are int32 or int64, not {kinds[0]} and {kinds[1]}", -1)
        self.reserve(4)

    @property
    def dtypes(self):
        return dtype_of(self.key_code), dtype_of(self.value_code)

    cdef int reserve(self, int64_t room) except -1:
        if room <= self.room:
            return 0
        cdef int64_t at, slots = slots_for(room)
        cdef Integers memory = integers(3 * slots)
        cdef Entry* entries = <Entry*>(memory.items + 2 * slots)
        self.table = empty_table(memory.items, room)
        for at in range(self.count):
            entries[at] = self.entries[at]
            put(self.table, entries[at].key, at)
        self.memory, self.entries, self.room = memory, entries, slots // 2
        return 0

    cdef inline int64_t position(self, int64_t key) noexcept:
        """Negative for a key that it lacks."""
        return slot_of(self.table, key).position

    cdef bint add(self, int64_t key, int64_t value) except -1:
        """False, with no change, for a key that it has."""
        if self.count == self.room:
            self.reserve(2 * self.room)
        cdef Slot* slot = slot_of(self.table, key)
        if slot.position >= 0:
            return False
        slot.key, slot.position = key, self.count
        self.entries[self.count] = Entry(key, value)
        self.count += 1
        return True

    cdef void discard(self, int64_t key) noexcept:
        cdef Slot* slot = slot_of(self.table, key)
        cdef Slot later
        cdef int64_t gap = slot.position
        if gap < 0:
            return
        self.count -= 1
        self.entries[gap] = self.entries[self.count]
        put(self.table, self.entries[gap].key, gap)
        slot.position = -1
        while True:  # the keys after it may have probed past its slot
            slot = &self.table.slots[(slot - self.table.slots + 1) & self.table.mask]
            if slot.position < 0:
                return
            later, slot.position = slot[0], -1
            put(self.table, later.key, later.position)

    cdef void clear(self) noexcept:
        self.table, self.count = empty_table(self.table.slots, self.room), 0

    def __repr__(self):
        return f"<IdMap of {self.count} {type_name(self.key_code)} keys>"


def make_map(tuple inputs not None, tuple outputs not None):
    cdef const Array* keys = integers_at(inputs, 0)
    cdef const Array* values = integers_at(inputs, 1)
    cdef int64_t at
    if keys.size != values.size:
        raise KernelError(f"there are {keys.size} keys, but {values.size} values", -1)
    cdef IdMap made = IdMap(dtype_of(keys.dtype or FLOAT32), dtype_of(values.dtype or FLOAT32))
    made.reserve(keys.size)
    for at in range(keys.size):
        made.add(integer_at(keys, at), integer_at(values, at))
    (<Blob?>outputs[0]).reset(made)


def list_map(tuple inputs not None, tuple outputs not None):
    cdef IdMap listed = content_at(inputs, 0, IdMap)
    cdef int64_t at, count = listed.count
    cdef Array* keys = output_vector(outputs[0], listed.key_code, count, inputs)
    cdef Array* values = output_vector(outputs[1], listed.value_code, count, inputs)
    for at in range(count):
        set_integer(keys, at, listed.entries[at].key)
        set_integer(values, at, listed.entries[at].value)


@cython.final
cdef class Index:
    """Index(dtype, max_elements, frozen=False): numbers keys from 1, in the order in which it meets them."""

    thread_safe = True

    cdef int dtype
    cdef readonly int64_t max_elements
    cdef public bint frozen
    cdef IdMap numbers  # whose positions are one less than the ids
    cdef dict strings

    def __cinit__(self, dtype, int64_t max_elements, bint frozen=False):
        self.dtype, self.max_elements, self.frozen = dtype_code(dtype), max_elements, frozen
        if self.dtype not in (INT32, INT64, BYTES):
            raise KernelError(f"an index has keys of int32, int64 or bytes, not of {type_name(self.dtype)}", -1)
        self.numbers, self.strings = IdMap(), {}

    cdef inline int64_t count(self) noexcept:
        return self.numbers.count + len(self.strings)

    cdef const Array* keys_at(self, tuple inputs, int at) except NULL:
        cdef const Array* keys = array_at(inputs, at)
        if keys.size and keys.dtype != self.dtype:
            raise KernelError(f"it is {described(keys)}, but the index has keys of {type_name(self.dtype)}", at)
        return keys

    cdef inline int64_t find(self, const Array* keys, int64_t at) except -1:
        if self.dtype == BYTES:
            return self.strings.get(string_at(keys, at), 0)
        return max(self.numbers.position(integer_at(keys, at)) + 1, 0)

    cdef int64_t add(self, const Array* keys, int64_t at) except -1:
        if self.dtype == BYTES:
            self.strings[string_at(keys, at)] = len(self.strings) + 1
        else:
            self.numbers.add(integer_at(keys, at), 0)
        return self.count()

    def __repr__(self):
        return f"<Index of {self.count()} {type_name(self.dtype)} keys{', frozen' * self.frozen}>"


def index_get(tuple inputs not None, tuple outputs not None):
    cdef Index index = content_at(inputs, 0, Index)
    cdef const Array* keys = index.keys_at(inputs, 1)
    cdef Array like = keys[0]
    like.dtype = INT64
    cdef int64_t* ids = <int64_t*>output_like(outputs[0], &like, inputs).data
    cdef int64_t at
    for at in range(keys.size):
        ids[at] = index.find(keys, at)
        if ids[at] == 0 and not index.frozen:
            if index.count() + 1 >= index.max_elements:
                raise KernelError(f"it is full: max_elements is {index.max_elements}, which counts the id 0", 0)
            ids[at] = index.add(keys, at)


def index_load(bint skips_first, tuple inputs not None, outputs):
    cdef Index index = content_at(inputs, 0, Index)
    cdef const Array* keys = index.keys_at(inputs, 1)
    cdef Index loaded = Index(dtype_of(index.dtype), index.max_elements)
    cdef int64_t at
    if skips_first and keys.size == 0:
        raise KernelError("it has no first entry to skip", 1)
    loaded.numbers.reserve(0 if index.dtype == BYTES else keys.size)
    for at in range(skips_first, keys.size):
        if loaded.find(keys, at):
            raise KernelError(f"key {at} is the same as key {loaded.find(keys, at) - 1 + skips_first}", 1)
        loaded.add(keys, at)
    index.numbers, index.strings = loaded.numbers, loaded.strings


def index_store(tuple inputs not None, tuple outputs not None):
    cdef Index index = content_at(inputs, 0, Index)
    cdef int64_t at
    cdef Array* keys = output_vector(outputs[0], index.dtype, index.count(), inputs)
    while keys.size > index.count():  # another blob's IndexLoad has come between
        keys = output_vector(outputs[0], index.dtype, index.count(), inputs)
    for string, number in index.strings.items():
        if number <= keys.size:
            set_string(keys, number - 1, <PyObject*>string)
    for at in range(min(index.numbers.count, keys.size)):
        set_integer(keys, at, index.numbers.entries[at].key)


def index_freeze(tuple inputs not None, outputs):
    (<Index>content_at(inputs, 0, Index)).frozen = True


def index_size(tuple inputs not None, tuple outputs not None):
    cdef Index index = content_at(inputs, 0, Index)
    set_integer(output_vector(outputs[0], INT64, SCALAR, inputs), 0, index.count() + 1)
