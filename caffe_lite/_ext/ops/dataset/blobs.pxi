# Reading an action's inputs, and making its outputs.

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(void* anything)

cdef enum:
    SCALAR = -1  # as a count of items
    WORTH_THE_GIL = 1 << 16  # the bytes of a copy during which other threads may run

cdef int64_t MOST_ROWS = <int64_t>1 << 59


cdef str type_name(int dtype):
    return "bytes" if dtype == BYTES else str(dtype_of(dtype or FLOAT32))


cdef str described(const Array* array):
    return f"{type_name(array.dtype)}{list(shape_of(array))}"


cdef object content_at(tuple inputs, int at, type kind):
    cdef Blob blob = <Blob?>inputs[at]
    if type(blob.content) is not kind:
        raise KernelError(f"it holds {blob.type_name}, but {kind.__name__} is needed", at)
    return blob.content


cdef const Array* array_at(tuple inputs, int at) except NULL:
    cdef Blob blob = <Blob?>inputs[at]
    if blob.tensor == NULL:
        raise KernelError(f"it holds {'a GPU tensor' if blob.on_gpu else blob.type_name}, not a tensor on the CPU", at)
    if blob.tensor.buffer == NULL and blob.tensor.array.size:
        raise KernelError("it has a shape but no data", at)
    return &blob.tensor.array


cdef const Array* column_at(tuple inputs, int at) except NULL:
    cdef const Array* column = array_at(inputs, at)
    if column.rank == 0:
        raise KernelError("it is a scalar, and so has no rows", at)
    return column


cdef const Array* integers_at(tuple inputs, int at) except NULL:
    cdef const Array* array = array_at(inputs, at)
    if array.size and array.dtype != INT32 and array.dtype != INT64:
        raise KernelError(f"it is {described(array)}, but must be int32 or int64", at)
    return array


cdef bint rows_agree(const Array* a, const Array* b) noexcept:
    return a.dtype == b.dtype and a.rank == b.rank and memcmp(&a.shape[1], &b.shape[1], 8 * (a.rank - 1)) == 0


cdef inline TensorImpl impl_of(Blob blob):
    return (<Tensor>blob.content).impl


cdef bint shares_memory(Blob blob, tuple inputs) except -1:
    """Whether writing this output's tensor could change an input."""
    cdef void* impl = blob.tensor.impl
    cdef void* storage = <void*>(<TensorImpl>impl).storage
    cdef char* start = <char*>blob.tensor.array.data
    cdef Blob other
    if Py_REFCNT(<void*>blob.content) == 1 and Py_REFCNT(impl) == 1:
        if start == NULL or (Py_REFCNT(storage) == 1 and (<TensorImpl>impl).storage.owner is None):
            return False
        if Py_REFCNT(storage) == 1 and blob.tensor.array.dtype == BYTES:
            return False
    for other in inputs:
        if other.tensor == blob.tensor:
            return True
        if other.tensor and <char*>other.tensor.array.data < start + capacity(blob.tensor):
            if start < <char*>other.tensor.array.data + capacity(other.tensor):
                return True
    return False


cdef Array* output_like(Blob blob, const Array* like, tuple inputs) except NULL:
    """Gives an output this shape and dtype. The blob must not be among the inputs."""
    cdef Array wanted = like[0]
    wanted.dtype = wanted.dtype or FLOAT32
    if not count_items(&wanted):
        raise MemoryError(f"an output of {described(&wanted)} has too many elements")
    if blob.tensor == NULL or shares_memory(blob, inputs):
        tensor = Tensor()
        (<Tensor>tensor).impl.prepare(&wanted)
        blob.reset(tensor)
    elif not prepare_in_place(blob.tensor, &wanted):
        impl_of(blob).prepare(&wanted)
    return &blob.tensor.array


cdef Array* output_rows(Blob blob, const Array* like, int64_t rows, tuple inputs) except NULL:
    cdef Array wanted = like[0]
    wanted.shape[0] = rows
    return output_like(blob, &wanted, inputs)


