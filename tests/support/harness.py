"""One harness for every operator.

A module under tests/ops lists `CASES`, and ends with `test_case = run_all(CASES)`. The lists also feed the test that
no operator is without a case, and the generator of bad input in mutations.py. If a case's operator has a gradient
rule, that is checked by finite differences, and each gradient operator that it runs becomes a case too.
"""

import contextlib
import importlib.util
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import pytest
from differences import check_gradient
from resizing import Resizing
from scales import scales_of, usual_size

from caffe_lite import Tensor
from caffe_lite.graph.autodiff import backward_pass
from caffe_lite.ops import BlobOperator, Spec
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import find_rule
from caffe_lite.ops.schema.spec import ValueNotKnownError
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.python.gradient_checker import fetch_dense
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


def assert_same(got, want, tolerance=1e-5, scale=0.0):
    """Each float may differ by `tolerance` of its own value plus its `scale`; a float64 `want` fits any float.

    An item in which terms cancel needs their size as its scale: see `scales_of`. No scale counts for more
    than the largest item, since that of an item at a jump would excuse any error.
    """
    want = np.asarray(want)
    assert got.shape == want.shape
    assert got.dtype == want.dtype or (got.dtype.kind == "f" and want.dtype == np.float64)
    if want.dtype.kind == "f":
        limits = np.finfo(got.dtype)  # a factor may underflow where the product would not
        underflow = float(limits.smallest_subnormal if got.dtype == np.float16 else limits.tiny / limits.eps)
        got, want = got.astype(float), want.astype(float)
        with np.errstate(invalid="ignore"):
            scale = np.minimum(scale, np.abs(want[np.isfinite(want)]).max(initial=0))
            bound = tolerance * np.abs(want) + tolerance * scale + (underflow if tolerance else 0)
            close = np.isfinite(want) & (np.abs(got - want) <= bound)
        np.testing.assert_array_equal(np.where(close, want, got), want, f"beyond a tolerance of {tolerance}")
    else:
        np.testing.assert_array_equal(got, want)


def assert_alike(got, want, tolerance=1e-5):
    """For a whole net or another library's result, whose terms are unknown: every item's scale is the usual size."""
    assert_same(got, want, tolerance, usual_size(want))


def assert_computes(got, reference, *inputs, tolerance=1e-5):
    """`got` is `reference(*inputs)`, which sees float32 inputs as float64, within each item's own bound."""
    inputs = [array.astype(float) if array.dtype == np.float32 else array for array in inputs]
    (scale,) = scales_of(lambda arrays: [np.asarray(reference(*arrays))], inputs)
    with np.errstate(all="ignore"):
        assert_same(got, reference(*inputs), tolerance, scale)


