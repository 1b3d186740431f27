"""One engine's process in compare.py: `engines.py ENGINE JOB`. A peer's needs only NumPy and the peer.

It prints a line of JSON with its reason for not running, or null, and then a time for each line that it reads.
"""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

OURS = "caffe_lite"
TOLERANCE = 1e-3  # of an output's largest value

Arrays = dict[str, np.ndarray]
Run = Callable[[], list[np.ndarray]]


def in_caffe_lite(job: dict[str, Any], inputs: Arrays) -> Run:
    import caffe_lite

    caffe_lite.set_num_threads(job["threads"])
    model = caffe_lite.load(job["model"], device="cpu")
    return lambda: model.run(inputs)


def in_onnx_runtime(job: dict[str, Any], inputs: Arrays) -> Run:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = job["threads"]
    session = onnxruntime.InferenceSession(job["onnx"], settings, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def in_openvino(job: dict[str, Any], inputs: Arrays) -> Run:
    sys.modules["openvino_telemetry"] = None  # importing OpenVINO would otherwise send a usage report
    import openvino

    core = openvino.Core()
    graph = core.read_model(job["onnx"])
    graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": job["threads"]}
    request = core.compile_model(graph, "CPU", hints).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True).to_tuple())


def read_layers(job: dict[str, Any]) -> tuple[list[dict[str, Any]], list[str], Arrays]:
    described = json.loads(Path(job["folder"], "layers.json").read_text())
    if isinstance(described, str):
        raise NotImplementedError(described)
    return described["layers"], described["outputs"], dict(np.load(Path(job["folder"], "weights.npz")))


def torch_layer(layer: dict[str, Any], x: Any, *others: Any) -> Any:
    import torch
    from torch.nn import functional

    match layer:
        case {"kind": "Conv", "before": before, "after": after}:
            if before != after:
                x, before = functional.pad(x, [before[1], after[1], before[0], after[0]]), 0
            return functional.conv2d(
                x, *others, stride=layer["stride"], padding=before, dilation=layer["dilation"], groups=layer["group"]
            )
        case {"kind": "AveragePool", "whole": True}:
            return functional.adaptive_avg_pool2d(x, 1)
        case {"kind": "MaxPool" | "AveragePool" as kind, "kernel": kernel, "stride": stride, "before": before}:
            rounds_up = before != layer["after"]
            if kind == "MaxPool":
                return functional.max_pool2d(x, kernel, stride, before, ceil_mode=rounds_up)
            return functional.avg_pool2d(x, kernel, stride, before, rounds_up, count_include_pad=False)
        case {"kind": "Affine"}:
            return functional.batch_norm(x, others[2], others[3], *others[:2], eps=2**-20)
        case {"kind": "FC"}:
            return functional.linear(x.flatten(1), *others)
        case {"kind": "LRN"}:
            return functional.local_response_norm(x, layer["size"], layer["alpha"], layer["beta"], layer["bias"])
        case {"kind": "SparseLengthsSum"}:
            return functional.embedding_bag(others[0], x, others[1].cumsum(0) - others[1], mode="sum")
        case {"kind": "BatchMatMul"}:
            return (x.mT if layer["trans_a"] else x) @ (others[0].mT if layer["trans_b"] else others[0])
    return {
        "Add": lambda: x + others[0],
        "Mul": lambda: x * others[0],
        "Relu": x.relu,
        "Sigmoid": x.sigmoid,
        "Swish": lambda: functional.silu(x),
        "Clip": lambda: functional.hardtanh(x, layer["min"], layer["max"]),
        "Softmax": lambda: x.softmax(layer["axis"]),
        "Concat": lambda: torch.cat([x, *others], layer["axis"]),
        "Stack": lambda: torch.stack([x, *others], layer["axis"]),
        "Reshape": lambda: x.reshape(layer["shape"]),
        "ChannelShuffle": lambda: functional.channel_shuffle(x, layer["group"]),
        "BatchGather": lambda: x.index_select(1, others[0].flatten()).reshape(layer["shape"]),
    }[layer["kind"]]()


