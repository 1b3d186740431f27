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


class Tensors(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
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

    @rule(which=WHICH)
    def write_through_a_view_and_keep_it(self, which):
        tensor, model = self.pairs[which]
        model.make_room(model.size)
        view = tensor.mutable_data()
        view.flat = model.memory[: model.size] = list(itertools.islice(self.numbers, model.size))
        self.views.append((view, model.memory))

    @rule(which=WHICH, shape=SHAPES)
    def copy_from(self, which, shape):
        tensor, model = self.pairs[which]
        model.resize(shape)
        model.make_room(model.size)
        model.memory[: model.size] = numbers = list(itertools.islice(self.numbers, model.size))
        tensor.copy_from(np.int32(numbers).reshape(shape))

    @rule(which=WHICH, rows=ROWS, growth=st.sampled_from([0, 40, 100]))
    def extend(self, which, rows, growth):
        tensor, model = self.pairs[which]
        tensor.extend(rows, growth)
        old, width = model.shape
        if model.memory is not None and (old + rows) * width > len(model.memory):
            model.make_room(max(old + rows, old - (-old * growth // 100)) * width)
        model.shape, model.reserved = (old + rows, width), True

    @rule(which=WHICH, rows=ROWS)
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
    run_state_machine_as_test(Tensors, settings=settings(derandomize=True, deadline=None, max_examples=60))
