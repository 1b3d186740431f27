import copy
import gc
import weakref

import numpy as np
import pytest

from caffe_lite import Storage, Tensor, TensorImpl

NUMBERS = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "bool"]


def counting(*shape, dtype=np.float32):
    tensor = Tensor(shape)
    tensor.mutable_data(dtype).flat = range(tensor.size)
    return tensor


def values(tensor):
    return tensor.numpy(writable=False).tolist()


class TestHandles:
    def test_a_new_tensor_has_a_device_but_no_dtype_or_memory(self):
        tensor = Tensor(device="cpu")
        assert (tensor.device, tensor.dtype, tensor.shape, tensor.storage) == ("cpu", None, (0,), None)
        assert (tensor.data_ptr, tensor.nbytes, tensor.capacity_nbytes, tensor.version) == (0, 0, 0, 0)

    @pytest.mark.parametrize("make", [Tensor, TensorImpl, lambda device: Storage(8, device)])
    def test_missing_and_unknown_devices_are_refused(self, make):
        with pytest.raises(RuntimeError, match="'cuda:0' is not available"):
            make(device="cuda:0")
        with pytest.raises(ValueError, match="unknown device"):
            make(device="abacus")

    def test_handles_share_one_impl(self):
        tensor = Tensor(TensorImpl())
        for other in (Tensor(tensor.impl), copy.copy(tensor)):
            other.copy_from(np.int8([1, 2]))
            assert other.impl is tensor.impl
            assert (tensor.impl.shape, tensor.impl.dtype, values(tensor)) == ((2,), np.int8, [1, 2])

    @pytest.mark.parametrize("duplicate", [Tensor.clone, copy.deepcopy])
    def test_a_clone_shares_nothing(self, duplicate):
        tensor = counting(2)
        clone = duplicate(tensor)
        tensor.numpy()[:] = 9
        assert values(clone) == [0, 1]
        lazy = duplicate(Tensor((2, 3), np.int8))
        assert (lazy.shape, lazy.dtype, lazy.storage) == ((2, 3), np.int8, None)

    def test_there_is_one_undefined_tensor(self):
        undefined = Tensor.undefined()
        assert undefined is Tensor.undefined() is copy.deepcopy(undefined)
        assert (bool(undefined), undefined.defined, undefined.device) == (False, False, "cpu")
        assert Tensor().defined
        assert undefined.debug_string() == "undefined tensor"

    @pytest.mark.parametrize(
        "use",
        [
            lambda t: t.resize(2),
            lambda t: t.reshape(0),
            lambda t: t.mutable_data("f4"),
            lambda t: t.extend(1),
            lambda t: t.copy_from([1]),
            lambda t: t.share_data(Tensor()),
            lambda t: Tensor().share_data(t),
            lambda t: Tensor(t.impl, "f4"),
            Tensor.free_memory,
            Tensor.numpy,
        ],
    )
    def test_the_undefined_tensor_cannot_be_used(self, use):
        with pytest.raises(RuntimeError, match="undefined"):
            use(Tensor.undefined())


