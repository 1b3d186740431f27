"""What the family's operators share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.ops.dataset import Layout
from caffe_lite.ops import REQUIRED, Action, BlobOperator, arg, require
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.stored.contents import Mutex, content_of


class DataOperator(BlobOperator):
    """It works on the CPU, whatever its device."""

    any_device = True

    @property
    def state(self) -> Mapping[int, int]:
        """{output: input} for the blobs that it changes, and that must therefore be both."""
        return {}

    @property
    def mutex(self) -> int | None:
        """The input that is one. Naming it is enough: the nets that do so take turns."""
        return None

    def action(self) -> Action:
        """It may assume that no input is also an output, but for its `state`."""
        raise NotImplementedError

    def prepare(self, scope: Scope) -> Action:
        names, action = self.definition, self.action()
        inputs, outputs = (list(map(scope.find_blob, blobs)) for blobs in (names.input, names.output))
        for output, source in self.state.items():
            require(outputs[output] is inputs[source], f"output {output} must be its input {names.input[source]!r}")
        changed = set(self.state.values())
        read = {blob for at, blob in enumerate(inputs) if at not in changed}
        if not read.isdisjoint(outputs):
            require(not changed, "a blob that it changes cannot be another of its inputs too")
            action = _through_new_blobs(action)
        return action if self.mutex is None else _with_mutex(action, self.mutex, names.input[self.mutex])


def _through_new_blobs(action: Action) -> Action:
    def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        results = tuple(Blob() for _ in outputs)
        action(inputs, results)
        for blob, result in zip(outputs, results):
            blob.swap(result)

    return run


def _with_mutex(action: Action, at: int, name: str) -> Action:
    def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        content_of(inputs[at], name, Mutex)
        action(inputs, outputs)

    return run


class Creator(DataOperator):
    inputs = ""

    def create(self) -> object:
        raise NotImplementedError

    def action(self) -> Action:
        return lambda inputs, outputs: outputs[0].reset(self.create())


class WithFields(DataOperator):
    fields: tuple[str, ...] = arg(REQUIRED, "The columns' names, as a schema's `field_names()` gives them.")

    def check_arguments(self) -> None:
        self.layout = Layout(self.fields)


class Batched(DataOperator):
    batch_size: int = arg(1, "The most records to read.")

    def check_arguments(self) -> None:
        require(self.batch_size > 0, f"batch_size must be positive, not {self.batch_size}")
