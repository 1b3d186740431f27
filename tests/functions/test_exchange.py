import array
import gc
import weakref

import numpy as np
import pytest
from harness import f32, floats

import caffe_lite
from caffe_lite import Tensor, functional, gpu

DTYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "?"]


class Unversioned:
    """A producer from before DLPack 1."""

    def __init__(self, source):
        self.__dlpack__ = lambda stream=None: source.__dlpack__()
        self.__dlpack_device__ = source.__dlpack_device__


def tensor_of(values):
    return Tensor.from_numpy(values).clone()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_dlpack_goes_both_ways_on_the_same_memory(dtype, shape):
    if dtype == "?" and np.lib.NumpyVersion(np.__version__) < "1.25.0":
        pytest.skip("this NumPy has no bool in DLPack")
    source = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    for producer in (source, Unversioned(source)):
        tensor = caffe_lite.from_dlpack(producer)
        for back in (np.from_dlpack(tensor), np.from_dlpack(Unversioned(tensor)), np.asarray(memoryview(tensor))):
            assert (back.dtype, back.shape, back.tolist()) == (source.dtype, shape, source.tolist())
            assert not source.size or back.ctypes.data == tensor.data_ptr == source.ctypes.data


@pytest.mark.parametrize("export", [np.from_dlpack, memoryview, np.asarray])
def test_an_export_outlives_a_resize_and_the_tensor(export):
    tensor = tensor_of(np.arange(1000, dtype=np.float32))
    exported = export(tensor)
    tensor.resize([100000])
    tensor.mutable_data().fill(-1)
    del tensor
    gc.collect()
    litter = [np.full(1000, -2, np.float32) for _ in range(50)]
    assert exported.tolist() == list(range(1000))
    assert litter


def test_an_owner_lives_exactly_as_long_as_its_memory_is_used():
    source = floats(4)
    alive = weakref.ref(source)
    unused = caffe_lite.from_dlpack(source).__dlpack__(max_version=(1, 0))
    taken = np.from_dlpack(caffe_lite.from_dlpack(source))
    del source, taken
    assert alive() is not None
    del unused
    assert alive() is None


def test_a_write_through_an_export_reaches_packed_weights():
    x, w, b = floats(8, 4), tensor_of(floats(3, 4)), floats(3)
    functional.FC(x, w, b)
    shared = caffe_lite.from_dlpack(w).numpy()
    for scale in (0, 1):
        shared[...] = scale
        np.testing.assert_allclose(functional.FC(x, w, b), scale * x.sum(1, keepdims=True) + b, atol=1e-6)


def test_read_only_memory_stays_so():
    frozen = Tensor.from_numpy(np.frombuffer(b"abcd", np.uint8))
    assert memoryview(frozen).readonly
    assert not caffe_lite.from_dlpack(frozen).numpy().flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        frozen.__dlpack__()
    assert caffe_lite.from_dlpack(frozen.__dlpack__(copy=True)).data_ptr != frozen.data_ptr


def test_refusals():
    with pytest.raises(ValueError, match="not contiguous"):
        caffe_lite.from_dlpack(floats(4, 4).T)
    with pytest.raises(TypeError, match="type 5 of 64 bits"):
        caffe_lite.from_dlpack(np.ones(2, np.complex64))
    with pytest.raises(TypeError, match="uint32"):
        caffe_lite.from_dlpack(np.ones(2, np.uint32))
    caffe_lite.from_dlpack(capsule := floats(2).__dlpack__())
    with pytest.raises(TypeError, match="not an unused DLPack capsule"):
        caffe_lite.from_dlpack(capsule)
    for tensor in (Tensor([2], np.float32), Tensor.from_numpy(np.array([b"a"], object))):
        for export in (Tensor.__dlpack__, memoryview):
            with pytest.raises(BufferError):
                export(tensor)
    assert not hasattr(tensor_of(floats(2)), "__cuda_array_interface__")


def test_a_buffer_is_an_input_and_an_output():
    values = array.array("f", [1, -2])
    assert functional.Relu(values, out=values).data_ptr == values.buffer_info()[0]
    assert values.tolist() == [1, 0]


def test_pytorch_tensors_go_in_and_out_without_a_copy():
    torch = pytest.importorskip("torch")
    x, out = torch.tensor([[1.0, -2.0], [3.0, 4.0]]), torch.empty(2, 2)
    assert functional.Alias(x).data_ptr == x.data_ptr()
    result = functional.Relu(x, out=out)
    assert result.data_ptr == out.data_ptr()
    assert out.tolist() == [[1, 0], [3, 4]]
    result = functional.Negative(x.T)
    back = torch.from_dlpack(result)
    assert back.data_ptr() == result.data_ptr
    del result
    assert back.tolist() == [[-1, -3], [2, -4]]


@pytest.mark.parametrize("kind", [kind for kind in gpu.KINDS if gpu.count(kind)])
def test_gpu_memory_is_shared(kind):
    tensor = tensor_of(f32([1, -2])).to(kind)
    foreign = [Unversioned(tensor), caffe_lite.from_dlpack(tensor)]
    if kind == "cuda":
        foreign.append(type("Foreign", (), {"__cuda_array_interface__": tensor.__cuda_array_interface__})())
    for each in foreign:
        result = functional.Negative(each, out=each)
        assert (result.device, result.data_ptr) == (tensor.device, tensor.data_ptr)
    assert tensor.to("cpu").numpy().tolist() == [(-1) ** len(foreign) * value for value in (1, -2)]
    on_cpu = tensor_of(f32([9, 9]))
    assert functional.Relu(tensor, out=on_cpu).device == tensor.device
    assert on_cpu.numpy().tolist() == [9, 9]
