"""Operators that compute a learning rate."""

from __future__ import annotations

import math
from types import SimpleNamespace

import numpy as np

from caffe_lite._ext.ops import optimizer
from caffe_lite.ops import REQUIRED, Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.optimizer.base import expect_scalar, expect_size
from caffe_lite.ops.optimizer.schedules import POLICIES, Piece
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, Array


@register()
class Lars(Operator):
    """A layer's rate by LARS, as a tensor [1]; the last three inputs have one item each.

    It is trust / (norm(grad) / norm(param) + weight_decay + offset), or 1 if `param` is all zeros, and is then clipped
    to [lr_min, lr_max]. Where those two cross, lr_min wins.
    """

    inputs = "param grad weight_decay trust lr_max"
    outputs = "rate"
    offset: float = arg(0.5, "Keeps the divisor away from zero.")
    lr_min: float = arg(0.02, "The least rate.")

    def check_arguments(self) -> None:
        require(self.offset >= 0 and self.lr_min >= 0, "offset and lr_min must not be negative")

    def infer(self, param: Spec, grad: Spec, *scalars: Spec) -> Spec:
        param.expect(FLOAT32)
        expect_size(grad, param.size, f", like {param}")
        for scalar in scalars:
            expect_scalar(scalar)
        return Spec([1])

    def cpu(self, *inputs: Spec) -> Kernel:
        return optimizer.Lars(self.offset, self.lr_min)

    def flops(self, param: Spec, *others: Spec) -> int:
        return 4 * param.size


@register()
class LearningRateAdaption(Operator):
    """A step of gradient descent on the one-item `lr` itself: new_lr = lr - lr_alpha * dot(grad, step)."""

    inputs = "lr grad step"
    outputs = "new_lr"
    lr_alpha: float = arg(0.01, "The rate at which the rate learns.")
    normalized_lr_adaption: bool = arg(True, "Whether `lr` times the cosine of the two replaces their dot product.")

    def infer(self, lr: Spec, grad: Spec, step: Spec) -> Spec:
        expect_scalar(lr)
        grad.expect(FLOAT32)
        expect_size(step, grad.size, f", like {grad}")
        return lr

    def cpu(self, *inputs: Spec) -> Kernel:
        return optimizer.AdaptRate(self.lr_alpha, self.normalized_lr_adaption)

    def flops(self, lr: Spec, grad: Spec, step: Spec) -> int:
        return (6 if self.normalized_lr_adaption else 2) * grad.size


