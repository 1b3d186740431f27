"""The blobs that can be fetched after a task has run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from caffe_lite.python.schema import Field, from_blob_list


class TaskOutput:
    """A blob, a list of blobs or a record. `get` and `fetch` answer in the same form."""

    def __init__(self, names: Any) -> None:
        self._form = names
        if isinstance(names, Field):
            names = names.field_blobs()
        self.names: Sequence[Any] = names if isinstance(names, list | tuple) else [names]
        self._values: Sequence[Any] | None = None
        self._fetch: Callable[[Any], Any] | None = None

    def set(self, values: Sequence[Any], _fetch_func: Callable[[Any], Any] | None = None) -> None:
        """For a session: its handle on each blob, and how to fetch one."""
        if len(values) != len(self.names):
            raise AssertionError(f"the output has {len(self.names)} blobs, not {len(values)}")
        self._values, self._fetch = values, _fetch_func

    def _formed(self, values: Sequence[Any]) -> Any:
        if isinstance(self._form, Field):
            return from_blob_list(self._form, values)
        return values if isinstance(self._form, list | tuple) else values[0]

    def get(self) -> Any:
        if self._values is None:
            raise AssertionError(f"no session has run the task whose output is {self.names}")
        return self._formed(self._values)

    def fetch(self) -> Any:
        """The values, from the session that ran the task last."""
        if self._values is None or self._fetch is None:
            raise AssertionError(f"no session has run the task whose output is {self.names}")
        return self._formed([self._fetch(value) for value in self._values])

    def __repr__(self) -> str:
        return f"TaskOutput(names={self.names}, values={self._values})"


class TaskOutputList:
    """Several outputs, as one row of blobs."""

    def __init__(self, outputs: list[TaskOutput] | None = None) -> None:
        self.outputs = outputs or []

    def names(self) -> list[Any]:
        return [name for output in self.outputs for name in output.names]

    def set_values(self, values: Sequence[Any], _fetch_func: Callable[[Any], Any] | None = None) -> None:
        if len(values) != len(self.names()):
            raise AssertionError(f"the outputs have {len(self.names())} blobs, not {len(values)}")
        remaining = iter(values)
        for output in self.outputs:
            output.set([next(remaining) for _ in output.names], _fetch_func)

    def __repr__(self) -> str:
        return f"TaskOutputList(outputs={self.outputs})"
