"""Reads protobuf's wire format in place, and moves a tensor's items to and from it; protobuf would box each one."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize, PyByteArray_Resize
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from libc.stdint cimport UINT64_MAX, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove

from caffe_lite._ext.array cimport BOOL, BYTES, FLOAT32, FLOAT64, INT8, INT16, INT64, MAX_RANK, Array
from caffe_lite._ext.tensor cimport Tensor
from caffe_lite._ext.tensor_impl cimport count_items, dtype_of

from collections import namedtuple

from google.protobuf.message import DecodeError

cdef extern from *:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static int lowest_bit(unsigned long long bits) {
        unsigned long at;
        _BitScanForward64(&at, bits);
        return (int)at;
    }
    #else
    #define lowest_bit __builtin_ctzll
    #endif
    """
    int lowest_bit(uint64_t bits) nogil


class WireError(DecodeError, ValueError):
    """The bytes are not a message."""


class TruncatedError(WireError):
    """The bytes end in the middle of a field."""


# The tag is the field's number << 3 | its wire type. `whole` starts with the tag, and `payload` after any length.
Field = namedtuple("Field", "tag whole payload")

cdef enum:  # wire types
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

cdef enum:  # fields of TensorProto
    DIMS = 1
    DATA_TYPE = 2
    FLOAT_DATA = 3
    INT32_DATA = 4
    NAME = 7
    DEVICE_DETAIL = 8
    DOUBLE_DATA = 9
    INT64_DATA = 10
    SEGMENT = 11
    DATA_FORMAT = 15

ctypedef fused integer:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    int64_t

ctypedef struct Span:
    const uint8_t* at
    const uint8_t* end
    const uint8_t* origin  # what an error counts bytes from

ctypedef struct FieldSpan:
    uint64_t number
    int wire_type
    Span payload  # without its length


