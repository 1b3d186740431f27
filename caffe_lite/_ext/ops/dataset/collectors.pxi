# Keeping some of all the rows or tensors that pass by. Each action's state is in outputs that are also its inputs.


cdef int64_t count_at(tuple inputs, int at, bint starts) except -1:
    """A count that is kept in a tensor. One that `starts` is 0, whatever the tensor holds."""
    cdef const Array* count = integers_at(inputs, at)
    if count.size != 1:
        raise KernelError(f"it is {described(count)}, but must have one item", at)
    cdef int64_t value = 0 if starts else integer_at(count, 0)
    if not 0 <= value < 4 * MOST_ROWS:
        raise KernelError(f"it cannot be {value}", at)
    return value


cdef int64_t visited_at(tuple inputs, int at, bint starts) except -1:
    if array_at(inputs, at).dtype != INT64:
        raise KernelError(f"it is {described(array_at(inputs, at))}, but must be int64", at)
    return count_at(inputs, at, starts)


cdef int set_count(Blob blob, int64_t value) except -1:
    set_integer(output_like(blob, &blob.tensor.array, ()), 0, value)
    return 0


def collect_last(int64_t most, tuple inputs not None, tuple outputs not None):
    cdef const Array* data = column_at(inputs, 2)
    cdef Blob window = <Blob?>outputs[0]
    check_takes_rows(inputs, 0, data)
    cdef int64_t held = rows_in(window), rows = data.shape[0], taken = min(rows, most)
    cdef int64_t to = count_at(inputs, 1, held == 0)
    cdef int64_t visited = visited_at(inputs, 4, held == 0) if len(outputs) > 2 else 0
    if held > most or (to != held if held < most else to >= most):
        raise KernelError(f"it is {to}, but the window has {held} of {most} rows", 1)
    make_room(window, data, min(held + taken, most), most)
    set_rows(window, min(held + taken, most))
    to = 0 if rows > most else to
    cdef int64_t before_end = min(taken, most - to)
    copy_rows(&window.tensor.array, to, data, rows - taken, before_end)
    copy_rows(&window.tensor.array, 0, data, rows - taken + before_end, taken - before_end)
    set_count(outputs[1], (to + taken) % most)
    if len(outputs) > 2:
        set_count(outputs[2], visited + rows)


cdef inline int64_t draw_place(uint64_t key, int64_t visited, int64_t most) noexcept:
    """Where the next one goes in a uniform sample; `most` or more if it is not taken."""
    return visited if visited < most else <int64_t>(random_bits(key, visited) % <uint64_t>(visited + 1))


cdef IdMap rows_of_new_ids(tuple inputs, int64_t rows, int64_t held):
    """The first row with each id that is not in the sample."""
    cdef const Array* ids = integers_at(inputs, 4)
    cdef IdMap places = content_at(inputs, 5, IdMap), found = IdMap()
    cdef const Array* sampled = column_at(inputs, 6) if held else NULL
    cdef int64_t row
    if ids.size != rows:
        raise KernelError(f"it has {ids.size} ids for {rows} rows", 4)
    if places.key_code != INT64:
        raise KernelError("its keys must be int64", 5)
    if held and (sampled.dtype != INT64 or sampled.rank != 1 or sampled.size != held):
        raise KernelError(f"it is {described(sampled)}, but must have an int64 for each of {held} rows", 6)
    for row in range(rows):
        if held == 0 or places.position(integer_at(ids, row)) < 0:
            found.add(integer_at(ids, row), row)
    return found


