"""Blobs that hold a program's settings, and not what it has learnt."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names, text_of

_recipes: WeakKeyDictionary[Net, dict[str, object]] = WeakKeyDictionary()


def computed(net: Net, name: BlobName, op_type: str, inputs: Sequence[BlobName], **arguments: Any) -> BlobReference:
    """Adds the operator, unless an earlier call has left the same result in this blob."""
    blob, *sources = scoped_names([name, *inputs], net)
    recipes = _recipes.setdefault(net, {})
    recipe = op_type, repr(arguments), [(str(source), recipes.get(str(source))) for source in sources]
    if recipes.get(str(blob)) != recipe:
        getattr(net, op_type)(sources, blob, **arguments)
        recipes[str(blob)] = recipe
    return blob


def is_computed(net: Net, blob: BlobName) -> bool:
    return text_of(blob) in _recipes.get(net, ())


def forget(net: Net) -> None:
    """For when the operators so far may not run, so that later ones must not rely on their results."""
    _recipes[net] = dict.fromkeys(_recipes.get(net, ()))


def setting(net: Net, name: str, value: float) -> BlobReference:
    """A one-item blob that is no part of the training state.

    Fill it in the net that reads it, where no checkpoint and no other model can change it. The init net will do for a
    value that is the same in every program.
    """
    return computed(net, name, "ConstantFill", [], shape=[1], value=float(value))


def on_device(name: str) -> str:
    """The name of a blob that each device has."""
    device = scope.CurrentDeviceScope() or caffe2_pb2.DeviceOption()
    return f"{name}_{device.device_type}_{device.device_id}{device.node_name}"
