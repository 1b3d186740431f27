"""Times caffe_lite beside whichever of ONNX Runtime, OpenVINO, ncnn and PyTorch are installed.

python benchmarks/compare.py [LABEL=]MODEL... [--threads N] [--chart speed.svg]

A model is whatever `caffe_lite.load` opens. Its inputs are the `inputs.npz` in its folder, or else made up. Each engine
runs in float32 in a process of its own, and must first give caffe_lite's outputs. They then take turns.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from comparing.engines import ENGINES, OURS
from comparing.layers import write_layers
from comparing.results import Race, draw, print_table

import caffe_lite
from caffe_lite.onnx import export
from caffe_lite.proto.files import is_onnx
from caffe_lite.runtime.loading import Model

WORKER = Path(__file__).with_name("comparing") / "engines.py"
PAUSE = 0.1  # in seconds, for the last engine's threads to stop spinning


def inputs_for(model: Model, path: Path, shape: list[int] | None) -> dict[str, np.ndarray]:
    given = dict(np.load(path / "inputs.npz")) if (path / "inputs.npz").is_file() else {}
    for name, expected in model.expected.items():
        if name not in given and not (shape or expected.example):
            sys.exit(f"{path} needs {name!r}: add --shape, or put an inputs.npz in its folder")
        made_up = name not in given
        given[name] = expected.convert(
            np.random.default_rng(0).random(shape or expected.example, np.float32) if made_up else given[name]
        )
    return given


def prepare(path: Path, folder: Path, shape: list[int] | None) -> Path:
    """Writes what the engines read, and gives the model as an ONNX file."""
    model = caffe_lite.load(path, device="cpu")
    inputs = inputs_for(model, path, shape)
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "outputs.npz", *model.run(inputs))
    write_layers(model, inputs, folder)
    if is_onnx(path):
        return path
    export(model, folder / "model.onnx", inputs, free_batch=False)
    return folder / "model.onnx"


def race(label: str, path: Path, options: argparse.Namespace) -> Race:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        job = {"folder": folder, "model": str(path), "onnx": str(prepare(path, Path(folder), options.shape))}
        job |= {"threads": options.threads, "seconds": options.seconds}
        variables = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(options.threads))
        workers = {}
        for engine in options.engines:
            command = [sys.executable if engine == OURS else options.python, WORKER, engine, json.dumps(job)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            worker = stack.enter_context(subprocess.Popen(command, text=True, env=variables, **pipes))
            if problem := json.loads(worker.stdout.readline() or '"it crashed"'):
                print(f"{label}: {ENGINES[engine].title} is left out: {problem}", file=sys.stderr)
            else:
                workers[engine] = worker
        times: dict[str, list[float]] = {ENGINES[engine].title: [] for engine in workers}
        for _ in range(options.turns):
            for engine, worker in workers.items():
                time.sleep(PAUSE)
                print(file=worker.stdin, flush=True)
                times[ENGINES[engine].title].append(1e3 * json.loads(worker.stdout.readline()))
    if OURS not in times:
        sys.exit(f"{label} did not run in {OURS}")
    return Race(label, times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", metavar="[LABEL=]MODEL")
    parser.add_argument(
        "--shape", type=lambda text: list(map(int, text.split(","))), help="of a made-up input: 1,3,224,224"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a turn")
    parser.add_argument("--peers", nargs="+", choices=sorted(ENGINES.keys() - {OURS}), help="by default all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has the peers, if not this one")
    parser.add_argument("--chart", type=Path, help="a .svg or .png file to draw; needs matplotlib")
    parser.add_argument("--note", default="", help="for the chart's subtitle, such as the CPU's name")
    options = parser.parse_args()
    options.engines = [OURS, *(options.peers or [engine for engine in ENGINES if engine != OURS])]
    races = []
    for text in options.models:
        label, _, path = ("", "", text) if Path(text).exists() else text.rpartition("=")
        races.append(race(label or Path(path).resolve().name, Path(path), options))
    print_table(races)
    leads = [each.lead for each in races if each.lead]
    if leads:
        print(f"\nLead: geometric mean {statistics.geometric_mean(leads):.2f}, lowest {min(leads):.2f}")
    if options.chart:
        threads = f"{options.threads} thread{'s' * (options.threads > 1)}"
        draw(races, options.chart, ", ".join(filter(None, ["float32", threads, options.note])))


if __name__ == "__main__":
    main()
