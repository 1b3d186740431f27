"""Reading batches from a database."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.messages import TensorMessage, delimited
from caffe_lite.ops import REQUIRED, Action, BlobOperator, OperatorError, arg, register, require
from caffe_lite.ops.execution.devices import device_for, device_of
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.paths import path_arg
from caffe_lite.ops.stored.queue_reader import QueueReader, any_reader_in
from caffe_lite.ops.stored.readers import DBReader, check_shard
from caffe_lite.proto import caffe2_pb2, tensors
from caffe_lite.proto.db import Mode, create_db, format_of

_LARGEST_BATCH = 1 << 24


@register()
class CreateDB(BlobOperator):
    """Opens a database, and gives a reader at its first record. Saving the reader saves its position."""

    inputs = ""
    outputs = "reader"
    outside = "read or write files"
    any_device = True
    db: str = path_arg(REQUIRED, "The database's path, as it is: the workspace's root folder doesn't apply.")
    db_type: str = arg("leveldb", '"minidb", "lmdb" or "leveldb".')
    num_shards: int = arg(1, "The reader takes one record in this many.")
    shard_id: int = arg(0, "The first record that it takes.")

    def check_arguments(self) -> None:
        format_of(self.db_type)
        check_shard(self.num_shards, self.shard_id)

    def prepare(self, scope: Scope) -> Action:
        def create(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            database = create_db(self.db_type, self.db, Mode.read)
            outputs[0].reset(DBReader(database, self.db, self.num_shards, self.shard_id))

        return create


@register()
class TensorProtosDBInput(BlobOperator):
    """The next batch from a reader whose records are TensorProtos, each with one tensor for each output.

    After the last record comes the first.
    """

    inputs = "reader"
    outputs = "batches+"
    any_device = True
    batch_size: int = arg(0, "The records to stack along a new first axis; 0 gives one record as it is.")

    def check_arguments(self) -> None:
        require(0 <= self.batch_size <= _LARGEST_BATCH, f"batch_size must be from 0 to {_LARGEST_BATCH:,}")

    def _batch(self, reader: DBReader | QueueReader) -> list[Array]:
        what, number = "a record", caffe2_pb2.TensorProtos.PROTOS_FIELD_NUMBER
        count = self.batch_size or 1
        values = reader.take(count)[1] if isinstance(reader, QueueReader) else reader.read_many(count)
        try:
            records = [delimited(value, number) for value in values]
            if wrong := set(map(len, records)) - {self.output_count}:
                raise ValueError(f"it holds {min(wrong)} tensors, but there are {self.output_count} outputs")
            batches = []
            for index, column in enumerate(zip(*records)):
                what = f"tensor {index}"
                batches.append(tensors.stack(list(map(TensorMessage, column))))
        except ValueError as error:
            raise OperatorError(f"cannot read {what} of {reader.source}: {error}") from None
        return batches if self.batch_size else [batch[0, ...] for batch in batches]

    def prepare(self, scope: Scope) -> Action:
        device = device_of(self.definition.device_option)

        def read(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            for blob, batch in zip(outputs, self._batch(any_reader_in(inputs[0], self.definition.input[0]))):
                blob.get_mutable_tensor(device_for(batch, device)).copy_from(batch)

        return read
