"""Lets the layers of one name scope use the parameters of another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from caffe_lite.python import scope


class ParameterSharingContext:
    """A stack of tables from full name scopes to the scopes whose parameters they use."""

    def __init__(self) -> None:
        self._tables: list[Mapping[str, str]] = []

    def add_scope_overrides(self, shared_scopes: Mapping[str, str]) -> None:
        self._tables.append(shared_scopes)

    def pop(self) -> None:
        self._tables.pop()

    def get_parameter_name(self, name: str) -> str:
        """The name under the current scope, whose longest shared prefix is replaced until there is none."""
        current, used = scope.CurrentNameScope(), set()
        while found := self._longest_shared(current):
            old, new = found
            if old in used:
                raise ValueError(f"the parameter sharing of scope {old!r} leads back to that scope")
            used.add(old)
            current = new + current[len(old) :]
        return current + name

    def _longest_shared(self, current: str) -> tuple[str, str] | None:
        for end in range(len(current), 0, -1):
            old = current[:end]
            for table in reversed(self._tables):
                if table.get(old, old) != old:
                    return old, table[old]
        return None


parameter_sharing_context = ParameterSharingContext()


@contextmanager
def ParameterSharing(shared_scopes: Mapping[str, str]) -> Iterator[None]:
    """Within it, `{"b": "a"}` gives layers in scope `b` the parameters of `a`. Both are under the current scope."""
    if not isinstance(shared_scopes, Mapping):
        raise AssertionError(f"ParameterSharing takes a dictionary of scopes, not {shared_scopes!r}")
    table = {}
    for sharer, owner in shared_scopes.items():
        old, new = (scope.CurrentNameScope() + scope.as_prefix(name) for name in (sharer, owner))
        if new.startswith(old):
            raise AssertionError(f"scope {sharer!r} cannot use the parameters of {owner!r}, which lies within it")
        table[old] = new
    parameter_sharing_context.add_scope_overrides(table)
    try:
        yield
    finally:
        parameter_sharing_context.pop()
