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
from caffe_lite.graph.describing import kind_of, present_spec, work_of
from caffe_lite.graph.ir import Node
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.stage import Stage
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


def describe(node: Node) -> tuple[str, str, int, int]:
    """The kind of step, its sizes, the flops of the direct algorithm, and the bytes that it reads and writes."""
    ends = [present_spec(values[0].spec) for values in (node.inputs, node.outputs) if values]
    sizes, work = " > ".join("x".join(map(str, spec.dims)) for spec in ends), work_of(node)
    figures = (work.cost.flops, work.cost.bytes_read + work.cost.bytes_written) if work else (0, 0)
    return kind_of(node), sizes, *figures


class TimedProgram:
    """Stands in for a stage's program, and runs its steps one at a time."""

    def __init__(self, stage: Stage) -> None:
        self.programs = [Program([step], flush_denormals=True) for step in stage.program.steps]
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
    stages = predictor.stages()
    for stage in stages:
        stage.program = TimedProgram(stage)
    for _ in range(runs):
        predictor.run(inputs, out={})  # without `out`, it would replay the stage's own program
    rows = []
    for stage in stages:
        with stage.present_sizes():
            for node, seconds in zip(stage.graph.nodes, np.quantile(np.diff(stage.program.stamps), 0.25, axis=0)):
                kind, sizes, *figures = describe(node)
                rows.append((kind, sizes, seconds, *figures))
    return rows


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
