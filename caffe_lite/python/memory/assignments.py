"""Packs blobs into assignments: lists of blobs that are never live together, and so can be one blob."""

from __future__ import annotations

import bisect
import enum
import math
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

from caffe_lite.python.memory.liveness import LiveRange

Entry: TypeAlias = tuple[str, LiveRange]
Assignment: TypeAlias = list[Entry]  # in the order of their lives


class AssignmentAlgorithm(enum.Enum):
    GREEDY = 0
    DYNAMIC_PROGRAMMING = 1


def _start(entry: Entry) -> float:
    return -math.inf if entry[1].defined is None else entry[1].defined


def _end(entry: Entry) -> float:
    return math.inf if entry[1].used is None else entry[1].used


def _size(entry: Entry) -> int:
    return 1 if entry[1].size is None else entry[1].size


def is_compatible(candidate_range: LiveRange, assignment: Assignment, static_blobs: Container[str]) -> bool:
    """Whether a blob may follow the assignment's last."""
    return assignment[-1][0] not in static_blobs and _end(assignment[-1]) < _start(("", candidate_range))


def get_memory_usage(assignments: Iterable[Assignment]) -> int:
    return sum(max(map(_size, assignment), default=0) for assignment in assignments)


def get_updated_ranges(ranges: Sequence[Entry], max_live: int | None = None) -> list[Entry]:
    """With numbers for every None: a start of -1, an end of `max_live` or after all others, and a size of 1."""
    if max_live is None:
        max_live = 1 + max((place for _, at in ranges for place in at[:2] if place is not None), default=0)
    defaults = LiveRange(-1, max_live, 1)
    return [
        (name, LiveRange(*(default if given is None else given for given, default in zip(at, defaults))))
        for name, at in ranges
    ]


def _has_room(assignment: Assignment, entry: Entry) -> bool:
    at = bisect.bisect(assignment, _start(entry), key=_start)
    is_after = at == 0 or _end(assignment[at - 1]) < _start(entry)
    return is_after and (at == len(assignment) or _end(entry) < _start(assignment[at]))


def compute_assignments_greedy(
    ranges_sorted: Iterable[Entry], init_assignments: Iterable[Assignment] | None = None
) -> list[Assignment]:
    """Puts each blob in turn where there is room and the size is nearest to its own.

    Of equals it takes the fullest, so that without sizes only a few assignments can grow to the largest blob's.
    """
    assignments = [list(assignment) for assignment in init_assignments or () if assignment]
    sizes = [get_memory_usage([assignment]) for assignment in assignments]
    placed = {name for assignment in assignments for name, _ in assignment}
    for entry in ranges_sorted:
        if entry[0] in placed:
            continue
        roomy = [at for at, assignment in enumerate(assignments) if _has_room(assignment, entry)]
        if roomy:
            best = min(roomy, key=lambda at: (abs(sizes[at] - _size(entry)), -len(assignments[at])))
            bisect.insort(assignments[best], entry, key=_start)
            sizes[best] = max(sizes[best], _size(entry))
        else:
            assignments.append([entry])
            sizes.append(_size(entry))
    return assignments


def compute_assignments_dp(
    ranges_sorted: Iterable[Entry], init_assignment: Sequence[Assignment] | None
) -> list[Assignment]:
    """The better of two packings: in the order of the blobs' starts, and with the largest first."""
    by_start = sorted(ranges_sorted, key=_start)
    orders = (by_start, sorted(by_start, key=_size, reverse=True))
    return min((compute_assignments_greedy(order, init_assignment) for order in orders), key=get_memory_usage)


def compute_assignments(
    ranges: Mapping[str, LiveRange], static_blobs: Iterable[object], algo: AssignmentAlgorithm
) -> list[Assignment]:
    """Static blobs stay alone."""
    static, entries = set(map(str, static_blobs)), sorted(get_updated_ranges(list(ranges.items())), key=_start)
    is_greedy = AssignmentAlgorithm(algo) is AssignmentAlgorithm.GREEDY
    pack = compute_assignments_greedy if is_greedy else compute_assignments_dp
    shared = pack([entry for entry in entries if entry[0] not in static], [])
    return shared + [[entry] for entry in entries if entry[0] in static]


def compute_blob_assignments(assignments: Iterable[Assignment]) -> dict[str, str]:
    """For each blob that is not alone, the name of the last in its assignment."""
    return {name: assignment[-1][0] for assignment in assignments if len(assignment) > 1 for name, _ in assignment}


def verify_assignments(assignments: Iterable[Assignment]) -> None:
    for assignment in assignments:
        for earlier, later in pairwise(assignment):
            if _end(earlier) >= _start(later):
                raise AssertionError(f"{earlier[0]!r} is still live when {later[0]!r} is written")
