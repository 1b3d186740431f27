"""`pipe`: a task that moves batches from a reader, through a processor, to a writer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.python import core, queue_util
from caffe_lite.python.dataio.base import Reader, Reading, Writer, reader_of
from caffe_lite.python.net import Net
from caffe_lite.python.net_builder import NetBuilder, ops
from caffe_lite.python.nets.plans import ExecutionStep, execution_step
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema import Field, as_record
from caffe_lite.python.task import SetupNets, Task, TaskGroup

DEFAULT_QUEUE_CAPACITY = 100


class Output:
    """What a processor gives: its nets unless it has used `ops`, the record to write, and a blob that ends the pipe."""

    def __init__(self, nets: Any = None, record: Any = None, should_stop: BlobReference | None = None) -> None:
        built = NetBuilder.current().get()
        if nets is not None and built:
            raise AssertionError("a processor uses `ops` or returns nets, not both")
        self.nets = list(built if nets is None else [nets] if isinstance(nets, Net | ExecutionStep) else nets)
        self.record = None if record is None else as_record(record)
        self.should_stop = should_stop


def normalize_processor_output(output: Any) -> Output:
    """From an Output, a record, `(record, should_stop)`, Output's arguments as a tuple, nets, or None."""
    if isinstance(output, Output):
        return output
    parts = output if isinstance(output, tuple) else (output,)
    return Output(None, *parts) if parts and isinstance(parts[0], Field) else Output(*parts)


class NetProcessor:
    """A net with an input record as a processor. Each call takes a clone of it, and of the `thread_init_nets`."""

    def __init__(
        self,
        net: Net,
        stop_signal: BlobReference | None = None,
        thread_init_nets: Sequence[Net] | None = None,
        name: str | None = None,
    ) -> None:
        self.net, self.name, self.thread_init_nets = net, name or net.Name(), thread_init_nets or []
        self._stop_signal = stop_signal
        self._blob_maps: list[dict[str, str]] = []

    def schema(self) -> Any:
        return self.net.output_record()

    def blob_maps(self) -> list[dict[str, str]]:
        """The names of the net's blobs in each clone."""
        return self._blob_maps

    def __call__(self, rec: Field) -> Output:
        prefix, starts = f"{NetBuilder.current().name}/", []
        names: dict[str, str] = {}
        for net in self.thread_init_nets:
            start, names = core.clone_and_bind_net(net, net.Name(), prefix, names)
            starts.append(start)
        clone, names = core.clone_and_bind_net(self.net, self.net.Name(), prefix, names, rec)
        clone.add_attribute(TaskGroup.LOCAL_SETUP, SetupNets(starts))
        self._blob_maps.append(names)
        stop = self._stop_signal and BlobReference(names.get(str(self._stop_signal), self._stop_signal), clone)
        return Output(clone, clone.output_record(), stop)


def make_processor(processor: Any, reader: Reader | None = None) -> Any:
    """A function of a record. One with `schema_func(reader)` gets a `schema()` that asks it."""
    if processor is None:
        return lambda record: record
    if isinstance(processor, Net):
        return NetProcessor(processor)
    if reader is not None and hasattr(processor, "schema_func"):
        processor.schema = lambda: processor.schema_func(reader)
    return processor


def processor_name(processor: Any) -> str:
    return str(getattr(processor, "name", type(processor).__name__))


class ProcessingReader(Reader):
    """Another reader's batches, as a processor leaves them."""

    def __init__(self, reader: Reader, processor: Any) -> None:
        super().__init__()
        self.reader, self.processor = reader, make_processor(processor, reader)

    def schema(self) -> Any:
        return self.processor.schema() if hasattr(self.processor, "schema") else super().schema()

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        self.reader.setup_ex(init_net, finish_net)

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        nets, stop, record = self.reader.read_record_ex(local_init_net, local_finish_net)
        with NetBuilder() as builder:
            output = normalize_processor_output(self.processor(record))
        nets = [*nets, *output.nets]
        if signals := [blob for blob in (output.should_stop, builder._stop_blob) if blob is not None]:
            nets.append(check := Net("stop_net"))
            for signal in signals:
                check.Or([stop, signal], stop)
        if hasattr(self.processor, "setup"):
            local_init_net.add_attribute(TaskGroup.LOCAL_SETUP, self.processor)
        self._schema = output.record
        return nets, stop, output.record.field_blobs() if output.record else None


