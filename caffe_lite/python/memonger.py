"""Rewrites a net so that blobs which are never live together are one blob, and so share their memory.

A shared blob grows to its largest value in the first run and keeps that memory. Each operator still sees the shapes
that it would have seen, so nothing binds again. The old names are gone, so none can be fetched with another's value.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from caffe_lite.graph.autodiff.history import Names
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.memory.assignments import (
    Assignment,
    AssignmentAlgorithm,
    compute_assignments,
    compute_assignments_dp,
    compute_assignments_greedy,
    compute_blob_assignments,
    get_memory_usage,
    get_updated_ranges,
    is_compatible,
    verify_assignments,
)
from caffe_lite.python.memory.liveness import (
    LiveRange,
    compute_ranges,
    devices_of,
    dtype_sources,
    pinned_blobs,
    temporaries,
)
from caffe_lite.python.memory.measuring import (
    Statistics,
    blob_nbytes,
    collect_blob_sizes,
    compute_statistics,
    estimate_memory_usage,
    verify_graph_equality,
    verify_inplace_blobs,
)
from caffe_lite.python.memory.ordering import (
    compute_interference_graph,
    topological_sort_traversal,
    topological_sort_traversal_longest_path,
)
from caffe_lite.python.nets.definitions import NetSource, as_proto

__all__ = [
    "AssignmentAlgorithm",
    "LiveRange",
    "Optimization",
    "Statistics",
    "apply_assignments",
    "blob_nbytes",
    "collect_blob_sizes",
    "compute_assignments",
    "compute_assignments_dp",
    "compute_assignments_greedy",
    "compute_blob_assignments",
    "compute_interference_graph",
    "compute_ranges",
    "compute_statistics",
    "estimate_memory_usage",
    "get_memory_usage",
    "get_updated_ranges",
    "is_compatible",
    "optimize_inference_fast",
    "optimize_inference_for_dag",
    "optimize_interference",
    "release_blobs_when_used",
    "share_grad_blobs",
    "topological_sort_traversal",
    "topological_sort_traversal_longest_path",
    "verify_assignments",
    "verify_graph_equality",
    "verify_inplace_blobs",
]

_GRADIENT = re.compile(r"_grad(_autosplit(_\d+)?)*$")


class Optimization(NamedTuple):
    net: caffe2_pb2.NetDef
    assignments: list[Assignment]
    blob_assignments: dict[str, str]  # the new name of each shared blob


def share_grad_blobs(
    net: NetSource,
    losses: Iterable[object],
    param_grads: Iterable[object],
    namescope: str,
    dont_share_blobs: Iterable[object] | None = None,
    share_activations: bool = False,
    blob_shapes: Mapping[str, Sequence[int]] | None = None,
) -> caffe2_pb2.NetDef:
    """A training net in which the gradients between the layers under `namescope` share blobs.

    With `share_activations` so do the outputs of the layers that have a weight `<output>_w`, but for the last two.
    `blob_shapes`, as from `InferShapesAndTypes`, makes for a tighter fit.
    """
    made, prefix = _copy(net), _prefix(namescope)
    kept = _names(losses) | _names(param_grads) | _names(dont_share_blobs or ())
    layers = [name for operator in made.op for name in operator.output if f"{name}_w" in operator.input]
    activations = set(layers[:-2] if share_activations else ())
    sizes = {str(name): math.prod(shape) for name, shape in (blob_shapes or {}).items()}
    ranges = {
        name: at
        for name, at in temporaries(made, sizes).items()
        if name.lstrip("_").startswith(prefix.lstrip("_"))
        and name not in kept
        and (name in activations or _GRADIENT.search(name))
    }
    return _share(made, ranges, devices_of(made), prefix, AssignmentAlgorithm.DYNAMIC_PROGRAMMING).net


def optimize_inference_for_dag(net: NetSource, input_blobs: Iterable[object], namescope: str = "") -> caffe2_pb2.NetDef:
    """A forward net in which all blobs share but its inputs, its external outputs and those that nothing reads."""
    made = _copy(net)
    if any(operator.is_gradient_op for operator in made.op):
        raise AssertionError(f"net {made.name!r} has gradient operators; use share_grad_blobs for it")
    return _share_all(made, input_blobs, None, _prefix(namescope), AssignmentAlgorithm.GREEDY).net


def optimize_inference_fast(net: NetSource, static_blobs: Iterable[object]) -> caffe2_pb2.NetDef:
    """A net in which all blobs share but the static ones, its inputs, its external outputs and those left unread."""
    return optimize_interference(net, static_blobs).net


def optimize_interference(
    net: NetSource,
    static_blobs: Iterable[object],
    ordering_function: Callable[[Any], Iterable[int]] = topological_sort_traversal,
    blob_sizes: Mapping[str, int] | None = None,
    algo: AssignmentAlgorithm = AssignmentAlgorithm.GREEDY,
) -> Optimization:
    """As `optimize_inference_fast`, with the operators in the order that the function gives for their graph."""
    made = _copy(net)
    if ordering_function is not topological_sort_traversal:  # which is the order that they have
        _reorder(made, ordering_function)
    return _share_all(made, static_blobs, blob_sizes, "", algo)


def release_blobs_when_used(
    netproto: NetSource, dont_free_blobs: Iterable[object], selector_fun: Callable[[str], bool] | None = None
) -> caffe2_pb2.NetDef:
    """The net with a Free after the last use of each blob that could be shared, if `selector_fun` accepts its name."""
    source, made, kept = as_proto(netproto, caffe2_pb2.NetDef), _copy(netproto), _names(dont_free_blobs)
    ending = defaultdict(list)
    for name, at in temporaries(source).items():
        if name not in kept and (selector_fun is None or selector_fun(name)):
            ending[at.used].append(name)
    del made.op[:]
    for index, operator in enumerate(source.op):
        made.op.append(operator)
        for name in ending[index]:
            made.op.add(type="Free", input=[name], output=[name])
    return made


def apply_assignments(net: caffe2_pb2.NetDef, blob_assignments: Mapping[str, str]) -> None:
    """Renames blobs in the net itself. It refuses those that an operator knows by name."""
    renamed = {name for name, new in blob_assignments.items() if new != name}
    if pinned := sorted(renamed & pinned_blobs(net.op)):
        raise ValueError(f"{pinned[0]!r} cannot be renamed: an operator with effects or sub-nets uses it")
    _rename(net, blob_assignments)


def _rename(net: caffe2_pb2.NetDef, names: Mapping[str, str]) -> None:
    for operator in net.op:
        for blobs in (operator.input, operator.output):
            blobs[:] = [names.get(name, name) for name in blobs]


def _copy(net: NetSource) -> caffe2_pb2.NetDef:
    made = caffe2_pb2.NetDef()
    made.CopyFrom(as_proto(net, caffe2_pb2.NetDef))
    return made


def _prefix(namescope: str) -> str:
    return namescope.removesuffix("/") + "/" if namescope else ""


def _names(blobs: Iterable[object]) -> set[str]:
    """A sparse gradient is a pair of blobs."""
    parts = (part for blob in blobs for part in (blob if isinstance(blob, tuple) else [blob]))
    return {part.decode() if isinstance(part, bytes) else str(part) for part in parts}


def _reorder(net: caffe2_pb2.NetDef, ordering_function: Callable[[Any], Iterable[int]]) -> None:
    operators = _copy(net).op
    graph = compute_interference_graph(operators)
    order = list(ordering_function(graph))
    places = {index: place for place, index in enumerate(order)}
    if sorted(order) != list(range(len(operators))) or any(places[a] > places[b] for a, b in graph.edges):
        raise ValueError("ordering_function must give every operator once, and after those that it depends on")
    del net.op[:]
    net.op.extend(operators[index] for index in order)


def _share_all(
    net: caffe2_pb2.NetDef,
    static_blobs: Iterable[object],
    sizes: Mapping[str, int] | None,
    prefix: str,
    algo: AssignmentAlgorithm,
) -> Optimization:
    static, devices, dtypes = _names(static_blobs), devices_of(net), dtype_sources(net)
    ranges = {name: at for name, at in temporaries(net, sizes).items() if name not in static}
    alone = get_updated_ranges([entry for entry in compute_ranges(net.op, sizes).items() if entry[0] not in ranges])
    result = _share(net, ranges, {name: (devices[name], dtypes[name]) for name in ranges}, prefix, algo)
    result.assignments.extend([entry] for entry in alone)
    return result


def _share(
    net: caffe2_pb2.NetDef,
    ranges: Mapping[str, LiveRange],
    kinds: Mapping[str, Hashable],
    prefix: str,
    algo: AssignmentAlgorithm,
) -> Optimization:
    """Only blobs of one kind share: on another device or with another dtype, a blob would need new memory."""
    by_kind: dict[Hashable, dict[str, LiveRange]] = defaultdict(dict)
    for name, at in ranges.items():
        by_kind[kinds[name]][name] = at
    assignments = [each for alike in by_kind.values() for each in compute_assignments(alike, (), algo)]
    names, renamed = Names(net.op), {}
    for number, assignment in enumerate(each for each in assignments if len(each) > 1):
        shared = names.unused(f"{prefix}__{net.name}_m{number}_shared")  # nets side by side must not meet in it
        renamed.update({name: shared for name, _ in assignment})
    _rename(net, renamed)
    return Optimization(net, assignments, renamed)