def in_pytorch(job: dict[str, Any], inputs: Arrays) -> Run:
    """Traced and frozen, which folds the norms into the convolutions and moves those to oneDNN."""
    import torch

    layers, outputs, weights = read_layers(job)
    for layer in layers:
        if layer["kind"] == "Affine":  # as a norm whose mean is 0, and whose variance and epsilon add up to 1
            weights[mean := f"{layer['output']} mean"] = np.zeros(layer["shape"][1], np.float32)
            weights[variance := f"{layer['output']} variance"] = weights[mean] + np.float32(1 - 2**-20)
            layer["inputs"] += [mean, variance]
    constants = {name: torch.from_numpy(array) for name, array in weights.items()}

    class Net(torch.nn.Module):
        def forward(self, *tensors: Any) -> Any:
            values = constants | dict(zip(inputs, tensors))
            for layer in layers:
                values[layer["output"]] = torch_layer(layer, *map(values.get, layer["inputs"]))
            return tuple(map(values.get, outputs))

    torch.set_num_threads(job["threads"])
    torch.set_grad_enabled(False)
    tensors = tuple(map(torch.from_numpy, inputs.values()))
    net = torch.jit.optimize_for_inference(torch.jit.trace(Net().eval(), tensors, check_trace=False))
    return lambda: [tensor.numpy() for tensor in net(*tensors)]


def ncnn_layer(layer: dict[str, Any], weights: list[np.ndarray]) -> tuple[str, dict[int, Any], list[np.ndarray]]:
    """Its type, its settings by ncnn's numbers, and its stored arrays. A zero before an array marks it as float32."""
    kind, channels, tagged = layer["kind"], layer["shape"][1], [np.zeros(1, np.float32), *weights]

    def pairs(**numbers: tuple[int, int]) -> dict[int, Any]:
        return {number: value for name, pair in numbers.items() for number, value in zip(pair, layer[name])}

    match layer:
        case {"kind": "Conv", "group": group}:
            settings = pairs(kernel=(11, 1), dilation=(12, 2), stride=(13, 3), before=(14, 4), after=(16, 15))
            settings |= {0: channels, 5: len(weights) - 1, 6: weights[0].size, 7: group}
            return "Convolution" if group == 1 else "ConvolutionDepthWise", settings, tagged
        case {"kind": "MaxPool" | "AveragePool", "whole": whole}:
            settings = pairs(kernel=(11, 1), stride=(12, 2), before=(13, 3), after=(15, 14))
            return "Pooling", settings | {0: int(kind == "AveragePool"), 4: int(whole), 5: 1}, []
        case {"kind": "Affine"}:
            return "BatchNorm", {0: channels, 1: 0.0}, [weights[0], 0 * weights[0], 0 * weights[0] + 1, weights[1]]
        case {"kind": "FC"}:
            return "InnerProduct", {0: channels, 1: 1, 2: weights[0].size}, tagged
        case {"kind": "LRN"}:
            return kind, dict(enumerate(map(layer.get, ("size", "alpha", "beta", "bias")), 1)), []
        case {"kind": "Concat" | "Softmax", "axis": axis} if axis and not weights:
            return kind, {0: axis - 1, 1: 1}, []
        case {"kind": "Add" | "Mul"} if not weights:
            return "BinaryOp", {0: 2 * (kind == "Mul")}, []
        case {"kind": "Reshape", "shape": [_, _]}:
            return "Flatten", {}, []
        case {"kind": "Clip"}:
            return kind, {0: layer["min"], 1: layer["max"]}, []
        case {"kind": "ChannelShuffle"}:
            return "ShuffleChannel", {0: layer["group"]}, []
        case {"kind": "Relu" | "Sigmoid" | "Swish"}:
            return kind.replace("Relu", "ReLU"), {}, []
    raise NotImplementedError(f"this benchmark cannot give it this {kind}")


def fused_for_ncnn(layers: list[dict[str, Any]], weights: Arrays, readers: Counter[str]) -> list[dict[str, Any]]:
    """What ncnn's own offline optimizer does: norms and activations go into the layers before them."""
    writers: dict[str, dict[str, Any]] = {}
    for layer in layers:
        source, *others = layer["inputs"]
        before = writers.get(source, {}) if readers[source] == 1 else {}
        plain = before.get("kind") in ("Conv", "FC", "Affine") and "activation" not in before
        if plain and layer["kind"] == "Affine":
            (scale, shift), (factors, *bias) = map(weights.get, others), before["inputs"][1:]
            weights[factors] = (weights[factors].T * scale).T
            weights[others[1]] = shift + weights[bias[0]] * scale if bias else shift
            before["inputs"][2:] = others[1:]
        elif plain and before["kind"] != "Affine" and layer["kind"] in ("Relu", "Clip"):
            before["activation"] = (
                {9: 1} if layer["kind"] == "Relu" else {9: 3, -23310: f"2,{layer['min']:e},{layer['max']:e}"}
            )
        else:
            writers[layer["output"]] = layer
            continue
        before["output"], writers[layer["output"]] = layer["output"], writers.pop(source)
    return list(writers.values())


