"""Times each step of a model's compiled plan, in place in the whole run, against this machine's measured peaks.

python benchmarks/layers.py MODEL_FOLDER INPUTS.npz [--threads N] [--by-kind]
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Callable

import numpy as np

import caffe_lite
from caffe_lite._ext.executor import Program
from caffe_lite._ext.ops.layers import Chain
from caffe_lite.graph.compiler import Stage
from caffe_lite.graph.ir import LayerNode, Node, OperatorNode
from caffe_lite.ops.layers.convolution import Convolution
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace


def best_time(run: Callable[[], object], times: int) -> float:
    found = []
    for _ in range(times):
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return min(found)


def fc_time(rows: int, columns: int, depth: int, times: int) -> float:
    workspace = Workspace()
    for name, shape in {"x": (rows, depth), "w": (columns, depth), "b": (columns,)}.items():
        workspace.feed(name, np.ones(shape, np.float32))
    net = workspace.make_net(caffe2_pb2.NetDef(op=[make_operator("FC", "xwb", "y")]))
    return best_time(net.run, times)


def peaks(threads: int) -> tuple[float, float]:
    """GFLOP/s of the microkernel on data in cache, and GB/s of reading 256 MB of weights."""
    rows = 480 * threads
    return 2e-9 * rows * 192 * 128 / fc_time(rows, 192, 128, 2000), 4e-9 * 8192**2 / fc_time(1, 8192, 8192, 8)


def work_of(node: Node) -> tuple[int, int]:
    """The flops of the direct algorithm, and the bytes of the inputs, outputs and weights."""
    specs = [value.spec for value in node.inputs + node.outputs if value.spec.known]
    nbytes = sum(spec.nbytes for spec in specs)
    if isinstance(node, LayerNode):
        weights = sum(layer.filters.source.nbytes for layer in node.layers if isinstance(layer, Convolution))
        return sum(layer.flops for layer in node.layers), nbytes + weights
    if isinstance(node, OperatorNode) and all(value.spec.known for value in node.inputs):
        return node.operator.flops(*(value.spec for value in node.inputs)), nbytes
    return 0, nbytes


def describe(node: Node, binder: object) -> tuple[str, str]:
    """The kind of step, and its sizes."""
    sizes = " > ".join("x".join(map(str, values[0].spec.dims)) for values in (node.inputs, node.outputs) if values)
    kernel = getattr(getattr(binder, "binding", None), "action", None)
    if isinstance(node, LayerNode) and isinstance(kernel, Chain):
        kind = "+".join(part.kind + str(part.tile) * (part.tile > 1) for part in kernel.layers)
        windows = " ".join(f"k{layer.y.kernel}s{layer.y.stride}" for layer in node.layers)
        return kind, f"{sizes} {windows}{' +residual' * (len(node.inputs) > 1)}"
    return node.operator.type if isinstance(node, OperatorNode) else type(node).__name__, sizes


class TimedProgram:
    """Stands in for a stage's program, and runs its steps one at a time."""

    def __init__(self, stage: Stage) -> None:
        self.steps, self.nodes = stage.program.steps, stage.graph.nodes
        self.programs = [Program([step], flush_denormals=True) for step in self.steps]
        self.stamps: list[list[float]] = []

    def run(self) -> None:
        stamps = [time.perf_counter()]
        for program in self.programs:
            program.run()
            stamps.append(time.perf_counter())
        self.stamps.append(stamps)


def profile(predictor: Predictor, inputs: dict[str, np.ndarray], runs: int) -> list[tuple[str, str, float, int, int]]:
    """Each step's kind, sizes, seconds (the lower quartile), flops and bytes."""
    predictor.run(inputs)
    timed = []
    for stage in predictor.stages():
        stage.program = TimedProgram(stage)
        timed.append(stage.program)
    for _ in range(runs):
        predictor.run(inputs)
    return [
        (*describe(node, step.binder), seconds, *work_of(node))
        for program in timed
        for node, step, seconds in zip(program.nodes, program.steps, np.quantile(np.diff(program.stamps), 0.25, axis=0))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("inputs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--by-kind", action="store_true", help="one row for each kind of step")
    options = parser.parse_args()
    caffe_lite.set_num_threads(options.threads)
    peak_flops, peak_bytes = peaks(options.threads)
    print(f"peaks: {peak_flops:.0f} GFLOP/s, {peak_bytes:.0f} GB/s from memory")
    rows: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4))
    for kind, sizes, *figures in profile(caffe_lite.load(options.model), dict(np.load(options.inputs)), options.runs):
        rows[kind if options.by_kind else f"{kind} {sizes}"] += [1, *figures]
    rows["all"] = sum(rows.values(), np.zeros(4))
    print(f"{'steps':>5} {'ms':>8} {'GFLOP/s':>8} {'of peak':>7} {'GB/s':>6}")
    for label, (count, seconds, flops, nbytes) in rows.items():
        rate = flops / seconds / 1e9
        speeds = f"{rate:8.1f} {rate / peak_flops:7.0%} {nbytes / seconds / 1e9:6.1f}"
        print(f"{count:5.0f} {seconds * 1e3:8.3f} {speeds}  {label}")


if __name__ == "__main__":
    main()
