"""What a model says of itself: its inputs, its outputs and its metadata."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from caffe_lite.ops.schema.dtypes import DType, name_of
from caffe_lite.runtime.inputs import Expected

Axes = tuple[int | str | None, ...]


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. A free axis is its name, and whatever the model doesn't tell is None."""

    name: str
    dtype: DType | None = None
    shape: Axes | None = None
    containers: tuple[str, ...] = ()  # "optional" and "seq" around the tensors, outermost first

    @property
    def type(self) -> str:
        """Such as "int64[batch, 128]"."""
        sizes = "..." if self.shape is None else ", ".join("?" if size is None else str(size) for size in self.shape)
        return self.contained(f"{'' if self.dtype is None else name_of(self.dtype)}[{sizes}]")

    def contained(self, tensor_type: str) -> str:
        """As ONNX writes types, such as "optional(seq(tensor_type))"."""
        return "(".join([*self.containers, tensor_type]) + ")" * len(self.containers)

    def __str__(self) -> str:
        return f"{self.name} {self.type}"


@dataclass(frozen=True)
class Metadata:
    """A Caffe2 net has only a name."""

    name: str = ""  # of the graph
    description: str = ""
    graph_description: str = ""
    domain: str = ""
    version: int | None = None
    producer: str = ""
    producer_version: str = ""
    opsets: dict[str, int] = field(default_factory=dict)  # by domain
    properties: dict[str, str] = field(default_factory=dict)


class Description(NamedTuple):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    metadata: Metadata


def describe_net(name: str, expected: Mapping[str, Expected], outputs: Iterable[str]) -> Description:
    inputs = [TensorInfo(input_name, each.dtype, each.shape) for input_name, each in expected.items()]
    return Description(inputs, list(map(TensorInfo, outputs)), Metadata(name))
