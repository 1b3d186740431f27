"""`Functional.Relu(x)`: `caffe_lite.functional`, with Caffe2's form of result."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.operator import count_range
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.runtime.functions.function import function_for


class Outputs(tuple[Any, ...]):
    """Arrays, which are also named `output_0`, `output_1` and so on, as keys and as attributes."""

    @property
    def _fields(self) -> tuple[str, ...]:
        return tuple(f"output_{index}" for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name not in self._fields:
            raise AttributeError(f"the outputs are {', '.join(self._fields)}, not {name}")
        return self[self._fields.index(name)]


class _Functional:
    def __getattr__(self, op_type: str) -> Callable[..., Outputs]:
        """The optional outputs are computed too, and unknown arguments are ignored, as in Caffe2."""
        function = function_for(op_type)
        known = {*function.__signature__.parameters, *(each.name for each in function.schema.arguments)}
        most = count_range(function.schema.operator.outputs)[1]

        def call(*inputs: object, device_option: caffe2_pb2.DeviceOption | None = None, **arguments: Any) -> Outputs:
            keywords = {name: value for name, value in arguments.items() if name in known}
            if most < math.inf:
                keywords.setdefault("num_output", int(most))
            if option := device_option or scope.CurrentDeviceScope():
                keywords["device_option"] = option
            results = function.call(inputs, keywords)
            return Outputs(each.to("cpu").numpy() if isinstance(each, Tensor) else each for each in results)

        return call


Functional = _Functional()
