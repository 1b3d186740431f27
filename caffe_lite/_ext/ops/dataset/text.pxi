# Lines with tabs between their fields. A zero byte makes the next one plain text.

cdef enum:
    ESCAPE = 0
    CHUNK = 1 << 18


cdef const char* field_end(const char* text, bint* is_escaped) noexcept:
    """Within a line that is known to end."""
    while text[0] != c"\t" and text[0] != c"\n" and not (text[0] == c"\r" and text[1] == c"\n"):
        if text[0] == ESCAPE:
            is_escaped[0] = True
            text += 1
        text += 1
    return text


cdef bytes unescaped(const char* text, const char* end):
    plain = bytearray()
    while text < end:
        text += text[0] == ESCAPE
        plain.append(<uint8_t>text[0])
        text += 1
    return bytes(plain)


cdef bint parse_number(const char* text, const char* end, Array* y, int64_t row) noexcept:
    """False unless the whole text, but for spaces around it, is a number that the dtype holds."""
    global errno
    cdef char* after
    cdef int64_t integer
    errno = 0
    if y.dtype == FLOAT32:
        (<float*>y.data)[row] = strtof(text, &after)
        if errno == ERANGE and isinf((<float*>y.data)[row]):
            return False
    elif y.dtype == FLOAT64:
        (<double*>y.data)[row] = strtod(text, &after)
        if errno == ERANGE and isinf((<double*>y.data)[row]):
            return False
    else:
        integer = strtoll(text, &after, 10)
        if errno == ERANGE or (y.dtype == INT32 and not INT32_MIN <= integer <= INT32_MAX):
            return False
        set_integer(y, row, integer)
    if after == text:
        return False
    while after < end and after[0] == c" ":
        after += 1
    return after == end


@cython.final
cdef class TextFile:
    """TextFile(name, read, dtypes, passes), where `read(size, at)` gives the file's bytes."""

    thread_safe = True

    cdef object name, read
    cdef bytes dtypes  # as codes
    cdef int64_t passes  # that have not reached the end of the file
    cdef int64_t position  # in the file
    cdef bytearray pending  # read from the file, and not yet given out
    cdef int64_t lines, fills  # so far; they also show what other threads have done meanwhile

    def __cinit__(self, name, read, dtypes, int64_t passes):
        self.name, self.read, self.passes, self.pending = name, read, passes, bytearray()
        self.dtypes = bytes([dtype_code(dtype) for dtype in dtypes])

    cdef int fill(self, bint within_line) except -1:
        cdef int64_t fills = self.fills
        require_room(len(self.pending) + CHUNK, "the lines of a batch")
        cdef bytes more = self.read(CHUNK, self.position)
        if fills != self.fills:
            return 0
        self.fills += 1
        if more or within_line:  # the last line needs no newline
            self.pending += (more if self.position else more.removeprefix(BOM_UTF8)) if more else b"\n"
            self.position += len(more)
        else:
            self.passes, self.position = self.passes - 1 if self.position else 0, 0
        return 0

    cdef int64_t gather(self, int64_t most) except -1:
        """Reads until this many lines are pending or the passes are over, and gives how many there are."""
        cdef int64_t count = 0, start = 0, searched = 0, escapes, lines = self.lines
        cdef const char* text
        cdef const char* newline
        while count < most:
            if lines != self.lines:
                count, start, searched, lines = 0, 0, 0, self.lines
            text = PyByteArray_AS_STRING(self.pending)
            newline = <const char*>memchr(text + searched, c"\n", len(self.pending) - searched)
            if newline == NULL:
                if self.passes == 0:
                    break
                searched = len(self.pending)
                self.fill(start < searched)
                continue
            searched, escapes = newline - text + 1, 0
            while searched - 2 - escapes >= start and text[searched - 2 - escapes] == ESCAPE:
                escapes += 1
            if escapes % 2 == 0:
                count, start = count + 1, searched
        return count

    cdef object fault(self, int64_t row, str cause):
        return KernelError(f"line {self.lines + row + 1} of {self.name}: {cause}", -1)

    cdef int parse(self, int64_t count, tuple outputs) except -1:
        cdef const char* start = PyByteArray_AS_STRING(self.pending)
        cdef const char* text = start
        cdef const char* end
        cdef Array* y
        cdef int64_t row
        cdef int column, last = len(outputs) - 1
        cdef bint is_escaped
        for row in range(count):
            for column in range(last + 1):
                is_escaped = False
                end, y = field_end(text, &is_escaped), &(<Blob>outputs[column]).tensor.array
                if (end[0] != c"\t") != (column == last):
                    raise self.fault(row, f"it has {'more' if column == last else 'fewer'} fields than {last + 1}")
                if y.dtype == BYTES:
                    string = unescaped(text, end) if is_escaped else PyBytes_FromStringAndSize(text, end - text)
                    set_string(y, row, <PyObject*>string)
                elif not parse_number(text, end, y, row):
                    shown = text[:min(end - text, 40)].decode(errors="replace")
                    raise self.fault(row, f"field {column + 1}, {shown!r}, is no {type_name(y.dtype)}")
                text = end + 1 + (end[0] == c"\r")
        del self.pending[:text - start]
        self.lines += count
        return 0

    def __repr__(self):
        return f"<TextFile {self.name} after {self.lines} lines>"


def read_lines(int64_t batch_size, tuple inputs not None, tuple outputs not None):
    cdef TextFile file = content_at(inputs, 0, TextFile)
    cdef int64_t count = 0, lines = -1
    cdef int column
    if len(outputs) != len(file.dtypes):
        raise KernelError(f"its lines have {len(file.dtypes)} fields, but there are {len(outputs)} outputs", 0)
    while lines != file.lines:
        count = file.gather(batch_size)
        lines = file.lines
        for column in range(len(outputs)):
            output_vector(outputs[column], file.dtypes[column], count, inputs)
    file.parse(count, outputs)
