"""ResNet (He and others, 2015) and ResNeXt (Xie and others, 2016), with the blob names of Caffe2's checkpoints."""

from __future__ import annotations

import logging
from typing import Any

from caffe_lite.python import brew
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.models.classifier import MSRA, finish
from caffe_lite.python.references import BlobName

# The blocks in each of the four stages, by the number of layers.
RESNEXT_BLOCK_CONFIG = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}
RESNEXT_STRIDES = [1, 2, 2, 2]

_STEM_FILTERS = 64
_SMALL_IMAGE_NORM = {"epsilon": 1e-3}  # Caffe2's checkpoints were trained with it


class ResNetBuilder:
    """Adds layers and residual blocks after `prev_blob`, which follows them.

    `comp_count` numbers the blocks in the blobs' names, and `comp_idx` the convolutions in a block.
    """

    def __init__(
        self,
        model: ModelHelper,
        prev_blob: BlobName,
        no_bias: int,
        is_test: bool,
        bn_epsilon: float = 1e-5,
        bn_momentum: float = 0.9,
    ) -> None:
        self.model, self.prev_blob, self.no_bias, self.is_test = model, prev_blob, int(bool(no_bias)), is_test
        self.bn_epsilon, self.bn_momentum = bn_epsilon, bn_momentum
        self.comp_count = self.comp_idx = 0

    def add_conv(
        self, in_filters: int, out_filters: int, kernel: int, stride: int = 1, group: int = 1, pad: int = 0
    ) -> Any:
        self.comp_idx += 1
        window = {"kernel": kernel, "stride": stride, "group": group, "pad": pad}
        self.prev_blob = self._conv(self.prev_blob, self._name("conv"), in_filters, out_filters, **window)
        return self.prev_blob

    def add_relu(self) -> Any:
        self.prev_blob = brew.relu(self.model, self.prev_blob, self.prev_blob)
        return self.prev_blob

    def add_spatial_bn(self, num_filters: int) -> Any:
        self.prev_blob = self._norm(self.prev_blob, self._name("spatbn"), num_filters)
        return self.prev_blob

    def add_bottleneck(
        self,
        input_filters: int,
        base_filters: int,
        output_filters: int,
        stride: int = 1,
        group: int = 1,
        spatial_batch_norm: bool = True,
    ) -> int:
        """A block of 1 x 1, 3 x 3 and 1 x 1 convolutions. Gives `output_filters`."""
        layers = [(base_filters, 1, 1, 1), (base_filters, 3, stride, group), (output_filters, 1, 1, 1)]
        self._add_block(input_filters, layers, stride, spatial_batch_norm, {})
        return output_filters

    def add_simple_block(
        self, input_filters: int, num_filters: int, down_sampling: bool = False, spatial_batch_norm: bool = True
    ) -> None:
        """A block of two 3 x 3 convolutions."""
        stride = 2 if down_sampling else 1
        layers = [(num_filters, 3, stride, 1), (num_filters, 3, 1, 1)]
        self._add_block(input_filters, layers, stride, spatial_batch_norm, _SMALL_IMAGE_NORM)

    def _add_block(
        self,
        inputs: int,
        layers: list[tuple[int, int, int, int]],
        stride: int,
        normalized: bool,
        shortcut_norm: dict[str, float],
    ) -> None:
        """`layers` has each convolution's filters, kernel, stride and groups."""
        shortcut, width, self.comp_idx = self.prev_blob, inputs, 0
        for filters, kernel, step, group in layers:
            if self.comp_idx:
                self.add_relu()
            self.add_conv(width, filters, kernel, step, group, pad=kernel // 2)
            if normalized:
                self.add_spatial_bn(filters)
            width = filters
        if width != inputs or stride != 1:
            name = f"shortcut_projection_{self.comp_count}"
            shortcut = self._conv(shortcut, name, inputs, width, kernel=1, stride=stride)
            if normalized:
                shortcut = self._norm(shortcut, f"{name}_spatbn", width, **shortcut_norm)
        self.prev_blob = brew.sum(self.model, [shortcut, self.prev_blob], self._name("sum"))
        self.add_relu()
        self.comp_count, self.comp_idx = self.comp_count + 1, self.comp_idx + 1

    def _name(self, kind: str) -> str:
        return f"comp_{self.comp_count}_{kind}_{self.comp_idx}"

    def _conv(self, source: BlobName, name: str, inputs: int, outputs: int, **window: int) -> Any:
        return brew.conv(self.model, source, name, inputs, outputs, weight_init=MSRA, no_bias=self.no_bias, **window)

    def _norm(self, source: BlobName, name: str, channels: int, **settings: float) -> Any:
        settings = {"epsilon": self.bn_epsilon, "momentum": self.bn_momentum, **settings}
        return brew.spatial_bn(self.model, source, name, channels, is_test=self.is_test, **settings)


def create_resnet_32x32(
    model: ModelHelper, data: BlobName, num_input_channels: int, num_groups: int, num_labels: int, is_test: bool = False
) -> Any:
    """The net for CIFAR's images: three stages of `2 * num_groups` simple blocks. Gives the blob `softmax`."""
    width = 16
    stem = brew.conv(model, data, "conv1", num_input_channels, width, kernel=3, stride=1)
    stem = brew.spatial_bn(model, stem, "conv1_spatbn", width, is_test=is_test, **_SMALL_IMAGE_NORM)
    builder = ResNetBuilder(model, brew.relu(model, stem, "relu1"), no_bias=0, is_test=is_test)
    for filters in (16, 32, 64):
        for _ in range(2 * num_groups):
            builder.add_simple_block(width, filters, down_sampling=filters != width)
            width = filters
    pooled = brew.average_pool(model, builder.prev_blob, "final_avg", kernel=8, stride=1)
    return brew.softmax(model, brew.fc(model, pooled, "last_out", width, num_labels), "softmax")


def create_resnext(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_labels: int,
    num_layers: int,
    num_groups: int,
    num_width_per_group: int,
    label: BlobName | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: int = 1,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
    log: logging.Logger | None = None,
    bn_epsilon: float = 1e-5,
    bn_momentum: float = 0.9,
) -> Any:
    """Gives the logits with `no_loss`; otherwise `softmax`, and with a label the pair of it and `loss`.

    The last pooling covers the whole image, whatever `final_avg_kernel` says. `log` is told of a wrong `num_layers`.
    """
    if num_layers not in RESNEXT_BLOCK_CONFIG:
        message = f"a ResNeXt has {', '.join(map(str, RESNEXT_BLOCK_CONFIG))} layers, not {num_layers}"
        if log:
            log.error(message)
        raise ValueError(message)
    builder = ResNetBuilder(model, data, no_bias, is_test, bn_epsilon, bn_momentum)
    width = _STEM_FILTERS
    stem = builder._conv(data, "conv1", num_input_channels, width, kernel=conv1_kernel, stride=conv1_stride, pad=3)
    builder.prev_blob = builder._norm(stem, "conv1_spatbn_relu", width)
    builder.prev_blob = brew.max_pool(model, builder.add_relu(), "pool1", kernel=3, stride=2, pad=1)
    inner, outer = num_groups * num_width_per_group, 64 if num_layers < 50 else 256
    for stage, (blocks, stride) in enumerate(zip(RESNEXT_BLOCK_CONFIG[num_layers], RESNEXT_STRIDES)):
        for block in range(blocks):
            width = builder.add_bottleneck(width, inner << stage, outer << stage, 1 if block else stride, num_groups)
    pooled = brew.average_pool(model, builder.prev_blob, "final_avg", global_pooling=True)
    return finish(model, brew.fc(model, pooled, f"last_out_L{num_labels}", width, num_labels), label, no_loss)


def create_resnet50(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_labels: int,
    label: BlobName | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: int = 0,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
) -> Any:
    """The ResNeXt of 50 layers with one group of 64 channels."""
    options = (label, is_test, no_loss, no_bias, conv1_kernel, conv1_stride, final_avg_kernel)
    return create_resnext(model, data, num_input_channels, num_labels, 50, 1, 64, *options)
