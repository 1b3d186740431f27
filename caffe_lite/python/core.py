"""Building operators and nets."""

from __future__ import annotations

from caffe_lite.ops import registry
from caffe_lite.proto import caffe2_pb2


def IsOperator(op_type: str) -> bool:
    return registry.find(op_type) is not None


class Net:
    def __init__(self, proto: caffe2_pb2.NetDef) -> None:
        self._net = proto

    def Proto(self) -> caffe2_pb2.NetDef:
        return self._net
