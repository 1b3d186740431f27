"""Reading long runs of integers that protobuf has packed."""

import numpy as np
import pytest
from identical import assert_identical

from caffe_lite._ext.messages import field_head
from caffe_lite.proto import tensors
from caffe_lite.proto.caffe2_pb2 import TensorProto

CODES = {"int64": "INT64", "int32": "INT32", "int16": "INT16", "int8": "INT8", "uint8": "UINT8", "bool": "BOOL"}


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("bits", [7, 8, 21, 28, 29, 57, 64])
def test_numbers_of_mixed_lengths_are_read_wherever_they_lie(dtype, bits):
    rng = np.random.default_rng(bits)
    numbers = rng.integers(0, 2**64, 3000, np.uint64) >> rng.integers(64 - bits, 64, 3000, np.uint64)
    numbers[rng.integers(0, 3000, 40)] = 1 << bits - 1
    numbers[1000:1200] &= 0x7F
    field, wide = ("int64_data", np.int64) if dtype == "int64" else ("int32_data", np.int32)
    stored = numbers.astype(wide)
    message = TensorProto(dims=[3000], data_type=CODES[dtype], **{field: stored.tolist()})
    assert_identical(tensors.decode(message.SerializeToString()), stored.astype(dtype))


@pytest.mark.parametrize(
    "packed",
    [
        b"\x01" * 399,
        b"\x01" * 401,
        b"\x01" * 399 + b"\x81",
        b"\x01" * 400 + b"\x81",
        *(b"\x01" * at + b"\x81" * count + b"\x01" * (400 - at) for at in (0, 5, 60, 399) for count in (10, 70)),
    ],
    ids=len,
)
def test_missing_extra_unfinished_and_overlong_numbers_are_refused(packed):
    header = TensorProto(dims=[400], data_type=TensorProto.INT64).SerializeToString()
    with pytest.raises(ValueError, match="does not hold the 400 items"):
        tensors.decode(header + field_head(TensorProto.INT64_DATA_FIELD_NUMBER, len(packed)) + packed)
