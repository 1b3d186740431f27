"""Predictor: a model's weights and its predict net, ready to be called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numpy.typing import ArrayLike

from caffe_lite.ops.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

NetSource = bytes | caffe2_pb2.NetDef


def _parsed(net: NetSource) -> caffe2_pb2.NetDef:
    return caffe2_pb2.NetDef.FromString(net if isinstance(net, bytes) else net.SerializeToString())


class Predictor:
    def __init__(self, init_net: NetSource, predict_net: NetSource, *, optimize: bool = True) -> None:
        self._weights = Workspace()
        self._weights.make_net(_parsed(init_net)).run()
        self.net = _parsed(predict_net)
        known = set(self._weights.blob_names())
        self.input_names = [name for name in self.net.external_input if name not in known]
        self.output_names = list(self.net.external_output)

    def run(self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> list[Array]:
        with self._weights.lock:
            for name, value in inputs.items() if isinstance(inputs, Mapping) else zip(self.input_names, inputs):
                self._weights.feed(name, value)
            self._weights.make_net(self.net).run()
            return [self._weights.fetch(name) for name in self.output_names]
