# Prefetches what the executor will read of later steps. A decoder's weights push all of that out of the cache between
# two tokens, and each step would then wait for memory a dozen times in a row.

cdef enum:
    FARTHEST_AHEAD = 5  # steps: one for each pointer on the way from a step to its tensors' buffers


cdef void look_ahead(void** order, Py_ssize_t left) noexcept nogil:
    """Of the `left` steps from the present one on, each nearer one is followed a pointer further."""
    cdef int distance
    if left > FARTHEST_AHEAD:
        cpu.prefetch_bytes(order[FARTHEST_AHEAD], 192)
    for distance in range(1, min(left, FARTHEST_AHEAD)):
        if (<Step>order[distance]).kernel:
            fetch_for_step(order[distance], FARTHEST_AHEAD - distance)


cdef inline void fetch_for_step(void* step, int depth) noexcept nogil:
    cdef int index, count = (<Step>step).call.input_count + (<Step>step).call.output_count
    cdef const Port* ports = (<Step>step).ports
    cdef void* bound = (<Step>step).order[0]
    if depth == 1:
        cpu.prefetch_bytes(bound, 128)
        cpu.prefetch_bytes(ports, count * (sizeof(Port) + sizeof(Array)))
        cpu.prefetch_bytes((<Step>step).kernel, 192)
        cpu.prefetch_bytes((<Step>step).tensors, count * sizeof(void*))
        return
    if (<Bound>bound).sizes is not None:
        if depth == 2:
            cpu.prefetch_bytes(<void*>(<Bound>bound).sizes, 128)
        elif depth == 3:
            cpu.prefetch_bytes((<Bound>bound).sizes.slots, (<Bound>bound).sizes.nbytes)
    for index in range(count):
        if depth == 2:
            cpu.prefetch_bytes(ports[index].tensor, 1)
        elif ports[index].tensor[0] == NULL:
            continue
        elif depth == 3:
            cpu.prefetch_bytes(ports[index].tensor[0], sizeof(TensorState))
        else:
            cpu.prefetch_bytes(ports[index].tensor[0].buffer, sizeof(Buffer))
