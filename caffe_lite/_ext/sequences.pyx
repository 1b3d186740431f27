"""ONNX's sequences of tensors, and the copies between one and a tensor. A loop may make millions of small ones."""

from itertools import islice

cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from caffe_lite._ext.array cimport BYTES, Array, extent
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport TensorImpl, count_items, describe


@cython.final
cdef class TensorSequence:
    """A list of tensors that never changes. One that is longer by an item shares it, so appending copies nothing."""

    cdef list items
    cdef Py_ssize_t length

    def __init__(self, tensors=()):
        self.items = list(tensors)
        self.length = len(self.items)

    def __len__(self):
        return self.length

    def __iter__(self):
        return islice(self.items, self.length)

    def __getitem__(self, Py_ssize_t place):
        if not 0 <= place < self.length:
            raise IndexError(place)
        return self.items[place]

    cpdef appended(self, tensor):
        if len(self.items) == self.length:
            self.items.append(tensor)
        if self.items[self.length] is not tensor:  # another was appended first
            return TensorSequence([*self, tensor])
        cdef TensorSequence longer = TensorSequence.__new__(TensorSequence)
        longer.items, longer.length = self.items, self.length + 1
        return longer


def appended_alike(sequence, tensor, Py_ssize_t period):
    """`sequence.appended(tensor)`, if it has the others' dtype and the length is no multiple of `period`; or None."""
    if type(sequence) is not TensorSequence or type(tensor) is not Tensor or len(sequence) % period == 0:
        return None
    cdef Tensor first = (<TensorSequence>sequence).items[0]
    if first.impl.state.array.dtype != (<Tensor>tensor).impl.state.array.dtype:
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
    cdef list tensors = sequence.items[:sequence.length]
    cdef const Array* first = &filled(sequence[0]).state.array
    cdef TensorImpl source
    if not 0 <= axis < first.rank + new_axis:
        raise IndexError(axis)
    total = 0
    for tensor in tensors:
        source = filled(tensor)
        if not fits(&source.state.array, first, -1 if new_axis else axis):
            return None
        total += 1 if new_axis else source.state.array.shape[axis]
    shape = tensors[0].shape
    cdef Tensor y = new_tensor((*shape[:axis], total, *shape[axis + 1 - new_axis:]), first)
    cdef const Array* whole = &y.impl.state.array
    cdef int64_t length, at = 0, runs = extent(whole, 0, axis), stride = extent(whole, axis, whole.rank)
    for tensor in tensors:
        source = (<Tensor>tensor).impl
        length = extent(&source.state.array, axis, first.rank)
        copy_runs(source, 0, length, y.impl, at, stride, runs, length)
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
