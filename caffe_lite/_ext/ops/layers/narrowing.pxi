# Packed float32 weights in fewer bits, where that loses nothing.

cdef in_16_bits(packed):
    """None unless a type holds them exactly."""
    cdef Storage floats = packed.storage
    cdef const uint32_t* bits = <const uint32_t*>floats.buffer.data
    cdef int64_t block, at, count = floats.buffer.nbytes // 4
    cdef uint32_t seen = 0
    for block in range((count + 4095) // 4096):
        for at in range(block * 4096, min(block * 4096 + 4096, count)):
            seen |= bits[at]
        if seen & 0x1FFF:
            return None
    cdef Storage narrow = Storage(2 * count)
    cdef uint16_t* halves = <uint16_t*>narrow.buffer.data
    if seen & 0xFFFF:
        is_exact = layers.to_halves(<const float*>bits, count, halves)
        return packed._replace(storage=narrow, dtype="float16") if is_exact else None
    for at in range(count):
        halves[at] = bits[at] >> 16
    return packed._replace(storage=narrow, dtype="bfloat16")


# A cl_float28's fields.
Float28 = namedtuple("Float28", "unit exceptions")

cdef int64_t WEIGHTS_FOR_AN_EXCEPTION = 256  # half of what the sample must have


cdef cl_float28 format_of(fields) except *:
    return cl_float28(fields.unit, <float*>address_of(fields.exceptions))


cdef in_28_bits(packed):
    """As they are if a sample has too many exceptions. None if that shows only later, when they are spoilt."""
    cdef Storage storage = packed.storage
    cdef float* weights = <float*>storage.buffer.data
    cdef int64_t count = storage.buffer.nbytes // 4, room = min(count // WEIGHTS_FOR_AN_EXCEPTION, CL_MOST_EXCEPTIONS)
    fields = Float28(layers.unit_of_28(weights, count), np.empty(room, np.float32))
    if not fields.unit:
        return packed
    cdef cl_float28 format = format_of(fields)
    with nogil:
        taken = layers.to_float28(weights, count, &format, room)
    if taken < 0:
        return None
    return packed._replace(dtype="float28", float28=fields._replace(exceptions=fields.exceptions[:taken].copy()))


def from_float28(packed):
    """The weights as float32s, in their packed order."""
    cdef Storage codes = packed.storage
    cdef cl_float28 format = format_of(packed.float28)
    weights = np.empty(codes.buffer.nbytes // 4, np.float32)
    layers.from_float28(<const uint8_t*>codes.buffer.data, len(weights), &format, <float*>address_of(weights))
    return weights
