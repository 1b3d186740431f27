"""A Caffe model's two files as an init net and a predict net."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from caffe_lite.ops.schema.dtypes import FLOAT32, INT64, Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.files import decode_text, path_of, read_source, refuse_other_formats
from caffe_lite.proto.wire import SplitNet
from caffe_lite.runtime.caffe.definition import Definition, read_definition
from caffe_lite.runtime.caffe.draft import Draft
from caffe_lite.runtime.caffe.translation import translate
from caffe_lite.runtime.caffe.weights import Weights, read_weights
from caffe_lite.runtime.inputs import record_names


@contextmanager
def _in_file(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _contents(source: Path | bytes, role: str) -> bytes:
    data = read_source(source)
    refuse_other_formats(path_of(source, role), data, role)
    return data


def read_files(prototxt: Path | bytes, caffemodel: Path | bytes) -> tuple[Definition, Weights]:
    text, data = decode_text(_contents(prototxt, "prototxt")), _contents(caffemodel, "caffemodel")
    with _in_file(path_of(prototxt, "prototxt")):
        definition = read_definition(text)
    with _in_file(path_of(caffemodel, "caffemodel")):
        return definition, read_weights(data)


def fill_of(name: str, like: Array) -> caffe2_pb2.OperatorDef:
    """Without its values."""
    kinds = {FLOAT32: "GivenTensorFill", INT64: "GivenTensorInt64Fill"}
    if like.dtype not in kinds:
        raise RuntimeError(f"parameter {name!r} is {like.dtype}, not float32 or int64")
    return make_operator(kinds[like.dtype], [], [name], {"shape": like.shape})


def nets_of(draft: Draft) -> tuple[SplitNet, caffe2_pb2.NetDef]:
    """As in Caffe2's own models, the init net has a stand-in for each input, which tells its usual shape."""
    read = {name for operator in draft.net.op for name in operator.input}
    inputs = {name: shape for name, shape in draft.inputs.items() if name in read}
    fills = [fill_of(name, weight) for name, weight in draft.weights.items()]
    for name, shape in inputs.items():
        one_image = [1, *shape[1:]] if shape and len(shape) > 1 and len(inputs) == 1 else shape
        fills.append(make_operator("ConstantFill", [], [name], {"shape": one_image or [1]}))
    draft.net.external_input[:], draft.net.external_output[:] = [*inputs, *draft.weights], draft.outputs
    record_names(draft.net, list(inputs))
    init = caffe2_pb2.NetDef(name=f"{draft.net.name}_init", op=fills)
    return SplitNet(init, dict(enumerate(draft.weights.values()))), draft.net


def read_caffe(prototxt: Path | bytes, caffemodel: Path | bytes) -> tuple[SplitNet, SplitNet]:
    definition, weights = read_files(prototxt, caffemodel)
    with _in_file(path_of(prototxt, "prototxt")):
        init, predict = nets_of(translate(definition, weights))
    return init, SplitNet(predict)
