"""Function: what `functional.Relu` is."""

from __future__ import annotations

import inspect
import keyword
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from caffe_lite._ext.calls import Dispatcher, call_key
from caffe_lite.ops import BlobOperator, Operator
from caffe_lite.ops.engines.seeding import RandomOperator
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.functions import instance
from caffe_lite.runtime.functions.instance import OperatorInstance
from caffe_lite.runtime.functions.schema import FunctionSchema

_MOST_KEPT = 32  # bound instances of one function, by their arguments

_OPTIONS = {
    "out": "A tensor or array to write to, or a list with one or None for each output.",
    "num_output": "How many outputs to compute; by default those that aren't optional.",
    "device": "Where to run; by default where the inputs are.",
    "random_seed": "Makes random numbers repeat.",
    "device_option": "Caffe2's form of the last two.",
}


def _signature(schema: FunctionSchema) -> inspect.Signature:
    """An argument whose name Python cannot spell is left out, though `**` can pass it."""
    make, empty = inspect.Parameter, inspect.Parameter.empty
    keywords = {each.name: empty if each.required else each.default for each in schema.arguments}
    keywords |= {name: None for name in _OPTIONS if name not in keywords}
    parameters = []
    for index, each in enumerate(schema.inputs):
        if any(later.required for later in schema.inputs[index + 1 :]) and each.type != "Tensor":
            parameters.append(make("inputs", make.VAR_POSITIONAL))  # their number tells which are there
            break
        name = each.name + "_" * (each.name in keywords or keyword.iskeyword(each.name))
        if each.type == "Tensor[]":
            parameters.append(make(name, make.VAR_POSITIONAL))
            break
        parameters.append(make(name, make.POSITIONAL_ONLY, default=empty if each.required else None))
    spelt = {name: default for name, default in keywords.items() if name.isidentifier() and not keyword.iskeyword(name)}
    return inspect.Signature(parameters + [make(name, make.KEYWORD_ONLY, default=each) for name, each in spelt.items()])


def _document(schema: FunctionSchema) -> str:
    notes = {each.name: each.doc for each in schema.arguments}
    notes |= {name: doc for name, doc in _OPTIONS.items() if name not in notes}
    lines = (textwrap.fill(f"{name}: {doc}", 116, subsequent_indent="    ") for name, doc in notes.items())
    taken, returned = (
        ", ".join(names.split()) or "nothing" for names in (schema.operator.inputs, schema.operator.outputs)
    )
    return "\n\n".join([schema.doc, "\n".join(lines), f"Takes {taken}. Returns {returned}."])


def _has_state(operator: Operator) -> bool:
    """Whether a run may depend on the one before. Without a seed, nobody can tell that of random numbers."""
    return not (operator.is_pure or isinstance(operator, RandomOperator))


class Function(Dispatcher):
    """Calls with the same arguments share bound instances; each serves one thread at a time."""

    def __init__(self, schema: FunctionSchema) -> None:
        self.schema = schema
        self.__name__ = self.__qualname__ = schema.name
        self.__doc__, self.__signature__ = _document(schema), _signature(schema)
        self._known = {each.name for each in schema.arguments}

    def call(self, inputs: Sequence[object], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """The general way, which always gives a tuple."""
        arguments = dict(keywords)
        options = {name: arguments.pop(name, None) for name in _OPTIONS if name not in self._known}
        if unknown := sorted(arguments.keys() - self._known):
            similar = registry.suggestion(unknown[0], [*self._known, *_OPTIONS])
            hint = similar or f"; see help(functional.{self.__name__})"
            raise TypeError(f"{self.__name__} has no argument {unknown[0]!r}{hint}")
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        out = options.get("out")
        targets = [] if out is None else out if isinstance(out, list | tuple) else [out]
        try:
            contents = list(map(instance.content_of, inputs))
        except (TypeError, ValueError, BufferError) as error:
            raise type(error)(f"{self.__name__}: {error}") from None
        count = options.get("num_output") or max(len(targets), instance.output_count(self.schema, arguments))
        if len(targets) > count:
            raise TypeError(f"{self.__name__}: out has {len(targets)} tensors, but num_output is {count}")
        device = options.get("device") or instance.device_among(contents)
        key = self._shared_key(len(contents), keywords, count, device)
        if (ready := self.idle.pop(key, None)) is None:
            option = caffe2_pb2.DeviceOption(random_seed=options.get("random_seed"))
            option.MergeFrom(options.get("device_option") or caffe2_pb2.DeviceOption())
            ready = instance.unfed(self.schema, len(contents), arguments, count, device, option)
        try:
            ready.feed(contents, targets)
            return tuple(value.to_python() for value in ready.run())
        finally:
            ready.feed([None] * len(contents), ())
            for blob in ready.step.outputs:
                blob.reset()
            self._keep(key, ready)

    def _shared_key(self, count: int, keywords: Mapping[str, object], outputs: int, device: str) -> Hashable:
        """None for an instance that must not be used again: it would go on from where its last call ended."""
        if "random_seed" in keywords or issubclass(self.schema.operator, BlobOperator):
            return None
        plain = {name: value for name, value in keywords.items() if name != "out"}
        key = call_key(count, plain)
        return key if key is None or (device == "cpu" and len(plain) == len(keywords)) else (key, outputs, device)

    def _keep(self, key: Hashable, ready: OperatorInstance) -> None:
        if key is not None and not _has_state(ready.step.binder.operator):
            for oldest in list(self.idle)[: -_MOST_KEPT + 1]:
                self.idle.pop(oldest, None)
            self.idle[key] = ready

    def __repr__(self) -> str:
        return f"<function {self.schema}>"


_functions: dict[str, Function] = {}


def function_for(name: str) -> Function:
    """Raises AttributeError for an unknown name. A custom operator that was replaced gets a new Function."""
    if name in _functions and _functions[name].schema.operator is registry.find(name):
        return _functions[name]
    try:
        if name.startswith("_"):
            raise LookupError(name)
        function = _functions[name] = Function(FunctionSchema(name))
    except LookupError as error:
        raise AttributeError(str(error)) from None
    return function
