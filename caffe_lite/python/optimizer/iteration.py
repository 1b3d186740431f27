"""Each model's own count of its updates, behind the one blob that Caffe2 has for all."""

from __future__ import annotations

from collections.abc import Iterable

from caffe_lite.ops.engines.owned_state import LAST, suffix_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope, utils
from caffe_lite.python.net import Net
from caffe_lite.python.references import BlobReference, ScopedBlobReference

_OWNER = "owner of the iteration"


def claim(net: Net, params: Iterable[BlobReference]) -> str:
    """The suffix of a net's own state, from the first parameters that it updates. Nets with the same ones share it."""
    if not net.get_attributes(_OWNER):
        net.add_attribute(_OWNER, suffix_for(params))
    return str(net.get_attributes(_OWNER)[0])


def iteration_state(net: Net, init_net: Net, first: int = 0) -> list[BlobReference]:
    """Has the net advance its count. Gives the plain blob, which then holds that, and the blobs behind it.

    If the plain blob is not as a model left it, the program has fed or loaded it, and the count goes on from there.
    """
    plain = ScopedBlobReference(utils.OPTIMIZER_ITERATION_NAME, net)
    last, owners = plain + LAST, net.get_attributes(_OWNER)
    if not owners or (init_net.BlobIsDefined(plain) and not init_net.BlobIsDefined(last)):  # the program's own counter
        return [utils.BuildUniqueMutexIter(init_net, net, iter_val=first)]
    own = plain + owners[0]
    if not net.BlobIsDefined(own):
        with scope.DeviceScope(utils.ITERATION_DEVICE):
            for blob in (plain, last):
                if not init_net.BlobIsDefined(blob):
                    init_net.ConstantFill([], blob, shape=[1], value=first, dtype=caffe2_pb2.TensorProto.INT64)
            was_set = net.NE([plain, last], plain + "_was_set")
            net.Copy(net.Where([was_set, plain, own], plain + "_before"), own)  # Caffe2's Where is never in place
            utils.count_runs(init_net, net, own, ScopedBlobReference(utils.ITERATION_MUTEX_NAME), first)
            net.Copy(own, plain)
            net.Copy(own, last)
    return [plain, last, own]