def in_ncnn(job: dict[str, Any], inputs: Arrays) -> Run:
    """It takes one item without the batch axis, and each of its blobs has one reader."""
    import ncnn

    layers, outputs, weights = read_layers(job)
    if any(len(array) != 1 or array.dtype != np.float32 for array in inputs.values()):
        raise NotImplementedError("it takes only float32 batches of one")
    readers = Counter([*outputs, *(name for layer in layers for name in layer["inputs"])])
    shapes, rows, stored, copies = {layer["output"]: layer["shape"] for layer in layers}, [], [], {}

    def add(kind: str, reads: list[str], name: str, settings: dict[int, Any]) -> None:
        blob = f"blob{len(rows)}"
        rows.append((kind, [copies[each].pop() for each in reads], [blob], settings))
        copies[name] = [blob] if readers[name] < 2 else [f"{blob}.{at}" for at in range(readers[name])]
        rows.extend([("Split", [blob], list(copies[name]), {})] * (readers[name] > 1))

    entries = {}
    for name in inputs:
        entries[name] = f"blob{len(rows)}"
        add("Input", [], name, {})
    for layer in fused_for_ncnn(layers, weights, readers):
        kind, settings, arrays = ncnn_layer(layer, [weights[name] for name in layer["inputs"] if name in weights])
        add(
            kind,
            [name for name in layer["inputs"] if name not in weights],
            layer["output"],
            settings | layer.get("activation", {}),
        )
        stored += arrays
    lines = ["7767517", f"{len(rows)} {sum(len(row[2]) for row in rows)}"]
    for at, (kind, reads, writes, settings) in enumerate(rows):
        options = [
            f"{key}={value:e}" if isinstance(value, float) else f"{key}={value}" for key, value in settings.items()
        ]
        lines.append(" ".join([kind, f"layer{at}", str(len(reads)), str(len(writes)), *reads, *writes, *options]))
    net, files = ncnn.Net(), [Path(job["folder"], name) for name in ("ncnn.param", "ncnn.bin")]
    files[0].write_text("\n".join([*lines, ""]))
    files[1].write_bytes(b"".join(array.tobytes() for array in stored))
    net.opt.num_threads = job["threads"]
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = net.opt.use_bf16_storage = False
    net.load_param(str(files[0]))
    net.load_model(str(files[1]))

    def run() -> list[np.ndarray]:
        with net.create_extractor() as extractor:
            for name, array in inputs.items():
                extractor.input(entries[name], ncnn.Mat(array[0]))
            return [np.array(extractor.extract(copies[name][0])[1]).reshape(shapes[name]) for name in outputs]

    return run


class Engine(NamedTuple):
    title: str
    start: Callable[[dict[str, Any], Arrays], Run]


ENGINES = {
    OURS: Engine(OURS, in_caffe_lite),
    "onnxruntime": Engine("ONNX Runtime", in_onnx_runtime),
    "openvino": Engine("OpenVINO", in_openvino),
    "ncnn": Engine("ncnn", in_ncnn),
    "torch": Engine("PyTorch", in_pytorch),
}


def check(outputs: list[np.ndarray], expected: list[np.ndarray]) -> None:
    for index, (got, want) in enumerate(zip(outputs, expected, strict=True)):
        allowed = TOLERANCE * np.abs(want.astype(float)).max(initial=0)
        if got.shape != want.shape or not np.allclose(got, want, 0, allowed, equal_nan=True):
            raise ValueError(f"its output {index} differs from caffe_lite's")


def median_time(run: Run, seconds: float) -> float:
    run()
    stamps = [time.perf_counter()]
    while len(stamps) < 4 or stamps[-1] - stamps[0] < seconds:
        run()
        stamps.append(time.perf_counter())
    return statistics.median(np.diff(stamps).tolist())


def serve(engine: str, job: dict[str, Any]) -> None:
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as replies:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the engines' own messages stay out of the replies
        try:
            run = ENGINES[engine].start(job, dict(np.load(Path(job["folder"], "inputs.npz"))))
            for _ in range(3):  # PyTorch compiles anew on its second run
                check(run(), list(np.load(Path(job["folder"], "outputs.npz")).values()))
        except Exception as error:
            cause = "it is not installed" if isinstance(error, ModuleNotFoundError) else " ".join(str(error).split())
            print(json.dumps(cause[:160] or type(error).__name__), file=replies)
            return
        print("null", file=replies, flush=True)
        for _ in sys.stdin:
            print(median_time(run, job["seconds"]), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))
