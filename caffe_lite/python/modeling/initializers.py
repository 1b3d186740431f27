"""Initializers add the operators that give a parameter its first value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names

Fill: TypeAlias = tuple[str, Mapping[str, Any]]  # a fill operator and its arguments


class Initializer:
    """`Initializer("GaussianFill", std=0.1)` fills with that operator."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name = operator_name
        self.operator_kwargs: Mapping[str, Any] = kwargs

    def update(self, operator_name: str, kwargs: Mapping[str, Any]) -> None:
        if self.operator_name is not None:
            raise RuntimeError(f"the initializer already uses {self.operator_name}")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def _fill(self, name: BlobName, init_net: Net, shape: Sequence[int]) -> Any:
        if self.operator_name is None:
            raise RuntimeError(f"the initializer of {str(name)!r} names no operator")
        return getattr(init_net, self.operator_name)([], name, shape=shape, **self.operator_kwargs)

    def create_param(self, param_name: BlobName, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        return ParameterInfo(None, self._fill(param_name, init_net, shape), shape=shape)


class ExternalInitializer:
    """Adds no operator: the value is fed, loaded or made by another model."""

    def create_param(self, param_name: BlobName, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        return ParameterInfo(None, BlobReference(scoped_names(param_name)[0], init_net), shape=shape)


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, with a float32 copy named `<name>_fp32`."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        copy = self._fill(param_name + "_fp32", init_net, shape)
        half = init_net.FloatToHalf(copy, param_name)
        return ParameterInfo(None, half, shape=shape, blob_copy={caffe2_pb2.TensorProto.FLOAT: copy})


class ReversePseudoFP16Initializer(Initializer):
    """A float32 parameter, with a float16 copy named `<name>_fp16`."""

    def create_param(self, param_name: Any, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        param = self._fill(param_name, init_net, shape)
        copy = init_net.FloatToHalf(param, param_name + "_fp16")
        return ParameterInfo(None, param, shape=shape, blob_copy={caffe2_pb2.TensorProto.FLOAT16: copy})


def update_initializer(
    initializer_class: type[Initializer] | None,
    operator_name_and_kwargs: Fill | None,
    default_operator_name_and_kwargs: Fill,
) -> Initializer:
    """An initializer of this class, or a plain one, for the given fill or else the default."""
    name, arguments, *_ = operator_name_and_kwargs or default_operator_name_and_kwargs
    return (initializer_class or Initializer)(name, **arguments)
