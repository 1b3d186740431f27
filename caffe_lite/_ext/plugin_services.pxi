# The services that a custom operator calls, and its tensors as ours.

# One call of one of the operator's functions.
cdef struct Invocation:
    cfl_call call  # first, so that a service finds the rest
    Call* running  # in `cpu`
    void* kernel
    void* recorder  # in `gpu`
    void* held  # a list that keeps its temporaries
    int64_t failures
    char message[MESSAGE_SIZE]

cdef struct Parts:
    Invocation* invocation
    cfl_part part
    void* shared

cdef int ITEMSIZES[32]  # by dtype code; 0 for those that custom operators don't get
for _code, _dtype in DTYPES.items():
    ITEMSIZES[_code] = 0 if _dtype.hasobject else _dtype.itemsize


cdef void* kept(list held, array) except? NULL:
    held.append(array)
    return <void*><size_t>array.ctypes.data


cdef void* zeroed(list held, size_t nbytes) except? NULL:
    return kept(held, np.zeros(nbytes // 8 + 1, np.int64))


cdef void set_array(cfl_tensor* tensor, const Array* array) noexcept nogil:
    tensor.data, tensor.size, tensor.dtype, tensor.rank = array.data, array.size, array.dtype, array.rank
    tensor.device = CFL_CPU
    memcpy(tensor.shape, array.shape, sizeof(tensor.shape))


cdef int set_spec(cfl_tensor* tensor, spec) except -1:
    tensor.dtype, tensor.rank, tensor.size = dtype_code(spec.dtype), spec.rank, spec.size if spec.known else 0
    for axis, size in enumerate(spec.dims[:CFL_MAX_RANK]):
        tensor.shape[axis] = CFL_UNKNOWN if size is None else size
    return 0


cdef inline bint is_valid(const cfl_tensor* tensor) noexcept nogil:
    return 0 <= tensor.rank <= CFL_MAX_RANK and 0 <= tensor.dtype < 32 and ITEMSIZES[tensor.dtype]


cdef tuple layout_of(const cfl_tensor* tensor):
    if not is_valid(tensor):
        raise RuntimeError(f"it asked for a tensor of rank {tensor.rank} and dtype code {tensor.dtype}")
    sizes = [tensor.shape[axis] for axis in range(tensor.rank)]
    if min(sizes, default=0) < CFL_UNKNOWN:
        raise RuntimeError(f"it asked for a tensor of shape {sizes}")
    return [None if size == CFL_UNKNOWN else size for size in sizes], dtype_of(tensor.dtype)


cdef object operand(const cfl_tensor* tensor):
    """An array on a CPU tensor's memory, or a GPU tensor's handle."""
    if tensor.device == CFL_GPU:
        return <size_t>tensor.data
    dtype = layout_of(tensor)[1]
    if tensor.size <= 0 or tensor.data == NULL:
        return np.empty(0, dtype)
    return np.frombuffer(PyMemoryView_FromMemory(<char*>tensor.data, tensor.size * dtype.itemsize, PyBUF_WRITE), dtype)


cdef int serve_fail(cfl_call* call, const char* message) noexcept nogil:
    if cpu.take_ticket(&(<Invocation*>call).failures) == 0:
        snprintf((<Invocation*>call).message, MESSAGE_SIZE, "%s", message)
    return FAILED


cdef int fail_with(cfl_call* call, error) noexcept:
    return serve_fail(call, str(error).encode(errors="replace"))


cdef bint has_failed(Invocation* invocation, int status) noexcept nogil:
    cdef char message[40]
    if status:
        snprintf(message, sizeof(message), "it failed with status %d", status)
        serve_fail(&invocation.call, message)
    return invocation.failures != 0


cdef int raise_failure(Invocation* invocation, int status) except -1:
    if has_failed(invocation, status):
        raise RuntimeError(invocation.message.decode(errors="replace"))
    return 0


cdef int size_gpu_output(cfl_call* call, int32_t index, const int64_t* sizes) noexcept with gil:
    recorder = <object>(<Invocation*>call).recorder
    try:
        count = layout_of(&call.outputs[index])[0].count(None)
        spec = recorder.size_output(index, [sizes[at] for at in range(count)])
        set_spec(&call.outputs[index], spec)
        call.outputs[index].data = <void*><size_t>recorder.handle(spec)
    except Exception as error:
        return fail_with(call, error)
    return OK


cdef int serve_size_output(cfl_call* call, int32_t index, const int64_t* sizes) noexcept nogil:
    cdef Invocation* invocation = <Invocation*>call
    if not 0 <= index < call.output_count or not (invocation.running or invocation.recorder):
        return serve_fail(call, "cfl_size_output is for one of the outputs, in cpu or gpu")
    if invocation.running:
        if size_output(invocation.running, index, sizes):
            return FAILED
        set_array(&call.outputs[index], &invocation.running.outputs[index])
        return OK
    return size_gpu_output(call, index, sizes)


cdef int recorded_temporary(Invocation* invocation, cfl_tensor* tensor) noexcept with gil:
    try:
        if tensor.device == CFL_CPU:
            tensor.data = zeroed(<list>invocation.held, tensor.size * ITEMSIZES[tensor.dtype])
        else:
            tensor.data = <void*><size_t>(<object>invocation.recorder).temporary(*layout_of(tensor))
    except Exception as error:
        return fail_with(&invocation.call, error)
    return OK


cdef int serve_temporary(cfl_call* call, cfl_tensor* tensor) noexcept nogil:
    cdef Invocation* invocation = <Invocation*>call
    cdef double size = 1
    cdef int axis
    tensor.data, tensor.size = NULL, 1
    for axis in range(tensor.rank if is_valid(tensor) else 0):
        size = size * tensor.shape[axis] if size >= 0 and tensor.shape[axis] >= 0 else -1
        tensor.size *= tensor.shape[axis]
    if not is_valid(tensor) or not 0 <= size < 1e17:
        return serve_fail(call, "cfl_temporary was given a wrong dtype, rank or shape")
    if invocation.running and tensor.device == CFL_CPU:
        tensor.data = temporary(invocation.running, tensor.size, ITEMSIZES[tensor.dtype])
        return OK if tensor.data else FAILED
    if invocation.recorder == NULL:
        return serve_fail(call, "cfl_temporary is for cpu and gpu, and only gpu can have one on the GPU")
    return recorded_temporary(invocation, tensor)


cdef int serve_copy(cfl_call* call, const cfl_tensor* to, const cfl_tensor* source) noexcept with gil:
    cdef void* recorder = (<Invocation*>call).recorder
    if to.size != source.size or (to.size and not (to.data and source.data)):
        return serve_fail(call, "cfl_copy takes two tensors of one size, with memory")
    try:
        if to.device == source.device == CFL_CPU:
            with np.errstate(all="ignore"):
                np.copyto(operand(to), operand(source), "unsafe")
        elif recorder:
            (<object>recorder).copy(operand(to), operand(source))
        else:
            return serve_fail(call, "only gpu has tensors on the GPU")
    except Exception as error:
        return fail_with(call, error)
    return OK


cdef int serve_parallel(cfl_call* call, int64_t count, int64_t item_cost, cfl_part part, void* shared) noexcept nogil:
    cdef Invocation* invocation = <Invocation*>call
    cdef Parts parts = Parts(invocation, part, shared)
    if invocation.running == NULL:
        return serve_fail(call, "cfl_parallel is for cpu")
    return (<Kernel>invocation.kernel).split(invocation.running, &parts, count, item_cost)


cdef int serve_launch(cfl_call* call, const char* kernel, int64_t blocks, int64_t threads, const cfl_value* values,
                      int32_t count) noexcept with gil:
    if (<Invocation*>call).recorder == NULL:
        return serve_fail(call, "cfl_launch is for gpu")
    try:
        recorder, arguments = <object>(<Invocation*>call).recorder, []
        for at in range(count):
            if values[at].kind == CFL_TENSOR and values[at].tensor and values[at].tensor.device == CFL_GPU:
                arguments.append(recorder.spec(operand(values[at].tensor)))
            elif values[at].kind in (CFL_INT, CFL_FLOAT):
                arguments.append(<object>values[at].i if values[at].kind == CFL_INT else <object>values[at].f)
            else:
                raise RuntimeError(f"argument {at} of kernel {text(kernel)} is not a GPU tensor, an int or a float")
        recorder.launch(text(kernel), blocks, threads, arguments)
    except Exception as error:
        return fail_with(call, error)
    return OK


cdef cfl_services SERVICES = cfl_services(
    serve_fail, serve_size_output, serve_temporary, serve_copy, serve_parallel, serve_launch
)
