"""The options that name a model and say how to run it, and the model that they open."""

from __future__ import annotations

import argparse
from pathlib import Path

import caffe_lite
from caffe_lite.cli import delegating, images
from caffe_lite.cli.arguments import add_files, positive
from caffe_lite.graph.compiler import PRECISIONS
from caffe_lite.proto.files import is_onnx
from caffe_lite.runtime.loading import Model


def add_paths(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="the model's folder, file, init net or prototxt")
    parser.add_argument("predict", type=Path, metavar="PREDICT", nargs="?", help="then its predict net or caffemodel")
    parser.add_argument(
        "--library", action="append", metavar="PATH", help="a shared library with custom operators; may be repeated"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """For the commands that run the model."""
    add_paths(parser)
    add_files(parser, "a .npy array, an image, or a .npz of named arrays; once for each input")
    parser.add_argument("--threads", type=positive, metavar="N", help="default: OMP_NUM_THREADS, or every usable CPU")
    parser.add_argument("--device", help="cpu, cuda, hip, or one card such as cuda:1; default: what the model names")
    parser.add_argument("--precision", choices=PRECISIONS, default="float32", help="of the products with weights")
    parser.add_argument("--no-optimize", action="store_true", help="run the operators as they are written")
    delegating.add_arguments(parser)
    images.add_arguments(parser.add_argument_group("image inputs"))


def open_model(options: argparse.Namespace) -> Model:
    if options.predict and (options.model.is_dir() or is_onnx(options.model)):
        raise ValueError(f"{options.model} is a whole model; if {options.predict} is an input, put --input before it")
    if options.threads:
        caffe_lite.set_num_threads(options.threads)
    return caffe_lite.load(
        options.model,
        options.predict,
        device=options.device,
        optimize=not options.no_optimize,
        precision=options.precision,
        delegate=options.delegate,
        delegate_except=options.delegate_except,
    )
