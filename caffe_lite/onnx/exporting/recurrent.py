"""Export rules for the recurrent layers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.exporting.builder import Graph, exports
from caffe_lite.onnx.importing.recurrent import PARAMETERS
from caffe_lite.ops.schema.dtypes import FLOAT32, INT32


def _settings(op: Any) -> dict[str, Any]:
    """Only the activations that have an alpha or a beta list one."""
    settings: dict[str, Any] = {"activations": op.activations or None, "clip": None if op.clip == math.inf else op.clip}
    for which, (name, values) in enumerate({"activation_alpha": op.alphas, "activation_beta": op.betas}.items()):
        used = [which < len(PARAMETERS.get(each, ())) for each in op.activations]
        settings[name] = [value for value, is_used in zip(values, used) if is_used] or None
    for name in ("linear_before_reset", "input_forget"):
        settings[name] = getattr(op, name, None)
    return settings


@exports("RNNLayer", "GRULayer", "LSTMLayer")
def recurrent_layer(g: Graph, op: Any, gates: Term, r: Term, *others: Term) -> list[Term]:
    """ONNX's layers multiply their input themselves: here by an identity matrix."""
    directions, columns, width = map(r.fixed, range(3))
    identity = g.EyeLike(g.filled([directions * columns] * 2, 0, FLOAT32))
    w = g.reshape(identity, [directions, columns, directions * columns])
    states, extras = others[: op.output_count - 1], list(others[op.output_count - 1 :])
    lengths = g.cast(extras.pop(), INT32) if op.sequence_lengths else None
    bias = None
    if op.gate_count == 3:
        bias = g.Concat(np.zeros((directions, 5 * width), FLOAT32), extras.pop(), axis=1)
    x = g.transpose(gates, [1, 0, 2]) if op.batch_first else gates
    y, *last = g.node(
        op.type.removesuffix("Layer"),
        [x, w, r, bias, lengths, *states, *extras],
        op.output_count,
        hidden_size=width,
        direction=op.direction,
        **_settings(op),
    )
    return [g.transpose(y, [2, 0, 1, 3] if op.batch_first else [0, 2, 1, 3]), *last]
