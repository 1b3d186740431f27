"""Random uses of a few tensors, against a model in which memory is a Python list with None for unwritten items."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import caffe_lite
from caffe_lite import Tensor

WHICH = st.integers(0, 2)
ROWS = st.integers(0, 9)
SHAPES = st.tuples(ROWS, st.integers(0, 3))
ITEMSIZE = 4
EXPORTS = {
    "numpy": lambda tensor: tensor.numpy(),
    "array": np.asarray,
    "buffer": lambda tensor: np.asarray(memoryview(tensor)),
    "dlpack": np.from_dlpack,
    "another tensor": lambda tensor: caffe_lite.from_dlpack(tensor).numpy(),
}


@dataclass
class Model:
    shape: tuple = (0, 1)
    memory: list | None = None
    reserved: bool = False

    @property
    def size(self):
        return math.prod(self.shape)

    def resize(self, shape):
        flags, count = caffe_lite.flags, math.prod(shape)
        if self.memory is not None and count != self.size:
            slack = (len(self.memory) - count) * ITEMSIZE
            wasteful = not flags.keep_on_shrink or slack > flags.max_keep_on_shrink_memory
            if slack < 0 or (wasteful and not self.reserved):
                self.memory = None
        self.shape = shape

    def make_room(self, count):
        if self.memory is None or len(self.memory) < count:
            kept = (self.memory or [])[: self.size]
            self.memory = kept + [None] * (max(count, self.size) - len(kept))


def assert_holds(array, memory):
    assert len(memory) >= array.size
    assert all(want in (None, got) for got, want in zip(array.ravel().tolist(), memory))


def allocating(**strategies):
    """A rule that may find no memory left. It calls the tensor first; if that fails, nothing may have changed."""

    def decorate(step):
        def attempt(self, starved, **drawn):
            limit = caffe_lite.flags.memory_limit
            caffe_lite.flags.memory_limit = 0 if starved else limit
            try:
                step(self, **drawn)
            except MemoryError:
                assert starved
                Tensors.failures += 1
            finally:
                caffe_lite.flags.memory_limit = limit

        attempt.__name__ = step.__name__
        return rule(starved=st.sampled_from([False, False, True]), **strategies)(attempt)

    return decorate


class Tensors(RuleBasedStateMachine):
    failures = 0

    def __init__(self):
        super().__init__()
        self.in_use = caffe_lite.flags.memory_in_use
        self.pairs = [(Tensor((0, 1), np.int32), Model()) for _ in range(3)]
        self.views = []
        self.numbers = itertools.count()
        self.set_flags(True, 1000)

    @rule(keep=st.booleans(), slack=st.sampled_from([0, 12, 1000]))
    def set_flags(self, keep, slack):
        caffe_lite.flags.keep_on_shrink, caffe_lite.flags.max_keep_on_shrink_memory = keep, slack

    @rule(which=WHICH, shape=SHAPES)
    def resize(self, which, shape):
        for each in self.pairs[which]:
            each.resize(shape)

    @allocating(which=WHICH)
    def write_through_a_view_and_keep_it(self, which):
        tensor, model = self.pairs[which]
        view = tensor.mutable_data()
        model.make_room(model.size)
        view.flat = model.memory[: model.size] = list(itertools.islice(self.numbers, model.size))
        self.views.append((view, model.memory))

    @rule(which=WHICH, way=st.sampled_from(sorted(EXPORTS)))
    def export(self, which, way):
        tensor, model = self.pairs[which]
        if model.memory is not None:
            self.views.append((view := EXPORTS[way](tensor), model.memory))
            assert view.shape == model.shape

    @rule(at=st.integers(0, 99), keep=st.booleans())
    def write_through_an_old_view(self, at, keep):
        if self.views:
            view, memory = self.views[at % len(self.views)] if keep else self.views.pop(at % len(self.views))
            if view.flags.writeable:  # NumPy 1 takes DLPack read-only
                view.flat = memory[: view.size] = list(itertools.islice(self.numbers, view.size))

    @allocating(which=WHICH, shape=SHAPES)
    def copy_from(self, which, shape):
        (tensor, model), numbers = self.pairs[which], list(itertools.islice(self.numbers, math.prod(shape)))
        tensor.copy_from(np.int32(numbers).reshape(shape))
        model.resize(shape)
        model.make_room(model.size)
        model.memory[: model.size] = numbers

    @allocating(which=WHICH, dtype=st.sampled_from([np.int64, object]))
    def take_a_wider_dtype_and_start_again(self, which, dtype):
        self.pairs[which][0].copy_from(np.full(200, b"1").astype(dtype))
        self.pairs[which] = Tensor((0, 1), np.int32), Model()

    @allocating(which=WHICH, other=WHICH)
    def clone(self, which, other):
        source, model = self.pairs[other]
        memory = None if model.memory is None else model.memory[: model.size]
        self.pairs[which] = source.clone(), Model(model.shape, memory)

    @allocating(which=WHICH, rows=ROWS, growth=st.sampled_from([0, 40, 100]))
    def extend(self, which, rows, growth):
        tensor, model = self.pairs[which]
        tensor.extend(rows, growth)
        old, width = model.shape
        if model.memory is not None and (old + rows) * width > len(model.memory):
            model.make_room(max(old + rows, old - (-old * growth // 100)) * width)
        model.shape, model.reserved = (old + rows, width), True

    @allocating(which=WHICH, rows=ROWS)
    def reserve_space(self, which, rows):
        tensor, model = self.pairs[which]
        tensor.reserve_space(rows)
        model.make_room(rows * model.shape[1])
        model.reserved = True

    @rule(which=WHICH, rows=ROWS)
    def shrink_to(self, which, rows):
        tensor, model = self.pairs[which]
        model.shape = (min(rows, model.shape[0]), model.shape[1])
        tensor.shrink_to(model.shape[0])

    @rule(which=WHICH)
    def reshape(self, which):
        tensor, model = self.pairs[which]
        model.shape = model.shape[::-1]
        tensor.reshape(model.shape)

    @rule(which=WHICH, other=WHICH)
    def share_data(self, which, other):
        (tensor, model), (source, source_model) = self.pairs[which], self.pairs[other]
        if source_model.memory is not None:
            tensor.resize_like(source)
            tensor.share_data(source)
            model.shape, model.memory = source_model.shape, source_model.memory

    @rule(which=WHICH)
    def free_memory(self, which):
        tensor, model = self.pairs[which]
        tensor.free_memory()
        model.memory = None

    def teardown(self):
        self.pairs = self.views = None
        assert caffe_lite.flags.memory_in_use <= self.in_use

    @invariant()
    def all_agree(self):
        for tensor, model in self.pairs:
            assert (tensor.shape, tensor.nbytes) == (model.shape, model.size * ITEMSIZE)
            assert (tensor.storage is None) == (model.memory is None)
            if model.memory is not None:
                assert (tensor.capacity_nbytes, tensor.data_ptr % 64) == (len(model.memory) * ITEMSIZE, 0)
                assert_holds(tensor.numpy(writable=False), model.memory)
        for (one, one_model), (other, other_model) in itertools.combinations(self.pairs, 2):
            assert (one.storage is other.storage) == (one_model.memory is other_model.memory)
        for view, memory in self.views:
            assert_holds(view, memory)


def test_tensors_behave_as_the_model(flags):
    run_state_machine_as_test(Tensors, settings=settings(derandomize=True, deadline=None, max_examples=100))
    assert Tensors.failures > 50
