"""How the observers of an operator, or of a Predictor, reach the programs that run inside it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from typing import NamedTuple, Protocol

from caffe_lite._ext.executor import Program
from caffe_lite.ops.schema.operator import Cost
from caffe_lite.ops.schema.spec import Spec


class Work(NamedTuple):
    """What a compiled step does, which its blobs and its first operator don't tell."""

    kind: str
    inputs: Sequence[Spec]
    outputs: Sequence[Spec]
    cost: Cost


class ObserverScope(Protocol):
    def run_inside(self, program: Program, key: Hashable, works: Sequence[Work | None] = ()) -> None:
        """Runs a program once. Programs with one key have the same operators, and share their observers."""


# What is running in this thread, if it has observers. An operator with a fused form of its nets must not use that then.
observer_scope: ContextVar[ObserverScope | None] = ContextVar("observer_scope", default=None)