@register()
class LearningRate(Operator):
    """The scalar rate for an iteration t: `base_lr` times the policy's value.

    | Policy | Value |
    |---|---|
    | fixed | 1 |
    | step | gamma^floor(t / stepsize) |
    | exp | gamma^t |
    | inv | (1 + gamma * t)^-power |
    | poly | (1 - t / max_iter)^power, and 0 after max_iter |
    | gate | multiplier_1, and multiplier_2 from num_iter on |
    | alter | 1 for active_period and 0 for inactive_period, in turn |
    | hill | linearWarmup, then inv counted from num_iter, but at least end_multiplier |
    | slope | multiplier_1, then a line from num_iter_1 to multiplier_2 at num_iter_2, but at least multiplier_2 |
    | constantWarmup | multiplier, and 1 from num_iter on |
    | linearWarmup | A line from start_multiplier to 1 at num_iter, then 1 |
    | pieceWarmup | m1, then m2 from n1 on, then m3 from n2 on |
    | constantThenLinearWarmup | start_warmup_multiplier, then a line to 1, then 1 |
    | cyclical | Lines from 1 to abs(max_lr / base_lr) and back, each stepsize long |
    | cosine | Half a cosine from max_lr to min_lr, again and again |
    | compositeCyclical, compositeCosine | constantThenLinearWarmup, then cyclical or cosine, counted from its end |
    | composite | Other policies in turn, each given the same t; the last one never ends |

    Part i of a composite takes its arguments with the prefix `sub_policy_<i>_`, as in `sub_policy_0_policy`.
    """

    inputs = "iteration"
    outputs = "rate"
    base_lr: float = arg(REQUIRED, "The rate that the policy scales.")
    policy: str = arg(REQUIRED, "One of the names above.")
    gamma: float = arg(0.0, "For step, exp, inv and hill.")
    power: float = arg(0.0, "For inv, poly and hill.")
    stepsize: int = arg(0, "For step and cyclical.")
    max_iter: int = arg(-1, "For poly.")
    num_iter: int = arg(0, "For gate, hill, constantWarmup and linearWarmup.")
    num_iter_1: int = arg(0, "For slope.")
    num_iter_2: int = arg(0, "For slope.")
    multiplier: float = arg(0.5, "For constantWarmup.")
    multiplier_1: float | None = arg(None, "By default 1 for gate and 0 for slope.")
    multiplier_2: float | None = arg(None, "By default 1 for gate and 0 for slope.")
    start_multiplier: float = arg(0.0, "For linearWarmup and hill.")
    end_multiplier: float = arg(0.0, "For hill.")
    active_period: int = arg(-1, "For alter.")
    inactive_period: int = arg(-1, "For alter.")
    active_first: bool = arg(True, "Whether alter starts at 1.")
    m1: float = arg(0.5, "For pieceWarmup.")
    m2: float = arg(0.5, "For pieceWarmup.")
    m3: float = arg(0.5, "For pieceWarmup.")
    n1: int = arg(0, "For pieceWarmup.")
    n2: int = arg(0, "For pieceWarmup.")
    start_warmup_multiplier: float = arg(0.1, "Where constantThenLinearWarmup starts.")
    constant_warmup_num_iter: int = arg(10_000_000, "How long constantThenLinearWarmup stays there.")
    linear_warmup_num_iter: int = arg(10_000_000, "How long it then takes to reach 1.")
    max_lr: float | None = arg(None, "By default 0.005 for cyclical and 0.5 for cosine.")
    decay: float = arg(1.0, "Each rise of cyclical is this much of the one before.")
    min_lr: float = arg(0.1, "For cosine.")
    period: int = arg(50, "The first period of cosine.")
    t_mult: float = arg(1.0, "Each period of cosine is this many times as long as the one before.")
    lr_shrink: float = arg(0.99, "Each period of cosine is this many times as high as the one before.")
    cyclical_max_lr: float = arg(0.05, "max_lr for compositeCyclical.")
    cyclical_step_size: int = arg(1_000_000, "stepsize for compositeCyclical.")
    cyclical_decay: float = arg(1.0, "decay for compositeCyclical.")
    cosine_min_lr: float = arg(0.1, "min_lr for compositeCosine.")
    cosine_max_lr: float = arg(0.5, "max_lr for compositeCosine.")
    cosine_period: int = arg(50, "period for compositeCosine.")
    cosine_t_mult: float = arg(1.0, "t_mult for compositeCosine.")
    cosine_lr_shrink: float = arg(0.99, "lr_shrink for compositeCosine.")
    sub_policy_num_iters: tuple[int, ...] = arg(
        (), "How long each part of a composite lasts, counting from iteration 1."
    )
    lr_scale: float = arg(1.0, "Multiplies a part of a composite; only with that part's prefix.")

    def check_arguments(self) -> None:
        self.pieces = self._composite() if self.policy == "composite" else _pieces(self._prefixed(""))

    def _prefixed(self, prefix: str) -> SimpleNamespace:
        """The arguments that have this prefix, and the operator's own base_lr."""
        given = {argument.name: argument for argument in self.definition.arg}
        require(f"{prefix}policy" in given, f"argument '{prefix}policy' is required")
        given[f"{prefix}base_lr"] = given["base_lr"]
        found = {name: declared.read(given.get(prefix + name)) for name, declared in self.arguments().items()}
        for name in ("multiplier_1", "multiplier_2"):
            if found[name] is None:
                found[name] = float(found["policy"] == "gate")
        return SimpleNamespace(**found)

    def _composite(self) -> list[Piece]:
        lengths = self.sub_policy_num_iters
        require(lengths and min(lengths) > 0, "policy 'composite' needs sub_policy_num_iters, all positive")
        pieces: list[Piece] = []
        for index in range(len(lengths)):
            part = self._prefixed(f"sub_policy_{index}_")
            start = 1 + sum(lengths[:index]) if index else -math.inf
            require(part.policy != "composite", "a part of a composite cannot be a composite")
            pieces += [piece._replace(start=max(start, piece.start), scale=part.lr_scale) for piece in _pieces(part)]
        return pieces

    def infer(self, iteration: Spec) -> Spec:
        expect_scalar(iteration, INDICES)
        return Spec([])

    def table(self) -> Array:
        """A row for each piece, as the kernels read it."""
        table = np.zeros((len(self.pieces), 10))
        for row, piece in zip(table, self.pieces):
            row[:5] = piece.start, piece.origin, piece.floor, piece.scale * self.base_lr, optimizer.CURVES[piece.curve]
            row[5 : 5 + len(piece.coefficients)] = piece.coefficients
        return table

    def cpu(self, iteration: Spec) -> Kernel:
        return optimizer.Schedule(self.table())


def _pieces(given: SimpleNamespace) -> list[Piece]:
    require(
        given.policy in POLICIES, f"there is no policy {given.policy!r}; there are {', '.join(POLICIES)}, composite"
    )
    return POLICIES[given.policy](given)
