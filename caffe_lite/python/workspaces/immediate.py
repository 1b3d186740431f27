"""Immediate mode: each operator also runs as it is created, in a workspace apart. `workspace` exports the names."""

from __future__ import annotations

import tempfile
from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets.definitions import OperatorSource, as_proto
from caffe_lite.python.references import BlobName, watchers
from caffe_lite.python.workspaces.handles import Workspace

_workspace = Workspace()
_folders: list[tempfile.TemporaryDirectory[str]] = []  # the root folder, while the mode is on


def IsImmediate() -> bool:
    return bool(_folders)


def StartImmediate(i_know: bool = False) -> None:
    """Starts afresh, with a temporary root folder. Unless `i_know`, it says what the mode does."""
    StopImmediate()
    _folders.append(tempfile.TemporaryDirectory())
    _workspace.runtime.root_folder = _folders[0].name
    watchers.append(RunOperatorImmediate)
    if not i_know:
        print("Operators now run as they are created. Give their inputs to FeedImmediate; StopImmediate ends this.")


def StopImmediate() -> None:
    """Drops the mode's blobs and its root folder."""
    _workspace.runtime = Workspace().runtime
    if IsImmediate():
        watchers.remove(RunOperatorImmediate)
        _folders.pop().cleanup()


def RunOperatorImmediate(op: OperatorSource) -> None:
    _workspace.run(as_proto(op, caffe2_pb2.OperatorDef))


def ImmediateBlobs() -> list[str]:
    return _workspace.runtime.blob_names()


def FeedImmediate(name: BlobName, arr: object, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
    return _workspace.feed_blob(name, arr, device_option)


def FetchImmediate(name: BlobName) -> Any:
    return _workspace.fetch_blob(name)
