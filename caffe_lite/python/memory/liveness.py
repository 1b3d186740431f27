"""When each blob of a net is live, and which ones may go by another name."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from caffe_lite.ops.execution.binding import OperatorLocation
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import differentiate
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_operators

_CONVERSIONS = ("Cast", "FloatToHalf", "HalfToFloat")  # a gradient flows through them, but the dtype changes
_TO_THE_HOST = ("CopyGPUToCPU", "EnsureCPUOutput")
_FLOATS = None  # as a source of a dtype


class LiveRange(NamedTuple):
    """The places of the first operator that writes a blob and of the last that reads it, and its bytes."""

    defined: int | None
    used: int | None
    size: int | None


def compute_ranges(
    linearized_ops: Sequence[caffe2_pb2.OperatorDef], blob_sizes: Mapping[str, int] | None = None
) -> dict[str, LiveRange]:
    """`defined` is None for a value from before the net, and `used` for a blob whose last value nothing reads."""
    defined: dict[str, int | None] = {}
    used: dict[str, int | None] = {}
    for index, operator in enumerate(linearized_ops):
        for name in operator.input:
            defined.setdefault(name, None)
            used[name] = index
        for name in operator.output:
            defined.setdefault(name, index)
            used[name] = None
    return {name: LiveRange(first, used[name], (blob_sizes or {}).get(name)) for name, first in defined.items()}


def pinned_blobs(operators: Sequence[caffe2_pb2.OperatorDef]) -> set[str]:
    """The blobs that must keep their names and their memory.

    An operator that is not pure may keep a blob, alias it, go by its name or put something else than a tensor in it.
    Nets inside operators, and arguments, refer to blobs by name.
    """
    pinned: set[str] = set()
    for index, operator in enumerate(operators):
        with OperatorLocation(operator, "", index).blamed():
            is_pure = registry.find(operator.type) and registry.create(operator).is_pure
        for each in nested_operators([operator]):
            pinned.update(_mentions(each))
            if each is not operator or not is_pure:
                pinned.update(each.input, each.output)
    return pinned


def _mentions(operator: caffe2_pb2.OperatorDef) -> Iterator[str]:
    yield from operator.control_input
    for argument in operator.arg:
        yield from (text.decode(errors="replace") for text in (argument.s, *argument.strings))
        for net in (argument.n, *argument.nets):
            yield from (*net.external_input, *net.external_output)


def temporaries(net: caffe2_pb2.NetDef, sizes: Mapping[str, int] | None = None) -> dict[str, LiveRange]:
    """The blobs whose values are made and used up within one run, and that only pure operators touch."""
    kept = pinned_blobs(net.op).union(net.external_input, net.external_output)
    ranges = compute_ranges(net.op, sizes).items()
    return {name: at for name, at in ranges if name not in kept and at.defined is not None and at.used is not None}


def devices_of(net: caffe2_pb2.NetDef) -> dict[str, Hashable]:
    """Where each blob that the net writes lies."""
    found: dict[str, Hashable] = {}
    for operator in net.op:
        option = operator.device_option if operator.HasField("device_option") else net.device_option
        device = (caffe2_pb2.CPU, 0) if operator.type in _TO_THE_HOST else (option.device_type, option.device_id)
        found.update(dict.fromkeys(operator.output, (device, option.node_name)))
    return found


def dtype_sources(net: caffe2_pb2.NetDef) -> dict[str, Hashable]:
    """A value for each blob that the net writes, equal for those that have one dtype.

    Without the inputs no dtype is known. But layers and gradient operators give floats, and an operator's first output
    has the dtype of an input to which it passes a gradient. A wrong answer costs an allocation in each run, no more.
    """
    sources: dict[str, Hashable] = {}
    for operator in net.op:
        made: dict[str, Hashable] = {name: _FLOATS if operator.is_gradient_op else name for name in operator.output}
        schema = registry.find(operator.type)
        if made and schema and schema.parameters:
            made[operator.output[0]] = _FLOATS
        elif made and not operator.is_gradient_op and (origin := _differentiated_input(operator)):
            made[operator.output[0]] = sources.get(origin, origin)
        sources.update(made)
    return sources


def _differentiated_input(operator: caffe2_pb2.OperatorDef) -> str | None:
    if operator.type in _CONVERSIONS:
        return None
    try:
        gradients = differentiate(operator, [f"{name}_grad" for name in operator.output]).input_gradients
    except RuntimeError:  # it has no rule
        return None
    return next((name for name, gradient in zip(operator.input, gradients) if gradient is not None), None)
