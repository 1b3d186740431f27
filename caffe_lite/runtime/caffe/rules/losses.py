"""The losses and the accuracy at the end of a training net. Labels may be floats, as Caffe's are."""

from __future__ import annotations

from caffe_lite.runtime.caffe.draft import Layer, need, translates


def _labels(layer: Layer) -> str:
    return layer.cast(layer.FlattenToVec(layer.StopGradient(layer.bottoms[1])), "int32")


def _rows(layer: Layer, axis: int) -> str:
    """Of scores: one for each label."""
    return layer.x if (layer.rank, axis) == (2, 1) else layer.Flatten(layer.to_last(layer.x, axis), axis=layer.rank - 1)


@translates("SoftmaxWithLoss", bottoms=2)
def softmax_loss(layer: Layer) -> str:
    p, axis = layer.definition.loss_param, layer.axis(layer.definition.softmax_param.axis)
    mode = p.BATCH_SIZE if p.HasField("normalize") and not p.HasField("normalization") and not p.normalize else None
    mode, labels, layer.top_rank = mode or p.normalization, _labels(layer), 0
    ignored = p.ignore_label if p.HasField("ignore_label") else -(2**31)
    counts = layer.NE(labels, layer.cast(layer.constant(ignored), "int32"))
    weights = layer.cast(counts, "float")
    inputs = [_rows(layer, axis), layer.Mul(labels, layer.cast(counts, "int32")), weights]
    mean = layer.temporary("mean")
    layer.add("SoftmaxWithLoss", inputs, [layer.temporary("softmax"), mean])
    if mode == p.VALID:
        return layer.Copy(mean)
    factor = layer.SumElements(weights, average=mode == p.FULL)
    if mode == p.BATCH_SIZE and axis:
        sizes = layer.cast(layer.Shape(layer.x, axes=range(axis)), "float")
        factor = layer.Div(factor, layer.ReduceProd(layer.StopGradient(sizes), keepdims=False))
    return layer.Mul(mean, layer.StopGradient(factor))


@translates("EuclideanLoss", bottoms=2)
def euclidean_loss(layer: Layer) -> str:
    layer.top_rank = 0
    return layer.AveragedLoss(layer.SquaredL2Distance(*map(layer.Flatten, layer.bottoms)))


@translates("Accuracy", bottoms=2)
def accuracy(layer: Layer) -> str:
    p, layer.top_rank = layer.definition.accuracy_param, 0
    need(not p.HasField("ignore_label"), "ignore_label is not supported")
    return layer.Accuracy(_rows(layer, layer.axis(p.axis)), _labels(layer), top_k=p.top_k)