cdef inline bint take_varint(Span* span, uint64_t* value) noexcept nogil:
    cdef int shift = 0
    cdef uint8_t byte
    value[0] = 0
    while span.at < span.end and shift < 70:
        byte = span.at[0]
        span.at += 1
        value[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return True
        shift += 7
    return False


cdef inline int64_t number_in(Span* span) except? -1:
    if span.at == span.end or span.at[0] >= 0x80:
        return long_number_in(span)
    cdef uint8_t value = span.at[0]
    span.at += 1
    return value


cdef int64_t long_number_in(Span* span) except? -1:
    cdef uint64_t value
    cdef const uint8_t* start = span.at
    if take_varint(span, &value):
        return <int64_t>value
    if span.end - start < 10:
        raise TruncatedError("it ends in the middle of a field")
    raise WireError(f"byte {start - span.origin} starts an overlong number")


cdef uint64_t take_head(Span* span, FieldSpan* field) except? 0:
    """Reads a field but for the bytes whose number it gives."""
    cdef const uint8_t* start = span.at
    cdef uint64_t tag = number_in(span), size = 0
    field.number, field.wire_type = tag >> 3, tag & 7
    if field.number == 0 or field.wire_type not in (VARINT, FIXED64, DELIMITED, FIXED32):
        raise WireError(f"byte {start - span.origin} does not start a field")
    if field.wire_type == DELIMITED:
        size = number_in(span)
    field.payload.at, field.payload.origin = span.at, span.origin
    if field.wire_type == VARINT:
        number_in(span)
    elif field.wire_type != DELIMITED:
        size = 4 if field.wire_type == FIXED32 else 8
    return size


cdef int take_field(Span* span, FieldSpan* field) except -1:
    """0 at the end of the message."""
    if span.at == span.end:
        return 0
    cdef uint64_t size = take_head(span, field)
    if size > <uint64_t>(span.end - span.at):
        length, stop = span.end - span.origin, <object>(span.at - span.origin) + size
        raise TruncatedError(f"it ends after {length:,} bytes, within a field that runs to byte {stop:,}")
    span.at += size
    field.payload.end = span.at
    return 1


cdef inline uint64_t last_bytes(const uint8_t* at) noexcept nogil:
    """A bit for each of 64 bytes, which is set if that ends a number."""
    cdef uint64_t word, bits = 0
    cdef int first
    for first in range(0, 64, 8):
        memcpy(&word, at + first, 8)
        bits |= (~word & 0x8080808080808080ULL) * 0x2040810204081ULL >> 56 << first
    return bits


cdef uint32_t SEVEN_BITS[19]  # from 8 on: the masks of 0, 1, 2... of a word's bytes
SEVEN_BITS[:] = [0x7F7F7F7F >> 8 * (4 - min(max(count, 0), 4)) for count in range(-8, 11)]


cdef inline uint64_t joined(const uint8_t* at, int64_t size, int first) noexcept nogil:
    """What the four bytes from `first` on add to a number of `size` bytes."""
    cdef uint32_t word
    memcpy(&word, at + first, 4)
    word &= SEVEN_BITS[8 + size - first]
    word -= word >> 1 & 0x3F803F80U
    return <uint64_t>(word & 0x3FFF | word >> 16 << 14) << 7 * first


cdef inline int64_t take_integers_as(Span* span, integer* items, int64_t room, bint boolean) noexcept nogil:
    """Finding the numbers' ends first lets their reading overlap. It stops before one that is cut off or overlong."""
    cdef Span rest = span[0]
    cdef const uint8_t* block
    cdef int64_t size, count = 0
    cdef uint64_t lasts, value
    cdef bint has_long
    while rest.end - rest.at >= 64 + 12 and room - count >= 64:
        block, lasts = rest.at, last_bytes(rest.at)
        if lasts == UINT64_MAX:
            for size in range(64):
                items[count + size] = block[size] != 0 if boolean else block[size]
            rest.at, count = block + 64, count + 64
            continue
        has_long = (sizeof(integer) > 2 or boolean) and ~(lasts | lasts >> 1 | lasts >> 2 | lasts >> 3) << 3 != 0
        while lasts:
            size = block + lowest_bit(lasts) + 1 - rest.at
            if size > 10:
                break
            value = joined(rest.at, size, 0)
            if has_long:
                value |= joined(rest.at, size, 4) | joined(rest.at, size, 8)
            items[count] = value != 0 if boolean else <integer>value
            rest.at, count, lasts = rest.at + size, count + 1, lasts & (lasts - 1)
        if rest.at == block:
            break
    span.at = rest.at
    while count < room and take_varint(&rest, &value):
        items[count] = value != 0 if boolean else <integer>value
        span.at, count = rest.at, count + 1
    return count


cdef int64_t take_integers(Span* span, uint8_t* items, int64_t room, int itemsize, bint boolean) noexcept nogil:
    """How many it stored, at most `room`. As everywhere in the package, memory is little-endian."""
    if itemsize == 1:
        return take_integers_as(span, items, room, True) if boolean else take_integers_as(span, items, room, False)
    if itemsize == 2:
        return take_integers_as(span, <uint16_t*>items, room, False)
    if itemsize == 4:
        return take_integers_as(span, <int32_t*>items, room, False)
    return take_integers_as(span, <int64_t*>items, room, False)


cdef bint take_items(Span span, uint8_t* at, int64_t room, uint64_t number, int itemsize, bint integers,
                     bint boolean) except -1:
    """Fills so many bytes from a message's field, packed or not. False if that has more or fewer items."""
    cdef int64_t size
    cdef FieldSpan field
    while take_field(&span, &field):
        if field.number != number:
            continue
        if integers:
            size = itemsize * take_integers(&field.payload, at, room // itemsize, itemsize, boolean)
        else:
            size = min(room, field.payload.end - field.payload.at)
            memcpy(at, field.payload.at, size)
            field.payload.at += size
        if field.payload.at != field.payload.end:
            return False
        at, room = at + size, room - size
    return room == 0


cdef class Bytes:
    """Holds an object's contiguous memory."""

    cdef Py_buffer view
    cdef Span span

    def __cinit__(self, source, bint writable=False):
        PyObject_GetBuffer(source, &self.view, PyBUF_WRITABLE if writable else PyBUF_SIMPLE)
        cdef const uint8_t* start = <uint8_t*>self.view.buf
        self.span = Span(start, start + self.view.len, start)

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


def file_fields(file, int64_t end):
    """(tag, start, payload's start, end) of each field from the file's position up to `end`, without reading them.

    The caller may move the file's position between fields.
    """
    cdef int64_t start = file.tell()
    cdef FieldSpan field
    cdef Bytes head
    cdef Span span
    while start < end:
        file.seek(start)
        head = Bytes(file.read(min(20, end - start)))
        span = head.span
        span.origin -= start
        size = take_head(&span, &field)
        stop = <object>(span.at - span.origin) + size
        if stop > end:
            raise TruncatedError(f"it ends after {end:,} bytes, within a field that runs to byte {stop:,}")
        yield field.number << 3 | field.wire_type, start, field.payload.at - span.origin, stop
        start = stop


def fields(message):
    """Any serialized message's fields in order, as slices of it. Those of a memoryview copy nothing."""
    cdef Bytes source = Bytes(message)
    cdef Span span = source.span
    cdef FieldSpan field
    cdef Py_ssize_t start = 0, body, end
    while take_field(&span, &field):
        body, end = field.payload.at - span.origin, span.at - span.origin
        yield Field(field.number << 3 | field.wire_type, message[start:end], message[body:end])
        start = end


def delimited(message, uint64_t number):
    """Each value of a message's field of bytes, text or messages, as a slice of it."""
    cdef Bytes source = Bytes(message)
    cdef Span span = source.span
    cdef FieldSpan field
    found = []
    while take_field(&span, &field):
        if field.number == number and field.wire_type == DELIMITED:
            found.append(message[field.payload.at - source.span.at:field.payload.end - source.span.at])
    return found


cdef inline uint8_t* put_varint(uint8_t* at, uint64_t value) noexcept nogil:
    while value >= 0x80:
        at[0] = <uint8_t>(value | 0x80)
        at, value = at + 1, value >> 7
    at[0] = <uint8_t>value
    return at + 1


cpdef bytes field_head(uint64_t number, uint64_t size):
    """What stands before so many bytes of a delimited field."""
    cdef uint8_t head[20]
    return head[:put_varint(put_varint(head, number << 3 | DELIMITED), size) - head]


cdef PyObject** objects_in(Bytes source, array) except? NULL:
    if array.dtype != object:
        raise TypeError(f"an array of {array.dtype} holds no strings")
    return <PyObject**>source.span.at


def repeated_bytes(uint64_t number, array):
    """A repeated field with a contiguous array's strings."""
    cdef Bytes source = Bytes(array)
    cdef PyObject** strings = objects_in(source, array)
    cdef Py_ssize_t index, room = 0, count = source.view.len // sizeof(PyObject*)
    cdef bytes string
    for index in range(count):
        room += 20 + len(<bytes?><object>strings[index])
    field = PyByteArray_FromStringAndSize(NULL, room)
    cdef uint8_t* start = <uint8_t*>PyByteArray_AS_STRING(field)
    cdef uint8_t* at = start
    for index in range(count):
        string = <bytes>strings[index]
        at = put_varint(put_varint(at, number << 3 | DELIMITED), len(string))
        memcpy(at, <const char*>string, len(string))
        at += len(string)
    PyByteArray_Resize(field, at - start)
    return field


cdef enum:
    SPREAD = 64  # items at a time


cdef inline uint8_t* put_integers_of(uint8_t* at, const integer* items, int64_t count) noexcept nogil:
    """Each number's first four bytes are made in a loop that vectorizes and has nothing to mispredict."""
    cdef uint32_t words[SPREAD]
    cdef uint32_t sizes[SPREAD]
    cdef uint32_t word, second, third, fourth
    cdef uint64_t rest
    cdef int64_t index, taken
    while count:
        taken = min(count, SPREAD)
        for index in range(taken):
            word = <uint32_t>items[index] & 0xFFFFFFF
            second, third, fourth = <int32_t>word >= 1 << 7, <int32_t>word >= 1 << 14, <int32_t>word >= 1 << 21
            word += word & 0xFFFFF80U
            word += word & 0x1FFF8000U
            word += word & 0x3F800000U
            words[index], sizes[index] = word | second << 7 | third << 15 | fourth << 23, 1 + second + third + fourth
        for index in range(taken):
            rest = <uint64_t><int64_t>items[index] >> 28
            word = words[index] | 0x80808080U if rest else words[index]
            memcpy(at, &word, 4)
            at = put_varint(at + 4, rest) if rest else at + sizes[index]
        items, count = items + taken, count - taken
    return at


cdef inline int64_t room_for_integers(int64_t count, int itemsize, bint is_signed) noexcept nogil:
    return count * (10 if is_signed else itemsize + 1) + 4


cdef uint8_t* put_integers(uint8_t* at, const void* items, int64_t count, int itemsize, bint is_signed) noexcept nogil:
    if itemsize == 8:
        return put_integers_of(at, <const int64_t*>items, count)
    if itemsize == 4:
        return put_integers_of(at, <const int32_t*>items, count)
    if is_signed and itemsize == 2:
        return put_integers_of(at, <const int16_t*>items, count)
    if is_signed:
        return put_integers_of(at, <const int8_t*>items, count)
    if itemsize == 2:
        return put_integers_of(at, <const uint16_t*>items, count)
    return put_integers_of(at, <const uint8_t*>items, count)


def varints(array):
    """A contiguous array's items as a packed field of integers. Float16 items give their bits."""
    cdef Bytes source = Bytes(array)
    cdef int itemsize = array.itemsize
    cdef bint is_signed = array.dtype.kind == "i" or itemsize >= 4
    cdef int64_t count = array.size
    packed = PyByteArray_FromStringAndSize(NULL, room_for_integers(count, itemsize, is_signed))
    cdef uint8_t* start = <uint8_t*>PyByteArray_AS_STRING(packed)
    cdef uint8_t* end
    with nogil:
        end = put_integers(start, source.span.at, count, itemsize, is_signed)
    PyByteArray_Resize(packed, end - start)
    return packed


def strings_within(array, int64_t nbytes):
    """How many of a contiguous array's first strings it takes to reach so many bytes, or all."""
    cdef Bytes source = Bytes(array)
    cdef PyObject** strings = objects_in(source, array)
    cdef Py_ssize_t taken = 0, count = source.view.len // sizeof(PyObject*)
    while taken < count and nbytes > 0:
        nbytes -= len(<bytes?><object>strings[taken])
        taken += 1
    return taken


cdef class TensorMessage:
    """TensorMessage(message): a serialized TensorProto whose items are yet to be read. A bad one is a ValueError."""

    cdef Bytes source
    cdef readonly object message
    cdef readonly tuple dims
    cdef readonly object segment  # (begin, end), or None
    cdef readonly int64_t data_type, data_format

    def __cinit__(self, message):
        cdef FieldSpan field, bound
        self.message, self.source, self.data_type = message, Bytes(message), 1
        cdef Span span = self.source.span
        dims = []
        while take_field(&span, &field):
            if field.number == DIMS:
                while field.payload.at < field.payload.end:
                    dims.append(number_in(&field.payload))
            elif field.number == DATA_TYPE:
                self.data_type = number_in(&field.payload)
            elif field.number == DATA_FORMAT:
                self.data_format = number_in(&field.payload)
            elif field.number == SEGMENT:
                bounds = {}
                while take_field(&field.payload, &bound):
                    bounds[bound.number] = number_in(&bound.payload)
                self.segment = bounds.get(1, 0), bounds.get(2, 0)
        self.dims = tuple(dims)

    def strings(self, uint64_t number):
        """The values of a repeated field of bytes."""
        cdef Span span = self.source.span
        cdef FieldSpan field
        cdef list found = []
        while take_field(&span, &field):
            if field.number == number and field.wire_type == DELIMITED:
                found.append(field.payload.at[:field.payload.end - field.payload.at])
        return found

    def read(self, array, uint64_t number, int itemsize, bint integers, bint boolean=False):
        """Fills an array from the field of this number, packed or not. False if that has more or fewer items."""
        cdef Bytes target = Bytes(array, True)
        return take_items(self.source.span, <uint8_t*>target.span.at, target.view.len, number, itemsize, integers,
                          boolean)


def read_rows(list messages, rows, uint64_t number, int itemsize, bint integers, bint boolean):
    """As `read` of each message into its row, up to the first that fails or is unlike the first. Gives its place."""
    cdef Bytes target = Bytes(rows, True)
    cdef TensorMessage message, first = messages[0]
    cdef int64_t place, nbytes = target.view.len // len(messages)
    for place in range(len(messages)):
        message = messages[place]
        if message.data_format or message.data_type != first.data_type or message.dims != first.dims:
            return place
        if not take_items(message.source.span, <uint8_t*>target.span.at + place * nbytes, nbytes, number, itemsize,
                          integers, boolean):
            return place
    return len(messages)


def minidb_entries(window, int64_t start, int64_t at):
    """(key, where its value is, its size) of the sound records from byte `at` of a file on that lie wholly in a window.

    That begins at byte `start`.
    """
    cdef Bytes source = Bytes(window)
    cdef int64_t value_at, end = start + source.view.len
    cdef int32_t sizes[2]
    cdef list entries = []
    while start <= at and at + 8 <= end:
        memcpy(sizes, source.span.at + (at - start), 8)
        value_at = at + 8 + sizes[0]
        if sizes[0] <= 0 or sizes[1] < 0 or value_at + sizes[1] > end:
            break
        entries.append((source.span.at[at + 8 - start:value_at - start], value_at, sizes[1]))
        at = value_at + sizes[1]
    return entries


include "small_blobs.pxi"