def needs(kind):
    """Marks a test that uses an operator of another family, which a small build may omit."""
    return pytest.mark.skipif(bool(registry.omissions()) and not registry.find(kind), reason=f"{kind} is omitted")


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
    The function sees float32 inputs as float64. Each item has a bound of its own, by `scales_of`; `terms` is the size
    of terms that cancel where that cannot see them, as in a quantized table.

    `unchecked` is the reason why finite differences cannot confirm the gradient, or maps inputs' places to reasons.
    Unless it `grows`, it is not run on larger inputs, which would take too long.
    """

    def __init__(
        self, kind, inputs, expected, /, *, tolerance=1e-5, terms=0.0, unchecked=None, grows=True, **arguments
    ):
        self.kind, self.inputs, self.arguments = kind, [np.asarray(array) for array in inputs], arguments
        self._expected, self.tolerance, self.unchecked = expected, tolerance, unchecked or {}
        self.terms, self.grows = terms, grows

    def expected(self, inputs=None):
        found = self._expected
        if callable(found):
            with np.errstate(all="ignore"):
                inputs = inputs or self.inputs
                found = found(*(a.astype(np.float64) if a.dtype == np.float32 else a.copy() for a in inputs))
        return [np.asarray(array) for array in (found if isinstance(found, tuple) else [found])]

    def definition(self, outputs):
        return make_operator(self.kind, names("in", len(self.inputs)), outputs, self.arguments)

    def setting(self):
        """What mutations.py starts from: the arrays to feed, the operators to run first, and the case's operator."""
        definition = self.definition(names("out", len(self.expected())))
        return dict(zip(definition.input, self.inputs)), [], definition

    def check(self):
        definition = self.check_forward()
        self._check_gradients(definition)

    def check_forward(self):
        expected = self.expected()
        definition = self.definition(names("out", len(expected)))
        results = self._check_runs(definition, expected)
        self._check_schema(definition, results)
        self._check_in_place(definition, expected)
        self._check_predictor(definition, expected)
        self._check_empty(definition)
        self._check_resized(definition)
        return definition

    def backward(self, definition=None):
        """The backward pass, after one run; None if the case has none."""
        kinds = {array.dtype for array in self.inputs if array.dtype.kind == "f"}
        if isinstance(self.unchecked, str) or not kinds or np.dtype(np.float16) in kinds or not find_rule(self.kind):
            return None
        try:
            return BackwardRun(definition or self.definition(names("out", len(self.expected()))), self.inputs)
        except RuntimeError as error:
            if np.dtype(np.float64) in kinds and "must be float" in str(error):
                return None
            raise

    def _check_gradients(self, definition):
        if (backward := self.backward(definition)) is None:
            return
        reference = self.expected if callable(self._expected) else None
        for at, gradient in backward.input_gradients.items():
            if at not in self.unchecked:
                check_gradient(
                    gradient, at, self.inputs, backward.seeds, partial(run_definition, definition), reference
                )
        for case in backward.cases:
            case.check()

    def compare(self, results, expected):
        """The scales take several runs to find, and most cases pass without them."""
        for at, (got, want) in enumerate(zip(results, expected, strict=True)):
            try:
                assert_same(got, want, self.tolerance, self.terms)
            except AssertionError:
                assert_same(got, want, self.tolerance, self.terms + self.scales[at])

    @cached_property
    def scales(self):
        """By the reference, or by the operator itself where the expected values are given."""
        definition = self.definition(names("out", len(self.expected())))
        function = self.expected if callable(self._expected) else partial(run_definition, definition)
        return scales_of(function, self.inputs)

    def _check_runs(self, definition, expected):
        """The second run, over spoilt outputs, shows any item that the kernel leaves unwritten."""
        workspace, net = prepared(definition, self.inputs)
        for _ in range(2):
            net.run()
            results = [workspace.fetch(name) for name in definition.output]
            self.compare(results, expected)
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
                self.compare(run_definition(self.definition(outputs), self.inputs), expected)

    def _check_predictor(self, definition, expected):
        net = caffe2_pb2.NetDef(op=[definition], external_input=definition.input, external_output=definition.output)
        self.compare(Predictor(b"", net).run(self.inputs), expected)

    def _check_resized(self, definition):
        if self.is_resizable:
            Resizing(definition, self.inputs).check()

    @property
    def is_resizable(self):
        """Strings and other things than tensors always need Python."""
        numeric = not any(array.dtype == object for array in self.inputs)
        return self.grows and numeric and not issubclass(registry.find(self.kind), BlobOperator)

    def _check_empty(self, definition):
        """With no rows in the inputs that have as many as the first, it gives a result or its own error."""
        rows = self.inputs[0].shape[:1] if self.inputs else ()
        try:
            run_definition(definition, [a[:0] if rows and a.shape[:1] == rows else a for a in self.inputs])
        except RuntimeError as error:
            assert_own_words(error, self.kind)


def is_gradient(schema):
    return ".backward." in schema.__module__


