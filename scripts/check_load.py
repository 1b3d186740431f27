"""The heavy checks of docs/reliability.md at full size. `huge` needs 10 GB of memory."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "support"))

import loads

ROWS = 2**31 // loads.WIDTH + 64
MOST_BYTES_GAINED, MOST_OBJECTS_GAINED = 1 << 20, 1000
MOST_SLOWDOWN = 3  # of one operator, in a net ten times as large; it would be 10 for quadratic time


def huge(count: int) -> Iterator[tuple[str, bool]]:
    for check in (loads.check_floats, loads.check_bytes):
        yield from ((f"{what} on {ROWS * loads.WIDTH:,} items", True) for what in check(ROWS))


def shapes(count: int) -> Iterator[tuple[str, bool]]:
    for runner in loads.RUNNERS:
        nbytes, objects = loads.growth_with_changing_shapes(runner(), count)
        flat = nbytes < MOST_BYTES_GAINED and objects < MOST_OBJECTS_GAINED
        yield f"{count:,} shapes {runner.__name__.replace('_', ' ')}: {nbytes:+,} bytes, {objects:+,} objects", flat


def _seconds(stages: Iterator[str]) -> dict[str, float]:
    found, start = {}, time.process_time()
    for stage in stages:
        found[stage], start = time.process_time() - start, time.process_time()
    return found


def nets(count: int) -> Iterator[tuple[str, bool]]:
    for form in loads.FORMS:
        _, small, large = (_seconds(loads.large_net(form, size)) for size in (10, count // 10, count))
        for stage, seconds in large.items():
            slowdown = seconds / small[stage] / 10
            line = f"{form.__name__}, {count:,} operators: {stage} in {seconds:.1f} s"
            yield f"{line}, each {slowdown:.1f} times as slow as among {count // 10:,}", slowdown < MOST_SLOWDOWN


def main() -> None:
    checks = {check.__name__: check for check in (huge, shapes, nets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(checks)}; by default all")
    parser.add_argument("--count", type=int, default=100_000, help="of shapes, and of operators")
    options, failed = parser.parse_args(), False
    for name in options.checks or checks:
        for line, passed in checks[name](options.count):
            print("ok    " if passed else "FAILED", line, flush=True)
            failed |= not passed
    sys.exit(failed)


if __name__ == "__main__":
    main()
