"""The memory pool, on a driver that only hands out addresses."""

import random
from itertools import pairwise

import pytest

from caffe_lite.gpu.pool import ALIGNMENT, Pool

MIB = 1 << 20


class Addresses:
    """Its allocations touch, so that a block which spanned two would show."""

    capacity = 1 << 60

    def __init__(self):
        self.sizes, self.end, self.calls = {}, ALIGNMENT, 0

    def allocate(self, nbytes):
        if sum(self.sizes.values()) + nbytes > self.capacity:
            raise MemoryError
        address, self.end, self.calls = self.end, self.end + nbytes, self.calls + 1
        self.sizes[address] = nbytes
        return address

    def free(self, address):
        del self.sizes[address]

    def synchronize(self):
        pass


@pytest.fixture
def driver():
    return Addresses()


@pytest.fixture
def pool(driver, monkeypatch):
    monkeypatch.delenv("CAFFE_LITE_GPU_POOL", raising=False)
    return Pool("cuda:0", driver)


def call(pool, *sizes):
    for address, nbytes in [(pool.allocate(nbytes), nbytes) for nbytes in sizes]:
        pool.release(address, nbytes)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_lie_apart_and_all_come_back(pool, driver, seed):
    rng, live = random.Random(seed), {}
    for _ in range(600):
        if live and rng.random() < 0.47:
            address = rng.choice(list(live))
            pool.release(address, live.pop(address))
            continue
        nbytes = int(2 ** rng.uniform(0, 27))
        address = pool.allocate(nbytes)
        assert address % ALIGNMENT == 0 and address not in live
        live[address] = nbytes
        assert all(one + live[one] <= other for one, other in pairwise(sorted(live)))
    for address, nbytes in live.items():
        assert any(start <= address <= start + size - nbytes for start, size in driver.sizes.items())
        pool.release(address, nbytes)
    assert pool.cached_bytes == pool.held_bytes == sum(driver.sizes.values())
    pool.trim()
    assert (pool.held_bytes, driver.sizes) == (0, {})


@pytest.mark.parametrize("batches", [range(1, 257), range(256, 0, -1)], ids=["rising", "falling"])
def test_changing_batches_hold_little_more_than_the_largest(pool, batches):
    for batch in batches:
        call(pool, batch * 602_112, batch * 7 * MIB, batch * 4000)
    assert pool.peak_bytes < 1.3 * 256 * (602_112 + 7 * MIB)


def test_sizes_that_come_back_need_no_driver(pool, driver):
    def turn():
        call(pool, 10 * MIB, 300)
        call(pool, 1000 * MIB)
        call(pool, 40 * MIB, 90 * MIB, 5000)

    turn(), turn(), turn()
    before = driver.calls
    turn()
    assert driver.calls == before


def test_a_small_tensor_does_not_pin_a_huge_segment(pool):
    call(pool, 4096 * MIB)
    pool.allocate(3 * MIB)
    pool.trim()
    assert pool.held_bytes == 4 * MIB


def test_a_full_card_gives_its_last_bytes(pool, driver):
    driver.capacity = 1025 * MIB
    call(pool, 1024 * MIB)
    for nbytes in (1000 * MIB, 20 * MIB, 4 * MIB, MIB):
        pool.allocate(nbytes)
    assert (pool.held_bytes, pool.cached_bytes) == (driver.capacity, 0)
