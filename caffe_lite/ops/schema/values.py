"""Values that aren't tensors, as ONNX has them, and the base of the operators on those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.schema.operator import Action, BlobOperator, Scope
from caffe_lite.ops.schema.spec import require


class TensorSequence:
    """A list of tensors that never changes. One that is longer by an item shares it, so appending copies nothing."""

    __slots__ = ("_items", "_length")

    def __init__(self, tensors: Iterable[Tensor] = ()) -> None:
        self._items = list(tensors)
        self._length = len(self._items)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Tensor]:
        return islice(self._items, self._length)

    def __getitem__(self, place: int) -> Tensor:
        if not 0 <= place < self._length:
            raise IndexError(place)
        return self._items[place]

    def appended(self, tensor: Tensor) -> TensorSequence:
        if len(self._items) == self._length:
            self._items.append(tensor)
        if self._items[self._length] is not tensor:  # another was appended first
            return TensorSequence([*self, tensor])
        longer = TensorSequence.__new__(TensorSequence)
        longer._items, longer._length = self._items, self._length + 1
        return longer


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
