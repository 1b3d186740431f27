"""Nets of one operator in a workspace, at scale 1 and scale 10.

Each module in operator_cases/ defines `cases(scale)`, which yields (label, type, inputs, output count, arguments).
"""

from __future__ import annotations

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from caffe2.python import core, workspace

from suites import Cases, Work

SCALES = (1, 10)


def output_names(kind: str, count: int) -> list[str]:
    """Parameters are updated in place."""
    from caffe_lite.ops.schema import registry

    updates = getattr(registry.find(kind), "updates", {})
    return [f"in{updates[index]}" if index in updates else f"out{index}" for index in range(count)]


def one_operator(kind: str, arrays: list[np.ndarray], count: int, arguments: dict[str, Any], given: Any = None) -> Work:
    inputs = [f"in{index}" for index in range(len(arrays))]
    outputs = output_names(kind, count) if given is None else given
    workspace.ResetWorkspace()
    for name, array in zip(inputs, arrays):
        workspace.FeedBlob(name, array)
    net = core.Net("timed")
    net.Proto().op.extend([core.CreateOperator(kind, inputs, outputs, **arguments)])
    workspace.CreateNet(net)
    return Work(partial(workspace.RunNet, net.Name()), settings=[outputs])


def cases(engine: str, threads: int) -> Cases:
    for path in sorted(Path(__file__).with_name("operator_cases").glob("*.py")):
        family = runpy.run_path(str(path))["cases"]
        for scale in SCALES:
            for label, *case in family(scale):
                yield f"{path.stem}: {label} x{scale}", partial(one_operator, *case)
