"""Running a net in a workspace of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import REQUIRED, Action, BlobOperator, Spec, arg, register, require
from caffe_lite.ops.control.flow import NetOperator
from caffe_lite.ops.schema.dtypes import BOOL
from caffe_lite.ops.schema.operator import Runnable, Scope
from caffe_lite.proto import caffe2_pb2


@dataclass
class Frame:
    """The workspace of one run of a Do."""

    workspace: Scope
    forwarded: dict[str, Blob | None]
    nets: dict[bytes, Runnable] = field(default_factory=dict)  # by their serialized definitions
    snapshots: dict[str, Blob] = field(default_factory=dict)  # of outer blobs, for the backward pass
    backward: dict[bytes, tuple[dict[str, Blob], Runnable]] = field(default_factory=dict)  # with the blobs they see


@dataclass
class ScopeStack:
    """What a scope blob holds. The frames past `depth` are spare: later runs use their nets and memory again."""

    frames: list[Frame] = field(default_factory=list)
    depth: int = 0

    def top(self, parent: Scope, names: dict[str, str]) -> Frame:
        """The frame at the present depth, made anew unless it forwards these very blobs."""
        forwarded = {inner: parent.find_blob(outer) for inner, outer in names.items()}
        if len(self.frames) < self.depth or self.frames[self.depth - 1].forwarded != forwarded:
            self.frames[self.depth - 1 : self.depth] = [Frame(parent.child(names), forwarded)]
        return self.frames[self.depth - 1]

    def reused(self, parent: Scope, names: dict[str, str]) -> Frame:
        """The frame at the present depth, which keeps the blobs that it has, and now forwards these too."""
        frame = self.frames[self.depth - 1]
        for inner, outer in names.items():
            blob = frame.forwarded[inner] = parent.create_blob(outer)
            if (before := frame.workspace.find_blob(inner)) is not blob:
                frame.workspace.share_blob(inner, blob)
                if before is not None:
                    frame.nets.clear()  # they are bound to the blob that had this name
        return frame


def _stack_in(blob: Blob, name: str) -> ScopeStack:
    require(blob.is_type(ScopeStack), f"{name!r} holds {blob.type_name}, not a scope from CreateScope")
    return blob.get(ScopeStack)


@register()
class CreateScope(BlobOperator):
    """Makes an empty scope, in which each run of a Do keeps its workspace."""

    inputs = ""
    outputs = "scope"
    keeps_to_its_blobs = True

    def prepare(self, scope: Scope) -> Action:
        def clear(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            outputs[0].get_mutable(ScopeStack).depth = 0

        return clear


@register()
class HasScope(BlobOperator):
    """Whether a Do has kept a workspace in the scope, as a bool vector of one item."""

    inputs = "scope"
    keeps_to_its_blobs = True

    def infer(self, scope: Spec) -> Spec:
        return Spec([1], BOOL)

    def prepare(self, scope: Scope) -> Action:
        def answer(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            depth = _stack_in(inputs[0], self.definition.input[0]).depth
            outputs[0].get_mutable_tensor().copy_from(np.array([depth > 0]))

        return answer


@register()
class Do(NetOperator):
    """Runs a net in a workspace of its own, which sees only the operator's inputs and outputs, under inner names.

    The last input and the last output are one blob from CreateScope, which keeps that workspace. A Do that is
    marked `is_gradient_op` takes the last workspace off the scope, and its net sees that one's blobs as well.
    """

    inputs = "blobs_read* scope"
    outputs = "blobs_written* scope"
    any_device = True
    net: caffe2_pb2.NetDef = arg(REQUIRED, "The net.")
    inner_blobs: tuple[str, ...] = arg((), "The net's name for each outer blob.")
    outer_blobs_idx: tuple[int, ...] = arg((), "Their places among the inputs and then the outputs, scopes left out.")
    reuse_workspace: bool = arg(False, "Whether to run in the scope's last workspace, and not add one for each run.")
    copy_external_blobs: bool = arg(False, "Whether the backward pass sees the outputs as this run left them.")

    def check_arguments(self) -> None:
        super().check_arguments()
        *read, scope = self.definition.input
        outer = [*read, *self.definition.output[:-1]]
        inner, places = self.inner_blobs, self.outer_blobs_idx
        require(scope == self.definition.output[-1], "its last input and its last output must be the same scope")
        require(len(set(inner)) == len(inner) == len(places), "inner_blobs must be a distinct name for each index")
        require(all(0 <= at < len(outer) for at in places), f"outer_blobs_idx must be from 0 to below {len(outer)}")
        self.names = {name: outer[at] for name, at in zip(inner, places)}
        if self.definition.is_gradient_op:
            require(not self.reuse_workspace, "a gradient operator cannot have reuse_workspace")
        else:
            require(sorted(self.names.values()) == sorted(set(outer)), "each outer blob needs exactly one inner name")

    def prepare(self, scope: Scope) -> Action:
        key = self.net.SerializeToString()
        copied = [name for name, outer in self.names.items() if outer in self.definition.output]

        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            stack = _stack_in(inputs[-1], self.definition.input[-1])
            if self.reuse_workspace and stack.depth:
                frame = stack.reused(scope, self.names)
            else:
                stack.depth += 1
                frame = stack.top(scope, self.names)
            if key not in frame.nets:
                frame.nets[key] = frame.workspace.make_net(self.net)
            frame.nets[key].run()
            for name in copied if self.copy_external_blobs else ():
                if (blob := frame.forwarded[name]) is not None and blob.is_tensor():
                    frame.snapshots.setdefault(name, Blob()).reset(blob.get().clone())

        def run_backward(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            stack = _stack_in(inputs[-1], self.definition.input[-1])
            require(stack.depth, "its scope is empty: the forward Do must run once for each run of its gradient")
            stack.depth -= 1
            frame = stack.frames[stack.depth]
            seen = {name: scope.create_blob(outer) for name, outer in self.names.items()} | frame.snapshots
            if key not in frame.backward or frame.backward[key][0] != seen:
                workspace = frame.workspace.child()
                for name, blob in seen.items():
                    workspace.share_blob(name, blob)
                frame.backward[key] = seen, workspace.make_net(self.net)
            frame.backward[key][1].run()

        return run_backward if self.definition.is_gradient_op else run
