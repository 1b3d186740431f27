"""Custom operators in Python: `custom_operator`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, ClassVar, overload

import numpy as np

from caffe_lite.ops import REQUIRED, Action, OperatorError, Spec, in_python, require
from caffe_lite.ops.schema.dtypes import FLOAT32, FLOAT64, Array
from caffe_lite.runtime.custom import schemas

Function = Callable[..., Any]

_PLAIN_KINDS = ("int", "float", "bool", "str", "bytes")


class _PythonSchema(schemas.CustomSchema):
    functions: ClassVar[dict[str, Function]]  # "compute", and maybe "infer" and "flops"

    def _call(self, role: str, *inputs: object) -> Any:
        function = self.functions[role]
        takes = inspect.signature(function).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values())
        return partial(function, *inputs, **{k: v for k, v in self.values().items() if takes_all or k in takes})

    @staticmethod
    def _run(call: Callable[[], Any]) -> list[Any]:
        try:
            found = call()
        except OperatorError:
            raise
        except Exception as error:
            raise OperatorError(f"it raised {error!r}") from error
        return [] if found is None else list(found) if isinstance(found, tuple | list) else [found]

    def infer(self, *inputs: Spec) -> Sequence[Spec]:
        if "infer" not in self.functions:
            return [Spec([None])] * self.output_count
        found = self._call("infer", *inputs)()
        return [found] if isinstance(found, Spec) else list(found)

    def flops(self, *inputs: Spec) -> int:
        return int(self._call("flops", *inputs)()) if "flops" in self.functions else 0

    def cpu(self, *inputs: Spec) -> Action:
        promised = self.infer_all(inputs) if "infer" in self.functions else None
        narrow = FLOAT64 not in {spec.dtype for spec in inputs}
        call = self._call("compute")

        def compute(*arrays: Array) -> list[Array]:
            results = [np.asarray(result) for result in self._run(partial(call, *arrays))[: self.output_count]]
            require(len(results) == self.output_count, f"it returned {len(results)} arrays, not {self.output_count}")
            if promised is None:
                return [array.astype(FLOAT32) if narrow and array.dtype == FLOAT64 else array for array in results]
            return list(map(_as_promised, results, promised))

        return in_python(compute)

    @property
    def is_pure(self) -> bool:
        return False


def _as_promised(array: Array, spec: Spec) -> Array:
    """The Predictor plans by what `infer` said."""
    fits = array.ndim == spec.rank and all(size in (None, given) for size, given in zip(spec.dims, array.shape))
    if not fits or not np.can_cast(array.dtype, spec.dtype, "same_kind"):
        raise OperatorError(f"it returned {Spec(array.shape, array.dtype)}, but its infer function gave {spec}")
    return array.astype(spec.dtype, copy=False)


def _inputs(function: Function) -> str:
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_POSITIONAL:
            words.append(f"{parameter.name}*")
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            if parameter.default not in (parameter.empty, None):
                raise TypeError(f"{parameter.name!r} of {function.__name__} is an input; arguments go after a `*`")
            words.append(parameter.name + "?" * (parameter.default is None))
    return " ".join(words)


def _declared(parameter: inspect.Parameter) -> schemas.Declared:
    """The kind comes from the annotation, or else from the default."""
    kind, default = parameter.annotation, REQUIRED if parameter.default is parameter.empty else parameter.default
    if kind is parameter.empty:
        is_list = isinstance(default, tuple | list) and default
        kind = f"tuple[{type(default[0]).__name__}, ...]" if is_list else type(default)
    kind = (kind if isinstance(kind, str) else inspect.formatannotation(kind)).removesuffix(" | None")
    if kind.startswith("list["):
        kind = f"tuple[{kind[5:-1]}, ...]"
    if kind not in (*_PLAIN_KINDS, "tuple[int, ...]", "tuple[float, ...]", "tuple[str, ...]"):
        raise TypeError(f"annotate argument {parameter.name!r} as one of {', '.join(_PLAIN_KINDS)}, or a list of them")
    return schemas.Declared(parameter.name, "", kind, default)


class CustomOperator:
    """What `custom_operator` returns. Calling it calls the function; its methods are decorators that add to it."""

    def __init__(self, function: Function, name: str | None, outputs: str, changes: Mapping[int, str] | None) -> None:
        update_wrapper(self, function)
        parameters = inspect.signature(function).parameters.values()
        declared = [_declared(parameter) for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
        described = name or function.__name__, inspect.getdoc(function) or "", _inputs(function), outputs, declared
        members: dict[str, Any] = {"functions": {"compute": function}, "changes": dict(changes or {})}
        self._schema = schemas.make_schema(_PythonSchema, *described, **members)
        schemas.register(self._schema)

    def __call__(self, *inputs: Any, **arguments: Any) -> Any:
        return self._schema.functions["compute"](*inputs, **arguments)

    def infer(self, function: Function) -> Function:
        """Takes the inputs' Specs, and returns the outputs'."""
        self._schema.functions["infer"] = function
        return function

    def flops(self, function: Function) -> Function:
        """Takes the inputs' Specs."""
        self._schema.functions["flops"] = function
        return function

    def gradient(self, function: Function | None = None, *, outputs: str | None = None) -> Any:
        """Its parameters name what it needs: inputs, outputs, and the outputs' gradients, with `d` in front.

        It returns the gradient of each input, or of those in `outputs`, such as "dX".
        """
        if function is None:
            return partial(self.gradient, outputs=outputs)
        forward = self._schema
        outputs = outputs or " ".join(f"d{word}" for word in forward.inputs.split())
        name, doc = f"{forward.__name__}Gradient", inspect.getdoc(function) or f"The gradient of {forward.__name__}."
        described = name, doc, _inputs(function), outputs, forward.declared
        schema = schemas.make_schema(_PythonSchema, *described, functions={"compute": function})
        schemas.check_gradient(forward, schema)
        schemas.register_gradient(forward.__name__, schema)
        return function


@overload
def custom_operator(function: Function, /) -> CustomOperator: ...
@overload
def custom_operator(
    *, name: str | None = None, outputs: str = "Y", changes: Mapping[int, str] | None = None
) -> Callable[[Function], CustomOperator]: ...
def custom_operator(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    outputs: str = "Y",
    changes: Mapping[int, str] | None = None,
) -> Any:
    """Registers a function of NumPy arrays as an operator. Its keyword-only parameters are the arguments."""
    make = partial(CustomOperator, name=name, outputs=outputs, changes=changes)
    return make if function is None else make(function)
