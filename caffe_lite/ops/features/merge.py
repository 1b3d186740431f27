"""Operators that join several batches of features, example by example."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Operator, Spec, arg, register, require
from caffe_lite.ops.schema.dtypes import BOOL, INDICES, INT32, INT64


def expect_as_many(spec: Spec, other: Spec) -> None:
    require(spec.size == other.size, f"{spec} must have as many items as {other}")


class _Grouped(Operator):
    """The inputs repeat the group that `inputs` names before its `more*`."""

    def check_arguments(self) -> None:
        self.group = len(self.inputs.split()) - 1
        require(self.input_count % self.group == 0, f"its inputs must come in groups of {self.group}")

    def groups(self, inputs: Sequence[Spec]) -> list[Sequence[Spec]]:
        return [inputs[first : first + self.group] for first in range(0, len(inputs), self.group)]


@register()
class MergeIdLists(_Grouped):
    """Joins batches of id lists, each `lengths` [N] and `ids`; an example gets its distinct ids in ascending order."""

    inputs = "lengths ids more*"
    outputs = "merged_lengths merged_ids"

    def infer(self, *inputs: Spec) -> list[Spec]:
        inputs[1].expect(*INDICES)
        for lengths, ids in self.groups(inputs):
            lengths.expect(*INDICES, shape=[inputs[0].size])
            ids.expect(inputs[1].dtype, rank=1)
        return [Spec(inputs[0].shape, INT32), Spec([None], inputs[1].dtype)]

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.MergeIds()


class _Merge(_Grouped):
    def merged(self, examples: int, entries: Sequence[Spec], contents: Sequence[Sequence[Spec]]) -> list[Spec]:
        """Checks each group's contents (run lengths?, keys of maps?, values) against its tensor of entries."""
        has_runs = self.output_count > 3
        for counted, group in zip(entries, contents):
            payload = group[has_runs:]
            expect_as_many(group[0], counted)
            expect_as_many(payload[0], payload[-1])
            if has_runs:
                group[0].expect(*INDICES)
            for spec, first in zip(payload, contents[0][has_runs:]):
                spec.expect(first.dtype)
        dtypes = [INT64, *[INT32] * has_runs, *(spec.dtype for spec in contents[0][has_runs:])]
        return [Spec([examples], INT32), *(Spec([None], dtype) for dtype in dtypes)]


class _MergeMulti(_Merge):
    def infer(self, *inputs: Spec) -> list[Spec]:
        groups = self.groups(inputs)
        for lengths, keys, *_ in groups:
            lengths.expect(*INDICES)
            expect_as_many(lengths, inputs[0])
            keys.expect(*INDICES)
        return self.merged(inputs[0].size, [group[1] for group in groups], [group[2:] for group in groups])

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.MergeFeatures(self.group, None)


@register()
class MergeMultiScalarFeatureTensors(_MergeMulti):
    """Joins batches in which example n has the next `lengths[n]` features, each a key and a value.

    An example's features keep the order of the inputs.
    """

    inputs = "lengths keys values more*"
    outputs = "merged_lengths merged_keys merged_values"


@register()
class MergeMultiListFeatureTensors(_MergeMulti):
    """MergeMultiScalarFeatureTensors where feature i has the next `list_lengths[i]` values."""

    inputs = "lengths keys list_lengths values more*"
    outputs = "merged_lengths merged_keys merged_list_lengths merged_values"


@register()
class MergeMultiMapFeatureTensors(_MergeMulti):
    """MergeMultiScalarFeatureTensors where feature i has the next `map_lengths[i]` of `map_keys` and `values`."""

    inputs = "lengths keys map_lengths map_keys values more*"
    outputs = "merged_lengths merged_keys merged_map_lengths merged_map_keys merged_values"


class _MergeFlagged(_Merge):
    feature_ids: tuple[int, ...] = arg((), "The key of each feature.")

    def infer(self, *inputs: Spec) -> list[Spec]:
        groups, examples = self.groups(inputs), inputs[0].size
        require(len(self.feature_ids) == len(groups), f"it needs {len(groups)} feature_ids, one for each feature")
        for *_, presence in groups:
            presence.expect(BOOL)
            expect_as_many(presence, inputs[0])
        return self.merged(examples, [group[-1] for group in groups], [group[:-1] for group in groups])

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.MergeFeatures(self.group, self.feature_ids)


@register()
class MergeSingleScalarFeatureTensors(_MergeFlagged):
    """Joins features, each `values` [N] and a bool `presence` [N].

    Example n gets the next `lengths[n]` keys and values: those of the features that are present in it.
    """

    inputs = "values presence more*"
    outputs = "lengths keys merged_values"


@register()
class MergeSingleListFeatureTensors(_MergeFlagged):
    """MergeSingleScalarFeatureTensors where example n, if it has the feature, has the next `list_lengths[n]` values."""

    inputs = "list_lengths values presence more*"
    outputs = "lengths keys merged_list_lengths merged_values"


@register()
class MergeSingleMapFeatureTensors(_MergeFlagged):
    """MergeSingleListFeatureTensors where each value has one of `map_keys`."""

    inputs = "map_lengths map_keys values presence more*"
    outputs = "lengths keys merged_map_lengths merged_map_keys merged_values"


@register()
class MergeDenseFeatureTensors(_MergeFlagged):
    """MergeSingleScalarFeatureTensors for features that are the columns of `values` [N, D] and `presence` [N, D]."""

    inputs = "values presence"
    outputs = "lengths keys merged_values"

    def check_arguments(self) -> None:
        self.group = 2

    def infer(self, *inputs: Spec) -> list[Spec]:
        values, presence = inputs
        values.expect(rank=2)
        presence.expect(BOOL, shape=values.shape)
        require(len(self.feature_ids) == values.shape[1], f"it needs one of feature_ids for each column of {values}")
        return self.merged(values.shape[0], [presence], [[values]])
