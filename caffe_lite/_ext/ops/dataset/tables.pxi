# A data set's columns, and which of their rows make up a record.


@cython.final
cdef class Layout:
    """Layout(fields): how the columns with these names nest.

    Columns with the same rows form a domain. Domain 0 has a row for each record. A column `x:lengths` starts another,
    for the columns under `x`, and tells how many of its rows belong to each of the column's own.
    """

    cdef readonly tuple fields
    cdef readonly int count, domains
    cdef int* domain_of  # each column
    cdef int* lengths_of  # each domain but the first: a column

    def __cinit__(self, fields):
        self.fields = tuple(fields)
        if not self.fields:
            raise KernelError("there are no fields", -1)
        self.count, self.domains = len(self.fields), 1
        self.domain_of = <int*>zeroed(2 * self.count + 1, sizeof(int))
        self.lengths_of = self.domain_of + self.count
        paths = [tuple(field.split(":")) for field in self.fields]
        starts = {}
        for column, path in enumerate(paths):
            if path[len(path) - 1] == "lengths":
                starts.setdefault(path[:len(path) - 1], self.domains)
                self.lengths_of[self.domains] = column
                self.domains += 1
        for column, path in enumerate(paths):
            for depth in range(len(path), -1, -1):
                domain = starts.get(path[:depth], 0)
                if domain and self.lengths_of[domain] > column:
                    late = self.fields[self.lengths_of[domain]]
                    raise KernelError(f"field {self.fields[column]!r} must come after {late!r}", -1)
                if domain and self.lengths_of[domain] < column:
                    self.domain_of[column] = domain
                    break

    def __dealloc__(self):
        PyMem_Free(self.domain_of)

    def is_top_level(self, int column):
        return 0 <= column < self.count and self.domain_of[column] == 0


@cython.final
@cython.no_gc
cdef class Table:
    """The columns of one run, and a span of records in them."""

    cdef Layout layout
    cdef int first  # the input that is the first column
    cdef const Array** columns
    # For each domain:
    cdef int64_t* rows
    cdef int64_t* begin
    cdef int64_t* size

    def __dealloc__(self):
        PyMem_Free(self.rows)

    cdef int span(self, int64_t records) except -1:
        """Finds the `size` of this many records from `begin` on."""
        cdef const Array* lengths
        cdef int64_t at, length, total, room
        cdef int domain, column, parent
        self.size[0] = records
        for domain in range(1, self.layout.domains):
            column = self.layout.lengths_of[domain]
            lengths, parent = self.columns[column], self.layout.domain_of[column]
            total, room = 0, self.rows[domain] - self.begin[domain]
            for at in range(self.begin[parent], self.begin[parent] + self.size[parent]):
                length = integer_at(lengths, at)
                if length < 0:
                    raise KernelError(f"length {at} is {length}", self.first + column)
                if length > room - total:
                    raise KernelError(f"the lengths add up to more than the {self.rows[domain]} rows that they divide",
                                      self.first + column)
                total += length
            self.size[domain] = total
        return 0

    cdef void advance(self) noexcept:
        cdef int domain
        for domain in range(self.layout.domains):
            self.begin[domain] += self.size[domain]


cdef Table table_of(Layout layout, tuple inputs, int first):
    """The inputs from `first` on, at their first record."""
    if len(inputs) - first != layout.count:
        raise KernelError(f"there are {layout.count} fields, but {len(inputs) - first} columns", -1)
    cdef Table table = Table.__new__(Table)
    cdef int column, domain
    cdef int64_t rows
    table.layout, table.first = layout, first
    table.rows = <int64_t*>zeroed(3 * layout.domains + layout.count, 8)
    table.begin, table.size = table.rows + layout.domains, table.rows + 2 * layout.domains
    table.columns = <const Array**>(table.rows + 3 * layout.domains)
    for domain in range(layout.domains):
        table.rows[domain] = MOST_ROWS  # for one without columns
    for column in range(layout.count):
        table.columns[column], domain = column_at(inputs, first + column), layout.domain_of[column]
        rows = table.columns[column].shape[0]
        if table.rows[domain] != MOST_ROWS and table.rows[domain] != rows:
            raise KernelError(f"it has {rows} rows, but the columns beside it have {table.rows[domain]}",
                              first + column)
        table.rows[domain] = rows
    for domain in range(1, layout.domains):
        column = layout.lengths_of[domain]
        if integers_at(inputs, first + column).size != table.columns[column].shape[0]:
            raise KernelError(f"it is {described(table.columns[column])}, but must be a vector", first + column)
    return table


def check_table(Layout layout not None, tuple inputs not None, outputs):
    cdef Table table = table_of(layout, inputs, 0)
    cdef int domain
    table.span(table.rows[0])
    for domain in range(1, layout.domains):
        if table.rows[domain] != MOST_ROWS and table.size[domain] != table.rows[domain]:
            raise KernelError(f"the lengths add up to {table.size[domain]}, but they divide {table.rows[domain]} rows",
                              layout.lengths_of[domain])


def trim_table(Layout layout not None, int64_t multiple, tuple inputs not None, outputs):
    cdef Table table = table_of(layout, inputs, 0)
    cdef int column
    table.span(table.rows[0] - table.rows[0] % multiple)
    for column in range(layout.count):
        set_rows(<Blob>inputs[column], table.size[layout.domain_of[column]])


def append_columns(tuple inputs not None, tuple outputs not None):
    """The inputs are a mutex, the outputs, and the rows for each. No output gets any unless all can."""
    cdef int at, count = len(outputs)
    cdef Integers added = integers(count)
    cdef Blob column
    for at in range(count):
        added.items[at] = column_at(inputs, 1 + count + at).shape[0]
        check_takes_rows(inputs, 1 + at, column_at(inputs, 1 + count + at))
    for at in range(count):
        column = <Blob?>outputs[at]
        if added.items[at] or not rows_in(column):
            make_room(column, column_at(inputs, 1 + count + at), rows_in(column) + added.items[at], MOST_ROWS)
    for at in range(count):
        column = <Blob>outputs[at]
        copy_rows(&column.tensor.array, rows_in(column), column_at(inputs, 1 + count + at), 0, added.items[at])
        set_rows(column, rows_in(column) + added.items[at])