class GradientCase(Case):
    """An operator of another case's backward pass, with the inputs that it had and the outputs that it gave."""

    def __init__(self, definition, inputs, outputs):
        super().__init__(definition.type, inputs, tuple(outputs))
        for argument in definition.arg:
            value = next((value for field, value in argument.ListFields() if field.name != "name"), [])
            plain = isinstance(value, int | float | bytes | caffe2_pb2.NetDef)
            self.arguments[argument.name] = value if plain else list(value)

    def check(self):
        self.check_forward()


class BackwardRun:
    """Runs an operator, and then its gradient operators on random gradients of the outputs that its rule uses."""

    def __init__(self, definition, inputs):
        self.workspace, net = prepared(definition, inputs)
        net.run()
        seeds = {}
        for at, name in enumerate(definition.output):
            if self._holds_tensors([name]) and (output := self.workspace.fetch(name)).dtype.kind == "f":
                drawn = floats(*output.shape, dtype=output.dtype, seed=at + 100)
                seeds[at] = np.where(np.isfinite(output), drawn, np.zeros_like(output))
                self.workspace.feed(f"d{at}", seeds[at])
        found = backward_pass([definition], {definition.output[at]: f"d{at}" for at in seeds})
        self.operators, self.cases = found.operators, []
        for operator in self.operators:
            self._run(operator)
        gradients = {at: found.gradients.get(name) for at, name in enumerate(definition.input)}
        gradients = {at: names for at, names in gradients.items() if names and inputs[at].dtype.kind == "f"}
        self.input_gradients = {at: fetch_dense(self.workspace, names, inputs[at]) for at, names in gradients.items()}
        used = {name for operator in self.operators for name in operator.input}
        used.update(*([names] if isinstance(names, str) else names for names in gradients.values()))
        self.seeds = {at: seed for at, seed in seeds.items() if f"d{at}" in used}

    def _holds_tensors(self, blobs):
        return all(self.workspace.get_blob(name).is_tensor() for name in blobs)

    def _run(self, operator):
        before = [self.workspace.fetch(name) for name in operator.input if self._holds_tensors([name])]
        self.workspace.make_net(caffe2_pb2.NetDef(name="backward", op=[operator])).run()
        schema = registry.create(operator)
        if is_gradient(type(schema)) and schema.is_pure and self._holds_tensors([*operator.input, *operator.output]):
            self.cases.append(GradientCase(operator, before, [self.workspace.fetch(name) for name in operator.output]))


class Scenario(Case):
    """A Case for an operator whose outputs are random, or not tensors: `test(workspace)` checks them after one run."""

    def __init__(self, kind, inputs, test, /, *, outputs=("out0",), **arguments):
        super().__init__(kind, inputs, tuple(np.empty(0) for _ in outputs), **arguments)
        self.test, self.outputs = test, outputs

    def setting(self):
        return *super().setting()[:2], self.definition(self.outputs)

    def check(self):
        assert registry.find(self.kind).__doc__
        definition = self.definition(self.outputs)
        definition.device_option.random_seed = 1
        workspace, net = prepared(definition, self.inputs)
        net.run()
        self.test(workspace)
        self._check_resized(definition)
        self._check_gradients(definition)

    def backward(self, definition=None):
        """Operators on other things than tensors have tests of their own."""
        return None if issubclass(registry.find(self.kind), BlobOperator) else super().backward(definition)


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


def all_cases():
    return written_cases() + gradient_cases()


@cache
def gradient_cases():
    """The gradient operators that the written cases run. A pass that fails is left to its own case to report."""
    found = []
    for case in written_cases():
        with contextlib.suppress(RuntimeError):
            backward = case.backward()
            found += backward.cases if backward else []
    return found


def written_cases():
    return [entry for entry in written_entries() if isinstance(entry, Case)]


@cache
def written_entries():
    """Every Case and Refusal under tests/ops."""
    found = []
    for path in sorted(Path(__file__).parent.with_name("ops").glob("*/test_*.py")):
        spec = importlib.util.spec_from_file_location(f"cases_{path.parent.name}_{path.stem}", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        found += getattr(module, "CASES", [])
    return found
