"""Gradients of copies, casts and changes of shape, and the operators that cut a gradient off."""

from __future__ import annotations

from caffe_lite._ext.ops import tensor
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec, register, require
from caffe_lite.ops.engines.copies import plain_copy
from caffe_lite.ops.schema.dtypes import BYTES
from caffe_lite.ops.schema.gradients import Backward, GradientSlice, gradient_rule, no_gradient

_INVERSES = {
    "Copy": "Copy",
    "CopyCPUToGPU": "CopyGPUToCPU",
    "CopyGPUToCPU": "CopyCPUToGPU",
    "CopyFromCPUInput": "EnsureCPUOutput",
    "EnsureCPUOutput": "CopyFromCPUInput",
    "ExpandDims": "Squeeze",
    "Squeeze": "ExpandDims",
    "PrependDim": "MergeDim",
}


@gradient_rule(*_INVERSES)
def _invert(g: Backward) -> None:
    kind, gradient = g.definition.type, g.output_gradients[0]
    if isinstance(gradient, GradientSlice) and kind == "Copy":
        g.input_gradients[0] = gradient
    elif isinstance(gradient, GradientSlice) and kind in ("CopyCPUToGPU", "CopyGPUToCPU"):
        moved = g.input_gradients[0] = GradientSlice(f"{g.like()}_grad_indices", f"{g.like()}_grad_values")
        for source, target in zip(gradient, moved):
            g.add(_INVERSES[kind], [source], [target])
    else:
        g.add(_INVERSES[kind], [g.dy()], [g.dx()], inherit=True)


@gradient_rule("CopyOnDeviceLike")
def _copy_back(g: Backward) -> None:
    g.add("CopyOnDeviceLike", [g.dy(), g.like()], [g.dx()])


@gradient_rule("Alias", "AliasWithName")
def _alias(g: Backward) -> None:
    g.input_gradients[0] = g.output_gradients[0]


@gradient_rule("EnsureDense")
def _ensure_dense(g: Backward) -> None:
    gradient = g.output_gradients[0]
    if isinstance(gradient, GradientSlice):
        g.add("BatchGatherGradient", [g.like(), *gradient], [g.dx()], axis=0)
    else:
        g.input_gradients[0] = gradient


@gradient_rule("Reshape", "Flatten", "FlattenToVec", "MergeDim", "ResizeLike")
def _restore_shape(g: Backward) -> None:
    if len(g.y) == 2:
        g.add("Reshape", [g.dy(), g.y[1]], [g.dx(), f"_{g.dx()}_dims"])
    else:
        g.add("ResizeLike", [g.dy(), g.x[0]], [g.dx()])


@register()
class CastGradient(Operator):
    """The gradient of a Cast that has no `from_type` argument: dY, converted to the dtype of X."""

    inputs = "dY X"
    outputs = "dX"

    def infer(self, dy: Spec, x: Spec) -> Spec:
        dy.expect(shape=x.shape)
        require(BYTES not in (dy.dtype, x.dtype), "bytes have no gradient")
        return Spec(x.shape, x.dtype)

    def cpu(self, dy: Spec, x: Spec) -> Kernel:
        dx = self.infer(dy, x)
        pipeline = Pipeline([dy, x], [dx])
        pipeline.add(plain_copy(x.size) if x.dtype == dy.dtype else tensor.Cast(), [dy], [dx])
        return pipeline.kernel()


@gradient_rule("Cast")
def _cast(g: Backward) -> None:
    source = next((given for given in g.definition.arg if given.name == "from_type"), None)
    if source is None:
        g.add("CastGradient", [g.dy(), g.x[0]], [g.dx()])
    else:
        g.add("Cast", [g.dy()], [g.dx()], to=source.i if source.HasField("i") else source.s)


@register()
class ZeroGradient(Operator):
    """Does nothing when it runs. In a backward pass it gives X a gradient of zeros, where it might have had none."""

    outputs = ""

    def infer(self, x: Spec) -> list[Spec]:
        return []

    def cpu(self, x: Spec) -> Kernel:
        return Kernel()


@gradient_rule("ZeroGradient")
def _zero(g: Backward) -> None:
    g.add("ConstantFill", g.x, [g.dx()], value=0.0)


no_gradient("StopGradient", "Shape", "Size", "IsEmpty", "HasElements", "Range", "Unique")
no_gradient(
    *(f"{kind}Fill" for kind in ("Constant", "Diagonal", "Range", "Float16Constant", "Gaussian", "Xavier", "MSRA")),
    *(f"{kind}Fill" for kind in ("Uniform", "Float16Uniform", "UniformInt", "UniqueUniform")),
    *(f"GivenTensor{kind}Fill" for kind in ("", "Double", "Int16", "Int", "Int64", "Bool", "String")),
    "GivenTensorByteStringToUInt8Fill",
)
