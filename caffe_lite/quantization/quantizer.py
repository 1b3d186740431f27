"""`quantize`: chooses a mode, finds what each layer loses, and keeps the worst in float until the model agrees."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from rich.progress import track

from caffe_lite._load import load
from caffe_lite.onnx.exporting import export
from caffe_lite.onnx.files import Source, read_model
from caffe_lite.proto.files import is_onnx
from caffe_lite.quantization import measuring
from caffe_lite.quantization.graph import Graph, all_nodes, kind_of
from caffe_lite.quantization.layers import CONVOLUTIONS, Layer, find_layers, fold_norms, pool_first
from caffe_lite.quantization.measuring import Sample
from caffe_lite.quantization.products import Products
from caffe_lite.quantization.report import LayerLoss, Report
from caffe_lite.quantization.samples import Calibration, is_cache, made_up_samples, read_samples, spread
from caffe_lite.quantization.static import Placement, Static
from caffe_lite.runtime.predictor import Predictor
from caffe_lite.runtime.terminal import console

_OPSETS = {"static": 13, "dynamic": 11, "weights": 13}  # the first that have each mode's operators
_AGREEMENTS = {8: 0.99, 4: 0.9}
_MOST_COMPARED, _MOST_PROBED = 64, 8  # samples


def _check_options(mode: str | None, bits: int, min_agreement: float | None) -> None:
    if mode is not None and mode not in _OPSETS:
        raise ValueError(f"the mode must be static, dynamic or weights, not {mode!r}")
    if bits not in _AGREEMENTS:
        raise ValueError(f"bits must be 8 or 4, not {bits}")
    if bits == 4 and mode not in (None, "weights"):
        raise ValueError(f"{mode} quantization has 8 bits; only the mode 'weights' has 4")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise ValueError(f"the least agreement must be from 0 to 1, not {min_agreement}")


def _exported(model: Predictor, samples: Sequence[Sample]) -> Source:
    """The batch is free, and so is each size in which the samples differ."""
    shapes = {}
    for name in samples[0] if samples else ():
        sizes = zip(*(sample[name].shape for sample in samples))
        shapes[name] = [size[0] if len(set(size)) == 1 else None for size in sizes]
    examples = {name: shape if None in shape else samples[0][name] for name, shape in shapes.items()}
    return Source(export(model, None, examples))


def _usual_mode(graph: Graph, inputs: Iterable[str]) -> str:
    if any(map(is_cache, inputs)):
        return "weights"
    nodes = list(all_nodes(graph.nodes))
    kinds = [kind_of(node) for node in nodes]
    attends = any(
        kind.endswith("Attention") or (kind == "MatMul" and graph.weights.keys().isdisjoint(node.input))
        for kind, node in zip(kinds, nodes)
    )
    products = kinds.count("MatMul") + kinds.count("Gemm") if attends else 0
    return "static" if sum(map(kinds.count, CONVOLUTIONS)) > products else "dynamic"


def _layers_for(graph: Graph, mode: str) -> list[Layer]:
    if mode == "static":
        fold_norms(graph)
        pool_first(graph)
        outer = {node.output[0] for node in graph.nodes}
        layers = [layer for layer in find_layers(graph) if layer.kind != "Gather" and layer.output in outer]
    else:
        layers = [layer for layer in find_layers(graph) if layer.kind not in CONVOLUTIONS]
    if not layers:
        wanted = "convolution or product" if mode == "static" else "product or table"
        raise ValueError(f"the model has nothing to quantize in the mode {mode!r}: no {wanted} has float32 weights")
    return layers


def _fewest(count: int, suffices: Callable[[int], bool]) -> int | None:
    """A small number below `count` that suffices, by doubling and then halving to within an eighth."""
    failed, enough = -1, 0
    while not suffices(enough):
        if enough == count - 1:
            return None
        failed, enough = enough, min(max(1, 2 * enough), count - 1)
    while enough - failed > max(1, enough // 8):
        middle = (failed + enough) // 2
        failed, enough = (failed, middle) if suffices(middle) else (middle, enough)
    return enough


def quantize(
    model: Predictor | str | os.PathLike[str],
    path: str | os.PathLike[str],
    calibration: Calibration | None = None,
    *,
    mode: str | None = None,
    bits: int = 8,
    min_agreement: float | None = None,
    progress: bool = False,
) -> Report:
    """Writes a Predictor, or a model's file or folder, to `path` as a quantized ONNX model.

    `calibration` holds typical inputs: a folder of .npy or .npz files, or arrays, lists or dicts, one for each call.
    `mode` is "static", "dynamic" or "weights"; by default the one that suits the model. The layers that lose most stay
    in float until the outputs' agreement reaches `min_agreement`: by default 0.99, or 0.9 at 4 bits.
    """
    _check_options(mode, bits, min_agreement)
    target, least = Path(path), _AGREEMENTS[bits] if min_agreement is None else min_agreement
    if target.suffix.lower() != ".onnx":
        raise ValueError(f"the file to write must be named .onnx, not {target}")
    target.parent.stat()
    if not isinstance(model, Predictor) and target.exists() and target.samefile(model):
        raise ValueError(f"{target} is the model itself: name another file")

    def tracked(samples: Sequence[Sample], description: str) -> Iterable[Sample]:
        terminal = console(stderr=True)
        return (
            track(samples, description, console=terminal, transient=True)
            if progress and terminal.is_terminal
            else samples
        )

    original = model if isinstance(model, Predictor) else load(model, device="cpu")
    samples = [] if calibration is None else read_samples(original, calibration)
    is_file = not isinstance(model, Predictor) and is_onnx(Path(model))
    graph = Graph(read_model(Path(model)) if is_file else _exported(original, samples))  # type: ignore[arg-type]
    mode = mode or ("weights" if bits == 4 else _usual_mode(graph, original.input_names))
    if mode == "static" and not samples:
        raise ValueError("static quantization needs calibration samples: typical inputs of the model")
    original_bytes, given = graph.weight_bytes(graph.nodes), len(samples)
    graph.require_opset(_OPSETS[mode])
    layers = _layers_for(graph, mode)
    samples = samples or made_up_samples(original, {x.input: len(x.weights) for x in layers if x.kind == "Gather"})

    with np.errstate(all="ignore"):
        scheme: Static | Products = (
            Static(graph, measuring.calibrate(graph, Placement(graph, layers).coded, samples, tracked))
            if mode == "static"
            else Products(graph, dynamic=mode == "dynamic", bits=bits)
        )
        probed = tracked(spread(samples, _MOST_PROBED), "Measuring each layer")
        errors = measuring.layer_errors(graph, layers, scheme.alone, probed)
        layers.sort(key=errors.__getitem__, reverse=True)
        compared = spread(samples, _MOST_COMPARED)
        expected = [original.run(sample) for sample in tracked(compared, "Running the original")]
        agreements: dict[int, float] = {}

        def suffices(kept: int) -> bool:
            candidate = graph.load(scheme.nodes(layers[kept:]))
            found = [candidate.run(sample) for sample in tracked(compared, f"Comparing, with {kept} in float")]
            agreements[kept] = measuring.agreement(expected, found)
            return not least or agreements[kept] >= least

        if (kept := _fewest(len(layers), suffices)) is None:
            raise ValueError(
                f"the quantized model's agreement with the original is {agreements[0]:.4f}, and leaving layers in "
                f"float doesn't raise it to {least}: try another mode, or accept a lower agreement"
            )
        nodes = scheme.nodes(layers[kept:])
    before, after = measuring.seconds([original, graph.load(nodes)], samples[0])
    graph.write(nodes, target)
    losses = [LayerLoss(layer.output, layer.kind, errors[layer], at >= kept) for at, layer in enumerate(layers)]
    return Report(
        mode, bits, (original_bytes, graph.weight_bytes(nodes)), (before, after), agreements[kept], given, losses
    )
