"""Cells that are made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew
from caffe_lite.python.cells.base import Blobs, ExtraInputs, RNNCell, resolved
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.parameter_sharing import ParameterSharing
from caffe_lite.python.references import BlobName, BlobReference, scoped_names
from caffe_lite.python.scope import NameScope


class _Wrapper(RNNCell):
    """It has another cell's states."""

    def __init__(self, cell: RNNCell, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.internal_cell = cell

    def create_states(self, model: ModelHelper) -> Blobs:
        return super().create_states(model) if self.initializer else self.internal_cell.create_states(model)

    def prepare_input(self, model: ModelHelper, input_blob: BlobName) -> Any:
        return self.internal_cell.prepare_input(model, input_blob)

    def _apply(self, model: ModelHelper, *args: Any, **kwargs: Any) -> Blobs:
        states = self.internal_cell._apply(model, *args, **kwargs)
        self.recompute_blobs = self.internal_cell.recompute_blobs
        return states

    def get_state_names(self) -> Sequence[str]:
        return self.internal_cell.get_state_names()

    def get_output_state_index(self) -> int:
        return self.internal_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.internal_cell.get_output_dim()

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        return self.internal_cell._prepare_output(model, states)

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        return self.internal_cell._prepare_output_sequence(model, state_outputs)


class DropoutCell(_Wrapper):
    """Applies Dropout to a cell's output, and not to its states. It needs the keyword `is_test`."""

    def __init__(
        self, internal_cell: RNNCell, dropout_ratio: float | None = None, use_cudnn: bool = False, **kwargs: Any
    ) -> None:
        if "is_test" not in kwargs:
            raise AssertionError("DropoutCell needs is_test: false to train, true to predict")
        self.dropout_ratio, self.use_cudnn, self.is_test = dropout_ratio, use_cudnn, kwargs.pop("is_test")
        self.mask = 0  # how many masks it has made
        super().__init__(internal_cell, **kwargs)

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        return self._apply_dropout(model, super()._prepare_output(model, states))

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        return self._apply_dropout(model, super()._prepare_output_sequence(model, state_outputs))

    def _apply_dropout(self, model: ModelHelper, output: BlobReference) -> BlobReference:
        if self.dropout_ratio and not self.forward_only:
            name, self.mask = f"{output}_with_dropout_mask{self.mask}", self.mask + 1
            arguments = {"ratio": float(self.dropout_ratio), "is_test": self.is_test, "use_cudnn": self.use_cudnn}
            with NameScope(self.name or ""):
                output = brew.dropout(model, output, name, **arguments)
        return output


class MultiRNNCellInitializer:
    """Each layer's own initial states."""

    def __init__(self, cells: Sequence[RNNCell]) -> None:
        self.cells = cells

    def create_states(self, model: ModelHelper) -> Blobs:
        states: list[BlobReference] = []
        for layer, cell in enumerate(self.cells):
            with NameScope(f"layer_{layer}"):
                states += cell.create_states(model)
        return states


class MultiRNNCell(RNNCell):
    """A stack of cells, whose states are theirs in order.

    Those in `residual_output_layers` add their input to their output; the first layer never does.
    """

    def __init__(
        self, cells: Sequence[RNNCell], residual_output_layers: Iterable[int] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.cells = cells
        self.residual_output_layers = [layer for layer in residual_output_layers or () if layer != 0]
        if not cells or not all(0 < layer < len(cells) for layer in self.residual_output_layers):
            raise ValueError("a MultiRNNCell needs cells, and its residual layers must be among them")
        self.initializer = self.initializer or MultiRNNCellInitializer(cells)
        self._starts = [0, *accumulate(len(cell.get_state_names()) for cell in cells)]
        first = len(cells) - 1
        while first in self.residual_output_layers:
            first -= 1
        self.output_connected_layers = list(range(first, len(cells)))  # their outputs add up to the stack's
        self.output_indices = [
            self._starts[layer] + cells[layer].get_output_state_index() for layer in self.output_connected_layers
        ]
        self.state_names = [
            self.layer_scoper(layer)(name) for layer, cell in enumerate(cells) for name in cell.get_state_names()
        ]

    def layer_scoper(self, layer_id: int) -> Callable[[str], str]:
        return lambda name: self.scope(f"layer_{layer_id}/{name}")

    def get_state_names(self) -> list[str]:
        return self.state_names

    def get_output_state_index(self) -> int:
        return self._starts[-2] + self.cells[-1].get_output_state_index()

    def get_output_dim(self) -> int:
        return self.cells[-1].get_output_dim()

    def prepare_input(self, model: ModelHelper, input_blob: BlobName) -> Any:
        given = resolved(input_blob)
        with NameScope(self.name or ""):
            return self.cells[0].prepare_input(model, given)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        if len(states) != self._starts[-1]:
            raise ValueError(f"the layers have {self._starts[-1]} states, not {len(states)}")
        after: list[BlobReference] = []
        below = input_t
        for layer, cell in enumerate(self.cells):
            with NameScope(f"layer_{layer}"):
                given = cell.prepare_input(model, below) if layer else below
                own = states[self._starts[layer] : self._starts[layer + 1]]
                new = cell._apply(model, given, seq_lengths, own, timestep, None if layer else extra_inputs)
                after += new
                if layer + 1 < len(self.cells):
                    output = cell._prepare_output(model, new)
                    if layer in self.residual_output_layers:
                        output = model.net.Sum([output, below], self.scope(f"residual_output_{layer}"))
                    below = output
        self.recompute_blobs = [blob for cell in self.cells for blob in cell.recompute_blobs]
        return after

    def _output(self, model: ModelHelper, output_of: Callable[[RNNCell, int, int], BlobReference], name: str) -> Any:
        """The last layer's output, plus those that reach it by residual connections."""
        outputs = [output_of(self.cells[at], *self._starts[at : at + 2]) for at in self.output_connected_layers]
        return model.net.Sum(outputs, self.scope(name)) if len(outputs) > 1 else outputs[0]

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> Any:
        def output_of(cell: RNNCell, begin: int, end: int) -> BlobReference:
            return cell._prepare_output(model, states[begin:end])

        return self._output(model, output_of, "residual_output")

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> Any:
        def output_of(cell: RNNCell, begin: int, end: int) -> BlobReference:
            return cell._prepare_output_sequence(model, state_outputs[2 * begin : 2 * end])

        return self._output(model, output_of, "residual_output_sequence")


class UnrolledCell(_Wrapper):
    """Runs a cell over exactly `T` time steps by repeating its operators, without a RecurrentNetwork."""

    def __init__(self, cell: RNNCell, T: int) -> None:
        super().__init__(cell)
        if T < 1:
            raise ValueError(f"a cell cannot be unrolled {T} times")
        self.cell, self.T = cell, T

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: BlobName,
        seq_lengths: BlobName | None = None,
        initial_states: Sequence[BlobName] | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[BlobReference, Blobs]:
        if initial_states is None:
            raise ValueError("an unrolled cell needs initial states, each [1, N, D]")
        sequence, lengths = resolved(self.prepare_input(model, inputs)), resolved(seq_lengths)
        parts = [sequence + f"_timestep_{step}" for step in range(self.T)]
        model.net.Split(sequence, parts, axis=0)
        history: list[Blobs] = [scoped_names(initial_states)]
        for step, input_t in enumerate(parts):
            with ParameterSharing({f"timestep_{step}": ""}), NameScope(f"timestep_{step}"):
                timestep = model.param_init_net.ConstantFill(
                    [],
                    "timestep",
                    value=step,
                    shape=[1],
                    dtype=caffe2_pb2.TensorProto.INT32,
                    device_option=caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU),
                )
                history.append(self._apply(model, input_t, lengths, history[-1], timestep))
        results: list[BlobReference] = []
        for state in zip(*history[1:]):
            name = BlobReference(str(state[0]).replace("timestep_0/", "", 1))
            results += [model.net.Concat(state, [name + "_concat", name + "_concat_info"], axis=0)[0], state[-1]]
        return self._prepare_output_sequence(model, results), results
