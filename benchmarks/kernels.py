"""Times single channels-last layers and matrix products, against this machine's measured peak.

python benchmarks/kernels.py [--threads N] [PART_OF_A_LABEL ...]

GFLOP/s counts the direct algorithm's arithmetic, so Winograd can pass 100%. The inputs have no zeros to skip.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import numpy as np
from layers import best_time, peaks

import caffe_lite
from caffe_lite.ops import Spec
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace

Case = tuple[str, str, list[tuple[int, ...]], dict[str, object]]


def conv(size: int, inputs: int, outputs: int, kernel: int, stride: int = 1, group: int = 1, dilation: int = 1) -> Case:
    label = f"Conv {size}x{size}x{inputs} > {outputs}, {kernel=} {stride=} {group=} {dilation=}"
    settings = {"stride": stride, "group": group, "dilation": dilation, "pad": kernel // 2 * dilation, "order": "NHWC"}
    return label, "Conv", [(1, size, size, inputs), (outputs, kernel, kernel, inputs // group), (outputs,)], settings


def cases() -> Iterator[Case]:
    for size, channels in ((224, 64), (56, 256), (28, 512), (7, 512)):
        yield conv(size, channels, channels, 3)
    yield conv(28, 64, 128, 5)
    yield conv(56, 128, 128, 3, stride=2)
    yield conv(28, 256, 256, 3, dilation=2)
    yield conv(112, 16, 96, 1)
    yield conv(14, 1024, 256, 1)
    yield conv(28, 240, 60, 1, group=3)
    for size, channels in ((56, 128), (28, 256), (14, 512)):
        yield conv(size, channels, channels, 3, group=32)
    for kernel, stride, dilation in ((3, 1, 1), (3, 2, 1), (5, 1, 1), (7, 1, 1), (3, 1, 2)):
        yield conv(28, 144, 144, kernel, stride, 144, dilation)
    image = [(1, 56, 56, 64)]
    for kind in ("MaxPool", "AveragePool"):
        for kernel in (2, 3):
            yield f"{kind} 56x56x64, kernel {kernel}", kind, image, {"kernel": kernel, "stride": 2, "order": "NHWC"}
    yield "LRN 56x56x64", "LRN", image, {"size": 5, "alpha": 1e-4, "beta": 0.75, "order": "NHWC"}
    yield "Softmax 64x1000", "Softmax", [(64, 1000)], {}
    yield "Exp 64x1000", "Exp", [(64, 1000)], {}
    for rows in (1, 2, 4, 8, 32, 512):
        yield f"FC {rows}x1024 > 1024", "FC", [(rows, 1024), (1024, 1024), (1024,)], {}
    yield "MatMul 512x512x512", "MatMul", [(512, 512)] * 2, {}
    yield "BatchMatMul 512 of 9x64x9", "BatchMatMul", [(512, 9, 64)] * 2, {"trans_b": 1}
    yield "BatchMatMul 12 of 128x64x128", "BatchMatMul", [(12, 128, 64)] * 2, {"trans_b": 1}


def measure(kind: str, shapes: list[tuple[int, ...]], arguments: dict[str, object]) -> tuple[float, int, int]:
    """Seconds, flops and bytes."""
    definition = make_operator(kind, [f"x{index}" for index in range(len(shapes))], ["y"], arguments)
    workspace, rng = Workspace(), np.random.default_rng(0)
    for name, shape in zip(definition.input, shapes):
        workspace.feed(name, rng.uniform(-1, 1, shape).astype(np.float32))
    net = workspace.make_net(caffe2_pb2.NetDef(op=[definition]))
    cost = registry.create(definition).cost([Spec(shape) for shape in shapes])
    return best_time(net.run, 3 + int(0.2 / best_time(net.run, 2))), cost.flops, cost.bytes_read + cost.bytes_written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", nargs="*")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    caffe_lite.set_num_threads(options.threads)
    peak = peaks(options.threads)[0]
    print(f"peak: {peak:.0f} GFLOP/s\n{'us':>9} {'GFLOP/s':>8} {'of peak':>7} {'GB/s':>6}")
    for label, *case in cases():
        if not options.labels or any(part in label for part in options.labels):
            seconds, flops, nbytes = measure(*case)
            rate = flops / seconds / 1e9
            print(f"{seconds * 1e6:9.1f} {rate:8.1f} {rate / peak:7.0%} {nbytes / seconds / 1e9:6.1f}  {label}")


if __name__ == "__main__":
    main()
