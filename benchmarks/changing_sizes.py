"""What a new input size costs: a call on sizes never seen, against the same call repeated at once.

    python benchmarks/changing_sizes.py minilm.onnx --axis sequence_length=6-102
    python benchmarks/changing_sizes.py squeezenet/ --shape 1,3,side,side --axis side=160-320

The sizes are given as to `caffe-lite bench`. The first call, which compiles, is left out. It exits with 1 if a model's
median excess is above 3% of its median repeated call plus 0.2 ms.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

import caffe_lite
from caffe_lite.cli import workload
from caffe_lite.cli.inputs import by_name
from caffe_lite.cli.measuring import timed

SHARE, MILLISECONDS = 0.03, 0.2


def measure(path: Path, options: argparse.Namespace) -> np.ndarray:
    """For each size, the milliseconds of its first call and of its second."""
    model = caffe_lite.load(path)
    templates = by_name(options.shape, model.signature, model.check_input_name)
    work = workload.Workload(model, templates, dict(options.axis))
    if work.count < 2:
        sys.exit(f"no size of {path} changes: give a range to --axis or --shape")
    calls = work.calls()
    model.run(next(calls))
    runs = (partial(model.run, inputs) for inputs in islice(calls, min(options.sizes, work.count - 1)))
    return np.array([(timed(run), timed(run)) for run in runs]) * 1e3


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="an ONNX file, or a Caffe2 folder")
    parser.add_argument("--sizes", type=int, default=40, help="how many to try at most (40)")
    parser.add_argument("--threads", type=int, default=1)
    workload.add_arguments(parser)
    options = parser.parse_args()
    caffe_lite.set_num_threads(options.threads)
    missed = False
    print(f"{'Medians, in ms':32}  Sizes       New  Repeated    Excess     Limit  Largest excess")
    for path in options.models:
        new, repeated = measure(path, options).T
        excess, limit = np.median(new - repeated), SHARE * np.median(repeated) + MILLISECONDS
        name = (path.resolve().parent if path.name == "model.onnx" else path).name
        figures = "".join(f"{value:10.3f}" for value in (np.median(new), np.median(repeated), excess, limit))
        verdict = "ok" if excess <= limit else "MISSED"
        print(f"{name:32}  {len(new):5}{figures}{max(new - repeated):16.3f}  {verdict}", flush=True)
        missed = missed or excess > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
