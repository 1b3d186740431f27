"""A profile as tables."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.runtime.observers.profiling import ProfileObserver, Record, Total
from caffe_lite.runtime.terminal import console, print_table

_FIGURES = (">ms", ">%", ">GFLOP/s", ">GB/s")


def shape_of(spec: Spec | None) -> str:
    return "-" if spec is None else "x".join("?" if size is None else str(size) for size in spec.dims) or "scalar"


def print_profile(profile: ProfileObserver, slowest: int | None = None) -> None:
    """By operator, in order or only the slowest, and by type. Times are for one run of the observer's subject."""
    by_type, whole, runs = profile.by_type(), Total(), max(profile.total.runs, 1)
    for total in by_type.values():
        whole.add(**vars(total))

    def figures(total: Total) -> list[str]:
        seconds = total.seconds or float("inf")
        rates = (f"{amount / seconds / 1e9:.1f}" if amount else "-" for amount in (total.flops, total.nbytes))
        return [f"{total.seconds / runs * 1e3:.3f}", f"{total.seconds / (whole.seconds or 1) * 100:.1f}", *rates]

    operators = profile.by_operator()
    top = min((len(record.operator.position) for record, _ in operators), default=0)

    def row(record: Record, total: Total) -> list[str]:
        operator = record.operator
        kind = " " * (len(operator.position) - top) + operator.type
        shapes = (shape_of(specs[0] if specs else None) for specs in (record.inputs, record.outputs))
        return [*figures(total), kind, *shapes, operator.name]

    if slowest is not None:
        operators = sorted(operators, key=lambda pair: -pair[1].seconds)[:slowest]
    print_table([*_FIGURES, "Operator", "Input", "Output", "Name"], (row(*pair) for pair in operators))
    console().print()
    sums = [*by_type.items(), ("Total", whole)]
    print_table([*_FIGURES, ">Calls", "Type"], ([*figures(t), f"{t.runs / runs:g}", kind] for kind, t in sums))
