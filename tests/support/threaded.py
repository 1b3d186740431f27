"""For tests of threads, none of which may depend on how fast those are."""

import threading

from caffe_lite.ops.stored.callbacks import Callbacks, register_callbacks
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

PATIENCE = 120  # seconds after which a thread counts as hanging


class Call(threading.Thread):
    """A function that starts to run on a thread of its own."""

    def __init__(self, function, *arguments):
        super().__init__(daemon=True)
        self._call, self._value, self._error = lambda: function(*arguments), None, None
        self.start()

    def run(self):
        try:
            self._value = self._call()
        except BaseException as error:
            self._error = error

    def is_waiting(self):
        """A true answer on a slow machine proves little, but a false one is never wrong."""
        self.join(0.02)
        return self.is_alive()

    def result(self):
        self.join(PATIENCE)
        assert not self.is_alive(), "the thread hangs"
        if self._error is not None:
            raise self._error
        return self._value


def calling(function, inputs=""):
    """An operator that calls a function with its inputs' values."""

    def make(scope):
        return lambda blobs, outputs: function(*(blob.get().numpy(writable=False).copy() for blob in blobs))

    return make_operator("Python", inputs.split(), [], {"token": register_callbacks("call", Callbacks(make))})


def net_of(*operators, **fields):
    return caffe2_pb2.NetDef(op=operators, **fields)


class Gate:
    """Its `operator` keeps a net running until the gate is opened."""

    def __init__(self):
        self._reached, self._open = threading.Event(), threading.Event()
        self.operator = calling(self._pass)

    def _pass(self):
        self._reached.set()
        assert self._open.wait(PATIENCE)

    def await_net(self):
        assert self._reached.wait(PATIENCE)

    def open(self):
        self._open.set()
