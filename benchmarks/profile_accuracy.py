"""How near the sum of a model's profile comes to the time of a run without an observer."""

from __future__ import annotations

import argparse
import statistics
import time

import numpy as np

import caffe_lite
from caffe_lite.observers import ProfileObserver


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model's folder")
    parser.add_argument("inputs", help="a .npz file")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=40)
    options = parser.parse_args()
    caffe_lite.set_num_threads(options.threads)
    model, inputs = caffe_lite.load(options.model), dict(np.load(options.inputs))
    model.run(inputs)
    plain, sums = [], []
    for _ in range(options.rounds):  # in turns, so that a busy moment slows both
        started = time.perf_counter()
        model.run(inputs)
        plain.append(time.perf_counter() - started)
        profile = model.AddObserver(ProfileObserver())
        model.run(inputs)
        model.RemoveObserver(profile)
        sums.append(sum(total.seconds for total in profile.by_type().values()))
    ratio = statistics.median(np.divide(sums, plain))
    print(f"unprofiled {statistics.median(plain) * 1e3:.2f} ms, profile {statistics.median(sums) * 1e3:.2f} ms")
    print(f"profile / unprofiled: median {ratio:.3f}")


if __name__ == "__main__":
    main()
