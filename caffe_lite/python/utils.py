"""Small conversions between Python values and Caffe2's messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from caffe_lite.ops.dtypes import Array
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument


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
