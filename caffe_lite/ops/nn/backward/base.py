"""What the gradient schemas of this family share."""

from __future__ import annotations

from caffe_lite.ops import Spec
from caffe_lite.ops.schema.dtypes import FLOAT32


def expect_like(model: Spec, *specs: Spec) -> None:
    """Raises unless each of `specs` holds floats in the model's shape."""
    for spec in specs:
        spec.expect(FLOAT32, shape=model.shape)
