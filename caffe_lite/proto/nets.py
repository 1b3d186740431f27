"""The nets that operators hold in their arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from caffe_lite.proto import caffe2_pb2


def nets_in(operators: Iterable[caffe2_pb2.OperatorDef]) -> Iterator[caffe2_pb2.NetDef]:
    """Those directly in these operators, alone in an argument or in a list."""
    for operator in operators:
        for argument in operator.arg[:]:  # a loop over the field itself ends in a slow IndexError
            if argument.HasField("n"):
                yield argument.n
            if argument.nets:
                yield from argument.nets


def nested_nets(net: caffe2_pb2.NetDef) -> Iterator[caffe2_pb2.NetDef]:
    """The net, and those in its operators at any depth."""
    pending = [net]
    while pending:
        yield (net := pending.pop())
        pending += nets_in(net.op)


def nested_operators(operators: Iterable[caffe2_pb2.OperatorDef]) -> Iterator[caffe2_pb2.OperatorDef]:
    """The operators, and those in their nets at any depth, in no particular order."""
    pending = list(operators)
    while pending:
        yield (operator := pending.pop())
        for net in nets_in([operator]):
            pending += net.op
