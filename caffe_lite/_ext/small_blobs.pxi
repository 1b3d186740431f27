# Part of messages.pyx: the BlobProto of a small tensor of numbers on the CPU, for which protobuf's objects would cost
# more than its items. ops/stored/serialization.py has the general way, and words the faults.

cdef enum:  # fields of BlobProto
    BLOB_NAME = 1
    BLOB_TYPE = 2
    BLOB_TENSOR = 3

cdef enum:
    SMALL_BLOB = 1 << 16  # bytes
    MOST_HEAD = 128 + 11 * MAX_RANK  # the bytes beside the names and the items

cdef bytes TENSOR = b"Tensor", ON_CPU = b"\x08\x00"


cdef inline int field_of(int dtype) noexcept:
    return FLOAT_DATA if dtype == FLOAT32 else DOUBLE_DATA if dtype == FLOAT64 else (
        INT64_DATA if dtype == INT64 else INT32_DATA)


cdef inline uint8_t* put_number(uint8_t* at, int number, uint64_t value) noexcept:
    return put_varint(put_varint(at, number << 3 | VARINT), value)


cdef inline uint8_t* put_field(uint8_t* at, int number, const void* value, size_t nbytes) noexcept:
    """The value may lie further along in the same memory."""
    at = put_varint(put_varint(at, number << 3 | DELIMITED), nbytes)
    memmove(at, value, nbytes)
    return at + nbytes


cdef inline uint8_t* put_bytes(uint8_t* at, int number, bytes value) noexcept:
    return put_field(at, number, <const char*>value, len(value))


cdef uint8_t* put_tensor(uint8_t* at, bytes name, const Array* x) noexcept:
    cdef uint8_t segment[22]
    cdef uint8_t* packed
    cdef int axis
    for axis in range(x.rank):
        at = put_number(at, DIMS, x.shape[axis])
    at = put_bytes(put_bytes(put_number(at, DATA_TYPE, x.dtype), NAME, name), DEVICE_DETAIL, ON_CPU)
    at = put_field(at, SEGMENT, segment, put_number(put_number(segment, 1, 0), 2, x.size) - segment)
    if x.dtype in (FLOAT32, FLOAT64):
        return put_field(at, field_of(x.dtype), x.data, x.size * x.itemsize)
    packed = put_integers(at + 11, x.data, x.size, x.itemsize, x.dtype in (INT8, INT16))
    return put_field(at, field_of(x.dtype), at + 11, packed - (at + 11))


def small_message(str name, content, int64_t most_items=SMALL_BLOB):
    """The BlobProto of such a tensor, if it has some items and no more than so many. None for any other content."""
    if not isinstance(content, Tensor) or not (<Tensor>content).is_on_cpu():
        return None
    cdef const Array* x = &(<Tensor>content).impl.state.array
    if x.data == NULL or x.dtype == BYTES or not 0 < x.size <= min(most_items, SMALL_BLOB // x.itemsize):
        return None
    cdef bytes encoded = name.encode()
    cdef uint8_t* start = <uint8_t*>PyMem_Malloc(MOST_HEAD + 2 * len(encoded) + room_for_integers(x.size, 8, True))
    if start == NULL:
        raise MemoryError
    cdef uint8_t* at = put_bytes(put_bytes(start, BLOB_NAME, encoded), BLOB_TYPE, TENSOR)
    at = put_field(at, BLOB_TENSOR, at + 11, put_tensor(at + 11, encoded, x) - (at + 11))
    try:
        return start[:at - start]
    finally:
        PyMem_Free(start)


cdef inline bint holds(const Span* span, bytes value) noexcept:
    return span.end - span.at == len(value) and memcmp(span.at, <const char*>value, len(value)) == 0


cdef bint read_header(Span span, Array* like) except -1:
    """Of a TensorProto. False unless it says that it has a whole tensor from the CPU, in the usual format."""
    cdef FieldSpan field, bound
    cdef int64_t code = FLOAT32, end = -1
    like.rank = 0
    while take_field(&span, &field):
        if field.number == DIMS:
            while field.payload.at < field.payload.end:
                if like.rank == MAX_RANK:
                    return False
                like.shape[like.rank] = number_in(&field.payload)
                like.rank += 1
        elif field.number == DATA_TYPE:
            code = number_in(&field.payload)
        elif field.number == DATA_FORMAT and number_in(&field.payload):
            return False
        elif field.number == DEVICE_DETAIL and not (holds(&field.payload, ON_CPU) or holds(&field.payload, b"")):
            return False
        elif field.number == SEGMENT:
            end = 0
            while take_field(&field.payload, &bound):
                if bound.number == 2:
                    end = max(number_in(&bound.payload), 0)
                elif number_in(&bound.payload):
                    return False
    if not 0 < code <= FLOAT64 or code == BYTES or dtype_of(code) is None:
        return False
    like.dtype = code
    return count_items(like) and end in (-1, like.size)


cdef Tensor tensor_in(Span span):
    cdef FieldSpan field
    cdef Span message = Span(NULL, NULL, NULL)
    cdef Array like
    cdef bint is_tensor = False
    while take_field(&span, &field):
        if field.number == BLOB_TYPE and field.wire_type == DELIMITED:
            is_tensor = holds(&field.payload, TENSOR)
        elif field.number == BLOB_TENSOR and field.wire_type == DELIMITED:
            message = field.payload
    if not is_tensor or not read_header(message, &like) or not 0 < like.size <= message.end - message.at:
        return None
    cdef Tensor tensor = Tensor.__new__(Tensor)
    tensor.impl.prepare(&like)
    cdef const Array* x = &tensor.impl.state.array
    cdef bint integers = x.dtype not in (FLOAT32, FLOAT64)
    if take_items(message, <uint8_t*>x.data, x.size * x.itemsize, field_of(x.dtype), x.itemsize, integers,
                  x.dtype == BOOL):
        return tensor
    return None


def small_tensor(message):
    """The tensor in a sound BlobProto like those of `small_message`. None for any other bytes."""
    cdef Bytes source = Bytes.__new__(Bytes, message)
    try:
        return tensor_in(source.span) if source.view.len <= SMALL_BLOB else None
    except WireError:
        return None


def blob_name_in(bytes key, head):
    """A record's key without its chunk's number. `head` starts its value: a key that is the name there has none."""
    cdef const char* text = key
    cdef Py_ssize_t size = len(key), end = size
    cdef uint8_t field[20]
    while end and c'0' <= text[end - 1] <= c'9':
        end -= 1
    if not 2 <= end < size or text[end - 2] != c'#' or text[end - 1] != c'%':
        return key.decode("utf-8", "replace")
    cdef Bytes value = Bytes.__new__(Bytes, head)
    cdef Py_ssize_t before = put_varint(put_varint(field, BLOB_NAME << 3 | DELIMITED), size) - field
    cdef bint is_name = value.view.len >= before + size and memcmp(value.span.at, field, before) == 0
    is_name = is_name and memcmp(value.span.at + before, text, size) == 0
    return text[:size if is_name else end - 2].decode("utf-8", "replace")
