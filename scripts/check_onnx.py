"""Checks ONNX export and import on whole models, against ONNX Runtime.

python scripts/check_onnx.py [--time] [--keep FOLDER] MODEL...

A folder with a model and its `inputs.npz` is exported without any shapes, checked, run in ONNX Runtime and imported
again. The outputs must be those in its `expected.npz`, or else caffe_lite's own. A name such as timm/resnet18.a1_in1k
is downloaded, exported by both of PyTorch's exporters and imported; that needs torch, timm and onnxscript. An ONNX file
is imported.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import caffe_lite
from caffe_lite.graph.describing import kind_of
from caffe_lite.onnx import UnsupportedError, export
from caffe_lite.runtime.loading import Model

Run = Callable[[], list[np.ndarray]]
SLOWEST_RETURN = 1.05


def in_onnx_runtime(path: Path, inputs: dict[str, np.ndarray]) -> Run:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), settings, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def compare(outputs: list[np.ndarray], expected: list[np.ndarray]) -> str:
    """Fails beyond a thousandth of an output's largest value."""
    worst = 0.0
    for got, want in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
        )
        error = np.abs(got.astype(float) - want).max(initial=0) / np.abs(want.astype(float)).max(initial=1e-30)
        assert error <= 1e-3, f"an output is off by {error:.1e} of its largest value"
        worst = max(worst, error)
    return f"agrees to {worst:.0e}"


def ratio(run: Run, other: Run, most: float) -> str:
    """Of the fastest of alternating runs, which other load on the machine disturbs least."""
    times: list[list[float]] = [[], []]
    while len(times[0]) < 5 or sum(map(sum, times)) < 1:
        for each, taken in zip((run, other), times):
            start = time.perf_counter()
            each()
            taken.append(time.perf_counter() - start)
    ours, theirs = map(min, times)
    assert ours <= most * theirs, f"it takes {ours * 1e3:.2f} ms against {theirs * 1e3:.2f}"
    return f"{ours * 1e3:.2f} ms against {theirs * 1e3:.2f} ({ours / theirs:.2f})"


def plan(model: Model) -> list[str]:
    """The steps that do work."""
    return [kind_of(node) for stage in model.stages() for node in stage.graph.nodes if not node.is_view]


def round_trip(folder: Path, scratch: Path, timed: bool) -> Iterator[str]:
    native, inputs, path = (
        caffe_lite.load(folder),
        dict(np.load(folder / "inputs.npz")),
        scratch / f"{folder.name}.onnx",
    )
    expected = native.run(inputs)
    if (folder / "expected.npz").exists():
        expected = list(np.load(folder / "expected.npz").values())
    export(native, path)
    onnx.checker.check_model(path, full_check=True)
    yield f"ONNX Runtime {compare(in_onnx_runtime(path, inputs)(), expected)}"
    try:
        back = caffe_lite.load(path)
    except UnsupportedError:
        if any(op.type in ("SparseLengthsSum", "GenerateProposals") for op in native.net.op):
            return  # bags and proposals go out as operators that don't all come back
        raise
    yield f"imported it {compare(back.run(inputs), expected)}"
    yield "with the same plan" if plan(back) == plan(native) else f"in {len(plan(back))} steps for {len(plan(native))}"
    if timed:
        yield ratio(lambda: back.run(inputs), lambda: native.run(inputs), SLOWEST_RETURN)


def against_onnx_runtime(path: Path, timed: bool) -> Iterator[str]:
    model, random = caffe_lite.load(path), np.random.default_rng(0)
    inputs = {name: random.standard_normal(known.example, np.float32) for name, known in model.expected.items()}
    peer = in_onnx_runtime(path, inputs)
    yield f"{compare(model.run(inputs), peer())} in {len(plan(model))} steps"
    if timed:
        yield ratio(lambda: model.run(inputs), peer, 1)


def from_pytorch(name: str, scratch: Path) -> Iterator[Path]:
    import timm
    import torch

    net, example = timm.create_model(f"hf_hub:{name}", pretrained=True).eval(), (torch.zeros(2, 3, 224, 224),)
    exporters = {"script": {"dynamic_axes": {"x": {0: "batch"}}}, "dynamo": {"dynamic_shapes": [{0: "batch"}]}}
    for exporter, free in exporters.items():
        path = scratch / f"{Path(name).name}.{exporter}.onnx"
        torch.onnx.export(net, example, path, input_names=["x"], dynamo=exporter == "dynamo", verbose=False, **free)
        yield path


def report(label: str, findings: Iterator[str]) -> bool:
    print(f"{label}:", end="")
    try:
        for finding in findings:
            print(f" {finding};", end="", flush=True)
    except (AssertionError, ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        print(f" FAILED: {error}")
        return False
    print(" passed")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--time", action="store_true", help="also hold imported models to their speeds, on one thread")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the ONNX files")
    options = parser.parse_args()
    caffe_lite.set_num_threads(1)
    results = []
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        for model in options.models:
            if model.is_dir():
                results.append(report(model.name, round_trip(model, scratch, options.time)))
                continue
            for path in [model] if model.exists() else from_pytorch(model.as_posix(), scratch):
                results.append(report(path.name, against_onnx_runtime(path, options.time)))
    print(f"ONNX: {sum(results)} passed, {results.count(False)} failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
