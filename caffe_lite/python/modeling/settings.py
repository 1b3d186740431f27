"""Blobs that hold a program's settings, and not what it has learnt."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from caffe_lite.ops.engines.owned_state import INITIAL
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names, text_of
from caffe_lite.python.workspaces.handles import Workspace

_LARGEST_CONSTANT = 1 << 16  # in items; a larger one is data, and not worth keeping twice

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


def _is_constant(fill: caffe2_pb2.OperatorDef) -> bool:
    if fill.input or not (fill.type == "ConstantFill" or fill.type.startswith("GivenTensor")):
        return False
    return all(math.prod(given.ints) <= _LARGEST_CONSTANT for given in fill.arg if given.name == "shape")


def note_constants(init_net: Net, net: Net, params: Iterable[BlobName]) -> None:
    """Has the init net fill each of its constants twice, so that Load can tell whether the program had fed it."""
    fills = list(init_net.Proto().op)
    writes = Counter(name for operator in (*fills, *net.Proto().op) for name in operator.output)
    writes.update(map(text_of, params))
    for fill in filter(_is_constant, fills):
        name = fill.output[0]
        if writes[name] > 1 or is_computed(init_net, name) or name.removesuffix(INITIAL) + INITIAL in writes:
            continue
        twin = init_net.Proto().op.add()
        twin.CopyFrom(fill)
        twin.output[0] += INITIAL
        if Workspace.current.has_blob(name):  # the init net has run
            Workspace.current.run(twin)


def on_device(name: str) -> str:
    """The name of a blob that each device has."""
    device = scope.CurrentDeviceScope() or caffe2_pb2.DeviceOption()
    return f"{name}_{device.device_type}_{device.device_id}{device.node_name}"