class TestAllocation:
    @pytest.mark.parametrize("dtype", NUMBERS)
    def test_memory_comes_lazily_and_aligned(self, dtype):
        tensor = Tensor((3, 5))
        assert tensor.storage is None
        view = tensor.mutable_data(dtype)
        assert (view.shape, view.dtype, view.ctypes.data) == ((3, 5), dtype, tensor.data_ptr)
        assert tensor.data_ptr % 64 == 0
        assert (tensor.itemsize, tensor.nbytes, tensor.capacity_nbytes) == (view.itemsize, view.nbytes, view.nbytes)
        assert tensor.mutable_data().ctypes.data == view.ctypes.data

    def test_bytes_start_empty_and_survive_growth(self):
        tensor = Tensor(2)
        tensor.mutable_data(bytes)[0] = b"a\0"
        tensor.extend(1)
        assert (tensor.dtype, values(tensor)) == (object, [b"a\0", b"", b""])

    @pytest.mark.parametrize("dtype", ["uint32", "complex64", "U1", ">f4"])
    def test_other_dtypes_are_refused(self, dtype):
        with pytest.raises(TypeError, match="cannot hold"):
            Tensor(2).mutable_data(dtype)

    def test_data_needs_a_dtype_and_memory(self):
        with pytest.raises(TypeError, match="no dtype"):
            Tensor(2).mutable_data()
        with pytest.raises(RuntimeError, match="no data yet"):
            Tensor(2, "f4").numpy()

    @pytest.mark.parametrize(
        ("shape", "error"),
        [
            ((2, -1), ValueError),
            ((1,) * 17, ValueError),
            ((2.0,), TypeError),
            ((2**32, 2**32), MemoryError),
            ((0, 2**62, 4), MemoryError),
            ((2**70,), MemoryError),
        ],
    )
    def test_a_bad_shape_changes_nothing(self, shape, error):
        tensor = counting(2)
        with pytest.raises(error):
            tensor.resize(shape)
        assert values(tensor) == [0, 1]

    def test_a_failed_allocation_leaves_the_tensor_usable(self):
        tensor = Tensor(2**58)
        with pytest.raises(MemoryError, match="cannot allocate"):
            tensor.mutable_data("f8")
        tensor.copy_from([1.0])
        assert values(tensor) == [1]

    def test_free_memory_keeps_the_shape_and_dtype(self):
        tensor = counting(2, 3)
        tensor.free_memory()
        assert (tensor.shape, tensor.dtype, tensor.capacity_nbytes, tensor.data_ptr) == ((2, 3), np.float32, 0, 0)


class TestKeepOnShrink:
    def test_the_buffer_stays_until_it_is_too_small(self):
        tensor = counting(10)
        address = tensor.data_ptr
        for shape in [(2, 2), (0,), (), (5, 2)]:
            tensor.resize(shape)
            assert (tensor.data_ptr, tensor.capacity_nbytes) == (address, 40)
        assert values(tensor)[-1] == [8, 9]
        tensor.resize_like(Tensor(11))
        assert (tensor.shape, tensor.storage) == ((11,), None)

    def test_with_the_flag_off_only_the_same_count_keeps_it(self, flags):
        flags.keep_on_shrink = False
        tensor = counting(10)
        tensor.resize((2, 5))
        assert tensor.capacity_nbytes == 40
        tensor.resize(9)
        assert tensor.storage is None

    def test_slack_may_reach_the_limit_but_not_pass_it(self, flags):
        flags.max_keep_on_shrink_memory = 8
        tensor = counting(10)
        tensor.resize(8)
        assert tensor.capacity_nbytes == 40
        tensor.resize(7)
        assert tensor.storage is None

    @pytest.mark.parametrize("claim", [lambda t: t.reserve_space(10), lambda t: t.extend(0)])
    def test_reserved_and_extended_tensors_ignore_the_flags(self, flags, claim):
        flags.keep_on_shrink, flags.max_keep_on_shrink_memory = False, 0
        tensor = counting(10)
        claim(tensor)
        tensor.resize(1)
        assert tensor.capacity_nbytes == 40

    def test_the_limit_is_checked(self, flags):
        with pytest.raises(ValueError, match="cannot be -1"):
            flags.max_keep_on_shrink_memory = -1
        flags.max_keep_on_shrink_memory = 2**64
        assert flags.max_keep_on_shrink_memory == 2**63 - 1


