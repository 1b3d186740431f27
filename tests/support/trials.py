"""Runs a spoilt case in a workspace and by the other routes, and asserts what must hold for any input."""

import ctypes
import platform
import re
from contextlib import suppress
from copy import deepcopy
from functools import cache

import numpy as np
from spoiling import Spoilt, refed

from caffe_lite._ext import cpu
from caffe_lite.graph.autodiff.control import CONTROL_RULES
from caffe_lite.ops import BlobOperator
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import find_rule
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import core
from caffe_lite.python import workspace as api
from caffe_lite.runtime.predictor import Predictor

# As floats these are NaN and 1.3e36, and as integers negative and huge.
POISONS = 0xFF, 0x7B
M_PERTURB = -6
# The operators whose values come from the clock, or from whatever else the workspace holds.
UNREPEATABLE = {
    "EstimateAllBlobSizes",
    "GetAllBlobNames",
    "StatRegistryExport",
    "TimerGet",
    "TimerGetAndEnd",
    "WallClockTime",
}
SCRATCH_BYTES = 1 << 16
STRAY_EXCEPTION = re.compile(r"(Error|Exception|Iteration|Warning): ")
FILLS = {
    np.dtype(np.float32): "GivenTensorFill",
    np.dtype(np.int32): "GivenTensorIntFill",
    np.dtype(np.int64): "GivenTensorInt64Fill",
}


def _scratch_function():
    capsule, python = ctypes.py_object(cpu.__pyx_capi__["scratch"]), ctypes.pythonapi
    python.PyCapsule_GetName.restype, python.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
    address = python.PyCapsule_GetPointer(capsule, python.PyCapsule_GetName(capsule))
    return ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(address)


_scratch = _scratch_function()
_mallopt = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else None


def poison_memory(byte):
    """Fills this thread's scratch memory and, under glibc's allocator, all that is allocated from now on."""
    if _mallopt:
        _mallopt(M_PERTURB, 0x100 | byte ^ 0xFF)
    if memory := _scratch(SCRATCH_BYTES):
        ctypes.memset(memory, byte, SCRATCH_BYTES)


def outcome(action, *kinds):
    """What the action returns, or its error, which must name one of the operators and be no stray exception."""
    try:
        return action()
    except (RuntimeError, MemoryError) as error:
        assert any(kind in str(error) for kind in kinds), f"the error names no operator: {error!r}"
        assert not STRAY_EXCEPTION.search(str(error)), f"a stray exception: {error}"
        return error.with_traceback(None)


def refused(found):
    return isinstance(found, Exception)


def identical(a, b):
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return not a.size or (a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes())


def close(a, b):
    """For floats that another kernel may have summed in another order."""
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind != "f":
        return False
    a, b = a.astype(float), b.astype(float)
    return np.allclose(a, b, 2e-3, 1e-4 * np.abs(b[np.isfinite(b)]).max(initial=1), equal_nan=True)


def assert_alike(found, wanted, what, values=True):
    """Both are errors, or both are the same tensors. Memory may run out for one alone."""
    if isinstance(found, MemoryError) or isinstance(wanted, MemoryError):
        return
    assert refused(found) == refused(wanted), f"{what} gave {found!r:.300} instead of {wanted!r:.300}"
    for name, want in () if refused(wanted) else wanted.items():
        assert name in found, f"{what} gave no {name!r}"
        got = found[name]
        assert got.dtype == want.dtype, f"{what} gave {name!r} as {got.dtype} instead of {want.dtype}"
        assert not values or identical(got, want) or close(got, want), f"{what} gave {got!r:.300}, not {want!r:.300}"


def is_tame(value):
    """Whether the order of a sum changes no more than its rounding."""
    if isinstance(value, caffe2_pb2.Argument):
        return is_tame(np.array([value.f, *value.floats]))
    return value.dtype.kind != "f" or not value.size or bool(((abs(value) < 2e3) & (abs(value) > 1e-30)).all())


