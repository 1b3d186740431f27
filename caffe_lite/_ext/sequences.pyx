"""ONNX's sequences of tensors, and the copies between one and a tensor. A loop may make millions of small ones."""

from itertools import islice

from caffe_lite._ext.memory import require_objects

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from caffe_lite._ext.array cimport BYTES, Array, extent
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorImpl, count_items, describe, dtype_of, shape_of


@cython.final
cdef class Rows:
    """`count` tensors of numbers, shaped like `each`, that lie end to end in `source` and have no objects yet."""

    cdef bint add(self, const Array* row) noexcept:
        """Copies one more in. False if it is unlike the others, or there is no room."""
        cdef int64_t nbytes = row.size * row.itemsize
        if not fits(row, &self.each, -1) or (self.count + 1) * row.size > self.source.state.array.size:
            return False
        memcpy(<char*>self.source.state.array.data + self.count * nbytes, row.data, nbytes)
        self.count += 1
        return True

    cdef list tensors(self):
        cdef list found = []
        cdef int64_t at, size = self.each.size
        cdef Tensor tensor
        for at in range(self.count):
            tensor = Tensor.__new__(Tensor)
            tensor.impl.prepare(&self.each)
            copy_runs(self.source, at * size, 0, tensor.impl, 0, 0, 1, size)
            found.append(tensor)
        return found


cdef Rows rows_of(TensorImpl source, const Array* each, int64_t count):
    cdef Rows rows = Rows.__new__(Rows)
    rows.source, rows.each, rows.count = source, each[0], count
    return rows


cdef Rows room_for_rows(const Array* like, int64_t count):
    return rows_of(new_tensor(count * like.size, like).impl, like, 0)


@cython.final
cdef class TensorSequence:
    """A list of tensors that never changes. One that is longer by an item shares it, so appending copies nothing.

    Its `length` tensors are in the first `used` items, each of which is a tensor or some Rows.
    """

    def __init__(self, tensors=()):
        self.items = list(tensors)
        self.length = self.used = len(self.items)

    def __len__(self):
        return self.length

    def __iter__(self):
        self.unpack()
        return islice(self.items, self.length)

    def __getitem__(self, Py_ssize_t place):
        if not 0 <= place < self.length:
            raise IndexError(place)
        if self.used < self.length or type(self.items[place]) is Rows:
            self.unpack()
        return self.items[place]

    @property
    def first_rank(self):
        return self.first().rank

    @property
    def dtype(self):
        return dtype_of(self.first().dtype)

    cdef const Array* first(self) except NULL:
        if self.length == 0:
            raise IndexError("the sequence is empty")
        return layout_of(self.items[0])

    cdef int unpack(self) except -1:
        """Leaves it a tensor for each item."""
        cdef list tensors = [], items = self.items[:self.used]
        if any([type(item) is Rows for item in items]):
            require_objects(self.length, "tensors")
            for item in items:
                tensors += (<Rows>item).tensors() if type(item) is Rows else [item]
            self.items, self.used = tensors, self.length
        return 0

    cpdef TensorSequence appended(self, item):
        cdef TensorSequence longer = TensorSequence.__new__(TensorSequence)
        if len(self.items) == self.used:
            self.items.append(item)
        longer.items = self.items if self.items[self.used] is item else [*self.items[:self.used], item]
        longer.used, longer.length = self.used + 1, self.length + count_of(item)
        return longer


cdef inline int64_t count_of(item) noexcept:
    return (<Rows>item).count if type(item) is Rows else 1


cdef const Array* layout_of(item) except NULL:
    return &(<Rows>item).each if type(item) is Rows else &(<Tensor?>item).impl.state.array


cdef TensorImpl source_of(item):
    return (<Rows>item).source if type(item) is Rows else filled(item)


def appended_alike(sequence, tensor, Py_ssize_t period):
    """`sequence.appended(tensor)`, if it has the others' dtype and the length is no multiple of `period`; or None."""
    if type(sequence) is not TensorSequence or type(tensor) is not Tensor or len(sequence) % period == 0:
        return None
    if (<TensorSequence>sequence).first().dtype != (<Tensor>tensor).impl.state.array.dtype:
        return None
    return (<TensorSequence>sequence).appended(tensor)


