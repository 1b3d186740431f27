"""One harness for every operator.

A module under tests/ops lists `CASES`, and ends with `test_case = run_all(CASES)`. The lists also feed the test that
no operator is without a case, and the generator of bad input in mutations.py.
"""

import importlib.util
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from caffe_lite import Tensor
from caffe_lite.ops import Spec, registry
from caffe_lite.ops.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace


def floats(*shape, low=-1.0, high=1.0, dtype=np.float32, seed=0):
    """The same array for the same arguments; change `seed` for another of one shape."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def integers(*shape, below, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, below, shape).astype(dtype)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def f32(values):
    return np.array(values, np.float32)


def strings(values):
    return np.array(values, object)


def assert_same(got, want, tolerance=1e-5):
    """Floats may differ by `tolerance` of each value plus as much of the largest; a float64 `want` fits any float."""
    want = np.asarray(want)
    assert got.shape == want.shape
    assert got.dtype == want.dtype or (got.dtype.kind == "f" and want.dtype == np.float64)
    if want.dtype.kind == "f":
        largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=tolerance, atol=tolerance * largest)
    else:
        np.testing.assert_array_equal(got, want)


def names(prefix, count):
    return [f"{prefix}{index}" for index in range(count)]


def prepared(definition, arrays):
    """A workspace that holds the inputs, and the operator as a net on it."""
    workspace = Workspace()
    for name, array in zip(definition.input, arrays):
        workspace.feed(name, array)
    return workspace, workspace.make_net(caffe2_pb2.NetDef(name="test", op=[definition]))


def run_definition(definition, arrays):
    workspace, net = prepared(definition, arrays)
    net.run()
    return [workspace.fetch(name) for name in definition.output]


def run(kind, arrays, outputs=1, /, **arguments):
    """The operator's outputs, as a list."""
    return run_definition(make_operator(kind, names("in", len(arrays)), names("out", outputs), arguments), arrays)


class Case:
    """An operator, its inputs and arguments, and what it must give.

    `expected` is an array, a tuple of arrays for several outputs, or a function of the inputs that returns either.
    The function sees float32 inputs as float64.
    """

    def __init__(self, kind, inputs, expected, /, *, tolerance=1e-5, **arguments):
        self.kind, self.inputs, self.arguments = kind, [np.asarray(array) for array in inputs], arguments
        self._expected, self.tolerance = expected, tolerance

    def expected(self):
        found = self._expected
        if callable(found):
            with np.errstate(all="ignore"):
                found = found(*(a.astype(np.float64) if a.dtype == np.float32 else a.copy() for a in self.inputs))
        return [np.asarray(array) for array in (found if isinstance(found, tuple) else [found])]

    def definition(self, outputs):
        return make_operator(self.kind, names("in", len(self.inputs)), outputs, self.arguments)

    def check(self):
        expected = self.expected()
        definition = self.definition(names("out", len(expected)))
        results = self._check_runs(definition, expected)
        self._check_schema(definition, results)
        self._check_in_place(definition, expected)
        self._check_predictor(definition, expected)
        self._check_empty(definition)

    def _compare(self, results, expected):
        for got, want in zip(results, expected, strict=True):
            assert_same(got, want, self.tolerance)

    def _check_runs(self, definition, expected):
        """The second run, over spoilt outputs, shows any item that the kernel leaves unwritten."""
        workspace, net = prepared(definition, self.inputs)
        for _ in range(2):
            net.run()
            results = [workspace.fetch(name) for name in definition.output]
            self._compare(results, expected)
            for name, array in zip(definition.input, self.inputs):
                assert_same(workspace.fetch(name), array, 0)
            if registry.create(definition).is_pure:
                for name, array in zip(definition.output, results):
                    workspace.feed(name, np.full_like(array, b"?" if array.dtype == object else 77))
        return results

    def _check_schema(self, definition, results):
        operator = registry.create(definition)
        assert type(operator).__doc__
        with_values = [Spec.of(Tensor.from_numpy(array.copy())) for array in self.inputs]
        assert min(operator.cost(with_values)) >= 0
        for inputs in (with_values, [Spec(array.shape, array.dtype) for array in self.inputs]):
            try:
                specs = operator.infer_all(inputs)
            except ValueNotKnownError:
                continue
            for spec, got in zip(specs, results):
                if spec.known or operator.is_pure:
                    assert (spec.dtype, spec.rank) == (got.dtype, got.ndim)
                    assert all(size in (None, actual) for size, actual in zip(spec.dims, got.shape))

    def _check_in_place(self, definition, expected):
        schema = registry.find(self.kind)
        for output, source in {(0, 0), *schema.in_place.items(), *schema.updates.items()}:
            if output < len(expected) and source < len(self.inputs):
                outputs = list(definition.output)
                outputs[output] = definition.input[source]
                self._compare(run_definition(self.definition(outputs), self.inputs), expected)

    def _check_predictor(self, definition, expected):
        net = caffe2_pb2.NetDef(op=[definition], external_input=definition.input, external_output=definition.output)
        self._compare(Predictor(b"", net).run(self.inputs), expected)

    def _check_empty(self, definition):
        """With no rows in the inputs that have as many as the first, it gives a result or its own error."""
        rows = self.inputs[0].shape[:1] if self.inputs else ()
        try:
            run_definition(definition, [a[:0] if rows and a.shape[:1] == rows else a for a in self.inputs])
        except RuntimeError as error:
            assert_own_words(error, self.kind)


class Scenario(Case):
    """A Case for an operator whose outputs are random, or not tensors: `test(workspace)` checks them after one run."""

    def __init__(self, kind, inputs, test, /, *, outputs=("out0",), **arguments):
        super().__init__(kind, inputs, tuple(np.empty(0) for _ in outputs), **arguments)
        self.test, self.outputs = test, outputs

    def check(self):
        assert registry.find(self.kind).__doc__
        definition = self.definition(self.outputs)
        definition.device_option.random_seed = 1
        workspace, net = prepared(definition, self.inputs)
        net.run()
        self.test(workspace)


def assert_own_words(error, kind):
    """The message names the operator, and is not a stray Python exception."""
    assert kind in str(error)
    assert "Error: " not in str(error)


class Refusal:
    """Input that the operator must refuse, with a message that names it and matches `pattern`."""

    def __init__(self, kind, inputs, pattern, /, *, outputs=1, **arguments):
        self.kind, self.inputs, self.pattern, self.outputs, self.arguments = kind, inputs, pattern, outputs, arguments

    def check(self):
        with pytest.raises((RuntimeError, MemoryError), match=self.pattern) as caught:
            run(self.kind, self.inputs, self.outputs, **self.arguments)
        assert_own_words(caught.value, self.kind)


def run_all(cases):
    @pytest.mark.parametrize("case", cases, ids=lambda case: case.kind)
    def test_case(case):
        case.check()

    return test_case


@cache
def all_cases():
    """Every Case under tests/ops."""
    found = []
    for path in sorted(Path(__file__).with_name("ops").glob("*/test_*.py")):
        spec = importlib.util.spec_from_file_location(f"cases_{path.parent.name}_{path.stem}", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        found += [case for case in getattr(module, "CASES", []) if isinstance(case, Case)]
    return found
