"""The table of rules for ONNX Runtime's operators. A rule's signature stands in for the schema."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence

from caffe_lite.onnx.draft import Term, need
from caffe_lite.onnx.importing.builder import F, Function
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, name_of


class Extension:
    """Its float results have the dtype of the input `like`, except for the `statistics`, which are float32."""

    def __init__(self, function: Function, like: int, statistics: Sequence[int], attributes: Sequence[str]) -> None:
        self.function, self.like, self.statistics = function, like, statistics
        parameters = list(inspect.signature(function).parameters.values())[1:]
        self._inputs = [each for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
        self._is_variadic = any(each.kind == each.VAR_POSITIONAL for each in parameters)
        self._keywords = [each for each in parameters if each.kind == each.KEYWORD_ONLY]
        self._attributes = {*attributes, *(each.name for each in self._keywords)}

    def checked(self, inputs: Sequence[Term | None], attributes: Iterable[str]) -> list[Term | None]:
        """One input for each parameter, and then any that the rule takes as *inputs."""
        for name in (given := list(attributes)):
            need(name in self._attributes, f"unsupported attribute {name!r}")
        for each in self._keywords:
            need(each.name in given or each.default is not each.empty, f"it lacks the attribute {each.name!r}")
        for at in range(len(self._inputs), len(inputs)):
            need(
                bool(inputs[at]) == self._is_variadic, f"its input {at} is {'unsupported' if inputs[at] else 'missing'}"
            )
        found = [inputs[at] if at < len(inputs) else None for at in range(len(self._inputs))]
        for at, (x, each) in enumerate(zip(found, self._inputs)):
            need(x or each.annotation == "Term | None", f"it lacks its input {at}")
            if x and at == self.like:
                need(x.dtype in (FLOAT32, FLOAT16), f"dtype {name_of(x.dtype)} is unsupported")
        return [*found, *filter(None, inputs[len(found) :])]


EXTENSIONS: dict[str, Extension] = {}  # by domain and name


def extension(
    kind: str,
    *,
    domain: str = "com.microsoft.",
    like: int = 0,
    statistics: Sequence[int] = (),
    attributes: Sequence[str] = (),
) -> Callable[[F], F]:
    """`attributes` are those that the rule takes as **settings."""

    def decorate(function: F) -> F:
        EXTENSIONS[domain + kind] = Extension(function, like, statistics, attributes)
        return function

    return decorate
