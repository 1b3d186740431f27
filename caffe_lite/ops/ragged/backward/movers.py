"""The gradients of the operators that choose, repeat and pad rows."""

from __future__ import annotations

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Spec, require
from caffe_lite.ops.schema.dtypes import BOOL, CODES, FLOAT32, INDICES
from caffe_lite.ops.schema.gradients import Backward, GradientSlice, gradient_of, gradient_rule, no_gradient

no_gradient("BooleanMaskLengths", "GatherRangesToDense", "LengthsPad", "LengthsRangeFill", "LengthsToWeights")
no_gradient("Partition", "LengthsPartition")


@gradient_rule("Gather")
def _gather(g: Backward) -> None:
    """Rows get a sparse gradient, unless `dense_gradient` is set."""
    data, indices = g.x
    if g.forward.axis != 0:
        g.add("BatchGatherGradient", [data, indices, g.dy()], [g.dx()], inherit=True)
    elif any(given.name == "dense_gradient" and given.i for given in g.definition.arg):
        g.add("BatchGatherGradient", [data, indices, g.dy()], [g.dx()], inherit=True, axis=0)
    else:
        g.input_gradients[0] = GradientSlice(indices, g.dy())


@gradient_rule("LengthsGather", "GatherRanges", "RemoveDataBlocks")
def _chosen_rows(g: Backward) -> None:
    """The same operator, on the rows' numbers, tells where each row came from."""
    count, numbers = f"{g.dx()}_count", f"{g.dx()}_numbers"
    sources = [f"{g.dx()}_sources_{at}" for at in range(len(g.y))]
    g.add("Shape", g.x[:1], [count], axes=[0])
    g.add("Range", [count], [numbers])
    g.add(g.definition.type, [numbers, *g.x[1:]], sources)
    g.add("SparseToDense", [sources[0], g.dy(), g.x[0]], [g.dx()])


@gradient_rule("SparseToDense")
def _sparse_to_dense(g: Backward) -> None:
    g.add("Gather", [g.dy(), g.x[0]], [g.dx(1)])


@gradient_rule("LengthsTile")
def _tile(g: Backward) -> None:
    g.add("LengthsSum", [g.dy(), g.x[1]], [g.dx()])


@gradient_rule("SplitByLengths")
def _split(g: Backward) -> None:
    parts = [g.dy_or_zeros(at) for at in range(len(g.y))]
    g.add("Concat", parts, [g.dx(), f"_{g.dx()}_dims"], axis=g.forward.given_axis)


@gradient_rule("PackSegments")
def _pack(g: Backward) -> None:
    require(len(g.x) == 2, "it has no gradient when a third input gives the width")
    cut = {"max_length": g.forward.max_length, "restore_lengths": True} if g.forward.max_length >= 0 else {}
    g.add("UnpackSegments", [g.x[0], g.dy()], [g.dx(1)], inherit=False, **cut)


@gradient_rule("UnpackSegments")
def _unpack(g: Backward) -> None:
    if g.forward.restore_lengths:
        g.add("PackSegments", [g.x[0], g.dy()], [g.dx(1)], max_length=g.forward.max_length)
    else:
        g.add("PackSegments", [g.x[0], g.dy(), g.x[1]], [g.dx(1)])


def _new_lengths(g: Backward) -> list[str]:
    """The lengths after AddPadding or RemovePadding, if it had any; computed again if they were not kept."""
    if len(g.x) == 1 or len(g.y) == 2:
        return g.y[1 : len(g.x)]
    lengths = f"{g.dx()}_lengths"
    g.add(g.definition.type, g.x[:2], [f"{g.dx()}_rows", lengths], inherit=True)
    return [lengths]


@gradient_rule("AddPadding")
def _add_padding(g: Backward) -> None:
    inputs, paddings = [g.dy(), *_new_lengths(g)], range(2, len(g.x))
    g.add("RemovePadding", inputs, [g.dx()], inherit=True)
    if not (g.forward.padding_width or g.forward.end_padding_width):
        for at in paddings:
            g.add("ConstantFill", [g.x[at]], [g.dx(at)], value=0.0)
    elif paddings:
        g.add("GatherPadding", inputs, [g.dx(at) for at in paddings], inherit=True)
        for at in paddings:
            g.add("ResizeLike", [g.dx(at), g.x[at]], [g.dx(at)])


@gradient_rule("RemovePadding")
def _remove_padding(g: Backward) -> None:
    g.add("AddPadding", [g.dy(), *_new_lengths(g)], [g.dx()], inherit=True)


@gradient_rule("GatherPadding")
def _gather_padding(g: Backward) -> None:
    """For each end of the segments: zeros, with a sum's gradient in place of the padding."""
    zeros, inner, lengths = (f"{g.dx()}_{part}" for part in ("zeros", "inner", "lengths"))
    g.add("ConstantFill", g.x[:1], [zeros], value=0.0)
    parts = [zeros]
    for end, widths in enumerate([(g.forward.padding_width, 0), (0, g.forward.end_padding_width)]):
        output, arguments = min(end, len(g.y) - 1), dict(zip(("padding_width", "end_padding_width"), widths))
        if any(widths) and g.output_gradients[output] is not None:
            parts.append(f"{g.dx()}_end_{end}")
            g.add("RemovePadding", [zeros, g.x[1]], [inner, lengths], inherit=False, **arguments)
            g.add("AddPadding", [inner, lengths, g.dy(output)], parts[-1:], inherit=False, **arguments)
    g.add("Sum", parts, [g.dx()])


@gradient_rule("PadEmptySamples")
def _pad_empty(g: Backward) -> None:
    """Padding a column of trues marks the rows that were there before."""
    marks, unused = f"{g.y[0]}_marks", f"{g.y[0]}_again"
    g.add("LengthsToSegmentIds", g.x[:1], [marks])
    g.add("ConstantFill", [marks], [marks], value=True, dtype=CODES[BOOL])
    g.add("PadEmptySamples", [g.x[0], marks], [unused, marks])
    for at in range(1, len(g.x)):
        if g.output_gradients[at] is not None:
            g.add("BooleanMask", [g.dy(at), marks], [g.dx(at)])


@gradient_of("LengthsTopK")
class LengthsTopKGradient(Operator):
    """The gradient of LengthsTopK, as a vector."""

    inputs = "lengths places dvalues"
    outputs = "ddata"

    def infer(self, lengths: Spec, places: Spec, dvalues: Spec) -> Spec:
        places.expect(*INDICES, rank=2)
        lengths.expect(*INDICES, shape=places.shape[:1])
        dvalues.expect(FLOAT32, shape=places.shape)
        return Spec([None])

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.SegmentTopKGradient()


@gradient_rule("GatherByKey")
def _gather_by_key(g: Backward) -> None:
    shards = [name for at in range(1, len(g.x)) for name in (f"{g.dx(at)}_keys", g.dx(at))]
    g.add("Partition", [g.x[0], g.dy()], shards)


@gradient_rule("VariableLengthSequencePadding")
def _clear_past_lengths(g: Backward) -> None:
    g.add(g.definition.type, [g.dy(), g.x[1]], [g.dx()])
