"""Show where a model's time goes, by operator and by type."""

from __future__ import annotations

import argparse
import statistics
from functools import partial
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
    inputs = measuring.inputs_of(model, options)
    run = partial(model.run, inputs)
    before = measuring.timings(run, options.runs)
    profile = model.AddObserver(ProfileObserver())
    for _ in before:
        run()
    model.RemoveObserver(profile)
    # Timing on both sides of the profile evens out a machine that drifts.
    unobserved = statistics.fmean(before + measuring.timings(run, len(before)))
    print_profile(profile, options.top)
    console().print()
    facts = [*measuring.conditions(inputs), ("Runs", f"{len(before):,}; times are their means")]
    facts.append(("Unprofiled", f"{measuring.duration(unobserved)} a run"))
    if options.trace:
        profile.save_trace(options.trace)
        facts.append(("Trace", str(options.trace)))
    print_facts(facts)
