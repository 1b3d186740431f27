"""The nodes of a graph that is lowered for the CPU. Each builds its kernel, for the sizes of the active ShapeEnv."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from caffe_lite._ext.ops.engines import StridedCopy
from caffe_lite._ext.ops.layers import DynamicChain
from caffe_lite.graph.ir import Node, OperatorNode
from caffe_lite.ops import Kernel, Spec
from caffe_lite.ops.engines import copies
from caffe_lite.ops.engines.layers.base import ACTIVATION_NAMES, ChannelMap, Layer, Pooling, Unfolding, chain
from caffe_lite.ops.engines.layers.bytewise import ByteLayer
from caffe_lite.ops.engines.layers.coded_product import CodedProduct
from caffe_lite.ops.engines.layers.convolution import Convolution
from caffe_lite.ops.engines.layers.integer import Dequantization, IntegerConvolution, Quantization
from caffe_lite.ops.schema.sizes import same


@dataclass(eq=False)
class KernelNode(Node):
    """It has one output."""

    @property
    def kind(self) -> str:
        """`+` joins what one kernel does, and `>` the layers that pass bands of rows to each other."""
        return type(self).__name__.removesuffix("Node")

    @property
    def flops(self) -> int:
        """A convolution counts as direct, whatever its algorithm."""
        return 0

    @property
    def weight_bytes(self) -> int:
        return 0

    def kernel(self) -> Kernel:
        raise NotImplementedError


def _places(node: Node, images: int) -> list[tuple[int, int]]:
    """As native.Chain takes them, for the first input, the output and a residual."""
    roots = [value.root() for value in (node.inputs[0], node.outputs[0], *node.inputs[1:images])]
    return [(start, root.spec.shape[-1]) for root, start in roots]


def _window_kind(layer: Layer) -> list[str]:
    if isinstance(layer, ByteLayer):
        return [layer.name]
    if isinstance(layer, ChannelMap):
        return ["Scale"] * (layer.scale is not None)
    if isinstance(layer, Quantization):
        return ["Scale"] * (layer.scale is not None) + ["Quantize"]
    if isinstance(layer, Unfolding):
        return ["Unfold"]
    if isinstance(layer, Dequantization):
        return ["Dequantize"]
    window = layer.window_name
    if isinstance(layer, Convolution):
        return ["Scale"] * bool(layer.prologue) + [f"{'Depthwise' if layer.is_depthwise else 'Conv'}{window}"]
    if isinstance(layer, Pooling):
        return [f"{'Average' if layer.average else 'Max'}Pool{window}"]
    return ["LRN"]


@dataclass(eq=False)
class _Layers(KernelNode):
    """A second input is the last layer's residual."""

    layers: list[Layer]

    @property
    def in_place(self) -> Mapping[int, int]:
        return {0: 1}

    @property
    def flops(self) -> int:
        return sum(layer.flops for layer in self.layers)

    @property
    def weight_bytes(self) -> int:
        return sum(layer.filters.source.nbytes for layer in self.layers if isinstance(layer, Convolution))

    def _with_epilogue(self, parts: list[str], layer: Layer) -> str:
        residual = ["Add"] * (layer is self.layers[-1] and len(self.inputs) > 1)
        activation = [ACTIVATION_NAMES[layer.activation.kind]] if layer.activation else []
        return "+".join(parts + residual + activation) or "Copy"


@dataclass(eq=False)
class LayerNode(_Layers):
    """Layers that feed each other, on channels-last images."""

    @property
    def layer(self) -> Layer:
        """Until the last pass chains them, a node has one."""
        (only,) = self.layers
        return only

    @property
    def kind(self) -> str:
        return " > ".join(self._with_epilogue(_window_kind(layer), layer) for layer in self.layers)

    def kernel(self) -> Kernel:
        return chain(self.layers, _places(self, len(self.inputs)))


@dataclass(eq=False)
class ProductNode(_Layers):
    """An FC, as one layer on the rows of a matrix."""

    operator_type: str

    @property
    def kind(self) -> str:
        narrow = "Narrow" * isinstance(self.layers[0], CodedProduct)
        return self._with_epilogue([narrow + self.operator_type], self.layers[0])

    @property
    def weight_bytes(self) -> int:
        (layer,) = self.layers
        return layer.source.size if isinstance(layer, CodedProduct) else super().weight_bytes

    def kernel(self) -> Kernel:
        (layer,) = self.layers
        return chain(self.layers, [(0, layer.inputs), *[(0, layer.outputs)] * len(self.inputs)])


