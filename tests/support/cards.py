"""What the tests in tests/gpu share: nets on a device, and the stand-in card's counters."""

import ctypes
from contextlib import contextmanager

from caffe_lite.ops.execution.devices import move_net, option_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

EVENTS = ("launch", "upload", "download", "copy", "wait", "allocation", "free")


def net_on(device, *operators):
    net = caffe2_pb2.NetDef(name="test", op=operators)
    move_net(net, device)
    return net


def workspace_on(device, **arrays):
    workspace = Workspace()
    for name, array in arrays.items():
        workspace.feed(name, array, option_for(device))
    return workspace


class StandIn:
    """The library behind a stand-in driver, which must be loaded."""

    def __init__(self):
        self._library = ctypes.CDLL("libcard.so")
        self._library.stand_in_count.restype = ctypes.c_longlong

    def count(self, name):
        return self._library.stand_in_count(name.encode())

    def current_card(self):
        return self._library.stand_in_current_card()

    @contextmanager
    def counting(self, *kernels):
        """Gives a dict that, after the block, holds how many of each of EVENTS and of these kernels there were."""
        before, counts = {name: self.count(name) for name in (*EVENTS, *kernels)}, {}
        yield counts
        counts.update({name: self.count(name) - count for name, count in before.items()})

    @contextmanager
    def free_memory(self, nbytes):
        self._library.stand_in_set_free_memory(ctypes.c_size_t(nbytes))
        try:
            yield
        finally:
            self._library.stand_in_set_free_memory(ctypes.c_size_t(4 << 30))