class _Ends:
    """A pipe's reader and writer. The writer is made once the reader has shown that it gives records."""

    def __init__(self, reader: Reader, output: Any, capacity: int | None) -> None:
        if output is not None and capacity is not None:
            raise AssertionError("capacity is for the queue that a pipe makes when it has no output")
        if not (output is None or isinstance(output, Writer) or hasattr(output, "writer")):
            raise ValueError(f"a pipe's output is a writer, a queue or a data set, not {type(output).__name__}")
        self._reader, self._output = reader, output
        self._capacity = DEFAULT_QUEUE_CAPACITY if capacity is None else capacity
        self._writer: Writer | None = None
        self._start, self._finish = Net("pipe:init"), Net("pipe:exit")
        self.sink: Any = None  # what a further pipe may read
        reader.setup_ex(self._start, self._finish)
        ops.net().add_attribute(Task.TASK_SETUP, SetupNets([self._start], [self._finish]))

    def _opened_writer(self) -> Writer:
        if self._writer is None:
            if not isinstance(self._output, Writer):
                self.sink = queue_util.Queue(self._capacity) if self._output is None else self._output
            self._writer = self._output if self.sink is None else self.sink.writer()
            self._writer.setup_ex(self._start, self._finish)
        return self._writer

    def thread(self) -> ExecutionStep:
        """One thread's work."""
        start, finish = Net("pipe:instance:init"), Net("pipe:instance:exit")
        nets, stop, record = self._reader.read_record_ex(start, finish)
        start.Const(False, stop)
        if record is not None:
            nets = [*nets, *self._opened_writer().write_record_ex(record, start, finish, stop)[0]]
        return execution_step("pipe", [start, execution_step("body", list(nets), should_stop_blob=stop), finish])


def _source(input: Any, processor: Any) -> Reader:
    return reader_of(input) if processor is None else ProcessingReader(reader_of(input), processor)


def pipe_and_output(
    input: Any,
    output: Any = None,
    num_threads: int = 1,
    processor: Any = None,
    name: str | None = None,
    capacity: int | None = None,
    group: TaskGroup | None = None,
    num_runtime_threads: int = 1,
    final_outputs: Any = None,
) -> tuple[Any, Any]:
    """What `pipe` gives, and the TaskOutput of `final_outputs`, or a list of them for a list."""
    if min(num_threads, num_runtime_threads) != 1:
        raise AssertionError("of num_threads and num_runtime_threads, one must be 1 and the other at least 1")
    reader = _source(input, processor)
    if name is None and processor is not None:
        name = processor_name(processor)
    elif name is None:
        name = f"pipe_from:{processor_name(input)}" if output is None else f"pipe_into:{processor_name(output)}"
    with Task(name=name, group=group, num_instances=num_runtime_threads) as task:
        fetched = None if final_outputs is None else task.add_outputs(final_outputs)
        ends, threads = _Ends(reader, output, capacity), []
        for number in range(num_threads):
            with NetBuilder(f"t:{number}" if num_threads > 1 else None):
                threads.append(ends.thread())
        ops.builder().add(execution_step("threads", threads, concurrent_substeps=num_threads > 1))
    return ends.sink, fetched


def pipe(
    input: Any,
    output: Any = None,
    num_threads: int = 1,
    processor: Any = None,
    name: str | None = None,
    capacity: int | None = None,
    group: TaskGroup | None = None,
    num_runtime_threads: int = 1,
) -> Any:
    """Adds a Task that reads `input` to its end and writes `output`, by default a new queue. Gives that queue.

    `processor(record)` adds operators with `ops`, and gives the record to write, if any. It is called once for each of
    `num_threads`, or once for all `num_runtime_threads`. With no threads there is no task, and the result is a reader.
    """
    if num_threads and num_runtime_threads:
        return pipe_and_output(input, output, num_threads, processor, name, capacity, group, num_runtime_threads)[0]
    if output is not None:
        raise AssertionError("a pipe without threads is a reader, and has no output")
    return _source(input, processor)
