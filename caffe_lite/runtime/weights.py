"""Runs an init net, copying its weights straight from the serialized bytes."""

from __future__ import annotations

from google.protobuf.message import DecodeError

from caffe_lite._ext.executor import Program
from caffe_lite.gpu.faults import checked_at_end
from caffe_lite.ops.binding import Place
from caffe_lite.ops.devices import device_for, device_of, on_net_device
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.wire import SplitNet, split_net
from caffe_lite.runtime.metering import Meter
from caffe_lite.runtime.net import make_step
from caffe_lite.runtime.workspace import Workspace

InitNet = bytes | caffe2_pb2.NetDef | SplitNet


def _split(init_net: InitNet) -> SplitNet:
    if isinstance(init_net, SplitNet):
        return init_net
    try:
        return split_net(init_net.SerializeToString() if isinstance(init_net, caffe2_pb2.NetDef) else init_net)
    except DecodeError as error:
        raise RuntimeError(f"the init net is not a valid NetDef: {error}") from None


def run_init_net(init_net: InitNet, workspace: Workspace) -> None:
    """As running the net once, but quicker, and with no memory beyond its bytes and the tensors."""
    split = _split(init_net)
    run = Meter(split).run if workspace.confined else lambda step: Program([step]).run()
    with workspace.lock, checked_at_end():
        for index, operator in enumerate(split.net.op):
            place = Place(operator, split.net.name, index)
            with place.blamed():
                definition = on_net_device(operator, split.net)
                if index in split.weights:
                    device = device_for(split.weights[index], device_of(definition.device_option))
                    workspace.create_blob(operator.output[0]).get_mutable_tensor(device).copy_from(split.weights[index])
                    continue
                step = make_step(definition, place, workspace)
            run(step)
