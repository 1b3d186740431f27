"""Runs an operator whose sizes are symbols at changing sizes, beside one that is bound afresh each time."""

import itertools

import numpy as np
from identical import assert_identical

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Program, Step
from caffe_lite.ops import Kernel
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.execution.binding import OperatorBinder, OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.spec import tensor_of

MOST_ITEMS = 200_000  # in the grown inputs


class Runner(OperatorBinder):
    """An operator as a step on blobs of its own. The `free` axes are symbols, as if they had changed before."""

    def __init__(self, definition, free=(), changing=()):
        super().__init__(registry.create(definition), OperatorLocation(definition))
        self._free, self._changing = set(free), set(changing)
        self.inputs, self.outputs = [Blob() for _ in definition.input], [Blob() for _ in definition.output]
        self.program, self.fed = Program([Step(self, self.inputs, self.outputs)]), [None] * len(self.inputs)
        self.binds, self.watched, self.in_python = 0, (), False

    def bind(self, blobs):
        self.binds += 1
        binding = super().bind(blobs)
        self.watched, self.in_python = binding.watched, not isinstance(binding.action, Kernel)
        return binding

    def run(self, arrays):
        """The outputs, or None if the operator refuses the inputs."""
        for blob, array, before in zip(self.inputs, arrays, self.fed):
            if array is not before:
                blob.reset(tensor_of(array))
        self.fed = arrays
        if isinstance(self.operator, RandomOperator):
            self.operator.stream[:] = 1, 0
        try:
            self.program.run()
        except (RuntimeError, MemoryError):
            return None
        return [blob.get().numpy().copy() for blob in self.outputs]


def repeated(arrays, axes, times):
    """Repeating keeps lengths in step with the rows that they count, and indices in range."""
    counts = [[times if (at, axis) in axes else 1 for axis in range(array.ndim)] for at, array in enumerate(arrays)]
    return [np.tile(array, count) if times in count else array for array, count in zip(arrays, counts)]


class Resizing:
    """The ways in which a case's inputs may grow. The inputs whose values go into a binding stay as they are."""

    def __init__(self, definition, arrays):
        self.definition, self.arrays = definition, arrays
        first = Runner(definition)
        usable = (first.operator.is_pure or isinstance(first.operator, RandomOperator)) and first.run(arrays)
        self.watched, self.in_python = first.watched, first.in_python
        free = [at for at, array in enumerate(arrays) if usable and at not in self.watched and array.size]
        self.sizes = {(at, axis): size for at in free for axis, size in enumerate(arrays[at].shape)}

    def _by_size(self, axes):
        sizes = dict.fromkeys(self.sizes[axis] for axis in axes)
        return [frozenset(axis for axis in axes if self.sizes[axis] == size) for size in sizes]

    def _small(self, ways):
        """Each of those once that keep the inputs small."""

        def items(axes):
            return sum(array.size * 3 ** [at for at, _ in axes].count(at) for at, array in enumerate(self.arrays))

        return [axes for axes in dict.fromkeys(ways) if axes and items(axes) <= MOST_ITEMS]

    def leading(self):
        """Sets of first axes."""
        axes = [(at, axis) for at, axis in self.sizes if axis == 0]
        groups = self._by_size(axes)
        pairs = [a | b for a, b in itertools.combinations(groups[:4], 2)]
        return self._small([*groups, *pairs, frozenset(axes[:1]), frozenset(axes)])

    def every(self):
        """Also the axes that have one size, and those that have one place."""
        places = dict.fromkeys(axis for _, axis in self.sizes)
        by_place = [frozenset(key for key in self.sizes if key[1] == place) for place in places]
        return self._small([*self.leading(), *self._by_size(self.sizes), *by_place])

    def check(self):
        """A field that follows a size while something derived from it does not would give other bits."""
        if self.in_python or not self.sizes:
            return
        for changing in {(), tuple(self.watched)}:
            runner = Runner(self.definition, self.sizes, changing)
            runner.run(self.arrays)
            for axes in self.every():
                for times in (2, 3):
                    arrays, binds = repeated(self.arrays, axes, times), runner.binds
                    if (want := Runner(self.definition, changing=changing).run(arrays)) is None:
                        break
                    for got, wanted in zip(runner.run(arrays), want, strict=True):
                        assert_identical(got, wanted, f"with {sorted(axes)} grown")
                    if runner.binds == binds:
                        break

    def needs_python(self):
        """Whether it runs in Python, or goes back there for one new leading size after another."""
        return self.in_python or any(map(self._keeps_binding, self.leading()))

    def _keeps_binding(self, axes):
        runner = Runner(self.definition, axes)
        for count, times in enumerate((2, 3, 5, 7, 11), 1):
            if runner.run(repeated(self.arrays, axes, times)) is None or runner.binds < count:
                return False
        return True
