"""Runs a model on samples: for its tensors' ranges, for what each layer loses, and to compare two variants."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto

from caffe_lite.ops.engines.layers.integer import Coding
from caffe_lite.ops.schema.dtypes import FLOAT64, Array
from caffe_lite.quantization.graph import Graph
from caffe_lite.quantization.layers import CONVOLUTIONS, Layer
from caffe_lite.quantization.rounding import Histogram, by_channel
from caffe_lite.runtime.predictor import Predictor

Sample = Mapping[str, Any]
Track = Callable[[Sequence[Sample], str], Iterable[Sample]]  # shows progress through the samples


def calibrate(graph: Graph, names: Collection[str], samples: Sequence[Sample], track: Track) -> dict[str, Coding]:
    """Two passes: one for the limits, and one for the histograms between them."""
    model, limits = graph.load(graph.nodes, sorted(names)), dict.fromkeys(names, (0.0, 0.0))
    for number, sample in enumerate(track(samples, "Finding ranges"), 1):
        for name, values in model.run_named(sample).items():
            limits[name] = float(values.min(initial=limits[name][0])), float(values.max(initial=limits[name][1]))
            if not all(abs(limit) < 1e30 for limit in limits[name]):
                raise ValueError(f"sample {number} gives {name!r} values that are huge or not finite")
    histograms = {name: Histogram(*limits[name]) for name in names}
    for sample in track(samples, "Choosing scales"):
        for name, values in model.run_named(sample).items():
            histograms[name].add(values)
    return {name: histogram.coding() for name, histogram in histograms.items()}


def _relative_error(exact: Array, rounded: Array, kind: str) -> float:
    """The mean over images or tokens, so that one with huge values doesn't hide the others."""
    axes = tuple(range(1, exact.ndim)) if kind in CONVOLUTIONS else -1
    errors, sizes = (np.square(x, dtype=FLOAT64).sum(axes) for x in (exact - rounded, exact))
    return float(np.nan_to_num(np.sqrt(errors / np.maximum(sizes, 1e-30)).mean(), nan=math.inf)) if exact.size else 0


def layer_errors(
    graph: Graph, layers: Sequence[Layer], alone: Callable[[Layer, str], list[NodeProto]], samples: Iterable[Sample]
) -> dict[Layer, float]:
    """Each layer gets a quantized twin on its exact input. One in a branch or a loop is judged by its weights."""
    outer = {node.output[0] for node in graph.nodes}
    twins = {layer: graph.name(layer.output, "twin") for layer in layers if layer.output in outer}
    errors: dict[Layer, list[float]] = {layer: [] for layer in layers}
    for layer in errors.keys() - twins.keys():
        integers, scales = by_channel(layer.weights)
        errors[layer].append(_relative_error(layer.weights, integers * scales[:, None], layer.kind))
    if twins:
        added = {node.output[0]: node for layer, twin in twins.items() for node in alone(layer, twin)}
        model = graph.load([*graph.nodes, *added.values()], [*(layer.output for layer in twins), *twins.values()])
        for results in map(model.run_named, samples):
            for layer, twin in twins.items():
                errors[layer].append(_relative_error(results[layer.output], results[twin], layer.kind))
    return {layer: float(np.mean(found)) for layer, found in errors.items()}


def _concordance(exact: Array, rounded: Array) -> float:
    """Lin's coefficient: a correlation that a shift or another scale lowers too. Integers must be equal."""
    same = (exact == rounded) | ((exact != exact) & (rounded != rounded))
    if same.all() or exact.dtype.kind in "iubO":
        return float(same.mean()) if same.size else 1
    finite = np.isfinite(exact) & np.isfinite(rounded)
    if not (finite | same).all():
        return 0
    a, b = exact[finite].astype(FLOAT64), rounded[finite].astype(FLOAT64)
    spread = a.var() + b.var() + (a.mean() - b.mean()) ** 2 if a.var() else np.mean(a * a + b * b)
    return float(1 - np.mean((a - b) ** 2) / spread)


def _items(result: Any) -> Array:
    """Of a tensor, a sequence or an absent value."""
    parts = result if isinstance(result, list) else [] if result is None else [result]
    return np.concatenate([part.ravel() for part in parts]) if parts else np.zeros(0)


def agreement(expected: Sequence[Sequence[Any]], found: Sequence[Sequence[Any]]) -> float:
    """The least of the outputs', each over all samples. Where one result is shorter, it is filled with zeros."""
    scores = []
    for output in zip(*(zip(*results) for results in zip(expected, found))):
        pairs = [[_items(result) for result in pair] for pair in output]
        padded = [[np.pad(x, (0, max(map(len, pair)) - len(x))) for x in pair] for pair in pairs]
        scores.append(_concordance(*map(np.concatenate, zip(*padded))))
    return min(scores)


def seconds(models: Sequence[Predictor], sample: Sample) -> list[float]:
    """The fastest of a few calls of each, which take turns."""
    best, deadline = [math.inf] * len(models), time.perf_counter() + 1
    for turn in range(20):
        for at, model in enumerate(models):
            start = time.perf_counter()
            model.run(sample)
            best[at] = min(best[at], time.perf_counter() - start)
        if turn and time.perf_counter() > deadline:
            break
    return best