cdef Array* output_vector(Blob blob, int dtype, int64_t count, tuple inputs) except NULL:
    cdef Array wanted
    wanted.dtype, wanted.rank, wanted.shape[0] = dtype, count != SCALAR, count
    return output_like(blob, &wanted, inputs)


cdef inline object string_at(const Array* array, int64_t at):
    return <object>(<PyObject**>array.data)[at]


cdef inline void set_string(Array* array, int64_t at, PyObject* string) noexcept:
    cdef PyObject* before = (<PyObject**>array.data)[at]
    Py_XINCREF(string)
    (<PyObject**>array.data)[at] = string
    Py_XDECREF(before)


cdef inline void copy_items(Array* y, int64_t to, const Array* x, int64_t first, int64_t count) noexcept:
    cdef int64_t at, nbytes = count * x.itemsize
    if count == 0:
        return
    if x.dtype == BYTES:
        for at in range(count):
            set_string(y, to + at, (<PyObject**>x.data)[first + at])
    elif nbytes < WORTH_THE_GIL:
        copy_bytes(<char*>y.data + to * x.itemsize, <const char*>x.data + first * x.itemsize, nbytes)
    else:
        with nogil:
            memcpy(<char*>y.data + to * x.itemsize, <const char*>x.data + first * x.itemsize, nbytes)


cdef void copy_rows(Array* y, int64_t to, const Array* x, int64_t first, int64_t count) noexcept:
    cdef int64_t width = row_size(x)
    copy_items(y, to * width, x, first * width, count * width)


cdef inline int64_t rows_in(Blob blob) noexcept:
    """Of a tensor that rows are added to, and that may not exist yet."""
    return blob.tensor.array.shape[0] if blob.tensor and blob.tensor.array.rank else 0


cdef int check_takes_rows(tuple inputs, int at, const Array* rows) except -1:
    """An input that has no rows yet takes any."""
    cdef Blob blob = <Blob?>inputs[at]
    if blob.content is None:
        return 0
    cdef const Array* held = column_at(inputs, at)
    if held.shape[0] and rows.shape[0] and not rows_agree(held, rows):
        raise KernelError(f"it is {described(held)}, so it cannot take the rows of {described(rows)}", at)
    return 0


cdef void set_rows(Blob blob, int64_t rows) noexcept:
    blob.tensor.array.shape[0] = rows
    blob.tensor.array.size = rows * row_size(&blob.tensor.array)


cdef int make_room(Blob blob, const Array* like, int64_t rows, int64_t most) except -1:
    """Gives a tensor its own writable memory for this many rows. It grows by half, up to `most`, and keeps its rows."""
    cdef int64_t before = rows_in(blob)
    cdef Array wanted = blob.tensor.array if before else like[0]
    wanted.shape[0] = rows
    if rows >= MOST_ROWS or not count_items(&wanted):
        raise MemoryError(f"a tensor of {described(&wanted)} has too many elements")
    if before == 0:
        output_like(blob, &wanted, ())
        set_rows(blob, 0)
    cdef TensorImpl impl = impl_of(blob)
    cdef bint is_shared = rows > before and Py_REFCNT(<void*>impl.storage) > 1
    if impl.storage is None or impl.state.buffer.read_only or is_shared or (
        wanted.size * wanted.itemsize > capacity(&impl.state)
    ):
        impl.allocate(max(rows, min(before + before // 2, most)) * row_size(&wanted))
    impl.state.reserved = True
    impl.state.buffer.version += 1
    return 0


@cython.final
cdef class Integers:
    """Working memory, within the memory limit."""

    cdef int64_t* items

    def __dealloc__(self):
        cpu.release(self.items)


cdef Integers integers(int64_t count):
    cdef Integers made = Integers.__new__(Integers)
    made.items = <int64_t*>cpu.allocate(8 * min(count + 1, MOST_ROWS))
    if made.items == NULL:
        raise exhausted(f"cannot allocate {count:,} integers")
    return made
