"""Reading batches of images from a database."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, OperatorError, arg, register, require
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.image_settings import ImageSettings
from caffe_lite.ops.stored.paths import path_arg
from caffe_lite.ops.stored.queue_reader import any_reader_in
from caffe_lite.ops.stored.readers import DBReader
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.db import Mode, create_db


@register()
class ImageInput(ImageSettings):
    """The next batch of images from a reader, as float32 [batch_size, crop, crop, channels], and their labels.

    A TensorProtos record holds the image, the label, any weights, a tensor for each further output, and perhaps an
    int32 box: top, left, height and width. The image is a file's bytes as one string, or raw bytes [height, width] or
    [height, width, channels] in BGR order. It is cut to its box, scaled, cropped, mirrored, jittered and normalized.

    The next batches are decoded while the net runs, but the reader stands just after the last batch that was given out.
    An image's random draws follow from `random_seed` and from the number of records that the reader has given.
    """

    inputs = "reader?"
    outputs = "images labels extras*"
    any_device = True
    db: str = path_arg("", "A database to open, if there is no reader.")
    db_type: str = arg("leveldb", "Its format.")

    @classmethod
    def reaches_outside(cls, definition: caffe2_pb2.OperatorDef) -> str:
        return "" if definition.input else "read or write files"

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.input_count or self.db, "it needs a reader, or db")

    def prepare(self, scope: Scope) -> Action:
        try:
            from caffe_lite.ops.stored.imaging.lookahead import Consumer
        except ModuleNotFoundError as error:
            raise OperatorError(f"{error}; it needs Pillow: pip install 'caffe_lite[image]'") from None
        device, consumer = device_of(self.definition.device_option), Consumer(self)
        own = None if self.input_count else DBReader(create_db(self.db_type, self.db, Mode.read), self.db, 1, 0)

        def read(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            reader = own or any_reader_in(inputs[0], self.definition.input[0])
            for blob, array in zip(outputs, consumer.next_batch(reader)):
                blob.get_mutable_tensor(device).copy_from(array)

        return read