def sample_rows(int64_t most, int64_t[::1] stream not None, tuple inputs not None, tuple outputs not None):
    cdef const Array* data = column_at(inputs, 2)
    cdef Blob sample = <Blob?>outputs[0], sampled_ids = None
    check_takes_rows(inputs, 0, data)
    cdef int64_t at, to, held = rows_in(sample), visited = visited_at(inputs, 1, held == 0)
    if held != min(visited, most):
        raise KernelError(f"it is {visited}, but the sample has {held} of {most} rows", 1)
    cdef IdMap places = None, new = rows_of_new_ids(inputs, data.shape[0], held) if len(inputs) > 4 else None
    cdef int64_t count = data.shape[0] if new is None else new.count, rows = min(held + count, most)
    cdef Array like
    make_room(sample, data, rows, most)
    if new is not None:
        places, sampled_ids = (<Blob>inputs[5]).content, outputs[3]
        if held == 0:
            places.clear()
            sampled_ids.reset(None)
        like.dtype, like.itemsize, like.rank = INT64, 8, 1
        places.reserve(rows + 1)
        make_room(sampled_ids, &like, rows, most)
        set_rows(sampled_ids, rows)
    set_rows(sample, rows)
    cdef uint64_t key = next_key(&stream[0])
    for at in range(count if data.size or new is not None else 0):
        to = draw_place(key, visited + at, most)
        if to >= most:
            continue
        copy_rows(&sample.tensor.array, to, data, at if new is None else new.entries[at].value, 1)
        if new is not None:
            if visited + at >= most:
                places.discard(integer_at(&sampled_ids.tensor.array, to))
            places.add(new.entries[at].key, to)
            set_integer(&sampled_ids.tensor.array, to, new.entries[at].key)
    set_count(outputs[1], visited + count)


@cython.final
cdef class TensorVector:
    """A sample of the tensors that it was offered."""

    cdef list blobs
    cdef int64_t visited

    def __cinit__(self):
        self.blobs = []

    def __repr__(self):
        return f"<TensorVector of {len(self.blobs)} tensors>"


cdef Blob copy_of(const Array* x):
    cdef Blob copy = Blob()
    copy_items(output_like(copy, x, ()), 0, x, 0, x.size)
    return copy


def sample_tensors(int64_t most, int64_t[::1] stream not None, tuple inputs not None, tuple outputs not None):
    cdef int at, count = len(outputs)
    cdef TensorVector vector, first = content_at(inputs, 0, TensorVector)
    cdef int64_t visited = first.visited, held = len(first.blobs)
    for at in range(count):
        vector = content_at(inputs, at, TensorVector)
        array_at(inputs, count + at)
        if vector.visited != visited or len(vector.blobs) != min(visited, most):
            raise KernelError(f"it has kept {len(vector.blobs)} of {vector.visited} tensors, but should have kept "
                              f"{min(visited, most)} of {visited}", at)
    cdef int64_t to = draw_place(next_key(&stream[0]), visited, most)
    cdef list copies = [copy_of(array_at(inputs, count + at)) for at in range(count)] if to < most else None
    for at in range(count):
        vector = (<Blob>inputs[at]).content
        vector.visited += 1
        if to < held:
            vector.blobs[to] = copies[at]
        elif to < most:
            vector.blobs.append(copies[at])


def vector_size(tuple inputs not None, tuple outputs not None):
    cdef TensorVector vector = content_at(inputs, 0, TensorVector)
    set_integer(output_vector(outputs[0], INT32, SCALAR, inputs), 0, len(vector.blobs))


def concat_vector(tuple inputs not None, tuple outputs not None):
    cdef TensorVector vector = content_at(inputs, 0, TensorVector)
    cdef int64_t rows = 0
    cdef Blob blob
    if not vector.blobs:
        raise KernelError("it has no tensors", 0)
    cdef const Array* first = &(<Blob>vector.blobs[0]).tensor.array
    for blob in vector.blobs:
        if first.rank == 0 or not rows_agree(first, &blob.tensor.array):
            raise KernelError(f"{described(first)} and {described(&blob.tensor.array)} have no like rows to join", 0)
        rows = min(rows + rows_in(blob), MOST_ROWS)
    cdef Array* y = output_rows(outputs[0], first, rows, inputs)
    rows = 0
    for blob in vector.blobs:
        copy_rows(y, rows, &blob.tensor.array, 0, rows_in(blob))
        rows += rows_in(blob)
