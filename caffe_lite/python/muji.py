"""Sums a blob of each GPU, for programs that place their operators themselves."""

from __future__ import annotations

from collections.abc import Sequence

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobName, BlobReference, scoped_names
from caffe_lite.python.workspaces.gpus import gpu_device_type


def OnGPU(gpu_id: int) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(device_type=gpu_device_type(), device_id=gpu_id)


def OnCPU() -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)


def Allreduce(
    net: Net, blobs: Sequence[BlobName], reduced_affix: str = "_reduced", gpu_indices: Sequence[int] | None = None
) -> list[BlobReference]:
    """Gives each blob's GPU the sum of them all, under the blob's name plus the affix, which may be empty.

    `gpu_indices` says where the blobs are; by default the first is on GPU 0, and so on.
    """
    gpus = range(len(blobs)) if gpu_indices is None else gpu_indices
    if len(gpus) != len(blobs) or not blobs:
        raise RuntimeError(f"Allreduce needs one blob for each GPU, not {len(blobs)} blobs for {len(gpus)} GPUs")
    terms = scoped_names(list(blobs), net)
    total = net.Sum(terms, terms[0] + reduced_affix, device_option=OnGPU(gpus[0]))
    others = [net.Copy(total, blob + reduced_affix, device_option=OnGPU(gpu)) for blob, gpu in zip(terms[1:], gpus[1:])]
    return [total, *others]


# Caffe2 has a form for each way in which cards reach each other's memory.
Allreduce2 = Allreduce4 = Allreduce4Group2 = Allreduce8 = AllreduceFallback = Allreduce
