"""What the image classifiers share."""

from __future__ import annotations

from typing import Any

from caffe_lite.python import brew
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.initializers import Fill
from caffe_lite.python.references import BlobName

MSRA: Fill = ("MSRAFill", {})


def finish(model: ModelHelper, logits: BlobName, label: BlobName | None, no_loss: bool) -> Any:
    """The logits with `no_loss`; otherwise the blob `softmax`, and with a label the pair of it and `loss`."""
    if no_loss:
        return logits
    if label is None:
        return brew.softmax(model, logits, "softmax")
    return tuple(model.net.SoftmaxWithLoss([logits, label], ["softmax", "loss"]))
