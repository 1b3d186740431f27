"""The gradients of the operators that arrange and mask time steps."""

from caffe_lite.ops.schema.gradients import Backward, gradient_rule, no_gradient

no_gradient("SinusoidPositionEncoding")


@gradient_rule("PackRNNSequence")
def _pack(g: Backward) -> None:
    g.add("UnpackRNNSequence", [g.dy(), g.x[1]], [g.dx()])


@gradient_rule("UnpackRNNSequence")
def _unpack(g: Backward) -> None:
    g.add("PackRNNSequence", [g.dy(), g.x[1], g.x[0]], [g.dx()])


@gradient_rule("ReversePackedSegs")
def _reverse(g: Backward) -> None:
    g.add("ReversePackedSegs", [g.dy(), g.x[1]], [g.dx()])


@gradient_rule("SequenceMask")
def _mask(g: Backward) -> None:
    g.add("SequenceMask", [g.dy(), *g.x[1:]], [g.dx()], inherit=True, grad=True)
