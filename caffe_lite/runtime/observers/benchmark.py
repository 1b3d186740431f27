"""What `workspace.BenchmarkNet` does."""

from __future__ import annotations

from time import perf_counter

from caffe_lite.runtime.net import BoundNet
from caffe_lite.runtime.observers.profiling import ProfileObserver
from caffe_lite.runtime.observers.tables import print_profile


def benchmark(net: BoundNet, warmup_runs: int, main_runs: int, *, each_operator: bool) -> list[float]:
    """The whole net is timed without observers; its operators are then timed in as many runs again."""
    if warmup_runs < 0 or main_runs < 1:
        raise RuntimeError(f"a benchmark cannot have {warmup_runs} warm-up runs and {main_runs} main runs")
    net.run(warmup_runs)
    started = perf_counter()
    net.run(main_runs)
    seconds = (perf_counter() - started) / main_runs
    print(f"Net {net.definition.name!r}: {seconds * 1e3:.4g} ms a run, over {main_runs:,} runs")
    if not each_operator:
        return [seconds * 1e3] + [0.0] * len(net.definition.op)
    profile = net.AddObserver(ProfileObserver(limit=0))
    try:
        net.run(main_runs)
    finally:
        net.RemoveObserver(profile)
    print_profile(profile)
    return [seconds * 1e3, *(child.total.seconds / main_runs * 1e3 for child in profile.children)]
