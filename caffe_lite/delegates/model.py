"""Loaded models that run on a delegate."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from caffe_lite._ext.cpu import ThreadShare
from caffe_lite._ext.feeding import hand_over
from caffe_lite.delegates.partition import may_delegate, names_of
from caffe_lite.delegates.parts import Assignment, DelegatedPart, Part, Values
from caffe_lite.delegates.providers import Delegate
from caffe_lite.delegates.schedule import Schedule, Setting, Splitter, type_of
from caffe_lite.graph.instructions import instructions_of, walk
from caffe_lite.onnx.draft import Dims
from caffe_lite.onnx.exporting import Example, input_types
from caffe_lite.onnx.model import ImportedModel
from caffe_lite.ops.schema.dtypes import Array, DType
from caffe_lite.ops.schema.registry import suggestion
from caffe_lite.runtime.inputs import listed
from caffe_lite.runtime.loading import Model
from caffe_lite.runtime.output_buffers import OutputBuffers


class DelegatedModel(Model):
    """A net in parts, some of which run on a delegate. Every call computes all of its outputs."""

    def hand_to(self, delegate: Delegate, excepted: Collection[str]) -> None:
        """The last step of loading it."""
        if self._placement.uses_gpu:
            raise ValueError(
                "beside a delegate the net runs on the CPU: open it with caffe_lite.load(..., device='cpu')"
            )
        if not self._optimize or not self._state <= self.expected.keys():
            raise ValueError(
                "a delegate cannot run this net: it changes its weights, writes through an Alias, "
                "or has weights that are not tensors"
            )
        names = {name for each in walk(instructions_of(self.net)) for name in names_of(each)}
        if unknown := [name for name in excepted if name not in names]:
            raise ValueError(f"the net has no operator {unknown[0]!r} to except{suggestion(unknown[0], names)}")
        if not may_delegate(self._live, excepted):
            raise ValueError(f"{delegate} would run nothing: each operator is excepted, or one that ONNX lacks")
        setting = Setting(delegate, frozenset(excepted), self._constants, self._workspace, self._compiling)
        self._splitter = Splitter(setting, self._live, self.output_names)

    def parts(self, inputs: Mapping[str, Example] | None = None) -> list[Part]:
        """The parts in the order that they run: of the last call, or for these example arrays or shapes.

        It makes them if no call has. As in `export`, the operators decide the types of the inputs that are left out.
        """
        schedule = self._splitter.last
        if inputs is not None or schedule is None:
            found = input_types(self, self._live, inputs or {}, free_batch=False)
            if untyped := [name for name, (_, dims) in found.items() if dims is None]:
                raise ValueError(f"the net doesn't tell the shape of {listed(untyped)}: give a shape or an example")
            types = {name: self._free(name, dtype, dims) for name, (dtype, dims) in found.items() if dtype}
            with ThreadShare(self.threads):
                schedule = self._splitter.schedule(tuple(sorted(types.items())))
        weights = self._constants.weights.keys() - self.expected.keys() - (inputs or {}).keys()
        with ThreadShare(self.threads):
            parts = list(schedule.summaries())
        return [part._replace(inputs=[name for name in part.inputs if name not in weights]) for part in parts]

    def _free(self, name: str, dtype: DType, shape: Any) -> tuple[DType, Dims]:
        """An input's type. Only those sizes are fixed that the model declares, or its first layer needs."""
        known = self.expected[name].shape if name in self.expected else None
        if known and len(known) == len(shape) and all(None in pair or pair[0] == pair[1] for pair in zip(known, shape)):
            return dtype, known
        return dtype, (None,) * len(shape)

    def _schedule(self, tensors: Mapping[str, Any]) -> Schedule:
        types = [(name, type_of(x) and self._free(name, x.dtype, x.shape)) for name, x in sorted(tensors.items())]
        return self._splitter.schedule(tuple(types))

    def _run_compiled(
        self,
        tensors: dict[str, Any],
        selection: object,
        names: Sequence[str],
        buffers: OutputBuffers | None,
        stay: bool,
    ) -> list[Array]:
        values = Values(tensors)
        with ThreadShare(self.threads):
            self._schedule(tensors).run(values)
        for name in buffers.tensors if buffers else ():
            values.fresh.pop(name, None)
            values.arrays.pop(name, None)
        return hand_over(names, tensors, values.fresh, partial(self._output, values, buffers))

    def _output(self, values: Values, buffers: OutputBuffers | None, name: str) -> Any:
        tensor, array = values.arrays.pop(name, (None, None))
        if tensor is not None and tensor is values.tensors[name]:
            return array
        return self._result(values.tensors, buffers, name)

    def _run_in_workspace(
        self, tensors: dict[str, Any], outputs: Sequence[str], buffers: object, stay: bool
    ) -> list[Array]:
        raise RuntimeError(
            "this call cannot use the delegate: an observer wants every operator by itself, an input is an Int8 "
            "tensor, or the net would change a weight"
        )


class DelegatedImport(DelegatedModel, ImportedModel):
    """An ONNX model whose imported net is split, as a Caffe2 net would be."""


class DelegatedFile(DelegatedModel, ImportedModel):
    """An ONNX model that the delegate runs whole and as it is. Its imported net only describes it."""

    def hand_file_to(self, delegate: Delegate, file: Path | bytes) -> None:
        """The last step of loading it."""
        self._constants.weights.clear()
        with ThreadShare(self.threads):
            session = delegate.open(file)
        operators = [Assignment(each.place) for each in self._live]
        inputs, outputs = {name: name for name in self.expected}, {name: name for name in self.output_names}
        summary = Part(str(delegate), operators, list(inputs), list(outputs))
        self._only = Schedule([DelegatedPart(summary, session, inputs, outputs)])

    def parts(self, inputs: Mapping[str, Example] | None = None) -> list[Part]:
        return list(self._only.summaries())

    def weights(self) -> dict[str, Array]:
        raise RuntimeError("the delegate holds this model's weights: load it without one to read or export them")

    def _schedule(self, tensors: Mapping[str, Any]) -> Schedule:
        return self._only
