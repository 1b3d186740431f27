# A binding as C sees it, and the check that it still covers a step's inputs.

# The data of an input that the binder read.
cdef struct Watch:
    Buffer* buffer
    void* data
    uint64_t version
    char value[SMALL_VALUE]

cdef struct Port:
    TensorState** tensor
    # Inputs:
    Watch* watch
    bint opaque  # it holds something else than a tensor, which only the binder looks at
    # Outputs:
    bint sized
    uint32_t open_axes  # a bit for each dimension that the kernel sets
    int in_place  # the input whose memory this output may be written over
    int updates  # the input whose values this output starts with


cdef inline int64_t nbytes(const Array* array) noexcept nogil:
    return array.size * array.itemsize


cdef inline bint same_type(const Array* a, const Array* b) noexcept nogil:
    cdef int axis
    if a.dtype != b.dtype or a.rank != b.rank:
        return False
    for axis in range(a.rank):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef inline bint unchanged(const Watch* watch, const TensorState* tensor) noexcept nogil:
    if tensor.array.dtype == BYTES:  # another string may have come to the same address
        return False
    if nbytes(&tensor.array) <= SMALL_VALUE:
        return tensor.array.size == 0 or memcmp(watch.value, tensor.array.data, nbytes(&tensor.array)) == 0
    return (tensor.buffer == watch.buffer and tensor.array.data == watch.data
            and tensor.buffer.version == watch.version and not tensor.buffer.outside_writers)


cdef inline bint take_inputs(Array* arrays, const Port* ports, int count, bint watching) noexcept nogil:
    """Points the arrays at the inputs' data; False if those have other shapes, or other values that count."""
    cdef const TensorState* tensor
    cdef int index
    for index in range(count):
        tensor = ports[index].tensor[0]
        if tensor == NULL and ports[index].opaque:
            continue
        if tensor == NULL or not same_type(&tensor.array, &arrays[index]):
            return False
        if tensor.buffer == NULL and tensor.array.size:
            return False
        if watching and ports[index].watch and not unchanged(ports[index].watch, tensor):
            return False
        arrays[index].data = tensor.array.data
    return True


@cython.final
cdef class Bound:
    """One Binding of a step. The arrays and the ports are the inputs', then the outputs'."""

    cdef TensorState*** tensors  # the step's
    cdef Array* arrays
    cdef Port* ports
    cdef Watch* watches
    cdef int input_count, count
    cdef void* kernel  # NULL for a Python function
    cdef object action
    cdef bint guarded
    cdef bint brief  # as the kernel's `is_brief`
    cdef SizeProgram sizes  # None unless it serves many shapes; its results are the arrays' dimensions
    cdef bint stale  # the kernel has yet to learn the sizes
    cdef list watched  # keeps each watched storage's address from being reused

    def __dealloc__(self):
        PyMem_Free(self.ports)
        PyMem_Free(self.watches)

    cdef int note(self, binding, TensorState*** tensors, int input_count, int output_count) except -1:
        self.tensors, self.input_count, self.count = tensors, input_count, input_count + output_count
        self.ports = <Port*>zeroed(self.count, sizeof(Port) + sizeof(Array))  # side by side, for the cache's sake
        self.arrays = <Array*>(self.ports + self.count)
        for index in range(self.count):
            self.ports[index].tensor = tensors[index]
        self.action, self.sizes, self.guarded = binding.action, binding.sizes, binding.outputs is not None
        if self.guarded:
            self.note_inputs(binding)
            if isinstance(self.action, Kernel):
                self.note_outputs(binding)
                self.kernel, self.brief = <void*>self.action, self.action.is_brief
        if self.sizes is not None and not self.fits(False):
            raise MemoryError("an output has too many elements")
        return 0

    cdef int note_inputs(self, binding) except -1:
        cdef TensorState* tensor
        cdef Watch* watch
        cdef int index
        for index in range(self.input_count):
            self.ports[index].opaque = self.tensors[index][0] == NULL
            if not self.ports[index].opaque:
                self.arrays[index] = self.tensors[index][0].array
            elif index not in binding.opaque:
                raise TypeError(f"input {index} is not a tensor")
        if not binding.watched:
            return 0
        self.watched = []
        self.watches = watch = <Watch*>zeroed(len(binding.watched), sizeof(Watch))
        for index in binding.watched:
            tensor = self.tensors[index][0]
            self.ports[index].watch = watch
            if nbytes(&tensor.array) > SMALL_VALUE:
                watch.buffer, watch.data, watch.version = tensor.buffer, tensor.array.data, tensor.buffer.version
                self.watched.append((<TensorImpl>tensor.impl).storage)
            elif tensor.array.size:
                memcpy(watch.value, tensor.array.data, nbytes(&tensor.array))
            watch += 1
        return 0

    cdef int note_outputs(self, binding) except -1:
        cdef Port* port
        cdef int index, axis
        cdef tuple dims
        for index in range(self.count - self.input_count):
            spec, port = binding.outputs[index], &self.ports[self.input_count + index]
            dims = spec.dims
            shape = tuple([size or 0 for size in dims]) if self.sizes is None else (0,) * len(dims)
            describe(&self.arrays[self.input_count + index], shape, dtype_code(spec.dtype))
            for axis, size in enumerate(dims):
                port.open_axes |= (size is None) << axis
            port.updates = binding.updates.get(index, NO_INPUT)
            port.in_place = binding.in_place.get(index, port.updates)
        return 0

    cdef bint take_dimensions(self) noexcept nogil:
        cdef int index, axis, result = 0
        for index in range(self.count):
            for axis in range(self.arrays[index].rank):
                self.arrays[index].shape[axis], result = self.sizes.result(result), result + 1
            if not count_items(&self.arrays[index]):
                self.sizes.valid = False
                return False
        self.stale = True
        return True

    cdef inline bint fits(self, bint watching) noexcept nogil:
        """Takes on the inputs' sizes, and points the arrays at their data; False if it doesn't cover them."""
        cdef int found
        if self.sizes is not None:
            found = self.sizes.update(self.tensors)
            if found == REFUSED or (found == CHANGED and not self.take_dimensions()):
                return False
        if not take_inputs(self.arrays, self.ports, self.input_count, watching):
            return False
        if self.stale:
            self.sizes.reshape_kernels()
            self.stale = False
        return True

    cdef bint may_serve_again(self) noexcept:
        """At other sizes."""
        cdef const TensorState* tensor
        cdef int index
        for index in range(self.input_count):
            tensor = self.tensors[index][0]
            if self.ports[index].watch and (tensor == NULL or not unchanged(self.ports[index].watch, tensor)):
                return False
        return self.sizes is not None
