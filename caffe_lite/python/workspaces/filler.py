"""Made-up inputs, for timing a net without its data. `workspace` exports the function."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets.definitions import NetSource, as_proto
from caffe_lite.python.workspaces.handles import Workspace

Shape = Sequence[int]

_DTYPES = {  # by their names in C++
    "float": np.float32,
    "double": np.float64,
    "bool": np.bool_,
    **dict.fromkeys(["int", "int32_t"], np.int32),
    **dict.fromkeys(["long", "long long", "int64_t"], np.int64),
    **dict.fromkeys(["unsigned char", "uint8_t"], np.uint8),
}


def _values(role: str, shape: Shape, shapes: Mapping[str, Shape], first: Shape) -> Array:
    """For an input with this name in its operator's signature. `first` is the shape of the operator's data."""
    rng, rows = np.random.default_rng(), first[0] if first else 1
    if role == "indices":
        return rng.integers(0, max(rows, 1), shape)
    count: int = math.prod(shape)
    if role == "lengths" and count:
        total = math.prod(shapes["indices"]) if "indices" in shapes else rows
        return rng.multinomial(total, [1 / count] * count).reshape(shape)
    return rng.random(shape)


def FillRandomNetworkInputs(
    net: NetSource, input_dims: Sequence[Sequence[Shape]], input_types: Sequence[Sequence[str]]
) -> None:
    """Feeds the blobs that the net reads before writing, given the shapes and C++ types of each operator's inputs.

    Floats are from 0 to 1. Indices and lengths fit the data that they go with, and other integers are 0.
    """
    operators, known = as_proto(net, caffe2_pb2.NetDef).op, set[str]()
    counts = [len(op.input) for op in operators]
    if counts != list(map(len, input_dims)) or counts != list(map(len, input_types)):
        raise RuntimeError(f"the operators have {counts} inputs, each of which needs a shape and a type")
    if unknown := {name for names in input_types for name in names} - _DTYPES.keys():
        raise RuntimeError(f"the types can be {', '.join(_DTYPES)}, but not {', '.join(sorted(unknown))}")
    for op, shapes, types in zip(operators, input_dims, input_types):
        signature = getattr(registry.find(op.type), "inputs", "")
        roles = [word.rstrip("?+*").lower() for word in signature.split()] + [""] * len(op.input)
        for name, role, shape, kind in zip(op.input, roles, shapes, types):
            if name not in known:
                values = _values(role, shape, dict(zip(roles, shapes)), shapes[0])
                Workspace.current.feed_blob(name, np.asarray(values, _DTYPES[kind]))
                known.add(name)
        known.update(op.output)