cdef TensorImpl filled(Tensor tensor):
    if tensor is None or tensor.impl.gpu is not None or (tensor.impl.storage is None and tensor.impl.state.array.size):
        raise TypeError("a sequence's tensors must have data, on the CPU")
    return tensor.impl


cdef Tensor new_tensor(shape, const Array* like):
    """Of the dtype of `like`."""
    cdef Tensor tensor = Tensor.__new__(Tensor)
    cdef Array wanted
    describe(&wanted, shape, like.dtype)
    tensor.impl.prepare(&wanted)
    return tensor


cdef int copy_runs(TensorImpl source, int64_t start, int64_t stride, TensorImpl target, int64_t target_start,
                   int64_t target_stride, int64_t runs, int64_t length) except -1:
    """All in items."""
    cdef int64_t itemsize = source.state.array.itemsize
    if source.state.array.dtype == BYTES:
        start += source.offset()
    for _ in range(runs if length else 0):
        if source.state.array.dtype == BYTES:
            target.storage.strings[target_start:target_start + length] = source.storage.strings[start:start + length]
        else:
            memcpy(<char*>target.state.array.data + target_start * itemsize,
                   <char*>source.state.array.data + start * itemsize, length * itemsize)
        start, target_start = start + stride, target_start + target_stride
    return 0


cdef bint fits(const Array* array, const Array* first, int free_axis) noexcept:
    cdef int axis
    if array.dtype != first.dtype or array.rank != first.rank:
        return False
    for axis in range(first.rank):
        if axis != free_axis and array.shape[axis] != first.shape[axis]:
            return False
    return True


def joined(TensorSequence sequence not None, int axis, bint new_axis):
    """One or more tensors along an axis of the result, counted from the front. None if they don't fit each other."""
    cdef list items = sequence.items[:sequence.used]
    cdef const Array* first = sequence.first()
    cdef TensorImpl source
    if not 0 <= axis < first.rank + new_axis:
        raise IndexError(axis)
    total = 0
    for item in items:
        if not fits(layout_of(item), first, -1 if new_axis else axis):
            return None
        total += count_of(item) * (1 if new_axis else layout_of(item).shape[axis])
    shape = shape_of(first)
    cdef Tensor y = new_tensor((*shape[:axis], total, *shape[axis + 1 - new_axis:]), first)
    cdef const Array* whole = &y.impl.state.array
    cdef int64_t row, length, at = 0, runs = extent(whole, 0, axis), stride = extent(whole, axis, whole.rank)
    for item in items:
        source, length = source_of(item), extent(layout_of(item), axis, first.rank)
        for row in range(count_of(item)):
            copy_runs(source, row * runs * length, length, y.impl, at, stride, runs, length)
            at += length
    return y


def pieces(Tensor x, int axis, list sizes, bint drops_axis):
    """X cut along an axis into these sizes, which add up to its own. Only sizes of 1 can drop the axis."""
    cdef TensorImpl source = filled(x)
    cdef const Array* whole = &source.state.array
    if not 0 <= axis < whole.rank or sum(sizes) != whole.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError("the sizes don't fit the tensor")
    cdef int64_t length, at = 0, runs = extent(whole, 0, axis), stride = extent(whole, axis, whole.rank)
    cdef Array wanted
    cdef Tensor piece
    cdef list found = []
    describe(&wanted, x.shape[:axis] + x.shape[axis + drops_axis:], whole.dtype)
    if runs == 1 and whole.size and whole.dtype != BYTES and sizes.count(1) == len(sizes):
        if not drops_axis:
            wanted.shape[axis] = 1
            count_items(&wanted)
        return TensorSequence().appended(rows_of(source, &wanted, len(sizes)))
    for size in sizes:
        if not drops_axis:
            wanted.shape[axis] = size
            count_items(&wanted)
        elif size != 1:
            raise ValueError("only a size of 1 can be dropped")
        piece = Tensor.__new__(Tensor)
        piece.impl.prepare(&wanted)
        length = extent(&wanted, axis, wanted.rank)
        copy_runs(source, at, stride, piece.impl, 0, length, runs, length)
        at += length
        found.append(piece)
    return TensorSequence(found)
