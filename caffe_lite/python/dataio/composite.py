"""Reading several sources side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.python.dataio.base import Reader, ReaderBuilder, Reading, reader_of, until_stopped
from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import execution_step
from caffe_lite.python.references import BlobReference
from caffe_lite.python.schema import Struct


def _side_by_side(names: Sequence[str], sources: Sequence[Any]) -> Struct:
    if len(names) != len(sources):
        raise AssertionError(f"there are {len(names)} names for {len(sources)} readers")
    return Struct(*((name, source.schema()) for name, source in zip(names, sources)))


class CompositeReader(Reader):
    """A batch of each reader, as the fields `names`, until one of them ends.

    Threads take turns, so that the batches of a record belong together. The turn is the one item of a queue.
    """

    def __init__(self, names: Sequence[str], readers: Sequence[Reader]) -> None:
        super().__init__(_side_by_side(names, readers))
        self._readers = readers
        self._turns: BlobReference | None = None

    def setup_ex(self, init_net: Net, finish_net: Net) -> None:
        for reader in self._readers:
            reader.setup_ex(init_net, finish_net)
        self._turns = init_net.CreateBlobsQueue([], 1, capacity=1, num_blobs=1)
        turn = init_net.Const(True)
        init_net.EnqueueBlobs([self._turns, turn], turn)

    def read_ex(self, local_init_net: Net, local_finish_net: Net) -> Reading:
        if self._turns is None:
            raise AssertionError("a CompositeReader needs setup_ex before it reads")
        take, give = Net("composite_take_turn"), Net("composite_give_turn")
        turn, stop = take.DequeueBlobs(self._turns, 1), take.Const(False)
        give.EnqueueBlobs([self._turns, turn], turn)
        parts, blobs = [], []
        for reader in self._readers:
            nets, ended, record = reader.read_record_ex(local_init_net, local_finish_net)
            check = Net("composite_stop")
            check.Copy(ended, stop)
            parts += [*until_stopped(nets, ended), check]
            blobs += record.field_blobs()
        reading = execution_step("composite_readers", parts, should_stop_blob=stop, only_once=True)
        return [execution_step("composite", [take, reading, give])], stop, blobs

    def reset(self, net: Net) -> None:
        for reader in self._readers:
            reader.reset(net)


class CompositeReaderBuilder(ReaderBuilder):
    """Makes CompositeReaders of the readers that these builders make."""

    def __init__(self, names: Sequence[str], reader_builders: Sequence[ReaderBuilder]) -> None:
        self._names, self._builders = names, reader_builders
        self._schema = _side_by_side(names, reader_builders)

    def schema(self) -> Struct:
        return self._schema

    def setup(self, **kwargs: Any) -> dict[Any, Any]:
        """Joins the builders' dictionaries of `data_finished` blobs.

        Only the last builder gets a `limiter`, which thus counts the batches that all the readers had.
        """
        limiter = kwargs.pop("limiter", None)
        finished: dict[Any, Any] = {}
        for count, builder in enumerate(self._builders, 1):
            if limiter is not None and count == len(self._builders):
                kwargs["limiter"] = limiter
            found = builder.setup(**kwargs) or {}
            if shared := (finished.keys() & found.keys()) | ({*finished.values()} & {*found.values()}):
                raise AssertionError(f"two of the reader builders report {shared}")
            finished.update(found)
        return finished

    def new_reader(self, **kwargs: Any) -> CompositeReader:
        reader = CompositeReader(self._names, [reader_of(each.new_reader(**kwargs)) for each in self._builders])
        if reader.schema() != self._schema:
            raise AssertionError(f"the builders promised the schema {self._schema!r}, but gave {reader.schema()!r}")
        return reader
