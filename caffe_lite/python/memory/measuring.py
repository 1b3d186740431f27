"""How much memory a net's blobs take, and whether two nets compute the same."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from caffe_lite.ops.schema.reading import dtype_of_code
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import workspace
from caffe_lite.python.memory.assignments import Assignment
from caffe_lite.python.nets.dataflow import get_output_producers, get_ssa


class Statistics(NamedTuple):
    baseline_nbytes: int
    optimized_nbytes: int


def blob_nbytes(blob: str) -> int:
    """Of the workspace's blob; 0 unless it holds a tensor."""
    try:
        value = workspace.FetchBlob(blob)
    except RuntimeError:
        return 0
    return value.nbytes if isinstance(value, np.ndarray) else 0


def collect_blob_sizes(net: caffe2_pb2.NetDef) -> dict[str, int]:
    """After a run of the net."""
    names = dict.fromkeys(name for operator in net.op for name in (*operator.input, *operator.output))
    return {name: blob_nbytes(name) for name in names}


def compute_statistics(assignments: Iterable[Assignment]) -> Statistics:
    """After a run of the net that doesn't share its blobs."""
    sizes = [[blob_nbytes(name) for name, _ in assignment] for assignment in assignments]
    return Statistics(sum(map(sum, sizes)), sum(map(max, sizes)))


def estimate_memory_usage(
    protos: Iterable[caffe2_pb2.NetDef],
    shapes: Mapping[str, Sequence[int]],
    types: Mapping[str, int],
    devicescope: caffe2_pb2.DeviceOption,
) -> tuple[int, int, dict[str, int]]:
    """The bytes of the outputs on one device: in all, at the peak, and by the type of operator.

    `shapes` and `types` are as from `InferShapesAndTypes`. Blobs that they lack, and working memory, count as nothing.
    """
    held: dict[str, int] = {}
    by_type: dict[str, int] = defaultdict(int)
    live = peak = 0
    for operator in (operator for proto in protos for operator in proto.op):
        for name in operator.output:
            if operator.type in ("Free", "Alias"):
                live -= held.pop(name, 0)
            elif operator.device_option == devicescope and name not in held and name in shapes and name in types:
                held[name] = math.prod(shapes[name]) * dtype_of_code(types[name]).itemsize
                by_type[operator.type] += held[name]
                live += held[name]
                peak = max(peak, live)
    return sum(by_type.values()), peak, by_type


def verify_inplace_blobs(net_a: caffe2_pb2.NetDef, net_b: caffe2_pb2.NetDef) -> bool:
    """Whether the same outputs overwrite the same inputs."""

    def overwrites(net: caffe2_pb2.NetDef) -> object:
        return [(op.type, [[made == read for made in op.output] for read in op.input]) for op in net.op]

    return overwrites(net_a) == overwrites(net_b)


def verify_graph_equality(net_a: caffe2_pb2.NetDef, net_b: caffe2_pb2.NetDef) -> bool:
    """Whether the same operators read each other's outputs in the same way, whatever the blobs are called."""

    def wiring(net: caffe2_pb2.NetDef) -> object:
        ssa, _ = get_ssa(net)
        makers = {value: (at, ssa[at][1].index(value)) for value, at in get_output_producers(ssa).items()}
        reads = ([makers.get(value) for value in inputs] for inputs, _ in ssa)
        return [(op.type, op.engine, op.device_option, sources) for op, sources in zip(net.op, reads)]

    return wiring(net_a) == wiring(net_b)
