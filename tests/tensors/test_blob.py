import weakref

import numpy as np
import pytest

from caffe_lite import Blob, Tensor


def test_a_blob_holds_any_one_object():
    blob = Blob()
    assert (blob.empty, blob.type_name) == (True, "nothing")
    with pytest.raises(TypeError, match="is empty"):
        blob.get()
    blob.reset(content := {"a": 1})
    assert blob.get() is blob.get(dict) is blob.get_mutable(dict) is content
    assert (blob.empty, blob.is_type(dict), blob.is_type(list), blob.is_tensor()) == (False, True, False, False)
    with pytest.raises(TypeError, match="holds dict, not list"):
        blob.get(list)
    assert blob.get_mutable(list) == []


def test_reset_lets_go_of_the_content():
    blob = Blob(set())
    alive = weakref.ref(blob.get())
    blob.reset()
    assert (alive(), blob.empty) == (None, True)


def test_swap():
    one, other = Blob(Tensor()), Blob("text")
    one.swap(other)
    assert (one.get(), one.is_tensor(), other.is_tensor("cpu"), other.is_tensor("cuda")) == ("text", False, True, False)


@pytest.mark.parametrize("content", [None, "text", Tensor.undefined()])
def test_get_mutable_tensor_makes_a_tensor_only_where_there_is_none(content):
    blob = Blob(content)
    tensor = blob.get_mutable_tensor("cpu")
    assert (tensor.defined, tensor.storage) == (True, None)
    assert blob.get_mutable_tensor("cpu") is tensor is blob.get()


def test_a_missing_device_leaves_the_blob_as_it_was():
    blob = Blob(tensor := Tensor())
    with pytest.raises(RuntimeError, match="not available"):
        blob.get_mutable_tensor("cuda")
    assert blob.get() is tensor


@pytest.mark.parametrize(
    ("shape", "dtype", "reused"),
    [((5, 2), "f4", True), ((3,), "f4", True), ((39,), "u1", True), ((4,), "i8", True), ((11,), "f4", False),
     ((6,), "i8", False), ((2,), bytes, False)],
)  # fmt: skip
def test_get_mutable_tensor_reuses_the_buffer_where_it_can(shape, dtype, reused):
    blob = Blob()
    blob.get_mutable_tensor("cpu", (10,), "f4")
    tensor = blob.get_mutable_tensor("cpu", shape, dtype)
    assert tensor.numpy().shape == shape
    assert tensor.dtype == (object if dtype is bytes else dtype)
    assert (tensor.capacity_nbytes == 40) == reused


def test_memory_that_a_view_holds_is_not_reused_for_another_dtype():
    blob = Blob()
    view = blob.get_mutable_tensor("cpu", (4,), "f4").numpy()
    assert not np.shares_memory(blob.get_mutable_tensor("cpu", (4,), "i4").numpy(), view)
