"""Show where a model's time goes, by operator and by type."""

from __future__ import annotations

import argparse
import statistics
from pathlib import Path

from caffe_lite.cli import measuring
from caffe_lite.cli.arguments import positive
from caffe_lite.cli.display import print_facts
from caffe_lite.cli.opening import open_model
from caffe_lite.runtime.observers.profiling import ProfileObserver
from caffe_lite.runtime.observers.tables import print_profile
from caffe_lite.runtime.terminal import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = measuring.add_arguments(parser)
    group.add_argument("--top", type=positive, metavar="N", help="list only the N slowest operators")
    group.add_argument("--trace", type=Path, metavar="FILE", help="write the runs as JSON that Perfetto opens")


def main(options: argparse.Namespace) -> None:
    model = open_model(options)
    calls = measuring.Calls(model, options)
    before = measuring.timings(calls, options.runs)
    profile = model.AddObserver(ProfileObserver())
    for _ in before:
        calls.time_next()
    model.RemoveObserver(profile)
    # Timing on both sides of the profile evens out a machine that drifts.
    unobserved = statistics.fmean(before + measuring.timings(calls, len(before)))
    print_profile(profile, options.top)
    console().print()
    facts = [*calls.conditions(), ("Runs", f"{len(before):,}; times are their means")]
    facts.append(("Unprofiled", f"{measuring.duration(unobserved)} a run"))
    if options.trace:
        profile.save_trace(options.trace)
        facts.append(("Trace", str(options.trace)))
    print_facts(facts)