class TestRows:
    def test_extend_keeps_the_data_and_grows_by_the_percentage(self):
        tensor = counting(10, 2)
        tensor.extend(1, 50)
        assert (tensor.shape, tensor.capacity_nbytes) == ((11, 2), 15 * 8)
        address = tensor.data_ptr
        tensor.extend_to(15, 50)
        assert tensor.data_ptr == address
        tensor.extend(100, 50)
        assert tensor.capacity_nbytes == 115 * 8
        assert values(tensor)[:10] == values(counting(10, 2))

    def test_many_extensions_allocate_few_times(self):
        tensor, capacities = counting(1), set()
        for _ in range(4095):
            tensor.extend(1, 100)
            capacities.add(tensor.capacity_nbytes)
        assert capacities == {4 << power for power in range(1, 13)}

    def test_reserve_space_keeps_the_shape_and_data(self):
        tensor = counting(2, 2)
        for rows in (50, 1):
            tensor.reserve_space(rows)
            assert (tensor.capacity_nbytes, values(tensor)) == (400, [[0, 1], [2, 3]])

    def test_shrink_to_keeps_the_memory_whatever_the_flags(self, flags):
        flags.keep_on_shrink = False
        tensor = counting(3, 2)
        tensor.shrink_to(1)
        assert (tensor.capacity_nbytes, values(tensor)) == (24, [[0, 1]])

    def test_narrow_numpy_integers_do_not_wrap(self):
        tensor = counting(200, 300)
        tensor.extend(np.uint8(100), np.uint8(200))
        assert (tensor.shape, tensor.capacity_nbytes) == ((300, 300), 600 * 1200)
        tensor.shrink_to(np.int16(250))
        assert tensor.size == 75_000
        with pytest.raises(ValueError, match="don't fit"):
            Tensor(1).share_storage(Storage(64), "f4", np.int32(2**30))

    @pytest.mark.parametrize(
        "use",
        [
            lambda t: t.extend(-1),
            lambda t: t.extend(1, -5),
            lambda t: t.extend(1, float("nan")),
            lambda t: t.extend_to(1),
            lambda t: t.shrink_to(3),
            lambda t: t.shrink_to(-1),
            lambda t: t.reserve_space(-1),
            lambda t: t.reshape(3),
            lambda t: Tensor(()).extend(1),
        ],
    )
    def test_impossible_changes_are_refused(self, use):
        tensor = counting(2)
        with pytest.raises(ValueError):
            use(tensor)
        assert values(tensor) == [0, 1]


class TestShapes:
    def test_reshape_keeps_the_data_and_sets_the_strides(self):
        tensor = counting(2, 3, 4)
        assert tensor.strides == (12, 4, 1)
        tensor.reshape((4, 6))
        assert (tensor.strides, values(tensor)[1][0]) == ((6, 1), 6)

    def test_products_of_dimensions(self):
        tensor = Tensor((2, 3, 5, 7))
        assert [tensor.size_from_dim(axis) for axis in range(5)] == [210, 105, 35, 7, 1]
        assert [tensor.size_to_dim(axis) for axis in range(5)] == [1, 2, 6, 30, 210]
        assert [tensor.size_between_dim(*axes) for axes in [(0, 3), (3, 0), (1, 2), (1, 1)]] == [15, 15, 1, 1]
        assert [tensor.canonical_axis_index(axis) for axis in (-4, -1, 0, 3)] == [0, 3, 0, 3]

    @pytest.mark.parametrize(
        ("method", "axes"),
        [
            ("size_from_dim", [3]),
            ("size_to_dim", [-1]),
            ("size_between_dim", [0, 2]),
            ("canonical_axis_index", [2]),
            ("canonical_axis_index", [-3]),
        ],
    )
    def test_axes_are_checked(self, method, axes):
        with pytest.raises(IndexError):
            getattr(Tensor((2, 3)), method)(*axes)

    def test_debug_string(self):
        assert counting(2, 3).debug_string() == "float32[2, 3] on cpu, capacity 24 bytes"
        assert Tensor(4).debug_string() == "untyped[4] on cpu, not allocated"


class TestCopies:
    def test_copy_from_takes_shape_dtype_and_values(self):
        tensor, source = counting(9), counting(2, 2, dtype=np.int16)
        tensor.copy_from(source)
        source.numpy()[:] = 0
        assert (tensor.dtype, values(tensor)) == (np.int16, [[0, 1], [2, 3]])

    def test_copy_from_its_own_memory(self):
        tensor = counting(6)
        tensor.copy_from(tensor.numpy()[::-2])
        tensor.copy_from(tensor)
        assert values(tensor) == [5, 3, 1]

    @pytest.mark.parametrize(
        "array", [np.array(["é", ""]), np.array(["é".encode(), b""]), np.array(["é", b""], object)]
    )
    def test_text_becomes_bytes(self, array):
        tensor = Tensor()
        tensor.copy_from(array)
        assert values(tensor) == ["é".encode(), b""]


