"""Blob names, and operators on them. `core` exports the public names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

from caffe_lite.ops.schema import registry
from caffe_lite.proto.arguments import add_arguments
from caffe_lite.proto.caffe2_pb2 import Argument, DeviceOption, OperatorDef
from caffe_lite.python.nets.definitions import NetMaker
from caffe_lite.python.scope import CurrentDeviceScope, CurrentNameScope

BlobName: TypeAlias = "str | bytes | BlobReference"
BlobNames: TypeAlias = "BlobName | Sequence[BlobName]"

_BUILDERS = {  # the classes that have operators as methods, by their places in Caffe2
    "Net": "caffe2.python.core.Net",
    "ModelHelper": "caffe2.python.model_helper.ModelHelper",
    "CNNModelHelper": "caffe2.python.cnn.CNNModelHelper",
}
watchers: list[Callable[[OperatorDef], None]] = []  # of new operators: immediate mode, while it is on


def announce(operator: OperatorDef) -> None:
    for watcher in watchers:
        watcher(operator)


@contextmanager
def unannounced() -> Iterator[None]:
    """For operators that are only drafts."""
    paused, watchers[:] = list(watchers), []
    try:
        yield
    finally:
        watchers[:] = paused


def text_of(name: object) -> str:
    return name if type(name) is str else name.decode() if isinstance(name, bytes) else str(name)


def blob_name(name: object) -> str:
    """As `text_of`, but it refuses what names no blob."""
    if type(name) is str:
        return name
    if not isinstance(name, str | bytes | BlobReference):
        raise TypeError(f"a blob is named by a string or a BlobReference, not by {type(name).__name__}")
    return text_of(name)


def check_method(owner: object, name: str) -> None:
    """Raises AttributeError unless the name is an operator's."""
    if name.startswith("_"):
        raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}")
    if registry.find(name) is None:
        hint = registry.why_missing(
            name, dir(owner), [_BUILDERS.get(kind.__name__, "") for kind in type(owner).__mro__]
        )
        message = f"{name} is neither a method of {type(owner).__name__} nor a registered operator{hint}"
        raise AttributeError(message, obj=owner)  # without a name, Python offers no spelling of its own


class BlobReference:
    """A blob's full name, which no name scope changes, and the net that it came from.

    It equals its name, and has each operator as a method: `x.Add(y, "z")` is `net.Add([x, y], "z")`.
    """

    def __init__(self, name: object, net: NetMaker | None = None) -> None:
        self._name = name if type(name) is str else text_of(name)
        self._from_net = net
        self.meta: dict[str, Any] = {}

    def Net(self) -> Any:
        return self._from_net

    def GetNameScope(self) -> str:
        return self._name[: self._name.rfind("/") + 1]

    def GetUnscopedName(self) -> str:
        return self._name.rpartition("/")[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        check_method(self, op_type)
        if (net := self._from_net) is None:
            raise AttributeError(f"{self!r} belongs to no net; call net.{op_type}(...) instead")

        def add_operator(inputs: BlobNames = (), *args: Any, **kwargs: Any) -> Any:
            return getattr(net, op_type)([self, *scoped_names(inputs)], *args, **kwargs)

        return add_operator

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *registry.all_schemas()]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, BlobReference):
            return self._name == other._name
        return isinstance(other, str | bytes) and self._name == text_of(other)

    def __lt__(self, other: BlobName) -> bool:
        return self._name < blob_name(other)

    def __gt__(self, other: BlobName) -> bool:
        return self._name > blob_name(other)

    def __hash__(self) -> int:
        return hash(self._name)

    def __add__(self, suffix: str) -> BlobReference:
        return BlobReference(self._name + _affix(suffix), self._from_net)

    def __radd__(self, prefix: str) -> BlobReference:
        return BlobReference(_affix(prefix) + self._name, self._from_net)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'


def _affix(text: object) -> str:
    if not isinstance(text, str):
        raise RuntimeError(f"only a string can be joined to a blob's name, not {text!r}; net.Add adds blobs")
    return text


def ScopedName(name: str) -> str:
    """The name under the current name scope."""
    return CurrentNameScope() + name


def ScopedBlobReference(name: str, *args: Any, **kwargs: Any) -> BlobReference:
    return BlobReference(ScopedName(name), *args, **kwargs)


def _listed(blobs: BlobNames) -> Iterable[object]:
    is_list = type(blobs) is list or (not isinstance(blobs, str | bytes) and isinstance(blobs, Iterable))
    return cast("Iterable[object]", blobs) if is_list else [blobs]


def scoped_names(blobs: BlobNames, net: NetMaker | None = None) -> list[BlobReference]:
    """One name or several as references: strings go under the name scope, and references are taken as they are."""
    return [
        blob if isinstance(blob, BlobReference) else ScopedBlobReference(blob_name(blob), net)
        for blob in _listed(blobs)
    ]


def _full_names(blobs: BlobNames, prefix: str) -> list[str]:
    """Those of `scoped_names`."""
    if type(blobs) is str:
        return [prefix + blobs]
    return [blob._name if isinstance(blob, BlobReference) else prefix + blob_name(blob) for blob in _listed(blobs)]


def CreateOperator(
    operator_type: str,
    inputs: BlobNames,
    outputs: BlobNames,
    name: str = "",
    control_input: BlobNames | None = None,
    device_option: DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> OperatorDef:
    """An OperatorDef under the current scopes.

    Other keywords become its arguments, unless they are None; `random_seed` goes into its device option.
    """
    seed, prefix = kwargs.pop("random_seed", None), CurrentNameScope()
    operator = OperatorDef(
        type=operator_type,
        name=name,
        input=_full_names(inputs, prefix),
        output=_full_names(outputs, prefix),
        device_option=CurrentDeviceScope() if device_option is None else device_option,
    )
    if control_input:
        operator.control_input.extend(_full_names(control_input, prefix))
    if arg:
        operator.arg.extend(arg)
    if engine is not None:
        operator.engine = engine
    if debug_info is not None:
        operator.debug_info = debug_info
    add_arguments(operator, kwargs)
    if seed is not None:
        operator.device_option.random_seed = seed
    registry.stamp(operator)
    announce(operator)
    return operator
