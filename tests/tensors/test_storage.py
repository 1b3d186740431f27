import itertools
import weakref

import numpy as np
import pytest

from caffe_lite import Storage, Tensor


def on(storage, count):
    tensor = Tensor(count)
    tensor.share_storage(storage, np.uint8)
    return tensor


@pytest.mark.parametrize("nbytes", [0, 1, 100, 3 << 20])
def test_a_storage_is_aligned(nbytes):
    storage = Storage(nbytes)
    assert (storage.nbytes, storage.device, storage.data_ptr % 64) == (nbytes, "cpu", 0)


def test_impossible_sizes_are_refused():
    with pytest.raises(ValueError, match="-1 bytes"):
        Storage(-1)
    with pytest.raises(MemoryError, match="cannot allocate"):
        Storage(2**62)


def test_a_storage_cannot_be_initialised_again_under_its_tensors():
    with pytest.raises(TypeError, match="once"):
        Storage(8).__init__(16)


def test_a_window_is_part_of_the_memory_and_keeps_it_alive():
    whole = Storage(8)
    on(whole, 8).numpy()[:] = range(8)
    part = on(whole.window(2, 3), 3)
    del whole
    assert part.numpy().tolist() == [2, 3, 4]


@pytest.mark.parametrize(("offset", "nbytes"), [(-1, 1), (0, 9), (8, 1), (4, -1), (-(2**63), 1)])
def test_a_window_stays_inside(offset, nbytes):
    with pytest.raises(ValueError, match="no window"):
        Storage(8).window(offset, nbytes)


def test_a_derived_value_is_kept_until_the_memory_is_written():
    storage, make = Storage(4), itertools.count().__next__
    assert [storage.derive(key, make) for key in "aba"] == [0, 1, 0]
    on(storage, 4).mutable_data()
    assert [storage.derive(key, make) for key in "aa"] == [2, 2]


@pytest.mark.parametrize("writer", [lambda storage: on(storage, 4).numpy(), lambda storage: storage.window(0, 4)])
def test_nothing_is_kept_while_something_could_write_unseen(writer):
    storage, make = Storage(4), itertools.count().__next__
    storage.derive("a", make)
    alive = writer(storage)
    assert [storage.derive("a", make) for _ in range(2)] == [1, 2]
    del alive
    assert [storage.derive("a", make) for _ in range(2)] == [3, 3]


def test_a_derived_view_does_not_keep_its_storage_alive_for_ever():
    tensor = on(Storage(4), 4)
    alive = weakref.ref(tensor.storage.derive("view", lambda: tensor.numpy(writable=False)))
    assert alive() is None
