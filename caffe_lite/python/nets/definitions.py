"""The message of a net, an operator or a plan, however that is given."""

from __future__ import annotations

from typing import TypeAlias, TypeVar

from google.protobuf.message import DecodeError

from caffe_lite.proto import caffe2_pb2


class NetMaker:
    """What a workspace needs of `core.Net`."""

    _net: caffe2_pb2.NetDef


class PlanMaker:
    """What a workspace needs of a Plan or an ExecutionStep."""

    def _as_plan(self) -> caffe2_pb2.PlanDef:
        raise NotImplementedError


NetSource: TypeAlias = NetMaker | caffe2_pb2.NetDef | bytes
PlanSource: TypeAlias = PlanMaker | caffe2_pb2.PlanDef | bytes
OperatorSource: TypeAlias = caffe2_pb2.OperatorDef | bytes
Definition = TypeVar("Definition", caffe2_pb2.NetDef, caffe2_pb2.OperatorDef, caffe2_pb2.PlanDef)


def as_proto(source: object, kind: type[Definition]) -> Definition:
    """The message itself, an object's `Proto()`, or parsed bytes. A message of Caffe2's own class is converted."""
    if type(source) is kind:
        return source
    if isinstance(source, NetMaker):
        source = source._net  # Proto() would cost the builder its index
    elif isinstance(source, PlanMaker):
        source = source._as_plan()
    elif hasattr(source, "Proto"):
        source = source.Proto()
    if isinstance(source, kind):
        return source
    if type(source).__name__ == kind.__name__:
        source = source.SerializeToString()  # type: ignore[attr-defined]
    if not isinstance(source, bytes):
        raise TypeError(f"expected a {kind.__name__} or its serialized bytes, not {type(source).__name__}")
    try:
        return kind.FromString(source)
    except DecodeError:
        raise RuntimeError(f"the {len(source):,} bytes are not a serialized {kind.__name__}") from None


def net_name(net: NetSource | str) -> str:
    if isinstance(net, caffe2_pb2.NetDef):
        return net.name
    return net.decode() if isinstance(net, bytes) else str(net)
