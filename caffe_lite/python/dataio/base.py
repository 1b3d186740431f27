"""What readers, writers and pipes offer. They move no data themselves: they add operators to nets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.schema import Field, from_blob_list

# The nets and steps that read a batch, the blob that tells when the data has ended, and the batch's blobs.
Reading: TypeAlias = tuple[list[Any], BlobReference, Any]


class Reader:
    """A source of batches. A subclass defines `read`, or `read_ex` if it needs several nets.

    Several threads may run a reader's operators at once, and each batch must go to one of them.
    """

    def __init__(self, schema: Field | None = None) -> None:
        if schema is not None and not isinstance(schema, Field):
            raise AssertionError(f"a reader's schema is a Field, not {type(schema).__name__}")
        self._schema = schema

    def schema(self) -> Any:
        if self._schema is None:
            raise AssertionError(f"this {type(self).__name__} has no schema")
        return self._schema

    def _set_schema(self, schema: Field | None) -> None:
        self._schema = schema

    def _as_record(self, blobs: Any) -> Any:
        return from_blob_list(self._schema, blobs) if self._schema else blobs

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        """Adds what runs once before all the threads read, and once after."""

    def read(self, read_net: Net) -> tuple[BlobReference, Sequence[BlobReference]]:
        """Adds the reading of a batch. Gives the blob that is true once the data has ended, and the columns."""
        raise NotImplementedError(f"{type(self).__name__} cannot read within one net; use read_ex or pipeline.pipe")

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        """As `read`, in nets of its own. The two given nets run before and after one thread's reading."""
        net = Net("reader_body")
        stop, blobs = self.read(net)
        return [net], stop, blobs

    def read_record(self, read_net: Net) -> tuple[BlobReference, Any]:
        """As `read`, with the columns as a record if there is a schema."""
        stop, blobs = self.read(read_net)
        return stop, self._as_record(blobs)

    def read_record_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        nets, stop, blobs = self.read_ex(local_init_net, local_finish_net)
        return nets, stop, self._as_record(blobs)

    def reset(self, net: Net) -> None:
        """Adds the return to the first batch."""
        raise NotImplementedError(f"{type(self).__name__} cannot be reset")

    def execution_step(
        self, reader_net_name: str | None = None, external_should_stop: BlobName | None = None
    ) -> tuple[ExecutionStep, Any]:
        """A step that reads until the data ends, to which `AddNet` adds the work on each batch; and the record."""
        name = reader_net_name or "reader"
        net = Net(name)
        stop, record = self.read_record(net)
        if external_should_stop is not None:
            stop = net.Or([external_should_stop, stop])
        return execution_step(f"{name}_step", net, should_stop_blob=stop), record


def until_stopped(nets: list[Any], stop: BlobReference) -> list[Any]:
    """An inner reader's nets, of which the later ones are skipped once its own stop blob is true."""
    if len(nets) < 2:
        return nets
    start = Net("not_stopped")
    start.Const(False, stop)
    return [execution_step("inner_reader", [start, *nets], should_stop_blob=stop, only_once=True)]


class Writer:
    """A sink for batches. A subclass defines `write` or `write_ex`, which several threads may run at once."""

    _schema: Field | None = None

    def schema(self) -> Any:
        return self._schema

    def _columns(self, fields: Any) -> Any:
        if not isinstance(fields, Field):
            return fields
        self._schema = fields
        return fields.field_blobs()

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        """Adds what runs once before all the threads write, and once after."""
        self.commit(finish_net)

    def write(self, writer_net: Net, fields: Any) -> Any:
        """Adds the writing of these columns."""
        raise NotImplementedError(f"{type(self).__name__} cannot write within one net; use write_ex or pipeline.pipe")

    def write_ex(self, fields: Any, local_init_net: Net, local_finish_net: Net, stop_blob: BlobName) -> list[Any]:
        """As `write`, in nets of its own. They may make `stop_blob` true when no more batches are wanted."""
        net = Net("write_net")
        self.write(net, fields)
        return [net]

    def write_record(self, writer_net: Net, fields: Any) -> None:
        self.write(writer_net, self._columns(fields))

    def write_record_ex(
        self, fields: Any, local_init_net: Net, local_finish_net: Net, stop_blob: BlobName | None = None
    ) -> tuple[list[Any], BlobName]:
        stop = local_init_net.NextName("dequeue_status") if stop_blob is None else stop_blob
        return self.write_ex(self._columns(fields), local_init_net, local_finish_net, stop), stop

    def commit(self, finish_net: Net) -> None:
        """Adds what tells the sink that nothing more comes."""


class Pipe:
    """Something to write to and read from, such as a queue. Its `setup` runs as the setup that `obj_key` names."""

    def __init__(self, schema: Field | None = None, obj_key: str | None = None) -> None:
        self._schema, self._obj_key = schema, obj_key
        self._num_readers = self._num_writers = 0

    def schema(self) -> Any:
        return self._schema

    def setup(self, global_init_net: Net) -> None:
        """Adds what creates it."""

    def reader(self) -> Reader:
        raise NotImplementedError

    def writer(self) -> Writer:
        raise NotImplementedError

    def num_readers(self) -> int:
        return self._num_readers

    def num_writers(self) -> int:
        return self._num_writers

    def _new_reader(self, reader_init_net: Net) -> None:
        self._num_readers += 1
        self._attach(reader_init_net)

    def _new_writer(self, writer_schema: Field | None, writer_init_net: Net) -> None:
        self._num_writers += 1
        self._attach(writer_init_net)
        if self._schema is None:
            self._schema = writer_schema

    def _attach(self, net: Net) -> None:
        if self._obj_key is not None:
            net.add_attribute(self._obj_key, self)


def reader_of(source: Any) -> Reader:
    """A Reader as it is, or a new one of a queue or a data set."""
    if isinstance(source, Reader):
        return source
    if not callable(getattr(source, "reader", None)):
        raise ValueError(f"expected a reader, a queue or a data set, not {type(source).__name__}")
    reader: Reader = source.reader()
    return reader


class ReaderBuilder:
    """Makes a reader for each node or task that wants one, after one call of `setup`."""

    def schema(self) -> Any:
        raise NotImplementedError

    def setup(self, **kwargs: Any) -> Any:
        raise NotImplementedError

    def new_reader(self, **kwargs: Any) -> Any:
        raise NotImplementedError


class PipedReaderBuilder(ReaderBuilder):
    """Passes each of another builder's readers through `piper(reader=..., **kwargs)`."""

    def __init__(self, builder: ReaderBuilder, piper: Any) -> None:
        self._builder, self._piper = builder, piper

    def schema(self) -> Any:
        return self._builder.schema()

    def setup(self, **kwargs: Any) -> Any:
        return self._builder.setup(**kwargs)

    def new_reader(self, **kwargs: Any) -> Reader:
        return reader_of(self._piper(reader=self._builder.new_reader(**kwargs), **kwargs))