class TestSharing:
    def test_share_data_shares_memory_and_version_but_not_shape(self):
        source, tensor = counting(2, 3), Tensor(6)
        tensor.share_data(source)
        before = source.version
        tensor.mutable_data()[0] = 7
        assert (tensor.shape, tensor.data_ptr, values(source)[0][0]) == ((6,), source.data_ptr, 7)
        assert source.version == tensor.version > before

    def test_a_sharer_outlives_its_source_s_memory(self):
        source, tensor = counting(3), Tensor(3)
        tensor.share_data(source)
        source.mutable_data(np.int32)[:] = -1
        source.free_memory()
        assert values(tensor) == [0, 1, 2]

    def test_share_data_needs_as_many_items_and_data(self):
        with pytest.raises(ValueError, match="cannot share"):
            Tensor(2).share_data(counting(3))
        with pytest.raises(RuntimeError, match="no data"):
            Tensor(2).share_data(Tensor(2, "f4"))

    def test_an_offset_into_a_storage(self):
        tensor, again = Tensor(2), Tensor(2)
        tensor.share_storage(counting(5).storage, "f4", 2)
        again.share_data(tensor)
        assert (again.storage_offset, again.capacity_nbytes, values(again)) == (2, 12, [2, 3])

    def test_an_external_pointer_s_owner_lives_as_long_as_any_view(self):
        owner, tensor = np.arange(4.0), Tensor(3)
        tensor.share_external_pointer(owner.ctypes.data, "f8", owner, owner.nbytes)
        assert tensor.capacity_nbytes == 32
        view, alive = tensor.numpy(), weakref.ref(owner)
        del owner, tensor
        assert (alive() is not None, view.tolist()) == (True, [0, 1, 2])
        del view
        assert alive() is None

    def test_an_owner_that_holds_its_tensor_is_collected(self):
        class Owner:
            pass

        owner = Owner()
        owner.memory, owner.tensor = np.zeros(2), Tensor(2)
        owner.tensor.share_external_pointer(owner.memory.ctypes.data, "f8", owner)
        alive = weakref.ref(owner)
        del owner
        gc.collect()
        assert alive() is None

    def test_bad_external_pointers_are_refused(self):
        owner = np.zeros(4)
        for address, nbytes, cause in [(0, 32, "null"), (owner.ctypes.data + 1, 31, "aligned"), (64, 8, "don't fit")]:
            with pytest.raises(ValueError, match=cause):
                Tensor(2).share_external_pointer(address, "f8", owner, nbytes)
        with pytest.raises(TypeError, match="holds numbers"):
            Tensor(2).share_external_pointer(owner.ctypes.data, bytes, owner)


class TestNumpy:
    @pytest.mark.parametrize("dtype", [*NUMBERS, np.longlong])
    def test_nothing_is_copied(self, dtype):
        array = np.zeros((2, 3), dtype)
        tensor = Tensor.from_numpy(array)
        assert tensor.data_ptr == tensor.numpy().ctypes.data == np.asarray(tensor).ctypes.data == array.ctypes.data
        assert not np.shares_memory(np.array(tensor), array)

    @pytest.mark.parametrize("array", [np.zeros(4)[::2], np.zeros(2, ">f4"), np.zeros(9, "u1")[1:].view("f4")])
    def test_from_numpy_refuses_what_it_would_have_to_copy(self, array):
        with pytest.raises(ValueError, match="copy_from"):
            Tensor.from_numpy(array)

    def test_a_read_only_array_is_never_written(self):
        array = np.frombuffer(bytes([1, 2]), np.uint8)
        tensor = Tensor.from_numpy(array)
        assert not tensor.numpy().flags.writeable
        tensor.mutable_data()[0] = 9
        assert (array.tolist(), values(tensor)) == ([1, 2], [9, 2])

    @pytest.mark.parametrize(
        "change",
        [
            lambda t: t.copy_from(np.ones(10**6, "f4")),
            lambda t: t.mutable_data("i1").fill(-1),
            lambda t: t.extend(10**6),
            lambda t: t.share_data(counting(10**5, dtype="i4")),
            Tensor.free_memory,
        ],
    )
    def test_a_view_stays_valid_whatever_happens_to_its_tensor(self, change):
        tensor = counting(10**5)
        view = tensor.numpy()
        change(tensor)
        del tensor
        Tensor(10**5).mutable_data("f4").fill(-1)
        np.testing.assert_array_equal(view, np.arange(10**5))

    def test_only_writable_views_change_the_version(self):
        tensor = counting(2)
        before = tensor.version
        assert not tensor.numpy(writable=False).flags.writeable
        assert tensor.version == before
        view = tensor.numpy()
        during = tensor.version
        del view
        assert before < during < tensor.version
