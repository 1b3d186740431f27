"""Values that aren't tensors, as ONNX has them, and the base of the operators on those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.sequences import TensorSequence as TensorSequence
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.operator import Action, BlobOperator, Scope
from caffe_lite.ops.schema.spec import require


class Absent:
    """An optional value that isn't there. One that is there stands for itself."""


ANY_VALUE = Tensor | TensorSequence | Absent
_WORDS = {Tensor: "a tensor", TensorSequence: "a sequence", ANY_VALUE: "a tensor, a sequence or an absent value"}


class ValueOperator(BlobOperator):
    """A function of values, with one output. It may keep or return its inputs, and never changes them."""

    keeps_to_its_blobs = True
    takes: ClassVar[tuple[Any, ...]]  # the class of each input; the last goes for any further ones

    def check_arguments(self) -> None:
        self._classes = [*self.takes, *self.takes[-1:] * self.input_count]

    def compute(self, *values: Any) -> Any:
        raise NotImplementedError

    def call(self, values: Sequence[Any]) -> Any:
        if not all(map(isinstance, values, self._classes)):
            for name, value, wanted in zip(self.definition.input, values, self._classes):
                found = "no value" if value is None else type(value).__name__
                require(isinstance(value, wanted), f"input {name!r} holds {found}, not {_WORDS[wanted]}")
        return self.compute(*values)

    @property
    def is_pure(self) -> bool:
        return True

    def prepare(self, scope: Scope) -> Action:
        """In a workspace the blobs' tensors are written over, so they are copied on the way in and out."""

        def own(value: Any) -> Any:
            return value.clone() if isinstance(value, Tensor) else value

        def action(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            outputs[0].reset(own(self.call([None if blob.empty else own(blob.get()) for blob in inputs])))

        return action
