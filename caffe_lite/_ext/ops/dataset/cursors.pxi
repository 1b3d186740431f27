# Reading batches of records.


@cython.final
cdef class TreeCursor:
    """TreeCursor(fields, offsets=()): how far a data set has been read.

    It has an offset for each domain, a single one into a list of records, or none before the first read.
    """

    thread_safe = True

    cdef readonly Layout layout
    cdef int64_t* places
    cdef int used
    cdef int64_t moves  # which shows that another thread has read meanwhile

    def __cinit__(self, fields, offsets=()):
        self.layout = Layout(fields)
        if len(offsets) not in (0, 1, self.layout.domains) or not all([0 <= each < 4 * MOST_ROWS for each in offsets]):
            raise KernelError(f"the offsets {list(offsets)[:8]} don't suit the fields", -1)
        self.places = <int64_t*>zeroed(self.layout.domains, 8)
        for offset in offsets:
            self.places[self.used] = offset
            self.used += 1

    def __dealloc__(self):
        PyMem_Free(self.places)

    @property
    def offsets(self):
        return [self.places[at] for at in range(self.used)]

    cdef inline int64_t place(self, int domain) noexcept:
        return self.places[domain] if domain < self.used else 0

    cdef void move(self, const int64_t* places, int count) noexcept:
        copy_bytes(self.places, places, 8 * count)
        self.used = count
        self.moves += 1

    def __repr__(self):
        return f"<TreeCursor at {self.offsets}>"


def reset_cursor(tuple inputs not None, outputs):
    (<TreeCursor>content_at(inputs, 0, TreeCursor)).move(NULL, 0)


def cursor_offsets(tuple inputs not None, tuple outputs not None):
    cdef list offsets = content_at(inputs, 0, TreeCursor).offsets
    cdef Array* y = output_vector(outputs[0], INT32, len(offsets), inputs)
    for at, offset in enumerate(offsets):
        if offset > INT32_MAX:
            raise KernelError(f"its offset {offset} is too large for int32", 0)
        set_integer(y, at, offset)


def measure_table(tuple inputs not None):
    """The cursor's Layout, and the number of records in the columns after it."""
    cdef Table table = table_of(content_at(inputs, 0, TreeCursor).layout, inputs, 1)
    return table.layout, table.rows[0]


def compute_offsets(tuple inputs not None, tuple outputs not None):
    cdef TreeCursor cursor = content_at(inputs, 0, TreeCursor)
    cdef Table table = table_of(cursor.layout, inputs, 1)
    cdef int64_t record, domains = cursor.layout.domains
    cdef Array like
    like.dtype, like.rank, like.shape[1] = INT64, 2, domains
    cdef int64_t* y = <int64_t*>output_rows(outputs[0], &like, table.rows[0] + 1, inputs).data
    memcpy(y, table.begin, 8 * domains)
    cursor.move(table.begin, domains)
    for record in range(table.rows[0]):
        table.span(1)
        table.advance()
        copy_bytes(y + (record + 1) * domains, table.begin, 8 * domains)


cdef int size_batch(Table table, tuple inputs, tuple outputs) except -1:
    cdef int column
    if len(outputs) != table.layout.count:
        raise KernelError(f"there are {table.layout.count} fields, but {len(outputs)} outputs", -1)
    for column in range(table.layout.count):
        output_rows(outputs[column], table.columns[column], table.size[table.layout.domain_of[column]], inputs)
    return 0


def read_next(int64_t batch_size, bint only_whole, tuple inputs not None, tuple outputs not None):
    """The cursor moves only once the outputs have their memory, so that a failure loses no record."""
    cdef TreeCursor cursor = content_at(inputs, 0, TreeCursor)
    cdef Table table = table_of(cursor.layout, inputs, 1)
    cdef int64_t records = 0, moves = -1
    cdef int column, domain, domains = cursor.layout.domains
    while moves != cursor.moves:
        moves = cursor.moves
        if 0 < cursor.used < domains:
            raise KernelError("it was last used by ReadRandomBatch; ResetCursor frees it", 0)
        for domain in range(domains):
            table.begin[domain] = cursor.place(domain)
        records = max(min(batch_size, table.rows[0] - table.begin[0]), 0)
        table.span(0 if only_whole and records < batch_size else records)
        size_batch(table, inputs, outputs)
    cdef bint is_dropped = table.size[0] < records
    if is_dropped:
        table.span(records)
    table.advance()
    cursor.move(table.begin, domains)
    for column in range(0 if is_dropped else cursor.layout.count):
        domain = cursor.layout.domain_of[column]
        copy_rows(&(<Blob>outputs[column]).tensor.array, 0, table.columns[column],
                  table.begin[domain] - table.size[domain], table.size[domain])


cdef Integers find_records(Table table, const Array* order, int64_t first, int64_t records, const Array* offsets):
    """For each domain, each record's first row and its number of rows. Those add up to the table's `size`."""
    cdef int domain, domains = table.layout.domains
    cdef Integers found = integers(2 * records * domains)
    cdef int64_t at, record, begin, end
    for domain in range(domains):
        table.size[domain] = 0
    for at in range(records):
        record = integer_at(order, first + at)
        if not 0 <= record < offsets.shape[0] - 1:
            raise KernelError(f"index {record} is not among the {offsets.shape[0] - 1} records of the offsets", 1)
        for domain in range(domains):
            begin = integer_at(offsets, record * domains + domain)
            end = integer_at(offsets, (record + 1) * domains + domain)
            if not 0 <= begin <= end <= table.rows[domain] or table.size[domain] > MOST_ROWS:
                raise KernelError(f"record {record} lies outside the data set; compute the offsets again", 2)
            found.items[2 * (domain * records + at)], found.items[2 * (domain * records + at) + 1] = begin, end - begin
            table.size[domain] += end - begin
    return found


def read_listed(int64_t batch_size, bint only_whole, bint loops, tuple inputs not None, tuple outputs not None):
    cdef TreeCursor cursor = content_at(inputs, 0, TreeCursor)
    cdef Table table = table_of(cursor.layout, inputs, 3)
    cdef const Array* order = integers_at(inputs, 1)
    cdef const Array* offsets = integers_at(inputs, 2)
    cdef int64_t at, to, width, first = 0, records = 0, moves = -1
    cdef int64_t fewest = batch_size if only_whole else 1
    cdef Integers found = None
    cdef const int64_t* pieces
    cdef Array* y
    cdef int column
    if offsets.rank != 2 or offsets.shape[1] != cursor.layout.domains:
        raise KernelError(f"it is {described(offsets)}, which ComputeOffset does not give for these fields", 2)
    while moves != cursor.moves:
        moves, first = cursor.moves, cursor.place(0)
        if loops and order.size - first < fewest:
            first = 0
        records = min(batch_size, order.size - first) if order.size - first >= fewest else 0
        found = find_records(table, order, first, records, offsets)
        size_batch(table, inputs, outputs)
    first = min(first + min(batch_size, MOST_ROWS), 2 * MOST_ROWS)
    cursor.move(&first, 1)
    for column in range(cursor.layout.count):
        pieces = found.items + 2 * cursor.layout.domain_of[column] * records
        y, to, width = &(<Blob>outputs[column]).tensor.array, 0, row_size(table.columns[column])
        for at in range(records):
            copy_items(y, to, table.columns[column], pieces[2 * at] * width, pieces[2 * at + 1] * width)
            to += pieces[2 * at + 1] * width
