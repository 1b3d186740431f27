"""Blockwise model-update filtering (Chen and Huo, 2016): the replicas train apart, and meet after each block."""

from __future__ import annotations

from caffe_lite.proto.nets import nested_operators
from caffe_lite.python import scope
from caffe_lite.python.net import Net
from caffe_lite.python.parallel.replicas import Placed, Replicas
from caffe_lite.python.references import BlobReference


class BlockUpdate:
    """`net` moves the common parameters, `<param>_g`, by a momentum, `<param>_v`, of the replicas' mean progress."""

    def __init__(self, replicas: Replicas, rate: float, momentum: float, nesterov: bool) -> None:
        model = replicas.model
        self.net, self._model = Net(f"{model.name}_block_update"), model
        self._groups = replicas.groups(model.params)
        firsts = [group[0].blob for group in self._groups]
        for group in self._groups:
            replicas.add_local_sum(self.net, group)
        if replicas.world is not None and firsts:
            self.net.AllreduceCoalesced([replicas.world, *firsts], firsts)
        for group in self._groups:
            self._add_step(model.param_init_net, group[0], len(group) * replicas.ranks, rate, momentum, nesterov)
            replicas.add_local_copies(self.net, group)
        self.add_restart(model.param_init_net)

    def _add_step(self, init_net: Net, total: Placed, count: int, rate: float, momentum: float, nesterov: bool) -> None:
        net, param = self.net, total.blob
        common, velocity, former = param + "_g", param + "_v", param + "_prev"
        with scope.DeviceScope(total.device):
            for blob in [velocity, former] if nesterov else [velocity]:
                init_net.ConstantFill(param, blob, value=0.0)
            progress = net.Sub([net.Scale(param, param, scale=1 / count), common], param)
            net.Add([net.Scale(velocity, velocity, scale=momentum), net.Scale(progress, param, scale=rate)], velocity)
            net.Add([common, velocity], common)
            if nesterov:
                net.Sub([common, net.Scale(net.Sub([velocity, former], param), param, scale=momentum)], common)
                net.Copy(velocity, former)
            net.Copy(common, param)

    def add_restart(self, net: Net) -> None:
        """The next block starts from the first replica's parameters as they are."""
        for (param, device), *_ in self._groups:
            net.Copy(param, param + "_g", device_option=device)

    def add_momentum_reset(self) -> None:
        updates = [each for each in nested_operators(self._model.Proto().op) if each.type == "MomentumSGDUpdate"]
        for update in updates:
            moment = BlobReference(update.input[1])
            self.net.ConstantFill(moment, moment, value=0.0, device_option=update.device_option)