@dataclass(eq=False)
class IntegerNode(KernelNode):
    """The inputs are an image or rows, a residual if it `adds`, and a scale and a zero point if it `is_dynamic`."""

    layer: IntegerConvolution
    axis: int  # of the channels, until the layout pass has put them last
    is_product: bool
    is_dynamic: bool
    plain: Convolution  # the float layer that it stands for
    transposed: OperatorNode | None = None  # the ConvTranspose whose phases it makes

    @property
    def adds(self) -> bool:
        return len(self.inputs) > 1 + 2 * self.is_dynamic

    @property
    def in_place(self) -> Mapping[int, int]:
        return {0: 1} if self.adds else {}

    @property
    def kind(self) -> str:
        layer = self.layer
        parts = ["Int8FC" if self.is_product else f"Int8Conv{layer.window_name}", *["Add"] * self.adds]
        parts += [ACTIVATION_NAMES[layer.activation.kind]] if layer.activation else []
        return "+".join(parts + ["Table"] * (layer.entries is not None))

    @property
    def flops(self) -> int:
        return self.layer.flops

    @property
    def weight_bytes(self) -> int:
        return self.layer.source.size

    def kernel(self) -> Kernel:
        layer, count = self.layer, len(self.inputs)
        places = [(0, layer.inputs), *[(0, layer.outputs)] * (1 + self.adds)]
        if not self.is_product:
            places = _places(self, 1 + self.adds)
            layer = replace(layer, in_whole_words=places[0][1] % 4 == 0)
        if self.is_dynamic:
            return DynamicChain(layer.lower(), [1], places, zero_at=count - 1, scale_at=count - 2)
        return chain([layer], places)


@dataclass(eq=False)
class PendingLayerNode(Node):
    """A layer on an image whose channels are along `axis`. The layout pass makes a LayerNode of it.

    One that is `itemwise` gets its sizes there. Without an axis it takes any tensor, in whichever order that has.
    """

    layer: Layer
    axis: int | None
    itemwise: bool = False


@dataclass(eq=False)
class ViewNode(KernelNode):
    """It copies only an input of the graph, or to an output."""

    operator_type: str

    @property
    def kind(self) -> str:
        return self.operator_type

    @property
    def is_view(self) -> bool:
        return True

    def kernel(self) -> Kernel:
        return copies.plain_copy(self.outputs[0].spec.size)


@dataclass(eq=False)
class TransposeNode(KernelNode):
    """Moves an image's channels to the back, or to the front."""

    to_last: bool

    @property
    def axes(self) -> Sequence[int]:
        return (copies.to_channels_last if self.to_last else copies.to_channels_first)(self.inputs[0].spec.rank)

    @property
    def kind(self) -> str:
        return "NCHW2NHWC" if self.to_last else "NHWC2NCHW"

    @property
    def is_view(self) -> bool:
        _, *sizes, channels = (self.outputs if self.to_last else self.inputs)[0].spec.shape
        return same(channels, 1) or all(same(size, 1) for size in sizes)

    def kernel(self) -> Kernel:
        return copies.transpose(self.inputs[0].spec, self.axes)


@dataclass(eq=False)
class SliceNode(KernelNode):
    """Copies part of a channels-last image, whose axes have these strides."""

    strides: Sequence[int]
    start: int

    def kernel(self) -> Kernel:
        y = self.outputs[0].spec
        return StridedCopy(y.shape, self.strides, y.strides, self.start)


@dataclass(eq=False)
class RearrangeNode(KernelNode):
    """Several transpositions in one copy, which reads its input along these loops."""

    loops: Sequence[tuple[int, int]]  # sizes and strides

    @property
    def kind(self) -> str:
        return "Transpose"

    def kernel(self) -> Kernel:
        sizes, strides = zip(*self.loops)
        return StridedCopy(sizes, strides, Spec(sizes).strides)


@dataclass(eq=False)
class RepeatNode(KernelNode):
    """Repeats each pixel of an image."""

    axis: int  # of the channels, until the layout pass has put them last
    down: int
    across: int

    def kernel(self) -> Kernel:
        x = self.inputs[0].spec
        (batch, height, width, channels), (image, row, pixel, _) = x.shape, x.strides
        y = Spec([batch, height, self.down, width, self.across, channels])
        return StridedCopy(y.shape, [image, row, 0, pixel, 0, 1], y.strides)


@dataclass(eq=False)
class InterleaveNode(KernelNode):
    """Puts the phases of a transposed convolution in order."""

    build: Callable[[], Kernel]

    def kernel(self) -> Kernel:
        return self.build()


@dataclass(eq=False)
class ConcatNode(Node):
    """Joins channels-last images along their channels. None is left at the end: its inputs are written in place."""
