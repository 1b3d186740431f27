"""ShuffleNet V2 (Ma and others, 2018), with the blob names of Caffe2's checkpoints."""

from __future__ import annotations

from typing import Any

from caffe_lite.python import brew
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.models.classifier import MSRA, finish
from caffe_lite.python.references import BlobName

# After the first convolution, each of the three stages, and the last convolution.
OUTPUT_CHANNELS = {
    "0.5x": [24, 48, 96, 192, 1024],
    "1.0x": [24, 116, 232, 464, 1024],
    "1.5x": [24, 176, 352, 704, 1024],
    "2.0x": [24, 244, 488, 976, 2048],
}


class ShuffleNetV2Builder:
    """`create` adds the net for 224 x 224 images, and sets `last_conv`, `avg_pool` and the logits `last_out`.

    With `detection`, each branch starts with another depthwise convolution, which widens what it sees.
    """

    def __init__(
        self,
        model: ModelHelper,
        data: BlobName,
        num_input_channels: int,
        num_labels: int,
        num_groups: int = 2,
        width: str = "1.0x",
        is_test: bool = False,
        detection: bool = False,
        bn_epsilon: float = 1e-5,
    ) -> None:
        if width not in OUTPUT_CHANNELS:
            raise ValueError(f"width must be one of {', '.join(OUTPUT_CHANNELS)}, not {width!r}")
        self.model, self.prev_blob = model, data
        self.num_input_channels, self.num_labels, self.num_groups = num_input_channels, num_labels, num_groups
        self.is_test, self.detection, self.bn_epsilon = is_test, detection, bn_epsilon
        self.output_channels, self.stage_repeats = OUTPUT_CHANNELS[width], [3, 7, 3]
        self._order = model.arg_scope.get("order", "NCHW")

    def create(self) -> None:
        model, (width, *stages, features) = self.model, self.output_channels
        stem = brew.conv(
            model, self.prev_blob, "stage1_conv", self.num_input_channels, width, 3, weight_init=MSRA, stride=2
        )
        self.prev_blob = brew.max_pool(model, stem, "stage1_pool", kernel=3, stride=2)
        for stage, (channels, repeats) in enumerate(zip(stages, self.stage_repeats), start=2):
            self.add_spatial_ds_unit(f"stage{stage}_stride2", width, channels)
            for repeat in range(1, repeats + 1):
                self.add_basic_unit(f"stage{stage}_stride1_repeat{repeat}", channels)
            width = channels
        self.last_conv = brew.conv(model, self.prev_blob, "conv5", width, features, 1)
        self.avg_pool = brew.average_pool(model, self.last_conv, "avg_pool", kernel=7)
        self.last_out = brew.fc(model, self.avg_pool, f"last_out_L{self.num_labels}", features, self.num_labels)

    def add_spatial_ds_unit(self, prefix: str, in_channels: int, out_channels: int, stride: int = 2) -> None:
        """A unit whose two branches both read the whole input, and shrink it."""
        left = self._widened(self.prev_blob, f"{prefix}_left", in_channels)
        left = self.add_dwconv3x3_bn(left, f"{prefix}left_dwconv", in_channels, stride)  # so spelt in checkpoints
        left = self.add_conv1x1_bn(left, f"{prefix}_left_conv1", in_channels, out_channels // 2)
        self._add_right_branch(prefix, left, self.prev_blob, in_channels, out_channels // 2, stride)

    def add_basic_unit(self, prefix: str, in_channels: int, stride: int = 1) -> None:
        """A unit that passes half of its channels on as they are."""
        left, right = self.model.net.Split(self.prev_blob, [f"{prefix}_left", f"{prefix}_right"], order=self._order)
        self._add_right_branch(prefix, left, right, in_channels // 2, in_channels // 2, stride)

    def add_detection_unit(
        self, prev_blob: BlobName, prefix: str, in_channels: int, out_channels: int, kernel: int = 3, pad: int = 1
    ) -> Any:
        window = {"kernel": kernel, "pad": pad, "group": in_channels}
        return self._conv_and_norm(prev_blob, f"{prefix}_conv", prefix, in_channels, out_channels, **window)

    def add_conv1x1_bn(self, prev_blob: BlobName, blob: str, in_channels: int, out_channels: int) -> Any:
        normalized = self._conv_and_norm(prev_blob, blob, blob, in_channels, out_channels, kernel=1)
        return brew.relu(self.model, normalized, normalized)

    def add_dwconv3x3_bn(self, prev_blob: BlobName, blob: str, channels: int, stride: int) -> Any:
        window = {"kernel": 3, "pad": 1, "group": channels, "stride": stride}
        return self._conv_and_norm(prev_blob, blob, blob, channels, channels, **window)

    def _add_right_branch(
        self, prefix: str, left: BlobName, right: BlobName, inputs: int, outputs: int, stride: int
    ) -> None:
        """And shuffles its channels with those of `left`."""
        right = self._widened(right, f"{prefix}_right", inputs)
        right = self.add_conv1x1_bn(right, f"{prefix}_right_conv1", inputs, outputs)
        right = self.add_dwconv3x3_bn(right, f"{prefix}_right_dwconv", outputs, stride)
        right = self.add_conv1x1_bn(right, f"{prefix}_right_conv2", outputs, outputs)
        both = brew.concat(self.model, [right, left], f"{prefix}_concat")
        self.prev_blob = self.model.net.ChannelShuffle(
            both, f"{prefix}_ch_shuffle", group=self.num_groups, kernel=1, order=self._order
        )

    def _widened(self, source: BlobName, branch: str, channels: int) -> Any:
        return self.add_detection_unit(source, f"{branch}_detection", channels, channels) if self.detection else source

    def _conv_and_norm(self, source: BlobName, name: str, stem: str, inputs: int, outputs: int, **window: int) -> Any:
        made = brew.conv(self.model, source, name, inputs, outputs, weight_init=MSRA, **window)
        return brew.spatial_bn(self.model, made, stem + "_bn", outputs, epsilon=self.bn_epsilon, is_test=self.is_test)


def create_shufflenet(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_labels: int,
    label: BlobName | None = None,
    is_test: bool = False,
    no_loss: bool = False,
) -> Any:
    """Gives the logits with `no_loss`; otherwise `softmax`, and with a label the pair of it and `loss`."""
    builder = ShuffleNetV2Builder(model, data, num_input_channels, num_labels, is_test=is_test)
    builder.create()
    return finish(model, builder.last_out, label, no_loss)
