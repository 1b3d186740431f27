"""Import rules for random draws. ONNX leaves the generator open, so a seed gives other numbers in other runtimes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from caffe_lite.onnx.draft import Term
from caffe_lite.onnx.importing.builder import ANY, NetDraft, imports, read_one
from caffe_lite.ops.schema.dtypes import BOOL, FLOAT32, REALS


@imports("RandomNormal", ANY)
@imports("RandomNormalLike", ANY)
def normal(
    b: NetDraft,
    *like: Term,
    shape: Sequence[int] | None = None,
    mean: float = 0,
    scale: float = 1,
    dtype: int = 1,
    seed: float | None = None,
) -> Term:
    return b.RandomNormal(*like, shape=shape, mean=mean, std=abs(scale), seed=seed)


@imports("RandomUniform", ANY)
@imports("RandomUniformLike", ANY)
def uniform(
    b: NetDraft,
    *like: Term,
    shape: Sequence[int] | None = None,
    low: float = 0,
    high: float = 1,
    dtype: int = 1,
    seed: float | None = None,
) -> Term:
    return b.RandomUniform(*like, shape=shape, min=low, max=high, seed=seed)


@imports("Bernoulli", REALS)
def bernoulli(b: NetDraft, chances: Term, *, dtype: int = 1, seed: float | None = None) -> Term:
    return b.LT(b.cast(b.RandomUniform(chances, seed=seed), chances.dtype), chances)


@imports("Multinomial", REALS)
def multinomial(b: NetDraft, logits: Term, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Term:
    return b.Multinomial(b.cast(logits, FLOAT32), sample_size=sample_size, seed=seed)


@imports("Dropout", REALS)
def dropout(
    b: NetDraft, x: Term, ratio: Any = None, training_mode: Term | None = None, *, seed: int | None = None
) -> list[Term]:
    if not training_mode or (training_mode.array is not None and not read_one(training_mode, "training_mode")):
        return [x, b.Expand(b.constant(True, BOOL), b.Shape(x))] if any(b.expected[1:]) else [x]
    ratio = b.cast(ratio or b.constant(0.5, x.dtype), x.dtype) * b.cast(training_mode, x.dtype)
    kept = b.GE(b.cast(b.RandomUniform(x, seed=seed), x.dtype), ratio)
    return [x * b.cast(kept, x.dtype) * (1 / (1 - ratio)), kept]
