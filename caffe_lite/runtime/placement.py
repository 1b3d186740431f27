"""Where a Predictor keeps its weights and puts its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.tensor import Tensor
from caffe_lite.graph.instructions import Instruction, walk
from caffe_lite.ops.execution.devices import device_for, device_of
from caffe_lite.proto import caffe2_pb2


class Placement:
    """A blob goes to the device of the operators that read it, and to the CPU if they are on several."""

    def __init__(self, net: caffe2_pb2.NetDef, instructions: Sequence[Instruction]) -> None:
        placed = [(each, device_of(each.operator.definition.device_option)) for each in walk(instructions)]
        devices = {device for _, device in placed} or {device_of(net.device_option)}
        self.mixed = len(devices) > 1
        self.device = "cpu" if self.mixed else devices.pop()
        self.uses_gpu = self.mixed or self.device != "cpu"
        self._homes: dict[str, str] = {}
        for instruction, device in placed if self.mixed else ():
            for name in instruction.reads:
                self._homes[name] = device if self._homes.get(name, device) == device else "cpu"

    def placed(self, name: str, tensor: Tensor) -> Tensor:
        return tensor.to(device_for(tensor, self._homes.get(name, self.device)))
