"""What the norm of all a model's gradients takes in, when the model has replicas or is split into stages."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from caffe_lite.python.modeling.parameter_info import ParameterInfo
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference

_ORIGINALS, _ELSEWHERE, _STAGES = "originals of parameters", "parameters counted elsewhere", "world of the stages"


def note_replicas(net: Net, originals: Mapping[BlobReference, BlobReference]) -> None:
    """Parameters with one original have equal gradients."""
    net.add_attribute(_ORIGINALS, originals)


def note_stages(net: Net, world: BlobReference, counted_elsewhere: Collection[BlobReference]) -> None:
    """Each rank of the world has a part of the parameters, and another rank counts some of this one's."""
    net.add_attribute(_STAGES, world)
    net.add_attribute(_ELSEWHERE, counted_elsewhere)


def counted(net: Net, infos: Sequence[ParameterInfo]) -> list[ParameterInfo]:
    """Those whose gradients this process adds to the norm."""
    originals = {copy: original for each in net.get_attributes(_ORIGINALS) for copy, original in each.items()}
    elsewhere = {param for each in net.get_attributes(_ELSEWHERE) for param in each}
    distinct = {originals.get(info.blob, info.blob): info for info in infos if info.blob not in elsewhere}
    return list(distinct.values())


def of_all_stages(net: Net, norms: BlobReference) -> BlobReference:
    """A vector of this process's norms, with those of the other stages."""
    for world in net.get_attributes(_STAGES):
        norms = net.MPIAllgather([world, norms], norms + "_of_all_stages")
    return norms
