"""A net and its weights as an init net and a predict net."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.int8_tensor import Int8Tensor
from caffe_lite.ops.stored.fills import add_fill, add_int8_fill
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python.nets.dataflow import free_ends
from caffe_lite.python.predictor.predictor_py_utils import with_statistics
from caffe_lite.python.references import BlobName, text_of
from caffe_lite.python.workspaces.handles import NetSource, as_proto
from caffe_lite.runtime.inputs import record_names


def add_tensor(net: caffe2_pb2.NetDef, name: BlobName, blob: Array | Int8Tensor) -> None:
    """Appends what makes a blob of this array."""
    if isinstance(blob, Int8Tensor):
        add_int8_fill(net, text_of(name), blob)
    elif isinstance(blob, np.ndarray):
        add_fill(net, text_of(name), blob)
    else:
        raise ValueError(f"blob {text_of(name)!r} holds no tensor")


def Export(workspace: Any, net: NetSource, params: Iterable[BlobName]) -> tuple[caffe2_pb2.NetDef, caffe2_pb2.NetDef]:
    """The init net holds the parameters, the batch-norm statistics, and a stand-in for each input.

    The predict net's external inputs start with those inputs, which an argument of it lists too. Its external outputs
    are the results that it doesn't read itself, then any others that the net declares.
    """
    init_net, predict_net = caffe2_pb2.NetDef(), caffe2_pb2.NetDef()
    predict_net.CopyFrom(as_proto(net, caffe2_pb2.NetDef))
    weights = dict.fromkeys(with_statistics(predict_net, params))
    for name in weights:
        add_tensor(init_net, name, workspace.FetchBlob(name))
    read, unread = free_ends(predict_net)
    inputs = [name for name in dict.fromkeys([*predict_net.external_input, *read]) if name not in weights]
    for name in inputs:
        add_tensor(init_net, name, np.zeros((1, 1), np.float32))
    outputs = [name for name in unread if name not in weights]
    predict_net.external_input[:] = list(dict.fromkeys([*inputs, *predict_net.external_input, *read]))
    predict_net.external_output[:] = list(dict.fromkeys([*outputs, *predict_net.external_output]))
    used = {*predict_net.external_output, *(name for op in nested_operators(predict_net.op) for name in op.input)}
    if fed := [name for name in inputs if name in used]:  # programs also pass the inputs among `params`
        record_names(predict_net, fed)
    return init_net, predict_net