class Subject:
    """One of an operator's cases, with its right result."""

    def __init__(self, case):
        fed, self.before, definition = deepcopy(case.setting())
        definition.device_option.random_seed = 1
        self.kind, self.good = case.kind, Spoilt(definition, fed)
        self.on_blobs = issubclass(registry.find(self.kind), BlobOperator)
        self.repeats = self.kind not in UNREPEATABLE
        self.is_pure = registry.create(definition).is_pure
        self.has_rule = bool(find_rule(self.kind) or self.kind in CONTROL_RULES)
        self.right = self.run(self.new_workspace(), self.good)

    def new_workspace(self):
        api.ResetWorkspace()
        workspace = api.Workspace.current.runtime
        self.restore(workspace)
        return workspace

    def workspace_for(self, spoilt):
        """The spoilt inputs get new memory, since the good ones' spare room would hide a read past their ends."""
        workspace, changed = self.new_workspace(), refed(spoilt, self.good)
        feed(workspace, dict.fromkeys(changed))
        feed(workspace, changed)
        return workspace

    def restore(self, workspace):
        if not self.is_pure:  # it may read its outputs, leave them alone, or make blobs share memory
            feed(workspace, dict.fromkeys([*self.good.definition.output, *self.good.fed]))
        feed(workspace, self.good.fed)
        if self.before:
            workspace.run_net_once(caffe2_pb2.NetDef(op=self.before))

    def run(self, workspace, spoilt, nets=None):
        """The tensors among the outputs, or the error. `nets` keeps each definition's net, and so its binding."""
        nets, definition = {} if nets is None else nets, spoilt.definition

        def attempt():
            key = definition.SerializeToString()
            if key not in nets or not self.is_pure:
                nets[key] = workspace.make_net(caffe2_pb2.NetDef(name="trial", op=[definition]))
            nets[key].run()

        return outcome(attempt, self.kind) or tensors_in(workspace, definition.output)

    def in_workspace(self, spoilt):
        """The outcome. The inputs must stay as they were, and the workspace must still run the good case."""
        poison_memory(POISONS[0])
        workspace, nets = self.workspace_for(spoilt), {}
        kept = set(spoilt.definition.input) - set(spoilt.definition.output)
        kept = {name: spoilt.fed[name] for name in kept & set(spoilt.arrays()) - self._written_elsewhere(spoilt)}
        found = self.run(workspace, spoilt, nets)
        after = tensors_in(workspace, kept)  # a large result may leave no memory for these copies
        for name, array in () if refused(after) else after.items():
            assert identical(array, kept[name]), f"it changed its input {name!r}"
        if refused(after):
            feed(workspace, dict.fromkeys(spoilt.definition.output))
        self.restore(workspace)
        assert_alike(self.run(workspace, self.good, nets), self.right, "the good case afterwards", self.repeats)
        return found

    def _written_elsewhere(self, spoilt):
        inner = [operator for given in spoilt.definition.arg for operator in given.n.op]
        return {name for operator in (*self.before, *inner) for name in operator.output}

    def again(self, spoilt, first):
        """Over other poison, and in a net that is bound for the good inputs, the outcome must be the same."""
        poison_memory(POISONS[1])
        workspace, nets = self.new_workspace() if self.is_pure else self.workspace_for(spoilt), {}
        if self.is_pure and spoilt.definition == self.good.definition:
            self.run(workspace, self.good, nets)
        for name, array in first.items() if not (refused(first) or self.on_blobs) else ():
            if name not in spoilt.fed and array.dtype != object and array.size:
                workspace.feed(name, np.full(array.nbytes, POISONS[1], np.uint8).view(array.dtype).reshape(array.shape))
        if self.is_pure:
            feed(workspace, spoilt.fed)
        assert_alike(self.run(workspace, spoilt, nets), first, "a second run", self.repeats)

    def in_predictor(self, rng, spoilt, first):
        """With some inputs as weights, so that the passes fold and pack them."""
        definition = spoilt.definition
        arrays = {name: spoilt.fed[name] for name in spoilt.arrays()}
        reads_outputs = self.on_blobs and arrays.keys() & set(definition.output) - set(definition.input)
        if self.before or reads_outputs or not arrays.keys() >= set(definition.input):
            return
        fillable = [name for name, array in arrays.items() if array.dtype in FILLS and array.size <= 4096]
        weights = [name for name in fillable if name in definition.input and rng.random() < 0.6]
        inputs = [name for name in arrays if name not in weights]
        outputs = list(definition.output if refused(first) else first)
        if not outputs:
            return
        init_net = caffe2_pb2.NetDef(op=[fill(name, arrays[name]) for name in weights])
        net = caffe2_pb2.NetDef(op=[definition], external_input=[*inputs, *weights], external_output=outputs)
        predictor = cache(lambda: Predictor(init_net, net))

        def predict(fed):
            try:
                given = {*inputs, *predictor().input_names}  # a lone zero may count as an input's stand-in
                return dict(zip(outputs, predictor()({name: fed[name] for name in given})))
            except MemoryError as error:  # its arena and its results are no operator's
                return error.with_traceback(None)

        inlined = {operator.type for operator in nested_operators([definition])}  # a Predictor leaves no If to name
        found = outcome(lambda: predict(arrays), *inlined)
        tame = all(map(is_tame, [*arrays.values(), *definition.arg]))
        assert_alike(found, first, "a Predictor", values=tame and self.repeats)
        if definition == self.good.definition and not refed(spoilt, self.good).keys() & weights and self.is_pure:
            tame = all(map(is_tame, self.good.fed.values()))
            assert_alike(predict(arrays | self.good.fed), self.right, "the Predictor afterwards", values=tame)

    def in_inference(self, rng, spoilt, first):
        """What it infers must be what a run gives."""
        definition = spoilt.definition
        self.workspace_for(spoilt)  # which is now the current one
        shapes = {name: spoilt.fed[name].shape for name in spoilt.arrays()} if rng.random() < 0.5 else None
        net = caffe2_pb2.NetDef(op=[definition])
        found = outcome(lambda: api.InferShapesAndTypes([net], shapes)[0], self.kind)
        cost = outcome(lambda: api.GetOperatorCost(definition, definition.input), self.kind)
        assert refused(cost) or min(cost) >= 0, f"its cost is {cost}"
        if not refused(first) and not self.on_blobs:
            assert not refused(found), f"it runs, but inference says {found}"
            assert not refused(cost), f"it runs, but its cost is {cost}"
            for name, array in first.items():
                assert found.get(name, list(array.shape)) == list(array.shape), f"{name!r} is inferred as {found[name]}"
        if shapes:  # which need not fit in memory
            sizes = {
                size: rng.choice([size, size, size, 0, -1, 2**31, 2**62]) for shape in shapes.values() for size in shape
            }
            shapes = {name: [sizes[size] for size in shape] for name, shape in shapes.items()}
            outcome(lambda: api.InferShapesAndTypes([net], shapes), self.kind)

    def in_backward_pass(self, rng, spoilt, first):
        """Differentiates it, and runs the gradient operators if it ran itself."""
        definition = spoilt.definition
        outputs = [name for name in definition.output if refused(first) or name in first]
        if not outputs:
            return
        seeds = {name: f"{name}_seed" for name in rng.sample(outputs, rng.choice([1, len(outputs)]))}
        net = core.Net(caffe2_pb2.NetDef(name=f"trial{rng.random()}", op=[definition]))
        if refused(outcome(lambda: net.AddGradientOperators(seeds), self.kind)) or refused(first):
            return
        workspace = self.workspace_for(spoilt)
        with suppress(MemoryError):
            feed(workspace, {seed: first[name] for name, seed in seeds.items()})
            outcome(lambda: workspace.run_net_once(net.Proto()), *(operator.type for operator in net.Proto().op))

    def attempt(self, rng, spoilt, tally):
        """Everything for one spoilt case. `tally(name)` counts."""
        first = self.in_workspace(spoilt)
        tally("refused" if refused(first) else "ran")
        if not refused(first) or (spoilt.definition == self.good.definition and rng.random() < 0.25):
            tally("second runs")
            self.again(spoilt, first)
        share = 0.04 if refused(first) else 0.12
        routes = {"Predictors": self.in_predictor, "inferences": self.in_inference}
        if self.has_rule:
            routes["backward passes"] = self.in_backward_pass
        for name, route in routes.items():
            if rng.random() < share:
                tally(name)
                route(rng, spoilt, first)


def fill(name, array):
    return make_operator(FILLS[array.dtype], [], [name], {"shape": array.shape, "values": array})


def feed(workspace, values):
    for name, value in values.items():
        if value is None:
            workspace.create_blob(name).reset()
        else:
            workspace.feed(name, value)


def tensors_in(workspace, names):
    """Copies of those that have data."""
    blobs = {name: blob for name in names if (blob := workspace.find_blob(name)) and blob.is_tensor()}
    try:
        return {
            name: workspace.fetch(name) for name, blob in blobs.items() if blob.get().storage or not blob.get().size
        }
    except MemoryError as error:
        return error.with_traceback(None)
