"""Write a model with 8-bit or 4-bit weights, as ONNX."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from caffe_lite import load, quantization
from caffe_lite.cli import images
from caffe_lite.cli.display import print_facts, print_saved
from caffe_lite.cli.inputs import by_name, convert_inputs
from caffe_lite.cli.measuring import duration
from caffe_lite.cli.opening import add_paths
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.quantization.samples import ARRAY_SUFFIXES, files_in
from caffe_lite.runtime.loading import Model
from caffe_lite.runtime.terminal import console, print_table

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_LAYERS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("target", type=Path, metavar="OUT", help="the .onnx file to write")
    parser.add_argument(
        "--calibration", type=Path, metavar="FOLDER", help="typical inputs: an image, .npy or .npz file for each call"
    )
    parser.add_argument(
        "--mode",
        choices=("static", "dynamic", "weights"),
        help="default: static for convolutions, dynamic for transformers, weights for decoders",
    )
    parser.add_argument(
        "--bits", type=int, choices=(8, 4), default=8, help="of the weights (8); 4 quantizes only those"
    )
    parser.add_argument(
        "--min-agreement",
        type=float,
        metavar="A",
        help="leave layers in float until the outputs agree this well (0.99, or 0.9 at 4 bits); 0 quantizes all",
    )
    images.add_arguments(parser.add_argument_group("image inputs"))


def _samples(model: Model, paths: list[Path], options: argparse.Namespace) -> Iterator[Path | dict[str, Array]]:
    for path in paths:
        if path.suffix.lower() in ARRAY_SUFFIXES:
            yield path
        else:
            inputs = convert_inputs(model, by_name([("", path)], model.signature, model.check_input_name), options)
            yield {name: given.array for name, given in inputs.items()}


def _print_report(report: quantization.Report) -> None:
    (large, small), (before, after) = report.weight_bytes, report.seconds
    kept = sum(not layer.quantized for layer in report.layers)
    inputs = "the samples" if report.samples else "made-up inputs; add --calibration to check on yours"
    print_facts(
        [
            ("Mode", f"{report.mode}, {report.bits} bits"),
            ("Layers", f"{len(report.layers) - kept} quantized, {kept} left in float"),
            ("Weights", f"{small / 1e6:,.2f} MB, from {large / 1e6:,.2f} MB"),
            ("Speed", f"{duration(after)}, from {duration(before)} ({before / after:.2f} times as fast)"),
            ("Agreement", f"{report.agreement:.4f} on {inputs}"),
        ]
    )
    console().print()
    rows = [
        [layer.name, layer.kind, f"{layer.error:.1%}", "quantized" if layer.quantized else "left in float"]
        for layer in report.layers[: max(kept, _LAYERS_SHOWN)]
    ]
    print_table(["Layers that lose most", "Type", ">Error", "Result"], rows)


def main(options: argparse.Namespace) -> None:
    if options.target.exists() and options.target.samefile(options.model):
        raise ValueError(f"{options.target} is the model itself: name another file")
    paths = files_in(options.calibration, (*ARRAY_SUFFIXES, *_IMAGE_SUFFIXES)) if options.calibration else []
    model = load(options.model, options.predict, device="cpu") if options.predict else options.model
    samples: object = paths or None
    if all(path.suffix.lower() in ARRAY_SUFFIXES for path in paths):
        images.warn_of_unused_options(options)
    else:
        samples = _samples(load(options.model, options.predict, device="cpu"), paths, options)
    report = quantization.quantize(
        model,
        options.target,
        samples,  # type: ignore[arg-type]
        mode=options.mode,
        bits=options.bits,
        min_agreement=options.min_agreement,
        progress=True,
    )
    _print_report(report)
    print_saved(options.target)
