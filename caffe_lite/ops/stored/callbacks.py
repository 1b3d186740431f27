"""Operators that call Python. A net holds only a token, which names functions that this process has registered."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import Action, BlobOperator, arg, register, require
from caffe_lite.ops.execution.binding import mark_as_users
from caffe_lite.ops.execution.devices import device_for, device_of
from caffe_lite.ops.schema.operator import Scope

Maker = Callable[[Scope], Action]  # called for each net that is created with the operator


@dataclass(frozen=True)
class Callbacks:
    forward: Maker
    backward: Maker | None = None


_callbacks: dict[str, Callbacks] = {}
_numbers = itertools.count()


def register_callbacks(name: str, callbacks: Callbacks) -> str:
    """The token. The functions are kept for as long as the process lives, as a serialized net may name them."""
    token = f"{name}:{next(_numbers)}"
    _callbacks[token] = callbacks
    return token


def _move(blobs: Sequence[Blob], device: str) -> None:
    for blob in blobs:
        if blob.is_tensor() and not blob.is_tensor(device):
            blob.reset(blob.get().to(device_for(blob.get(), device)))


@register()
class Python(BlobOperator):
    """Calls a function that `net.Python` or `core.CreatePythonOperator` registered in this process."""

    inputs = "inputs*"
    outputs = "outputs*"
    outside = "call Python"
    any_device = True
    token: str = arg("", "The function's name among those registered.")
    grad_input_indices: tuple[int, ...] = arg((), "The inputs that get gradients; by default all.")
    grad_output_indices: tuple[int, ...] = arg((), "The outputs whose gradients are needed; by default all.")

    def check_arguments(self) -> None:
        pickled = any(given.name.startswith("pickled") and given.s for given in self.definition.arg)
        require(not pickled, "it holds a pickled function, and those are never loaded; build it with net.Python")

    @property
    def callbacks(self) -> Callbacks:
        require(self.token in _callbacks, f"this process has registered no function as {self.token!r}")
        return _callbacks[self.token]

    def maker(self) -> Maker:
        return self.callbacks.forward

    def prepare(self, scope: Scope) -> Action:
        make, device = self.maker(), device_of(self.definition.device_option)
        try:
            function = make(scope)
        except Exception as error:
            mark_as_users(error)
            raise

        def call(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            for blob, name in zip(inputs, self.definition.input):
                require(blob.is_tensor(), f"input {name!r} holds {blob.type_name}, not a tensor")
            _move(outputs, "cpu")  # the function may write to them in place
            try:
                function(inputs, outputs)
            except Exception as error:
                mark_as_users(error)
                raise
            _move(outputs, device)

        return call
