"""Checks that an operator or a net gives the same results on several devices."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.nets.definitions import as_proto
from caffe_lite.python.references import text_of
from caffe_lite.runtime.workspace import Workspace


def fed_workspace(
    feeds: Mapping[Any, Any],
    device: caffe2_pb2.DeviceOption | None = None,
    own_devices: Mapping[str, caffe2_pb2.DeviceOption] | None = None,
) -> Workspace:
    """A new workspace with these values, on `device` unless `own_devices` names another for them."""
    workspace = Workspace()
    for name, value in feeds.items():
        workspace.feed(text_of(name), value, (own_devices or {}).get(name, device))
    return workspace


def placed(op: caffe2_pb2.OperatorDef, device: caffe2_pb2.DeviceOption) -> caffe2_pb2.OperatorDef:
    """A copy for another device, with the same seed."""
    copy = deepcopy(op)
    copy.device_option.CopyFrom(device)
    if op.device_option.HasField("random_seed") and not device.HasField("random_seed"):
        copy.device_option.random_seed = op.device_option.random_seed
    return copy


class DeviceChecker:
    """Compares each device with the first, in workspaces of its own. It logs what differs and returns False."""

    def __init__(self, threshold: float, device_options: Sequence[caffe2_pb2.DeviceOption]) -> None:
        self._threshold, self._device_options = threshold, device_options

    def CheckSimple(
        self,
        op: caffe2_pb2.OperatorDef,
        inputs: Sequence[Any],
        outputs_to_check: Sequence[int],
        input_device_options: Mapping[str, caffe2_pb2.DeviceOption] | None = None,
    ) -> bool:
        feeds = {name: np.asarray(value) for name, value in zip(op.input, inputs)}
        return self._agree(
            caffe2_pb2.NetDef(op=[op]), feeds, [op.output[at] for at in outputs_to_check], input_device_options
        )

    def CheckNet(
        self,
        net: Any,
        inputs: Mapping[Any, Any] | None = None,
        blobs_to_check: Sequence[Any] | None = None,
        ignore: Collection[Any] | None = None,
    ) -> bool:
        """Compares every operator's outputs, unless `blobs_to_check` says which."""
        proto = as_proto(net, caffe2_pb2.NetDef)
        written = [name for op in proto.op for name in op.output]
        names = [text_of(name) for name in blobs_to_check or written if name not in (ignore or ())]
        return self._agree(proto, inputs or {}, names, None)

    def _agree(
        self,
        net: caffe2_pb2.NetDef,
        feeds: Mapping[Any, Any],
        names: Sequence[str],
        own_devices: Mapping[str, caffe2_pb2.DeviceOption] | None,
    ) -> bool:
        results = []
        for device in self._device_options:
            workspace = fed_workspace(feeds, device, own_devices)
            workspace.run_net_once(caffe2_pb2.NetDef(name=net.name, op=[placed(op, device) for op in net.op]))
            results.append({name: np.asarray(workspace.fetch(name)) for name in names})
        wrong = [
            (name, at)
            for at, found in enumerate(results)
            for name in names
            if self._differ(found[name], results[0][name])
        ]
        for name, at in wrong:
            logging.getLogger(__name__).error("%r on device %d is not as on the first", name, at)
        return not wrong

    def _differ(self, got: Any, want: Any) -> bool:
        if got.shape != want.shape or want.dtype.kind != "f":
            return not np.array_equal(got, want)
        return not np.allclose(got, want, self._threshold, self._threshold, equal_nan=True)
