"""LearningRate's policies, each as pieces of a few curves.

With t the iteration less a piece's origin, the curves and their coefficients are:

    line           a, b                                a + b * t
    stairs         factor, width                       factor^floor(t / width)
    power          a, b                                max(1 + a * t, 0)^b
    square_wave    period, width, first                `first` for `width` of each period, then 1 - first
    triangle_wave  period, peak, decay                 from 1 to `peak` and back; each rise is `decay` of the last
    cosine_wave    low, high, period, growth, decay    from `high` to `low`; each period is `growth` times as long
                                                       as the last, and `decay` times as high
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from caffe_lite.ops import require


class Piece(NamedTuple):
    """`scale * max(floor, curve)`, from the iteration `start` until a later piece starts."""

    curve: str
    coefficients: tuple[float, ...]
    start: float = -math.inf
    origin: float = 0
    floor: float = -math.inf
    scale: float = 1


# An object with LearningRate's arguments as attributes.
Arguments = Any


def _positive(given: Arguments, name: str) -> float:
    value: float = getattr(given, name)
    require(value > 0, f"policy {given.policy!r} needs a positive {name}")
    return value


def _level(value: float, start: float = -math.inf) -> Piece:
    return Piece("line", (value, 0), start)


def _ramp(first: float, last: float, length: float) -> Piece:
    return Piece("line", (first, (last - first) / max(length, 1)))


def _from(start: float, piece: Piece) -> Piece:
    """The piece, moved to begin at `start`."""
    return piece._replace(start=start, origin=start)


def _alter(given: Arguments) -> list[Piece]:
    on, off = given.active_period, given.inactive_period
    require(min(on, off) >= 0 and on + off > 0, "policy 'alter' needs active_period and inactive_period, not both 0")
    return [Piece("square_wave", (on + off, on if given.active_first else off, given.active_first))]


def _inverse(given: Arguments) -> Piece:
    return Piece("power", (given.gamma, -given.power))


def _hill(given: Arguments) -> list[Piece]:
    descent = _inverse(given)._replace(floor=given.end_multiplier)
    return [_ramp(given.start_multiplier, 1, given.num_iter), _from(given.num_iter, descent)]


def _slope(given: Arguments) -> list[Piece]:
    require(given.num_iter_2 > given.num_iter_1, "policy 'slope' needs num_iter_2 to be above num_iter_1")
    ramp = _ramp(given.multiplier_1, given.multiplier_2, given.num_iter_2 - given.num_iter_1)
    return [_level(given.multiplier_1), _from(given.num_iter_1, ramp._replace(floor=given.multiplier_2))]


def _cycles(given: Arguments, max_lr: float, stepsize: str, decay: str) -> Piece:
    require(given.base_lr != 0, f"policy {given.policy!r} needs a base_lr that is not 0")
    peak = abs(max_lr / given.base_lr)
    return Piece("triangle_wave", (2 * _positive(given, stepsize), peak, getattr(given, decay)))


def _cosine(given: Arguments, prefix: str, high: float) -> Piece:
    low, decay = getattr(given, f"{prefix}min_lr"), getattr(given, f"{prefix}lr_shrink")
    period, growth = _positive(given, f"{prefix}period"), _positive(given, f"{prefix}t_mult")
    return Piece("cosine_wave", (low, high, period, growth, decay))


def _warmed_up(given: Arguments, then: Piece) -> list[Piece]:
    first, flat, rising = given.start_warmup_multiplier, given.constant_warmup_num_iter, given.linear_warmup_num_iter
    return [_level(first), _from(flat, _ramp(first, 1, rising)), _from(flat + rising, then)]


POLICIES: dict[str, Callable[[Arguments], list[Piece]]] = {
    "fixed": lambda given: [_level(1)],
    "step": lambda given: [Piece("stairs", (given.gamma, _positive(given, "stepsize")))],
    "exp": lambda given: [Piece("stairs", (given.gamma, 1))],
    "inv": lambda given: [_inverse(given)],
    "poly": lambda given: [Piece("power", (-1 / _positive(given, "max_iter"), given.power))],
    "gate": lambda given: [_level(given.multiplier_1), _level(given.multiplier_2, given.num_iter)],
    "alter": _alter,
    "hill": _hill,
    "slope": _slope,
    "constantWarmup": lambda given: [_level(given.multiplier), _level(1, given.num_iter)],
    "linearWarmup": lambda given: [_ramp(given.start_multiplier, 1, given.num_iter), _level(1, given.num_iter)],
    "pieceWarmup": lambda given: [
        _level(given.m1),
        _level(given.m2, given.n1),
        _level(given.m3, max(given.n1, given.n2)),
    ],
    "constantThenLinearWarmup": lambda given: _warmed_up(given, _level(1)),
    "cyclical": lambda given: [_cycles(given, 0.005 if given.max_lr is None else given.max_lr, "stepsize", "decay")],
    "cosine": lambda given: [_cosine(given, "", 0.5 if given.max_lr is None else given.max_lr)],
    "compositeCyclical": lambda given: _warmed_up(
        given, _cycles(given, given.cyclical_max_lr, "cyclical_step_size", "cyclical_decay")
    ),
    "compositeCosine": lambda given: _warmed_up(given, _cosine(given, "cosine_", given.cosine_max_lr)),
}
