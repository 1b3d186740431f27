"""Every operator as a function: `functional.LengthsSplit(lengths, n_split=3)`. See docs/extending.md."""

from __future__ import annotations

from caffe_lite.ops.schema import registry as _registry
from caffe_lite.runtime.functions import function as _function


def __getattr__(name: str) -> _function.Function:
    found = _function.function_for(name)
    if name not in _registry.custom_names:  # those can be replaced
        globals()[name] = found
    return found


def __dir__() -> list[str]:
    return list(_registry.all_schemas())
