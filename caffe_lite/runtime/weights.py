"""Runs an init net, copying its weights straight from the serialized bytes."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program
from caffe_lite._ext.storage import Storage
from caffe_lite._ext.tensor import Tensor
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.execution.devices import device_for, device_of, on_net_device
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.wire import SplitNet, split_net
from caffe_lite.runtime.metering import Meter
from caffe_lite.runtime.net import make_step
from caffe_lite.runtime.workspace import Workspace

InitNet = bytes | caffe2_pb2.NetDef | SplitNet


def as_split_net(init_net: InitNet) -> SplitNet:
    if isinstance(init_net, SplitNet):
        return init_net
    try:
        return split_net(init_net.SerializeToString() if isinstance(init_net, caffe2_pb2.NetDef) else init_net)
    except DecodeError as error:
        raise RuntimeError(f"the init net is not a valid NetDef: {error}") from None


def _fill(blob: Blob, values: Array, device: str) -> None:
    """An array that is all of a Storage, as an importer's weights are, is not copied."""
    base: Any = values
    while isinstance(base, np.ndarray):
        base = base.base
    storage = getattr(base, "storage", None)
    is_plain = device == "cpu" and values.size and values.flags.c_contiguous
    if is_plain and isinstance(storage, Storage) and storage.nbytes == values.nbytes and not storage.volatile:
        blob.reset(tensor := Tensor(values.shape))
        tensor.share_storage(storage, values.dtype)
    else:
        blob.get_mutable_tensor(device).copy_from(values)


def run_init_net(init_net: InitNet, workspace: Workspace) -> None:
    """As running the net once, but quicker, and with no memory beyond its bytes and the tensors."""
    split = as_split_net(init_net)
    run = Meter(split).run if workspace.confined else lambda step: Program([step]).run()
    with workspace.lock, checked_at_end():
        for index, operator in enumerate(split.net.op):
            place = OperatorLocation(operator, split.net.name, index)
            with place.blamed():
                definition = on_net_device(operator, split.net)
                if index in split.weights:
                    device = device_for(split.weights[index], device_of(definition.device_option))
                    _fill(workspace.create_blob(operator.output[0]), split.weights[index], device)
                    continue
                step = make_step(definition, place, workspace)
            run(step)
