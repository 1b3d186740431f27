"""NetModifier: adds operators to a net that has been built."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference

Devices = Mapping[Any, caffe2_pb2.DeviceOption]


class NetModifier(ABC):
    """Calling it calls `modify_net`."""

    @abstractmethod
    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Devices | None = None,
        modify_output_record: bool = False,
    ) -> None: ...

    def __call__(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Devices | None = None,
        modify_output_record: bool = False,
    ) -> None:
        given: dict[str, Any] = {"init_net": init_net, "grad_map": grad_map, "blob_to_device": blob_to_device}
        self.modify_net(net, **given, modify_output_record=modify_output_record)


class Monitor(NetModifier):
    """Measures each of `blobs` into `<blob><field_name_suffix()>`, and prints that every `logging_frequency` runs.

    With `modify_output_record` the net's output record gains a field of that name.
    """

    def __init__(self, blobs: Iterable[BlobName], logging_frequency: int, suffix: str, shape: tuple[int, ...]) -> None:
        self._blobs, self._logging_frequency = list(blobs), logging_frequency
        self._suffix, self._shape = suffix, shape

    def field_name_suffix(self) -> str:
        return self._suffix

    def _part(self, net: Net, blob: BlobReference) -> BlobReference:
        """What is measured of the blob."""
        return blob

    @abstractmethod
    def _measure(self, net: Net, floats: BlobReference, result: BlobReference) -> None: ...

    def modify_net(
        self,
        net: Net,
        init_net: Net | None = None,
        grad_map: Mapping[Any, Any] | None = None,
        blob_to_device: Devices | None = None,
        modify_output_record: bool = False,
    ) -> None:
        for blob in map(BlobReference, self._blobs):
            if not net.BlobIsDefined(blob):
                raise AssertionError(f"net {net.Name()!r} does not define blob {str(blob)!r}")
            device = (blob_to_device or {}).get(str(blob))
            with nullcontext() if device is None else scope.DeviceScope(device):
                part = self._part(net, blob)
                result = net.NextScopedBlob(f"{part}{self._suffix}")
                self._measure(net, net.Cast(part, to=caffe2_pb2.TensorProto.FLOAT), result)
                if self._logging_frequency >= 1:
                    net.Print(result, [], every_n=self._logging_frequency)
            if modify_output_record:
                self._record(net, f"{part}{self._suffix}", result)

    def _record(self, net: Net, name: str, result: BlobReference) -> None:
        from caffe_lite.python import schema

        field = schema.Scalar((np.float32, self._shape), result)
        if net.output_record() is None:
            net.set_output_record(schema.Struct((name, field)))
        else:
            net.AppendOutputRecordField(name, field)
