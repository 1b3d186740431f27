"""What a model knows of each parameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from caffe_lite.python.references import BlobReference


class ParameterTags:
    BIAS = "BIAS"
    WEIGHT = "WEIGHT"
    COMPUTED_PARAM = "COMPUTED_PARAM"  # saved with the model but not learnt, like a running mean


class ParameterInfo:
    """A parameter, its gradient, its copies in other precisions by DataType, and its own optimizer if it has one."""

    def __init__(
        self,
        param_id: int | None,
        param: BlobReference,
        key: Any = None,
        shape: Sequence[int] | None = None,
        length: int | None = None,
        grad: Any = None,
        blob_copy: dict[int, BlobReference] | None = None,
    ) -> None:
        if not isinstance(param, BlobReference):
            raise AssertionError(f"a parameter must be a BlobReference, not {param!r}")
        self.param_id, self.key = param_id, key
        self.name, self.blob, self.blob_copy = str(param), param, blob_copy
        self.shape, self.size = shape, None if shape is None else int(np.prod(shape))
        self.length = max(1, length or 1)
        self.grad = grad
        self.optimizer: Any = None
        self.decays: bool | None = None  # whether an optimizer's weight_decay applies; None goes by the shape

    @property
    def parameter(self) -> BlobReference:
        return self.blob

    def __str__(self) -> str:
        return self.name
