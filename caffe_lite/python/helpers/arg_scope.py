"""Default arguments for helpers, within a `with` block. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from caffe_lite.python.modeling.keywords import refuse_unread

Helper: TypeAlias = Callable[..., Any]
Defaults: TypeAlias = Mapping[str, Mapping[str, Any]]  # by the helper's name


class _Current(threading.local):
    defaults: Defaults = {}


_current = _Current()


def get_current_scope() -> Defaults:
    return _current.defaults


@contextmanager
def arg_scope(single_helper_or_list: Helper | Iterable[Helper], **kwargs: Any) -> Iterator[None]:
    """`with arg_scope([brew.conv, brew.max_pool], stride=2):`. Inner blocks, and a call's own arguments, win."""
    helpers = [single_helper_or_list] if callable(single_helper_or_list) else list(single_helper_or_list)
    if not all(map(callable, helpers)):
        raise AssertionError(f"arg_scope takes a helper or a list of helpers, not {single_helper_or_list!r}")
    if helpers and all(hasattr(helper, "keywords_read") for helper in helpers):
        known = {name for helper in helpers for name in helper.keywords_read()}  # type: ignore[attr-defined]
        refuse_unread(f"arg_scope for {', '.join(helper.__name__ for helper in helpers)}", kwargs, known)
    outer = _current.defaults
    inner = {helper.__name__: {**outer.get(helper.__name__, {}), **kwargs} for helper in helpers}
    _current.defaults = {**outer, **inner}
    try:
        yield
    finally:
        _current.defaults = outer
