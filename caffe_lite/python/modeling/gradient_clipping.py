"""Clips each gradient on its own. `max_gradient_norm` in `optimizer` goes by the norm of them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.python import scope
from caffe_lite.python.modeling.net_modifier import Devices, NetModifier
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference


class GradientClipping(NetModifier):
    """`GradientClipping("by_norm", clip_threshold=1)(net, grad_map=model.param_to_grad)`, before the optimizer.

    With `use_parameter_norm` the threshold is a share of the parameter's norm. "by_value" keeps each item between
    `clip_min` and `clip_max`. A sparse gradient is clipped like the dense one that it stands for.
    """

    L1_NORM, L2_NORM = "l1_norm", "l2_norm"
    BY_NORM, BY_VALUE = "by_norm", "by_value"
    GRAD_CLIP_METHODS, CLIP_GRADIENT_NORM_TYPES = (BY_NORM, BY_VALUE), (L2_NORM, L1_NORM)

    def __init__(
        self,
        grad_clip_method: str,
        clip_norm_type: str = "l2_norm",
        clip_threshold: float = 0.1,
        use_parameter_norm: bool = False,
        compute_norm_ratio: bool = False,
        clip_max: float = 1,
        clip_min: float = -1,
        blobs_to_include: Iterable[BlobName] | None = None,
        blobs_to_exclude: Iterable[BlobName] | None = None,
    ) -> None:
        if grad_clip_method not in self.GRAD_CLIP_METHODS:
            raise AssertionError(f"gradients are clipped 'by_norm' or 'by_value', not {grad_clip_method!r}")
        if clip_norm_type not in self.CLIP_GRADIENT_NORM_TYPES:
            raise AssertionError(f"the norm is 'l1_norm' or 'l2_norm', not {clip_norm_type!r}")
        self.grad_clip_method, self.clip_norm_type = grad_clip_method, clip_norm_type
        self.clip_threshold, self.clip_min, self.clip_max = float(clip_threshold), float(clip_min), float(clip_max)
        self.use_parameter_norm, self.compute_norm_ratio = use_parameter_norm, compute_norm_ratio
        self.blobs_to_include, self.blobs_to_exclude = blobs_to_include, blobs_to_exclude

    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Devices | None = None,
        modify_output_record: bool = False,
    ) -> None:
        if grad_map is None:
            raise AssertionError("clipping needs grad_map, each parameter's gradient")
        spared = set(map(BlobReference, self.blobs_to_exclude or ()))
        for param in map(BlobReference, grad_map if self.blobs_to_include is None else self.blobs_to_include):
            if param not in spared:
                grad = grad_map[param]
                sparse = isinstance(grad, GradientSlice)
                device = (blob_to_device or {}).get(str(grad.values if sparse else grad))
                with nullcontext() if device is None else scope.DeviceScope(device):
                    if sparse:
                        self._clip_rows(net, param, *map(BlobReference, grad))
                    else:
                        self._clip(net, param, BlobReference(grad), BlobReference(grad))

    def _clip_rows(self, net: Net, param: BlobReference, indices: BlobReference, values: BlobReference) -> None:
        """What counts is the sum of the values that name a row. Clipped by value, they share that evenly."""
        indices = net.FlattenToVec(indices)
        rows = net.ResizeLike([values, net.Gather([param, indices])])
        _, places = net.Unique(indices, 2)
        sums = net.UnsortedSegmentSum([rows, places])
        if self.grad_clip_method == self.BY_NORM:
            self._clip(net, param, values, sums)
            return
        self._clip(net, param, sums, sums)
        counts = net.UnsortedSegmentSum([net.ConstantFill(rows, value=1.0), places])
        net.ResizeLike([net.Gather([net.Div([sums, counts]), places]), values], values)

    def _clip(self, net: Net, param: BlobReference, grad: BlobReference, measured: BlobReference) -> None:
        """`measured` has the gradient's norm."""
        if self.grad_clip_method == self.BY_VALUE:
            net.Clip(grad, grad, min=self.clip_min, max=self.clip_max)
            return
        norms = [self._norm(net, measured)]
        if self.use_parameter_norm:
            norms.append(self._norm(net, param))
            if self.compute_norm_ratio:
                net.Div(norms, net.NextScopedBlob(f"{param}_norm_ratio"))
        net.ClipTensorByScaling([grad, *norms], grad, threshold=self.clip_threshold)

    def _norm(self, net: Net, blob: BlobReference) -> Any:
        if self.clip_norm_type == self.L1_NORM:
            return net.LpNorm(blob, net.NextScopedBlob(f"{blob}_l1_norm"), p=1)
        norm = net.ReduceL2(blob, net.NextScopedBlob(f"{blob}_l2_norm"))  # it holds where the squares would overflow
        return net.FlattenToVec(norm)
