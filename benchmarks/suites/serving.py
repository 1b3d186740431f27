"""What an ONNX model costs beside its arithmetic: a call, loading it, and a whole process from the command line."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import caffe_lite
from suites import OURS, Cases, Work, magnitudes
from suites.node_cases import f
from suites.nodes import model_of, session

PEER_SCRIPT = """import sys, numpy, onnxruntime
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": numpy.load(sys.argv[2])})[0].argmax())"""


def call(engine: str, threads: int, interface: str, count: int) -> Work:
    feed = {f"x{at}": f(2, 4, 8) for at in range(count)}
    outputs = [f"y{at}" for at in range(count)]
    model = model_of(" ".join(f"{y} = Relu({x})" for x, y in zip(feed, outputs)), feed, outputs)
    if engine == OURS and interface == "model.run":
        return Work(partial(caffe_lite.load(model, threads=threads).run, feed))
    return Work(partial(session(engine, threads, model).run, None, feed))


def tower(depth: int, channels: int) -> tuple[bytes, np.ndarray]:
    """Residual convolutions, and an input for them."""
    values, body = {"x": f(1, channels, 28, 28)}, "h0 = Relu(x)"
    for at in range(depth):
        values[f"W{at}"] = f(channels, channels, 3, 3) / (6 * channels**0.5)
        body += f" c{at} = Conv<pads=[1,1,1,1]>(h{at}, W{at}) r{at} = Relu(c{at}) h{at + 1} = Add(h{at}, r{at})"
    return model_of(f"{body} p = GlobalAveragePool(h{depth}) y = Flatten(p)", values, ["y"]), values["x"]


def first_result(engine: str, threads: int, depth: int, channels: int) -> Work:
    model, x = tower(depth, channels)

    def run() -> list[np.ndarray]:
        return session(engine, threads, model).run(None, {"x": x})

    return Work(run, magnitudes(run()))


def command(engine: str, folder: Path, depth: int, channels: int) -> Work:
    model, x = tower(depth, channels)
    (path := folder / "model.onnx").write_bytes(model)
    np.save(given := folder / "x.npy", x)
    words = ["-m", "caffe_lite", "run", path, "--input", given] if engine == OURS else ["-c", PEER_SCRIPT, path, given]
    cached = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder),
    }  # as installed modules are
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, cwd=folder, env=os.environ | cached)
    return Work(partial(run, [sys.executable, *words]))


def cases(engine: str, threads: int) -> Cases:
    for interface in ("InferenceSession.run", "model.run"):
        for count in (1, 60):
            yield f"{interface} of {count} small Relus", partial(call, engine, threads, interface, count)
    with tempfile.TemporaryDirectory() as folder:
        for size, sizes in (("small", (4, 16)), ("large", (20, 256))):
            yield f"from bytes to the first result, {size}", partial(first_result, engine, threads, *sizes)
            yield f"the command line, {size}", partial(command, engine, Path(folder), *sizes)
