"""Gives each file reader seeded, damaged files. Prints the seed of any that isn't read or refused as promised."""

from __future__ import annotations

import argparse
import faulthandler
import os
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

from readers import READERS, accepts

import caffe_lite

MEMORY_LIMIT = 64 << 20
MEMORY_CAP = 2 << 30  # reaching it is a fault: something escaped the limit
SECONDS_FOR_ONE_FILE = 60


def fuzz(name: str, seeds: range, verbose: bool) -> int:
    """Gives the number of faults. Each place that raises is shown once."""
    accepted, faults, shown = 0, 0, set()
    with tempfile.TemporaryDirectory() as folder:
        reader = READERS[name](Path(folder))
        for seed in seeds:
            if verbose:
                print(name, seed, flush=True)
            faulthandler.dump_traceback_later(SECONDS_FOR_ONE_FILE, exit=True)
            try:
                accepted += accepts(reader, seed)
            except Exception as error:
                faults += 1
                if (place := str(traceback.extract_tb(error.__traceback__)[-1])) not in shown:
                    shown.add(place)
                    print(f"{name}, seed {seed}:", *traceback.format_exception(error, limit=-3), flush=True)
        faulthandler.cancel_dump_traceback_later()
    print(f"{name}: {accepted:,} read, {len(seeds) - accepted - faults:,} refused, {faults} faults", flush=True)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", help=f"of {', '.join(READERS)}; by default all")
    parser.add_argument("--each", type=int, default=10_000, help="files for each reader")
    parser.add_argument("--seed", type=int, default=0, help="of the first file")
    parser.add_argument("--verbose", action="store_true", help="print each seed first, to find a crash or a hang")
    options = parser.parse_args()
    if sys.platform == "linux" and "ASAN_OPTIONS" not in os.environ:
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    warnings.simplefilter("error")
    caffe_lite.flags.memory_limit = MEMORY_LIMIT
    seeds = range(options.seed, options.seed + options.each)
    sys.exit(sum(fuzz(name, seeds, options.verbose) for name in options.readers or READERS) > 0)


if __name__ == "__main__":
    main()
