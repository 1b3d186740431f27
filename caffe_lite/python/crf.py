"""A linear-chain conditional random field over one sentence's scores [T, classes]."""

from __future__ import annotations

from typing import Any

import numpy as np

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import recurrent
from caffe_lite.python.helpers.layers import parameter
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names

_BARRED = -1000.0  # the score of a class that a step cannot have
_INT32, _INT64 = caffe2_pb2.TensorProto.INT32, caffe2_pb2.TensorProto.INT64


def _log_sum_exp(net: Net, rows: BlobName, count: int) -> Any:
    """Over `count` rows, as one row."""
    return net.SortedSegmentRangeLogSumExp([rows, net.ConstantFill([], shape=[count], value=0, dtype=_INT32)])


def _picked(net: Net, rows: BlobName, columns: BlobName) -> Any:
    """The sum of one item from each row."""
    items = net.Gather([rows, net.ExpandDims(columns, dims=[1])], axis=1, match_outer=1, dense_gradient=1)
    return net.SumElements(items)


class CRFWithLoss:
    """`transitions[a, b]` scores class b after class a. Two more classes, the last, begin and end the sentence."""

    def __init__(self, model: ModelHelper, num_classes: int, transitions_blob: BlobName | None = None) -> None:
        self.model, self.num_classes, self.num_classes_padded = model, num_classes, num_classes + 2
        if transitions_blob is None:
            fill = "UniformFill", {"min": -1.0, "max": 1.0}
            self.transitions = parameter(model, "crf_transitions", [self.num_classes_padded] * 2, None, fill)
        else:
            (self.transitions,) = scoped_names(transitions_blob)
            if self.transitions not in model.params:
                model.AddParameter(self.transitions)

    def crf_loss(self, predictions: BlobName, labels: BlobName, seq_lengths: BlobName | None = None) -> Any:
        """The negative log-likelihood of `labels` [T]. `seq_lengths` may only hold the one sentence's length."""
        net, init_net = self.model.net, self.model.param_init_net
        if seq_lengths is not None:
            alone = net.EQ([net.Size(seq_lengths), net.Const(1, dtype=np.int64)])
            net.Assert(alone, [], error_msg="a CRF's loss takes one sentence at a time")
        path = self.pad_labels(labels, init_net, net, self.num_classes)
        left = net.Gather([self.transitions, net.Slice(path, starts=[0], ends=[-2])], dense_gradient=1)
        given = net.Add([_picked(net, predictions, labels), _picked(net, left, net.Slice(path, starts=[1], ends=[-1]))])

        scores = net.ExpandDims(self.pad_predictions(predictions, init_net, net, self.num_classes), dims=[1])
        first, rest = (net.Slice(scores, starts=[at, 0, 0], ends=[end, -1, -1]) for at, end in ((0, 1), (1, -1)))
        ends = net.FlattenToVec(self.build_crf_net(rest, first, self.transitions))
        every = net.SumElements(_log_sum_exp(net, ends, self.num_classes_padded))
        return net.Sub([every, given], net.NextScopedBlob("crf_loss"))

    def build_crf_net(self, input_blob: BlobName, initial_state: BlobName, transitions: BlobName) -> BlobReference:
        """The forward algorithm over padded scores [T, 1, classes]: the log-sum of the paths that end in each class."""
        net, count = self.model.net, self.num_classes_padded
        step = Net("crf_step")
        scores, before = step.AddScopedExternalInputs("input_t", "cell_t_prev")
        paths = step.Add([step.Reshape(before, 2, shape=[count, 1])[0], transitions])
        after = step.Add([scores, _log_sum_exp(step, paths, count)])
        sequence, initial = scoped_names([input_blob, initial_state])
        return recurrent.recurrent_net(
            net, step, [(scores, sequence)], [(before, initial)], {before: after}, None, step.Name(), [1]
        )[1]

    def update_predictions(self, classes: BlobName) -> Any:
        """As `crf_predict.apply_crf`."""
        return apply_crf(self.model.param_init_net, self.model.net, self.transitions, classes, self.num_classes)

    @staticmethod
    def pad_labels(labels: BlobName, init_net: Net, net: Net, num_classes: int) -> Any:
        """The labels as int64, between the two classes that begin and end a sentence."""
        begin, end = (net.Const([num_classes + at], dtype=np.int64) for at in range(2))
        return net.Concat([begin, net.Cast(labels, to=_INT64), end], 2, axis=0)[0]

    @staticmethod
    def pad_predictions(predictions: BlobName, init_net: Net, net: Net, num_classes: int) -> Any:
        """Scores [T + 2, classes + 2], in which every path begins and ends with those two classes."""
        barred = net.ConstantFill(net.Shape(predictions, axes=[0]), input_as_shape=1, extra_shape=[2], value=_BARRED)
        begin, end = (net.Const([[_BARRED] * num_classes + own]) for own in ([0, _BARRED], [_BARRED, 0]))
        return net.Concat([begin, net.Concat([predictions, barred], 2, axis=1)[0], end], 2, axis=0)[0]


def apply_crf(init_net: Net, net: Net, transitions: BlobName, predictions: BlobName, num_classes: int) -> Any:
    """The scores [T, classes], with each step's greatest moved to the class that the likeliest path has there."""
    padded = CRFWithLoss.pad_predictions(predictions, init_net, net, num_classes)
    path = net.Slice(net.ViterbiPath([padded, transitions]), starts=[1], ends=[-2])
    return net.SwapBestPath([predictions, path])
