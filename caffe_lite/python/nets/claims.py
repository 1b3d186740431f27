"""Blob names that belong to one data set or model, although any net could make them."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from caffe_lite.python.context import Managed
from caffe_lite.python.net import Net
from caffe_lite.python.nets.names_in_use import UniqueNames
from caffe_lite.python.references import BlobReference
from caffe_lite.python.workspaces.handles import Workspace


class Claiming(Managed):
    """Its block starts with no claims, as a new workspace does. So what is built again gets the same names."""


class _Claims:
    def __init__(self) -> None:
        self.names = UniqueNames()
        self.owners: dict[str, str] = {}


_claims: WeakKeyDictionary[Claiming | Workspace, _Claims] = WeakKeyDictionary()


def _current() -> _Claims:
    return _claims.setdefault(Claiming.current(required=False) or Workspace.current, _Claims())


def unclaimed_blob(net: Net, prefix: str) -> BlobReference:
    """As `net.NextScopedBlob`, with a number if a call for another net has given that name."""
    blob = net.NextScopedBlob(prefix)
    name = _current().names.take(str(blob))
    return blob if name == str(blob) else net.NextBlob(name)


def owned_blob(blob: BlobReference, owner: str) -> BlobReference:
    """The blob itself for the first owner that asks. For the others, its name ends in theirs."""
    return blob if _current().owners.setdefault(str(blob), owner) == owner else blob + owner
