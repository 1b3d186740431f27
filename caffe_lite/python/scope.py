"""Name and device scopes. Each thread has its own, and starts with none."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from caffe_lite.proto import caffe2_pb2

_NAMESCOPE_SEPARATOR = "/"


class _Scopes(threading.local):
    name: str = ""
    device: caffe2_pb2.DeviceOption | None = None


_scopes = _Scopes()


@contextmanager
def _entered(kind: str, value: object) -> Iterator[None]:
    outer = getattr(_scopes, kind)
    setattr(_scopes, kind, value)
    try:
        yield
    finally:
        setattr(_scopes, kind, outer)


def as_prefix(name: str) -> str:
    """A scope's name as it stands before its blobs' names."""
    return name and name.removesuffix(_NAMESCOPE_SEPARATOR) + _NAMESCOPE_SEPARATOR


def CurrentNameScope() -> str:
    """The prefix for blob names: empty, or ending in a slash."""
    return _scopes.name


def CurrentDeviceScope() -> caffe2_pb2.DeviceOption | None:
    return _scopes.device


@contextmanager
def NameScope(prefix: str, reset: bool = False) -> Iterator[None]:
    """Puts `prefix/` before the blob names that operators get as strings; with `reset`, in place of outer prefixes."""
    if not isinstance(prefix, str):
        raise AssertionError(f"a name scope must be a string, not {prefix!r}")
    with _entered("name", ("" if reset else _scopes.name) + (prefix and prefix + _NAMESCOPE_SEPARATOR)):
        yield


@contextmanager
def DeviceScope(scope: caffe2_pb2.DeviceOption | int | None, node_name: str | None = None) -> Iterator[None]:
    """Gives this device to operators that name none. The outer scope's node name and `extra_info` are inherited."""
    if not (isinstance(scope, caffe2_pb2.DeviceOption) or (scope in (None, caffe2_pb2.CPU) and node_name)):
        raise AssertionError(f"a device scope needs a DeviceOption or a node name, not {scope!r}")
    device = caffe2_pb2.DeviceOption()
    if isinstance(scope, caffe2_pb2.DeviceOption):
        device.CopyFrom(scope)
    if node_name:
        device.node_name = node_name
    if (outer := _scopes.device) is not None:
        if outer.HasField("node_name") and not device.HasField("node_name"):
            device.node_name = outer.node_name
        device.extra_info.extend(outer.extra_info)
    device.extra_info.sort()
    with _entered("device", device):
        yield


def EmptyNameScope() -> AbstractContextManager[None]:
    return _entered("name", "")


def EmptyDeviceScope() -> AbstractContextManager[None]:
    return _entered("device", None)
