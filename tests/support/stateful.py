"""Cases for operators on state, which other operators must make first."""

import numpy as np
from harness import Case, assert_same, i64

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace


def op(kind, inputs="", outputs="", **arguments):
    return make_operator(kind, inputs.split(), outputs.split(), arguments)


class Sequence(Case):
    """Operators to run in order, the last of them the case's, and the blobs that they must leave."""

    def __init__(self, *operators, fed=None, **wanted):
        last = operators[-1]
        inputs = [(fed or {}).get(name, i64([1])) for name in last.input]
        super().__init__(last.type, inputs, tuple(np.empty(0) for _ in last.output))
        self.operators, self.fed, self.wanted = operators, fed or {}, wanted

    def backward(self, definition=None):
        return None

    def setting(self):
        return self.fed, self.operators[:-1], self.operators[-1]

    def check(self):
        workspace = Workspace()
        for name, array in self.fed.items():
            workspace.feed(name, array)
        workspace.run_net_once(caffe2_pb2.NetDef(op=self.operators))
        for name, want in self.wanted.items():
            if isinstance(want, str):
                assert workspace.get_blob(name).type_name == want
            else:
                assert_same(workspace.fetch(name), want)


def workspace_with(fed, *operators):
    """After these arrays were fed, and these operators run."""
    workspace = Workspace()
    for name, array in fed.items():
        workspace.feed(name, array)
    workspace.run_net_once(caffe2_pb2.NetDef(op=operators))
    return workspace
