"""The gradients of the operators that join batches of features. Only the values have one."""

from __future__ import annotations

from typing import ClassVar

from caffe_lite._ext.ops import features
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.features.merge import expect_as_many
from caffe_lite.ops.schema.dtypes import BOOL, INDICES
from caffe_lite.ops.schema.gradients import Backward, gradient_rule


class MergeGradient(Operator):
    """The inputs repeat the group that `inputs` names before its `more*`, once for each output."""

    outputs = "dvalues+"
    group: ClassVar[list[str]]

    def check_arguments(self) -> None:
        wanted = self.output_count * len(self.group) + 1
        require(self.input_count == wanted, f"it takes {wanted} inputs for {self.output_count} outputs")

    def infer(self, *inputs: Spec) -> list[Spec]:
        for spec, name in zip(inputs, self.group * self.output_count):
            spec.expect(*([BOOL] if name == "presence" else INDICES))
            if name == "lengths" or "presence" in self.group:
                expect_as_many(spec, inputs[0])
        if self.group == ["presence"]:  # a single value is there even where it is absent, and gets a zero
            return [Spec(presence.shape, inputs[-1].dtype) for presence in inputs[:-1]]
        return [Spec([None], inputs[-1].dtype)] * self.output_count

    def cpu(self, *inputs: Spec) -> Kernel:
        return features.SplitFeatures(len(self.group), "presence" in self.group)


def _define(kind: str, group: list[str]) -> None:
    forward = f"Merge{kind}FeatureTensors"
    doc = f"The gradients of {forward}'s values. `{'`, `'.join(group)}` is given for each batch that was joined."
    members = {"__doc__": doc, "inputs": " ".join([*group, "more*", "dmerged_values"]), "group": group}
    register()(type(f"{forward}Gradient", (MergeGradient,), members))

    @gradient_rule(forward)
    def rule(g: Backward) -> None:
        names, firsts = g.forward.inputs.split(), range(0, len(g.x), g.forward.group)
        inputs = [g.x[first + names.index(name)] for first in firsts for name in group]
        g.add(f"{forward}Gradient", [*inputs, g.dy(len(g.y) - 1)], [g.dx(at + names.index("values")) for at in firsts])


for _kind, _runs in {"Scalar": [], "List": ["list_lengths"], "Map": ["map_lengths"]}.items():
    _define(f"Single{_kind}", [*_runs, "presence"])
    _define(f"Multi{_kind}", ["lengths", *_runs])


@gradient_rule("MergeDenseFeatureTensors")
def _merge_dense(g: Backward) -> None:
    """The present values, in order, are what BooleanMask takes."""
    presence = f"{g.dx()}_presence"
    g.add("FlattenToVec", [g.x[1]], [presence])
    g.add("BooleanMaskGradient", [presence, g.dy(2)], [g.dx()])
    g.add("ResizeLike", [g.dx(), g.x[1]], [g.dx()])
