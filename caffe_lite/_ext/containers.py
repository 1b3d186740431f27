"""What a container allows the process: the limits of its Linux control group, of either version, and of those above."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

GROUPS, ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def _settings(controller: str, old_files: list[str], new_file: str, groups: str, root: str) -> Iterator[list[int]]:
    """The numbers in each group's files. A group without a limit has no such file, or a word in it."""
    with suppress(OSError), open(groups) as lines:
        for _, controllers, path in (line.rstrip("\n").split(":", 2) for line in lines):
            if controllers and controller not in controllers.split(","):
                continue
            top, names = (controller, old_files) if controllers else ("", [new_file])
            parts = path.split("/")
            for depth in range(1, len(parts) + 1):
                folder = os.path.join(root, top, *parts[:depth])
                with suppress(OSError, ValueError):
                    yield [number for name in names for number in _numbers_in(os.path.join(folder, name))]


def _numbers_in(path: str) -> list[int]:
    with open(path) as file:
        return [int(word) for word in file.read().split()]


def memory_limits(groups: str = GROUPS, root: str = ROOT) -> Iterator[int]:
    """In bytes."""
    for numbers in _settings("memory", ["memory.limit_in_bytes"], "memory.max", groups, root):
        yield from numbers


def core_limits(groups: str = GROUPS, root: str = ROOT) -> Iterator[int]:
    """Each quota of CPU time as a number of cores, rounded up."""
    for numbers in _settings("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], "cpu.max", groups, root):
        if len(numbers) == 2 and min(numbers) > 0:
            quota, period = numbers
            yield -(-quota // period)
