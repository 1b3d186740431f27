"""Decoding with a trained CRF."""

from __future__ import annotations

from typing import Any

from caffe_lite.python.crf import CRFWithLoss, apply_crf
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName

__all__ = ["apply_crf", "crf_update_predictions"]


def crf_update_predictions(model: ModelHelper, crf_with_loss: CRFWithLoss, classes: BlobName) -> Any:
    """`apply_crf` in this model, which need not be the one that trained the CRF."""
    return apply_crf(model.param_init_net, model.net, crf_with_loss.transitions, classes, crf_with_loss.num_classes)
