"""Strategies for tensors and devices, and assertions about operators, for programs' own tests. Needs hypothesis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import hypothesis.extra.numpy
import numpy as np
from hypothesis import strategies as st

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.caffe2_pb2 import DeviceOption, OperatorDef
from caffe_lite.python import core, test_util, workspace
from caffe_lite.python.device_checker import DeviceChecker, fed_workspace, placed
from caffe_lite.python.gradient_checker import GradientChecker, check_inferred, fetch_dense
from caffe_lite.runtime.observers.benchmark import benchmark
from caffe_lite.runtime.workspace import Workspace

Strategy = st.SearchStrategy[Any]
Devices = Mapping[str, DeviceOption] | None

hypothesis.settings.register_profile(
    "caffe_lite", max_examples=50, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("caffe_lite")
settings = hypothesis.settings

cpu_do = DeviceOption()
cuda_do, hip_do = DeviceOption(device_type=caffe2_pb2.CUDA), DeviceOption(device_type=caffe2_pb2.HIP)
gpu_do = DeviceOption(device_type=workspace.GpuDeviceType)
device_options = [cpu_do, gpu_do] if workspace.has_gpu_support else [cpu_do]
expanded_device_options = [
    cpu_do,
    *(core.DeviceOption(gpu_do.device_type, at) for at in range(workspace.NumGpuDevices())),
]
# For `@given(**gcs)`: `gc` is one device, for gradient and reference checks, and `dc` is the devices to compare.
gcs = {"gc": st.sampled_from(device_options), "dc": st.just(device_options)}
gcs_cpu_only = {"gc": st.just(cpu_do), "dc": st.just([cpu_do])}
gcs_no_hip = gcs_cpu_only if workspace.has_hip_support else gcs
gcs_cuda_only = {"gc": st.just(cuda_do), "dc": st.just([cuda_do])}
gcs_gpu_only = {"gc": st.just(gpu_do), "dc": st.just([gpu_do])}


def device_checker_device_options() -> Strategy:
    return gcs["dc"]


def gradient_checker_device_option() -> Strategy:
    return gcs["gc"]


def to_float32(x: float) -> float:
    return float(np.float32(x))


def floats(min_value: float | None = None, max_value: float | None = None, **options: Any) -> Strategy:
    """Floats of 32 bits by default, between bounds that need not be such."""
    width = options.pop("width", 32)
    low, high = (None if x is None else float(np.array(x, f"float{width}")) for x in (min_value, max_value))
    return st.floats(low, high, width=width, **options)


def dims(min_value: int = 1, max_value: int = 5) -> Strategy:
    return st.integers(min_value, max_value)


def elements_of_type(dtype: Any = np.float32, filter_: Callable[[Any], bool] | None = None) -> Strategy:
    """Floats from -1 to 1, integers from 0 up, or bools."""
    kind = np.dtype(dtype)
    if kind.kind == "f":
        items = floats(-1, 1, width=8 * kind.itemsize)
    else:
        items = st.booleans() if kind.kind == "b" else st.integers(0, np.iinfo(kind).max)
    return items if filter_ is None else items.filter(filter_)


def arrays(dims: Any, dtype: Any = np.float32, elements: Strategy | None = None, unique: bool = False) -> Strategy:
    items = elements_of_type(dtype) if elements is None else elements
    return hypothesis.extra.numpy.arrays(dtype, tuple(dims), elements=items, unique=unique)


def _shapes(min_dim: int, max_dim: int, **sizes: int) -> Strategy:
    return st.lists(dims(**sizes), min_size=min_dim, max_size=max_dim)


def tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    elements: Strategy | None = None,
    unique: bool = False,
    **sizes: int,
) -> Strategy:
    """`min_value` and `max_value` bound each dimension."""
    return _shapes(min_dim, max_dim, **sizes).flatmap(lambda shape: arrays(shape, dtype, elements, unique))


def tensors(
    n: int, min_dim: int = 1, max_dim: int = 4, dtype: Any = np.float32, elements: Strategy | None = None, **sizes: int
) -> Strategy:
    """Lists of n tensors of one shape."""
    shapes = _shapes(min_dim, max_dim, **sizes)
    return shapes.flatmap(lambda shape: st.lists(arrays(shape, dtype, elements), min_size=n, max_size=n))


def tensor1d(min_len: int = 1, max_len: int = 64, dtype: Any = np.float32, elements: Any = None) -> Strategy:
    return tensor(1, 1, dtype, elements, min_value=min_len, max_value=max_len)


def tensors1d(n: int, min_len: int = 1, max_len: int = 64, dtype: Any = np.float32, elements: Any = None) -> Strategy:
    return tensors(n, 1, 1, dtype, elements, min_value=min_len, max_value=max_len)


def lengths(
    size: int, min_segments: int | None = None, max_segments: int | None = None, is_sorted: bool = True
) -> Strategy:
    """int32 vectors that add up to `size`. Segments that lengths describe are sorted, whatever is asked."""
    most = size if max_segments is None else max_segments
    if not most and not size and not min_segments:
        return st.just(np.zeros(0, np.int32))
    fewest = max(min_segments or 0, 1)
    cuts = st.lists(st.integers(0, size), min_size=fewest - 1, max_size=max(most, fewest) - 1)
    return cuts.map(lambda places: np.diff([0, *sorted(places), size]).astype(np.int32))


def segment_ids(size: int, is_sorted: bool) -> Strategy:
    """int32 vectors of this size. Sorted ones start at 0 and leave no id out."""
    if not is_sorted:
        return arrays([size], np.int32, st.integers(0, 2 * size))
    steps = st.lists(st.booleans(), min_size=max(size - 1, 0), max_size=max(size - 1, 0))
    return steps.map(lambda rises: np.cumsum([0, *rises], dtype=np.int32)[:size])


def segmented_tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    is_sorted: bool = True,
    elements: Strategy | None = None,
    segment_generator: Callable[..., Strategy] = segment_ids,
    allow_empty: bool = False,
    **sizes: int,
) -> Strategy:
    """Pairs of data and the segments of its rows. With `allow_empty`, some data has a further first axis of 0."""
    shapes = _shapes(min_dim, max_dim, **sizes)
    if allow_empty:
        shapes |= shapes.map(lambda shape: [0, *shape])
    return shapes.flatmap(
        lambda shape: st.tuples(arrays(shape, dtype, elements), segment_generator(shape[0], is_sorted=is_sorted))
    )


def lengths_tensor(
    min_segments: int | None = None, max_segments: int | None = None, *args: Any, **kwargs: Any
) -> Strategy:
    """`segmented_tensor`, with lengths for the segments."""
    kwargs["segment_generator"] = partial(lengths, min_segments=min_segments, max_segments=max_segments)
    return segmented_tensor(*args, **kwargs)


def sparse_segmented_tensor(
    min_dim: int = 1,
    max_dim: int = 4,
    dtype: Any = np.float32,
    is_sorted: bool = True,
    elements: Strategy | None = None,
    allow_empty: bool = False,
    segment_generator: Callable[..., Strategy] = segment_ids,
    itype: Any = np.int64,
    **sizes: int,
) -> Strategy:
    """Triples of data, indices of its rows, and the segments of those. With `allow_empty` there may be no index."""

    @st.composite
    def triples(draw: Callable[[Strategy], Any]) -> tuple[Any, Any, Any]:
        data = draw(tensor(min_dim, max_dim, dtype, elements, False, **sizes))
        count = draw(st.integers(0 if allow_empty else 1, len(data)))
        indices = draw(arrays([count], itype, st.integers(0, len(data) - 1)))
        return data, indices, draw(segment_generator(count, is_sorted=is_sorted))

    return triples()


def sparse_lengths_tensor(**kwargs: Any) -> Strategy:
    return sparse_segmented_tensor(segment_generator=lengths, **kwargs)


@contextmanager
def temp_workspace(name: str = "temp_ws") -> Iterator[None]:
    with workspace.WorkspaceGuard(name):
        try:
            yield
        finally:
            workspace.ResetWorkspace()


def _fed(device: DeviceOption, op: OperatorDef, inputs: Sequence[Any], own_devices: Devices) -> Workspace:
    if len(inputs) < len(op.input):
        raise ValueError(f"{op.type} has {len(op.input)} inputs, but only {len(inputs)} values were given")
    return fed_workspace(dict(zip(op.input, inputs)), device, own_devices)


def runOpOnInput(
    device_option: DeviceOption, op: OperatorDef, inputs: Sequence[Any], input_device_options: Devices = None
) -> list[Any]:
    own = _fed(device_option, op, inputs, input_device_options)
    own.run_operator(placed(op, device_option))
    return [own.fetch(name) for name in op.output]


def runOpBenchmark(
    device_option: DeviceOption,
    op: OperatorDef,
    inputs: Sequence[Any],
    input_device_options: Devices = None,
    iterations: int = 10,
) -> list[float]:
    """What `workspace.BenchmarkNet` gives for a net of this one operator."""
    own = _fed(device_option, op, inputs, input_device_options)
    net = own.create_net(caffe2_pb2.NetDef(name=op.name or "test", op=[placed(op, device_option)]))
    return benchmark(net, 1, iterations, each_operator=True)


def _input_gradients(own: Workspace, op: OperatorDef, output: str, seed: Any, inputs: Sequence[Any]) -> list[Any]:
    """Each input's gradient as an array, or None, where `seed` is that of the output. `own` holds the inputs."""
    net, seed_name = core.Net(caffe2_pb2.NetDef(op=[op])), f"{output}_given_grad"
    gradients = net.AddGradientOperators({output: seed_name})
    own.feed(seed_name, seed, op.device_option)
    own.run_net_once(net.Proto())
    found = (gradients.get(core.BlobReference(name)) for name in op.input)
    return [None if each is None else fetch_dense(own, each, np.asarray(x)) for each, x in zip(found, inputs)]


