"""Small conversions between Python values and Caffe2's messages."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument
from caffe_lite.python import workspace
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names
from caffe_lite.python.workspaces.gpus import GetGPUMemoryUsageStats as GetGPUMemoryUsageStats
from caffe_lite.python.workspaces.tensor_protos import Caffe2TensorToNumpyArray as Caffe2TensorToNumpyArray
from caffe_lite.python.workspaces.tensor_protos import CaffeBlobToNumpyArray as CaffeBlobToNumpyArray
from caffe_lite.python.workspaces.tensor_protos import NumpyArrayToCaffe2Tensor as NumpyArrayToCaffe2Tensor

AnyMessage = TypeVar("AnyMessage", bound=Message)

OPTIMIZER_ITERATION_NAME = "optimizer_iteration"
ITERATION_MUTEX_NAME = "iteration_mutex"
ITERATION_DEVICE = caffe2_pb2.DeviceOption(
    device_type=caffe2_pb2.CPU, device_id=0, extra_info=["device_type_override:cpu"]
)


def MakeArgument(key: str, value: object) -> caffe2_pb2.Argument:
    """An Argument that holds a number, text or message, or a list or array of one kind of them."""
    return make_argument(key, value)


def ArgsToDict(args: Iterable[caffe2_pb2.Argument]) -> dict[str, Any]:
    """Each argument's value by its name; None for one that holds nothing, as an empty list does."""
    return {arg.name: next((value for field, value in arg.ListFields() if field.name != "name"), None) for arg in args}


def NHWC2NCHW(tensor: Array) -> Array:
    return np.moveaxis(tensor, -1, 1)


def NCHW2NHWC(tensor: Array) -> Array:
    return np.moveaxis(tensor, 1, -1)


def OpAlmostEqual(
    op_a: caffe2_pb2.OperatorDef, op_b: caffe2_pb2.OperatorDef, ignore_fields: str | Iterable[str] | None = None
) -> bool:
    """Whether they are equal but for these fields."""
    ignored = {ignore_fields} if isinstance(ignore_fields, str) else set(ignore_fields or ())
    first, second = ([item for item in op.ListFields() if item[0].name not in ignored] for op in (op_a, op_b))
    return first == second


def TryReadProtoWithClass(cls: type[AnyMessage], s: str | bytes) -> AnyMessage:
    """A message from its text or its bytes."""
    try:
        return text_format.Parse(s, cls())
    except (text_format.ParseError, UnicodeDecodeError):
        return cls.FromString(s.encode() if isinstance(s, str) else s)


def GetContentFromProto(obj: Message, function_map: Mapping[type, Callable[[Any], Any]]) -> Any:
    """The result of the function for this message's class, if there is one."""
    return function_map[type(obj)](obj) if type(obj) in function_map else None


def GetContentFromProtoString(s: str | bytes, function_map: Mapping[type[Message], Callable[[Any], Any]]) -> Any:
    """The result of the function for the first class that can read `s`."""
    for kind, function in function_map.items():
        try:
            message = TryReadProtoWithClass(kind, s)
        except DecodeError:
            continue
        return function(message)
    raise DecodeError(f"the data is none of {[kind.__name__ for kind in function_map]}")


def ConvertProtoToBinary(
    proto_class: type[Message], filename: str | os.PathLike[str], out_filename: str | os.PathLike[str]
) -> None:
    from pathlib import Path  # both are slow to import, and every program imports this module

    from caffe_lite.proto.atomic import atomic_write

    message = TryReadProtoWithClass(proto_class, Path(filename).read_bytes())
    with atomic_write(Path(out_filename)) as file:
        file.write(message.SerializeToString())


def EnumClassKeyVals(cls: type) -> dict[str, str]:
    """The class's upper-case attributes that hold strings."""
    return {name: getattr(cls, name) for name in dir(cls) if name.isupper() and isinstance(getattr(cls, name), str)}


def raiseIfNotEqual(a: object, b: object, msg: str) -> None:
    if a != b:
        raise AssertionError(f"{msg}. {a} != {b}")


class DebugMode:
    @staticmethod
    def run(func: Callable[[], Any]) -> Any:
        """Calls it. At a terminal, an exception opens the debugger before it goes on."""
        try:
            return func()
        except Exception:
            if sys.stdin and sys.stdin.isatty():
                import pdb
                import traceback

                traceback.print_exc()
                pdb.post_mortem()
            raise


def debug(f: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for `DebugMode.run`."""
    return functools.wraps(f)(lambda *args, **kwargs: DebugMode.run(lambda: f(*args, **kwargs)))


def ResetBlobs(blobs: Iterable[BlobName]) -> None:
    """Frees the memory of these blobs of the current workspace."""
    for blob in blobs:
        workspace.ResetBlob(blob)


def BuildUniqueMutexIter(
    init_net: Net, net: Net, iter: BlobName | None = None, iter_mutex: BlobName | None = None, iter_val: int = 0
) -> BlobReference:
    """The blob that counts the net's runs, on the CPU. It is made only if the init net has none of that name."""
    counter, mutex = scoped_names([iter or OPTIMIZER_ITERATION_NAME, iter_mutex or ITERATION_MUTEX_NAME], net)
    if not init_net.BlobIsDefined(counter):
        count_runs(init_net, net, counter, mutex, iter_val)
    return counter


def count_runs(init_net: Net, net: Net, counter: BlobReference, mutex: BlobReference, first: int) -> None:
    int64 = caffe2_pb2.TensorProto.INT64
    init_net.ConstantFill([], counter, shape=[1], value=first, dtype=int64, device_option=ITERATION_DEVICE)
    init_net.CreateMutex([], mutex, device_option=ITERATION_DEVICE)
    net.AtomicIter([mutex, counter], counter, device_option=ITERATION_DEVICE)
