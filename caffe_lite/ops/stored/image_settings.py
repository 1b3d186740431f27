"""ImageInput's arguments."""

from __future__ import annotations

import math
from enum import IntEnum

from caffe_lite.ops import REQUIRED, BlobOperator, arg, require
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32
from caffe_lite.ops.schema.reading import dtype_named_by
from caffe_lite.proto import caffe2_pb2

_MOST_THREADS = 256
_LARGEST_SIDE = 1 << 16


class Labels(IntEnum):
    SINGLE = 0
    SPARSE = 1
    DENSE = 2
    WEIGHTED_SPARSE = 3
    WEIGHTED_SINGLE = 4
    EMBEDDING = 5


class ImageSettings(BlobOperator):
    """All that decides what a batch holds."""

    batch_size: int = arg(REQUIRED, "The images in a batch.")
    use_caffe_datum: bool = arg(False, "Whether the records are Caffe's Datum messages, and not TensorProtos.")
    color: bool = arg(True, "Gives blue, green and red; otherwise grey.")
    is_test: bool = arg(False, "Crops the middle, and neither mirrors nor jitters.")
    decode_threads: int = arg(4, "The threads that decode.")
    max_decode_error_ratio: float = arg(
        0.0, "The share of a batch that may fail to decode. Such an image is black, and a warning names its key."
    )

    bounding_ymin: int = arg(-1, "The top of the part to use, in records that have no box of their own.")
    bounding_xmin: int = arg(-1, "Its left side.")
    bounding_height: int = arg(-1, "Its height.")
    bounding_width: int = arg(-1, "Its width. A box that reaches past an image doesn't apply to it.")
    scale: int = arg(-1, "Scales the shorter side to this.")
    minsize: int = arg(-1, "As `scale`, but only ever enlarges.")
    random_scale: tuple[int, ...] = arg((-1, -1), "The least and the most of a `minsize` that is drawn for each image.")
    warp: bool = arg(False, "Scales both sides alike, to a square.")
    scale_jitter_type: int = arg(0, "1 scales a random 8 to 100% of the area, from 3:4 to 4:3, to the crop's size.")
    crop: int = arg(REQUIRED, "The side of the square that is cut from the scaled image.")
    mirror: bool = arg(False, "Swaps left and right in half of the images.")

    color_jitter: bool = arg(False, "Multiplies saturation, brightness and contrast by random factors.")
    img_saturation: float = arg(0.4, "How far from 1 the factor for saturation may be.")
    img_brightness: float = arg(0.4, "The same for brightness.")
    img_contrast: float = arg(0.4, "The same for contrast.")
    color_lighting: bool = arg(False, "Adds a random colour, along the principal components of ImageNet's pixels.")
    color_lighting_std: float = arg(0.1, "The deviation of the factor for each component.")
    mean: float = arg(0.0, "Subtracted from each value.")
    std: float = arg(1.0, "Divides each value after that.")
    mean_per_channel: tuple[float, ...] = arg((), "For blue, green and red, instead of `mean`.")
    std_per_channel: tuple[float, ...] = arg((), "For blue, green and red, instead of `std`.")
    use_gpu_transform: bool = arg(False, "Gives the images in NCHW order and in `output_type`, on any device.")
    output_type: caffe2_pb2.Argument | None = arg(None, '"float" or "float16", for `use_gpu_transform`.')

    label_type: int = arg(
        0,
        "0: one label. 1: the indices of the ones in a row. 2 and 5: a whole row. 3: indices, and in a third tensor "
        "their values. 4: one label, and a third tensor that is skipped.",
    )
    num_labels: int = arg(0, "The length of a row of labels.")
    output_sizes: tuple[int, ...] = arg((), "The items in a row of each further output; 1 by default.")

    def check_arguments(self) -> None:
        require(self.batch_size > 0, f"batch_size must be positive, not {self.batch_size}")
        require(0 < self.decode_threads <= _MOST_THREADS, f"decode_threads must be from 1 to {_MOST_THREADS}")
        self._check_sizes()
        self._check_colors()
        self._check_labels()

    def _check_sizes(self) -> None:
        require(len(self.random_scale) == 2, "random_scale must hold the least size and the most")
        require(self.scale_jitter_type in (0, 1), f"scale_jitter_type must be 0 or 1, not {self.scale_jitter_type}")
        least, most = (self.minsize, self.minsize) if -1 in self.random_scale else self.random_scale
        require((self.scale > 0) != (least > 0), "it needs either scale, or minsize or random_scale")
        self.sides = (self.scale, self.scale) if self.scale > 0 else (least, most)
        require(self.crop > 0, f"crop must be positive, not {self.crop}")
        require(self.crop <= self.sides[0], f"a crop of {self.crop} doesn't fit in a side of {self.sides[0]}")
        require(self.sides[0] <= self.sides[1] <= _LARGEST_SIDE, f"the scale must not fall, nor pass {_LARGEST_SIDE}")

    def _check_colors(self) -> None:
        self.channels = 3 if self.color else 1
        means, deviations = self.mean_per_channel or (self.mean,), self.std_per_channel or (self.std,)
        require({len(means), len(deviations)} <= {1, 3}, "mean_per_channel and std_per_channel hold 1 or 3 values")
        require(all(deviations) and all(map(math.isfinite, deviations)), "std must be finite, and not zero")
        self.means, self.deviations = (means * 3)[: self.channels], (deviations * 3)[: self.channels]
        self.dtype = dtype_named_by(self.output_type) if self.use_gpu_transform else FLOAT32
        require(self.dtype in (FLOAT32, FLOAT16), f"output_type must be float or float16, not {self.dtype}")

    def _check_labels(self) -> None:
        require(self.label_type in list(Labels), f"label_type must be from 0 to {max(Labels)}, not {self.label_type}")
        self.has_one_label = self.label_type in (Labels.SINGLE, Labels.WEIGHTED_SINGLE)
        require(self.has_one_label or self.num_labels > 0, f"label_type {self.label_type} needs num_labels")
        self.extra_sizes = self.output_sizes or (1,) * (self.output_count - 2)
        require(len(self.extra_sizes) == self.output_count - 2, "output_sizes needs a size for each further output")
        require(min(self.extra_sizes, default=0) >= 0, "output_sizes must not be negative")
        is_plain = self.has_one_label and not self.extra_sizes
        require(is_plain or not self.use_caffe_datum, "a Datum holds one label and nothing more")
