"""Times GPU kernels beside a device copy and PyTorch, and two models beside eager PyTorch; fails on a missed target.

A kernel's time is the best of several batches of runs, between two events. The copy moves as many bytes as the inputs
and outputs hold: it reads half and writes half. PyTorch runs in float32 with TF32 off, and is left out if it is absent.
"""

from __future__ import annotations

import argparse
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from caffe_lite import Storage, gpu
from caffe_lite.gpu.device import Gpu
from caffe_lite.ops.execution.devices import option_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.workspace import Workspace

try:
    import torch
    import torch.nn.functional as F
except ImportError:
    torch = None

SHARE_OF_COPY, TILE_SPEEDUP = 0.8, 10
RNG = np.random.default_rng(0)


class Case(NamedTuple):
    kind: str
    inputs: list[np.ndarray]
    peer: Callable[..., object]
    arguments: dict[str, object] = {}
    memory_bound: bool = True


def floats(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


def cases(n: int) -> Iterator[Case]:
    """At n = 64 the memory-bound ones move 400 MB or more, far beyond a card's cache."""
    image, rows, channels = floats(n, 256, 56, 56), floats(n * 1024, 768), [abs(floats(256)) for _ in range(4)]
    order, lengths = RNG.permutation(len(rows)), np.full(len(rows) // 32, 32, np.int32)
    yield Case("Relu", [image], lambda x: F.relu(x))
    yield Case("HardSigmoid", [image], lambda x: F.hardsigmoid(x))
    yield Case("Add", [image, image], lambda a, b: a + b)
    yield Case("SpatialBN", [image, *channels], lambda x, s, b, m, v: F.batch_norm(x, m, v, s, b), {"is_test": 1})
    yield Case("NCHW2NHWC", [image], lambda x: x.permute(0, 2, 3, 1).contiguous())
    yield Case("NHWC2NCHW", [image], lambda x: x.permute(0, 3, 1, 2).contiguous())
    yield Case("MaxPool", [image], lambda x: F.max_pool2d(x, 2), {"kernel": 2, "stride": 2})
    yield Case("Normalize", [rows], lambda x: F.normalize(x))
    yield Case("Softmax", [rows], lambda x: F.softmax(x, 1))
    yield Case("ReduceL2", [rows], lambda x: x.norm(dim=1), {"axes": [1]})
    yield Case("Gather", [rows, order], lambda x, at: x[at])
    yield Case(
        "SparseLengthsSum", [rows, order, lengths], lambda x, at, _: F.embedding_bag(at.view(-1, 32), x, mode="sum")
    )
    yield Case("LengthsTile", [rows, np.full(len(rows), 2, np.int32)], lambda x, times: x.repeat_interleave(times, 0))
    side = 64 * n
    yield Case("FC", [floats(side, side), floats(side, side), floats(side)], lambda *xs: F.linear(*xs), {}, False)
    planes, filters = floats(n, 128, 28, 28), floats(128, 128, 3, 3)
    yield Case("Conv", [planes, filters], lambda x, w: F.conv2d(x, w, padding=1), {"kernel": 3, "pad": 1}, False)


class Bench:
    def __init__(self, card: Gpu, peer_device: str | None, repeats: int) -> None:
        self.card, self.peer_device, self.repeats = card, peer_device, repeats

    def on_stream(self, run: Callable[[], object]) -> float:
        run()
        times = []
        for _ in range(3):
            start = self.card.event()
            for _ in range(self.repeats):
                run()
            times.append(self.card.event().seconds_since(start))
        return min(times) / self.repeats

    def on_clock(self, run: Callable[[], object]) -> float:
        """For work that ends in a wait."""
        run()
        return min(timeit.repeat(run, number=1, repeat=3 * self.repeats))

    def peer(self, function: Callable[..., object], arrays: list[np.ndarray]) -> float:
        if not self.peer_device:
            return np.nan
        tensors = [torch.from_numpy(array).to(self.peer_device) for array in arrays]

        def batch() -> None:
            for _ in range(self.repeats):
                function(*tensors)
            tensors[0].view(-1)[0].item()

        return min(timeit.repeat(batch, number=1, repeat=4)) / self.repeats

    def operator(self, case: Case) -> tuple[float, int]:
        """Its time, and the bytes of its inputs and its output."""
        workspace, option = Workspace(), option_for(self.card.name)
        names = [f"in{index}" for index in range(len(case.inputs))]
        for name, array in zip(names, case.inputs):
            workspace.feed(name, array, option)
        operator = make_operator(case.kind, names, ["out"], case.arguments)
        seconds = self.on_stream(workspace.make_net(caffe2_pb2.NetDef(op=[operator], device_option=option)).run)
        return seconds, sum(workspace.get_blob(name).get().nbytes for name in (*names, "out"))

    def copies(self, count: int, nbytes: int) -> float:
        """The time of this many device copies, of this size each."""
        source, target = (Storage(count * nbytes, self.card.name) for _ in range(2))
        driver, offsets = self.card.driver, range(0, count * nbytes, nbytes)
        calls = [driver.copy(target.data_ptr + at, source.data_ptr + at, nbytes) for at in offsets]
        return self.on_stream(lambda: driver.enqueue(calls))


class Network:
    """One seeded network, as Caffe2 nets and as functions for PyTorch."""

    def __init__(self, peer_device: str | None) -> None:
        self.init, self.net, self._peer_device = caffe2_pb2.NetDef(), caffe2_pb2.NetDef(), peer_device
        self._layers: list[Callable[[Any], Any]] = []

    def peer(self, data: np.ndarray) -> np.ndarray:
        result = torch.from_numpy(data).to(self._peer_device)
        for layer in self._layers:
            result = layer(result)
        return result.cpu().numpy()

    def _add(self, kind: str, inputs: list[str], outputs: int = 1, **arguments: object) -> str:
        names = [f"t{len(self.net.op)}_{index}" for index in range(outputs)]
        self.net.op.append(make_operator(kind, inputs, names, arguments))
        return names[0]

    def _weights(self, *arrays: np.ndarray) -> tuple[list[str], list[Any]]:
        names = [f"w{len(self.init.op) + index}" for index in range(len(arrays))]
        for name, array in zip(names, arrays):
            self.init.op.append(make_operator("GivenTensorFill", [], [name], {"shape": array.shape, "values": array}))
        return names, [torch.from_numpy(array).to(self._peer_device) for array in arrays if self._peer_device]


class ResNet50(Network):
    """A convolution gives a blob's name and a function."""

    def __init__(self, peer_device: str | None) -> None:
        super().__init__(peer_device)
        x, stem = self._convolution("data", 3, 64, 7, 2)
        x = self._add("MaxPool", [self._add("Relu", [x])], kernel=3, stride=2, pad=1)
        self._layers = [lambda t: F.max_pool2d(stem(t).relu_(), 3, 2, 1)]
        channels = 64
        for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for block in range(blocks):
                x = self._bottleneck(x, channels, width, 2 if block == 0 and width > 64 else 1)
                channels = 4 * width
        names, weights = self._weights(floats(1000, channels) / channels**0.5, floats(1000))
        self._add("FC", [self._add("AveragePool", [x], global_pooling=1), *names])
        self._layers.append(lambda t: F.linear(t.mean((2, 3)), *weights))

    def _convolution(self, x: str, inputs: int, outputs: int, kernel: int, stride: int = 1) -> tuple[str, Any]:
        filters = floats(outputs, inputs, kernel, kernel) / (kernel * inputs**0.5)
        names, t = self._weights(filters, *(1 + floats(outputs) / 10 - centre for centre in (0, 1, 1, 0)))
        y = self._add("Conv", [x, names[0]], kernel=kernel, stride=stride, pad=kernel // 2)
        y = self._add("SpatialBN", [y, *names[1:]], is_test=1)
        return y, lambda image: F.batch_norm(F.conv2d(image, t[0], None, stride, kernel // 2), *t[3:], *t[1:3])

    def _bottleneck(self, x: str, channels: int, width: int, stride: int) -> str:
        y, first = self._convolution(x, channels, width, 1)
        y, second = self._convolution(self._add("Relu", [y]), width, width, 3, stride)
        y, third = self._convolution(self._add("Relu", [y]), width, 4 * width, 1)
        x, shortcut = (
            (x, lambda t: t) if channels == 4 * width else self._convolution(x, channels, 4 * width, 1, stride)
        )
        self._layers.append(lambda t: third(second(first(t).relu_()).relu_()).add_(shortcut(t)).relu_())
        return self._add("Relu", [self._add("Sum", [y, x])])


class MiniLM(Network):
    """An encoder of all-MiniLM-L6-v2's sizes. A layer gives a blob's name and a function."""

    WORDS, WIDTH, HEADS, LAYERS = 30522, 384, 12, 6

    def __init__(self, peer_device: str | None) -> None:
        super().__init__(peer_device)
        names, table = self._weights(floats(self.WORDS, self.WIDTH))
        x = self._add("Gather", [names[0], "data"])
        self._layers.append(lambda t: F.embedding(t, table[0]))
        for _ in range(self.LAYERS):
            x = self._residual(x, *self._attention(x))
            x = self._residual(x, *self._feed_forward(x))

    def _linear(self, x: str, inputs: int, outputs: int) -> tuple[str, Any]:
        names, weights = self._weights(floats(outputs, inputs) / inputs**0.5, floats(outputs) / 10)
        return self._add("FC", [x, *names], axis=2), lambda t: F.linear(t, *weights)

    def _heads(self, x: str) -> tuple[str, Any]:
        y, project = self._linear(x, self.WIDTH, self.WIDTH)
        y = self._add("Transpose", [self._add("Reshape", [y], 2, shape=[0, 0, self.HEADS, -1])], axes=[0, 2, 1, 3])
        return y, lambda t: project(t).unflatten(2, (self.HEADS, -1)).transpose(1, 2)

    def _attention(self, x: str) -> tuple[str, Any]:
        (q, k, v), heads = zip(*(self._heads(x) for _ in range(3)))
        scale = (self.WIDTH / self.HEADS) ** -0.5
        scores = self._add("Scale", [self._add("BatchMatMul", [q, k], trans_b=1)], scale=scale)
        y = self._add("BatchMatMul", [self._add("Softmax", [scores], axis=3), v])
        y = self._add("Reshape", [self._add("Transpose", [y], axes=[0, 2, 1, 3])], 2, shape=[0, 0, -1])
        y, project = self._linear(y, self.WIDTH, self.WIDTH)
        return y, lambda t: project(F.scaled_dot_product_attention(*(f(t) for f in heads)).transpose(1, 2).flatten(2))

    def _feed_forward(self, x: str) -> tuple[str, Any]:
        y, widen = self._linear(x, self.WIDTH, 4 * self.WIDTH)
        y, narrow = self._linear(self._add("Gelu", [y]), 4 * self.WIDTH, self.WIDTH)
        return y, lambda t: narrow(F.gelu(widen(t)))

    def _residual(self, x: str, y: str, branch: Any) -> str:
        names, weights = self._weights(1 + floats(self.WIDTH) / 10, floats(self.WIDTH) / 10)
        self._layers.append(lambda t: F.layer_norm(t + branch(t), [self.WIDTH], *weights))
        return self._add("LayerNorm", [self._add("Add", [x, y]), *names], 3, axis=2, elementwise_affine=1)


def kernel_misses(bench: Bench, n: int) -> Iterator[str]:
    print(f"{'Operator':18}{'ms':>10}{'PyTorch ms':>12}{'of copy':>10}")
    for case in cases(n):
        seconds, nbytes = bench.operator(case)
        share = bench.copies(1, nbytes // 2) / seconds
        shown = f"{share:.0%}" if case.memory_bound else ""
        print(f"{case.kind:18}{seconds * 1e3:10.3f}{bench.peer(case.peer, case.inputs) * 1e3:12.3f}{shown:>10}")
        if case.memory_bound and share < SHARE_OF_COPY:
            yield f"{case.kind} reaches {share:.0%} of a copy's bandwidth"


def tile_misses(bench: Bench) -> Iterator[str]:
    lengths = RNG.integers(0, 10, 1024).astype(np.int32)
    seconds, _ = bench.operator(Case("LengthsTile", [floats(len(lengths), 64), lengths], print))
    speedup = bench.copies(int(lengths.sum()), 64 * 4) / seconds
    print(
        f"LengthsTile to {lengths.sum()} rows of 64: {seconds * 1e3:.3f} ms, {speedup:.1f} times a copy per row's speed"
    )
    if speedup < TILE_SPEEDUP:
        yield f"LengthsTile is only {speedup:.1f} times as fast as a copy per row"


def model_misses(bench: Bench, model: Network, inputs: list[np.ndarray]) -> Iterator[str]:
    """Both take an array and give one."""
    model.net.device_option.CopyFrom(option_for(bench.card.name))
    predictor = Predictor(model.init, model.net)
    for data in inputs:
        title = f"{type(model).__name__} at batch {len(data)}"
        ours = bench.on_clock(partial(predictor.run, [data]))
        theirs = bench.on_clock(partial(model.peer, data)) if bench.peer_device else np.nan
        print(f"{title}: {ours * 1e3:.2f} ms, eager PyTorch {theirs * 1e3:.2f} ms")
        if bench.peer_device:
            expected = model.peer(data)
            np.testing.assert_allclose(predictor.run([data])[0], expected, atol=1e-4 * abs(expected).max())
            if ours >= theirs:
                yield f"{title} is not ahead of PyTorch"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if gpu.count("cuda") else "hip")
    parser.add_argument("--trial", action="store_true", help="tiny sizes and no targets: only shows that this runs")
    options = parser.parse_args()
    card, peer_device = gpu.get(options.device), None
    if torch and (options.trial or torch.cuda.is_available()):
        peer_device = f"cuda:{card.name.partition(':')[2]}" if torch.cuda.is_available() else "cpu"
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(False)
    print(
        f"{card.driver.model} ({card.driver.architecture}); PyTorch on {peer_device or 'nothing: it has no GPU here'}"
    )
    bench = Bench(card, peer_device, 1 if options.trial else 20)
    n, size, tokens = (1, 32, 8) if options.trial else (64, 224, 128)
    batches = sorted({1, n})
    misses = [
        *kernel_misses(bench, n),
        *tile_misses(bench),
        *model_misses(bench, ResNet50(peer_device), [floats(batch, 3, size, size) for batch in batches]),
        *model_misses(
            bench, MiniLM(peer_device), [RNG.integers(0, MiniLM.WORDS, (batch, tokens)) for batch in batches]
        ),
    ]
    for miss in () if options.trial else misses:
        print("missed:", miss)
    return int(bool(misses) and not options.trial)


if __name__ == "__main__":
    sys.exit(main())
