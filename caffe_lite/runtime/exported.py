"""Reads a database from `predictor_exporter` as an init net and a predict net, without running anything in it."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.dtypes import BYTES, CODES, FLOAT32
from caffe_lite.ops.schema.int8_tensor import Int8TensorCPU
from caffe_lite.ops.stored.fills import add_fill, add_int8_fill
from caffe_lite.ops.stored.serialization import Restorer
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.db import DatabaseError, Mode, create_db
from caffe_lite.proto.files import check_names
from caffe_lite.proto.metanet_pb2 import MetaNetDef
from caffe_lite.proto.predictor_consts_pb2 import PredictorConsts
from caffe_lite.proto.wire import SplitNet
from caffe_lite.runtime.inputs import record_names

_NAMES = PredictorConsts()


def _contents(path: Path, db_type: str) -> dict[str, Any]:
    restorer = Restorer(readers=False)
    try:
        with closing(create_db(db_type, path, Mode.read)) as database:
            restorer.read([database], lambda name: name, whole=True)
        return restorer.contents()
    except DatabaseError as error:
        raise ValueError(str(error)) from None


def _description(path: Path, serialized: object) -> MetaNetDef:
    if not isinstance(serialized, bytes):
        raise ValueError(f"{path} holds blobs but no net: it is a checkpoint or truncated, not an exported predictor")
    try:
        described = MetaNetDef.FromString(serialized)
    except DecodeError:
        raise ValueError(f"{path} is corrupt: its nets cannot be decoded") from None
    for entry in described.nets:
        check_names(path, entry.value, [entry.key])
    for names in described.blobs:
        check_names(path, caffe2_pb2.NetDef(), [names.key, *names.value])
    return described


def _add_weight(init: SplitNet, name: str, tensor: Tensor) -> None:
    array = tensor.numpy(writable=False)
    if array.dtype != BYTES:
        init.weights[len(init.net.op)] = array
        dtype = None if array.dtype == FLOAT32 else CODES[array.dtype]
        init.net.op.append(make_operator("GivenTensorFill", [], [name], {"shape": array.shape, "dtype": dtype}))
    else:
        add_fill(init.net, name, array)


def read_exported(path: Path, db_type: str) -> tuple[SplitNet, SplitNet]:
    """Raises ValueError for a database that is damaged, or holds no model or several."""
    contents = _contents(path, db_type)
    described = _description(path, contents.get(_NAMES.META_NET_DEF))
    nets = {entry.key: entry.value for entry in described.nets}
    lists = {entry.key: entry.value for entry in described.blobs}
    endings = [key.removeprefix(_NAMES.PREDICT_NET_TYPE) for key in nets if key.startswith(_NAMES.PREDICT_NET_TYPE)]
    if "" not in endings and len(endings) != 1:
        raise ValueError(f"{path} holds {len(endings)} predict nets, not one")
    ending = min(endings, key=len)
    predict, loader, filler = (
        nets.get(kind + ending, caffe2_pb2.NetDef())
        for kind in (_NAMES.PREDICT_NET_TYPE, _NAMES.GLOBAL_INIT_NET_TYPE, _NAMES.PREDICT_INIT_NET_TYPE)
    )
    init = SplitNet(caffe2_pb2.NetDef(name=loader.name))
    for operator in loader.op:
        if operator.type != "Load" or operator.input != [_NAMES.PREDICTOR_DBREADER]:
            init.net.op.append(operator)
            continue
        for name in operator.output:
            if isinstance(content := contents.get(name), Int8TensorCPU):
                add_int8_fill(init.net, name, content.fetched())
            elif isinstance(content, Tensor):
                _add_weight(init, name, content)
            else:
                raise ValueError(f"{path} is truncated, or its parameter {name!r} is not a tensor")
    inputs, outputs = (lists.get(kind + ending, ()) for kind in (_NAMES.INPUTS_BLOB_TYPE, _NAMES.OUTPUTS_BLOB_TYPE))
    if inputs:
        record_names(predict, inputs)
    # A stand-in tells an input's shape, but is float32 whatever the input is. Only one that leads the net stays.
    lone = len(inputs) == 1 and any(operator.input[:1] == list(inputs) for operator in predict.op)
    stand_ins = set(outputs) - set(inputs) if lone else {*outputs, *inputs}
    for operator in filler.op:
        if operator.type == "ConstantFill" and len(operator.output) == 1 and operator.output[0] in stand_ins:
            stand_ins.remove(operator.output[0])
        else:
            init.net.op.append(operator)
    return init, SplitNet(predict)
