"""RNNCell: one time step of a recurrent layer, as operators."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from caffe_lite.python import recurrent
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.references import BlobName, BlobReference, scoped_names
from caffe_lite.python.scope import NameScope

Blobs = Sequence[BlobReference]
ExtraInputs = Sequence[tuple[Any, int]]  # blobs, each with the size of its last dimension


class StateInitializer(Protocol):
    def create_states(self, model: ModelHelper) -> Blobs: ...


def resolved(name: BlobName | None) -> Any:
    """A reference, which the cell's own name scope will not change."""
    return None if name is None else scoped_names(name)[0]


class RNNCell:
    """A subclass defines `get_state_names_override` and `apply_override`, and often `prepare_input`.

    `initializer` makes the initial states where none are given.
    """

    def __init__(
        self, name: str | None = None, forward_only: bool = False, initializer: StateInitializer | None = None
    ) -> None:
        self.name, self.forward_only, self.initializer = name, forward_only, initializer
        self.recompute_blobs: list[BlobReference] = []

    def scope(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def create_states(self, model: ModelHelper) -> Blobs:
        if self.initializer is None:
            raise ValueError(f"{type(self).__name__} needs initial states, or an initializer that makes them")
        with NameScope(self.name or ""):
            return self.initializer.create_states(model)

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: BlobName,
        seq_lengths: BlobName | None = None,
        initial_states: Sequence[BlobName] | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[BlobReference, Blobs]:
        """Runs the cell over `inputs` [T, N, D]. Gives the output [T, N, ...], and each state's all and last steps."""
        initials = self.create_states(model) if initial_states is None else scoped_names(initial_states)
        names = self.get_state_names()
        if len(initials) != len(names):
            raise ValueError(f"{type(self).__name__} has {len(names)} states, but {len(initials)} initial ones")
        sequence = resolved(self.prepare_input(model, inputs))
        step = ModelHelper(self.name, model.init_params, param_model=model)
        input_t, timestep, *before = step.net.AddScopedExternalInputs(
            "input_t", "timestep", *(f"{n}_prev" for n in names)
        )
        after = self._apply(step, input_t, resolved(seq_lengths), before, timestep)
        step.net.AddExternalOutput(*(state for state in after if not step.net.is_external_output(state)))
        results = recurrent.recurrent_net(
            model.net,
            step.net,
            [(input_t, sequence)],
            zip(before, initials),
            dict(zip(before, after)),
            timestep,
            self.name,
            [2 * self.get_output_state_index()] if outputs_with_grads is None else outputs_with_grads,
            self.recompute_blobs,
            self.forward_only,
        )
        return self._prepare_output_sequence(model, results), results

    def apply(
        self,
        model: ModelHelper,
        input_t: BlobName,
        seq_lengths: BlobName | None,
        states: Sequence[BlobName],
        timestep: BlobName,
    ) -> tuple[BlobReference, Blobs]:
        """One time step, on `input_t` [1, N, D] and states [1, N, ...]. Gives the output and the new states."""
        after = self._apply(model, self.prepare_input(model, input_t), seq_lengths, states, timestep)
        return self._prepare_output(model, after), after

    def _apply(
        self,
        model: ModelHelper,
        input_t: BlobName,
        seq_lengths: BlobName | None,
        states: Sequence[BlobName],
        timestep: BlobName,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        """The new states, from an input that has been through `prepare_input`."""
        given = resolved(input_t), resolved(seq_lengths), scoped_names(states), resolved(timestep)
        extras = extra_inputs and [(resolved(blob), size) for blob, size in extra_inputs]
        takes_extras = extras or "extra_inputs" in inspect.signature(self.apply_override).parameters
        with NameScope(self.name or ""):
            return self.apply_override(model, *given, extras) if takes_extras else self.apply_override(model, *given)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs | None = None,
    ) -> Blobs:
        """Adds one time step's operators, under the cell's name scope, and gives the new states."""
        raise NotImplementedError(f"{type(self).__name__} must define apply_override")

    def prepare_input(self, model: ModelHelper, input_blob: BlobName) -> Any:
        """The work that depends on no state, and so is done for all time steps at once."""
        return input_blob

    def get_state_names(self) -> Sequence[str]:
        return [self.scope(name) for name in self.get_state_names_override()]

    def get_state_names_override(self) -> Sequence[str]:
        raise NotImplementedError(f"{type(self).__name__} must define get_state_names_override")

    def get_output_state_index(self) -> int:
        return 0

    def get_output_dim(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define get_output_dim")

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        return states[self.get_output_state_index()]

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        return state_outputs[2 * self.get_output_state_index()]
