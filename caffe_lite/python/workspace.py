"""The current workspace, and running things in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from caffe_lite.graph.inference import infer_specs
from caffe_lite.ops import Spec
from caffe_lite.ops.dtypes import BY_CODE, CODES
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.predictor import Predictor as Predictor
from caffe_lite.runtime.workspace import Workspace

_current = Workspace()


def ResetWorkspace() -> None:
    global _current
    _current = Workspace()


def FeedBlob(name: object, arr: object, device_option: caffe2_pb2.DeviceOption | None = None) -> None:
    _current.feed(str(name), arr, device_option)


def FetchBlob(name: object) -> Any:
    return _current.fetch(str(name))


def RunNetOnce(net: caffe2_pb2.NetDef) -> None:
    _current.make_net(net).run()


def InferShapesAndTypes(
    nets: Sequence[Any], blob_dimensions: Mapping[str, Sequence[int]], blob_types: Mapping[str, int]
) -> tuple[dict[str, list[int]], dict[str, int]]:
    given = {name: Spec(shape, BY_CODE[blob_types[name]], name) for name, shape in blob_dimensions.items()}
    specs = infer_specs([net.Proto() for net in nets], given)
    return {name: list(spec.shape) for name, spec in specs.items()}, {name: CODES[s.dtype] for name, s in specs.items()}