def _assert_close(got: Any, want: Any, rtol: float, atol: float, what: str) -> None:
    if np.asarray(got).dtype.kind in "OSU":
        np.testing.assert_array_equal(got, want, err_msg=what)
    else:
        np.testing.assert_allclose(got, want, rtol, atol, err_msg=what)


class HypothesisTestCase(test_util.TestCase):
    def assertDeviceChecks(
        self,
        device_options: Sequence[DeviceOption],
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: Sequence[int],
        input_device_options: Devices = None,
        threshold: float = 0.01,
    ) -> None:
        checker = DeviceChecker(threshold, device_options)
        self.assertTrue(checker.CheckSimple(op, inputs, outputs_to_check, input_device_options), "the devices differ")

    def assertGradientChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: int,
        outputs_with_grads: Sequence[int],
        grad_ops: Sequence[OperatorDef] | None = None,
        threshold: float = 0.005,
        stepsize: float = 0.05,
        input_device_options: Devices = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> None:
        """Despite its name, `outputs_to_check` is the place of the input whose gradient is checked."""
        checker = GradientChecker(stepsize, threshold, device_option, input_device_options=input_device_options)
        _, found, estimate = checker.CheckSimple(
            op, inputs, outputs_to_check, outputs_with_grads, grad_ops, None, ensure_outputs_are_inferred
        )
        _assert_close(found, estimate, threshold, threshold, f"the gradient of {op.input[outputs_to_check]!r}")

    def assertReferenceChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        reference: Callable[..., Sequence[Any]],
        input_device_options: Devices = None,
        threshold: float = 1e-4,
        output_to_grad: str | None = None,
        grad_reference: Callable[..., Sequence[Any]] | None = None,
        atol: float | None = None,
        outputs_to_check: Sequence[int] | None = None,
        ensure_outputs_are_inferred: bool = False,
    ) -> list[Any]:
        """Holds the outputs to `reference(*inputs)`, and returns them.

        It holds the inputs' gradients to `grad_reference(gradient, outputs, inputs)`, where the gradient of the output
        `output_to_grad` is that output's own value.
        """
        outputs, expected = runOpOnInput(device_option, op, inputs, input_device_options), reference(*inputs)
        if not isinstance(expected, tuple | list):
            raise TypeError("the reference must return a tuple or a list, with an item for each output")
        if ensure_outputs_are_inferred:
            check_inferred([placed(op, device_option)], _fed(device_option, op, inputs, input_device_options))
        places = outputs_to_check or range(len(op.output))
        if not outputs_to_check or len(expected) < len(places):
            self.assertEqual(len(expected), len(places), "the reference gives another number of outputs")
        for place, want in zip(places, expected):
            _assert_close(outputs[place], want, threshold, threshold if atol is None else atol, op.output[place])
        if grad_reference is not None:
            seed = outputs[list(op.output).index(str(output_to_grad))]
            own = _fed(device_option, op, inputs, input_device_options)
            found = _input_gradients(own, placed(op, device_option), str(output_to_grad), seed, inputs)
            for name, got, want in zip(op.input, found, grad_reference(seed, expected, inputs)):
                self.assertEqual(want is None, got is None, f"only one side gives {name!r} a gradient")
                if isinstance(want, tuple):  # a sparse one
                    values, indices = want
                    want = np.zeros_like(got)
                    np.add.at(want, indices, values)
                if want is not None:
                    _assert_close(got, want, threshold, threshold, f"the gradient of {name!r}")
        return [outputs[place] for place in places]

    def assertValidationChecks(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        validator: Callable[..., object],
        input_device_options: Devices = None,
        as_kwargs: bool = True,
        init_net: core.Net | None = None,
    ) -> None:
        """Calls `validator` with each input and output by its name, or else with `inputs` and `outputs`."""
        own = fed_workspace(dict(zip(op.input, inputs)), device_option, input_device_options)
        if init_net is not None:
            own.run_net_once(init_net.Proto())
        own.run_operator(placed(op, device_option))
        outputs = [own.fetch(name) for name in op.output]
        if as_kwargs:
            validator(**dict(zip(op.input, inputs)), **dict(zip(op.output, outputs)))
        else:
            validator(inputs=inputs, outputs=outputs)

    def assertRunOpRaises(
        self,
        device_option: DeviceOption,
        op: OperatorDef,
        inputs: Sequence[Any],
        input_device_options: Devices = None,
        exception: Any = (Exception,),
        regexp: str | None = None,
    ) -> None:
        with self.assertRaisesRegex(exception, regexp or "."):
            runOpOnInput(device_option, op, inputs, input_device_options)
