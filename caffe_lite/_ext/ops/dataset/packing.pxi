# A record as one string. Each column's part is a byte for its dtype, one for its rank, its shape as int64, and its
# items. A string item is its length as int64, then its bytes.

cdef int64_t ITEM_SIZES[FLOAT64 + 1]
for _code in range(FLOAT64 + 1):
    ITEM_SIZES[_code] = 0 if dtype_of(_code) is None else 8 if _code == BYTES else dtype_of(_code).itemsize


cdef inline int64_t emit(char* record, int64_t at, const void* source, int64_t nbytes) noexcept:
    if record:
        copy_bytes(record + at, source, nbytes)
    return at + nbytes


cdef int64_t write_record(Table table, char* record) except -1:
    """Gives the size of the table's span, and writes it unless `record` is NULL."""
    cdef const Array* x
    cdef int64_t at = 0, item, first, count, length
    cdef Py_ssize_t nbytes
    cdef char* text
    cdef uint8_t head[2]
    cdef int column, domain
    for column in range(table.layout.count):
        x, domain = table.columns[column], table.layout.domain_of[column]
        first, count = table.begin[domain] * row_size(x), table.size[domain] * row_size(x)
        head[0], head[1] = x.dtype or FLOAT32, x.rank
        at = emit(record, at, head, 2)
        at = emit(record, at, &table.size[domain], 8)
        at = emit(record, at, &x.shape[1], 8 * (x.rank - 1))
        if x.dtype == BYTES:
            for item in range(first, first + count):
                PyBytes_AsStringAndSize(string_at(x, item), &text, &nbytes)
                length = nbytes
                at = emit(record, emit(record, at, &length, 8), text, length)
        elif count:
            at = emit(record, at, <const char*>x.data + first * x.itemsize, count * x.itemsize)
    return at


def pack_records(Layout layout not None, tuple inputs not None, tuple outputs not None):
    cdef Table table = table_of(layout, inputs, 0)
    cdef int64_t at
    if table.rows[0] > WORTH_THE_GIL:
        require_objects(table.rows[0] * layout.count, "columns of records")
    cdef Array* y = output_vector(outputs[0], BYTES, table.rows[0], inputs)
    for at in range(table.rows[0]):
        table.span(1)
        record = PyBytes_FromStringAndSize(NULL, write_record(table, NULL))
        write_record(table, PyBytes_AS_STRING(record))
        set_string(y, at, <PyObject*>record)
        table.advance()


# What is still to be read of a record.
cdef struct Rest:
    const char* start
    const char* end


cdef inline const char* take(Rest* rest, int64_t nbytes) except NULL:
    if not 0 <= nbytes <= rest.end - rest.start:
        raise KernelError("an item is not a record that PackRecords made with these fields", 0)
    rest.start += nbytes
    return rest.start - nbytes


cdef int read_part(Rest* rest, Array* part, Array* y, int64_t to) except -1:
    """Reads one column's shape into `part`, and its items into `y` unless that is NULL."""
    cdef const uint8_t* head = <const uint8_t*>take(rest, 2)
    cdef const char* items
    cdef int64_t item, length
    part.dtype, part.rank = head[0], head[1]
    cdef bint is_sound = part.dtype <= FLOAT64 and ITEM_SIZES[part.dtype] and 0 < part.rank <= MAX_RANK
    copy_bytes(part.shape, take(rest, 8 * part.rank if is_sound else -1), 8 * part.rank)
    take(rest, 0 if count_items(part) else -1)
    if part.dtype != BYTES:
        items = take(rest, part.size * ITEM_SIZES[part.dtype])
        if y and part.size:
            copy_bytes(<char*>y.data + to * y.itemsize, items, part.size * y.itemsize)
        return 0
    for item in range(part.size):
        memcpy(&length, take(rest, 8), 8)
        items = take(rest, length)
        if y:
            string = PyBytes_FromStringAndSize(items, length)
            set_string(y, to + item, <PyObject*>string)
    return 0


cdef Rest whole(record) except *:
    cdef char* start
    cdef Py_ssize_t nbytes
    PyBytes_AsStringAndSize(record, &start, &nbytes)
    return Rest(start, start + nbytes)


cdef int measure_records(list records, Array* totals, int count) except -1:
    """Checks them all, and gives each column's shape."""
    cdef Array part
    cdef Rest rest
    cdef Py_ssize_t at
    cdef int column
    for at in range(len(records)):
        rest = whole(records[at])
        for column in range(count):
            read_part(&rest, &part, NULL, 0)
            if at == 0 or (totals[column].shape[0] == 0 and part.shape[0]):
                totals[column] = part
            elif part.shape[0] and not rows_agree(&totals[column], &part):
                kinds = described(&totals[column]), described(&part)
                raise KernelError(f"column {column} is {kinds[1]} in record {at}, but {kinds[0]} before it", 0)
            else:
                totals[column].shape[0] = min(totals[column].shape[0] + part.shape[0], MOST_ROWS)
        take(&rest, 0 if rest.start == rest.end else -1)
    return 0


def unpack_records(tuple inputs not None, tuple outputs not None):
    cdef const Array* packed = array_at(inputs, 0)
    cdef int column, count = len(outputs)
    if packed.size == 0:
        if len(inputs) == 1:
            raise KernelError("it has no records, so the columns' types must come from further inputs", 0)
        for column in range(count):
            output_rows(outputs[column], column_at(inputs, 1 + column), 0, inputs)
        return
    if packed.dtype != BYTES:
        raise KernelError(f"it is {described(packed)}, and not the strings that PackRecords makes", 0)
    cdef int64_t at
    cdef list records = [string_at(packed, at) for at in range(packed.size)]
    cdef Integers memory = integers(count * (sizeof(Array) // 8 + 1)), filled = integers(count)
    cdef Array* totals = <Array*>memory.items
    cdef Array part
    cdef Rest rest
    measure_records(records, totals, count)
    for column in range(count):
        output_like(outputs[column], &totals[column], inputs)
        filled.items[column] = 0
    for record in records:
        rest = whole(record)
        for column in range(count):
            read_part(&rest, &part, &(<Blob>outputs[column]).tensor.array, filled.items[column])
            filled.items[column] += part.size
