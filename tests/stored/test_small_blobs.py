"""The short way for small tensors, against protobuf's own reading and writing."""

import numpy as np
import pytest
from identical import assert_identical

from caffe_lite._ext.messages import small_message, small_tensor, varints
from caffe_lite._ext.tensor import Tensor
from caffe_lite.proto.caffe2_pb2 import BlobProto, TensorProto

FIELDS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}
DTYPES = [*FIELDS, "float16", "int32", "int16", "uint16", "int8", "uint8", "bool"]


def sample(dtype):
    """Integers of every length."""
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal((3, 70)).astype(dtype)
    return (rng.integers(-(2**63), 2**63, (3, 70)) >> rng.integers(0, 64, (3, 70))).astype(dtype)


def stored_items(array):
    return (array.view(np.uint16) if array.dtype == np.float16 else array).ravel().tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_protobuf_reads_what_it_writes_and_the_reverse(dtype):
    array = sample(dtype)
    proto = BlobProto.FromString(small_message("é" * 100, Tensor.from_numpy(array)))
    assert (proto.name, proto.tensor.name, proto.type) == ("é" * 100, "é" * 100, "Tensor")
    assert (proto.tensor.dims, proto.tensor.segment.end) == ([3, 70], 210)
    assert getattr(proto.tensor, FIELDS.get(dtype, "int32_data")) == stored_items(array)
    assert_identical(small_tensor(proto.SerializeToString()).numpy(), array)


def test_numbers_at_the_ends_of_each_length_are_packed_as_protobuf_does():
    numbers = [sign * (1 << bits) + step for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    assert TensorProto(int64_data=numbers).SerializeToString().endswith(varints(np.array(numbers)))


@pytest.mark.parametrize(
    "changes",
    [
        {"dims": [3]},
        {"dims": [1]},
        {"dims": [-2]},
        {"dims": [1] * 20},
        {"data_type": TensorProto.STRING},
        {"data_format": TensorProto.FMT_BFLOAT16},
        {"device_detail": {"device_type": 1}},
        {"segment": {"begin": 1, "end": 2}},
        {"segment": {"begin": 0, "end": 1}},
    ],
    ids=str,
)
def test_anything_unusual_is_left_to_the_general_way(changes):
    usual = {"dims": [2], "float_data": [1, 2]}
    message = BlobProto(type="Tensor", tensor=usual).SerializeToString()
    assert small_tensor(message).numpy().tolist() == [1, 2]
    assert [small_tensor(message[:end]) for end in range(len(message))] == [None] * len(message)
    assert small_tensor(BlobProto(type="Tensor", tensor=usual | changes).SerializeToString()) is None
