"""The collectives in a world of one; tests/parallel/ runs them between ranks."""

import importlib.util

import numpy as np
import pytest
import ranks  # noqa: F401, which keeps MPI on this machine
from harness import Case, Refusal, Scenario, assert_same, floats, i64, names, run_all, strings

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace

X, Y, IMAGE = floats(2, 3), floats(2, 3, seed=1), floats(4, 3, 2, 5) + 1000
HALVES = np.float16([2048, 1])
MEAN, VARIANCE, OLD = floats(3), floats(3, low=0.5), floats(3, seed=1, low=0.5)


def in_world(kind, arrays, outputs, creator="MPICreateCommonWorld", **arguments):
    pytest.importorskip("mpi4py.MPI")
    workspace, inputs = Workspace(), names("in", len(arrays))
    for name, array in zip(inputs, arrays):
        workspace.feed(name, array)
    operators = [make_operator(creator, [], ["world"]), make_operator(kind, ["world", *inputs], outputs, arguments)]
    workspace.run_net_once(caffe2_pb2.NetDef(op=operators))
    return [workspace.fetch(name) for name in outputs]


class InWorld(Case):
    """An operator whose first input is a world."""

    def __init__(self, kind, inputs, expected, **arguments):
        super().__init__(kind, [X, *inputs], expected, **arguments)

    def setting(self):
        fed, _, definition = super().setting()
        if not importlib.util.find_spec("mpi4py"):
            return fed, [], definition
        del fed["in0"]
        return fed, [make_operator("CreateCommonWorld", [], ["in0"])], definition

    def check(self):
        expected = self.expected()
        self.compare(in_world(self.kind, self.inputs[1:], names("out", len(expected)), **self.arguments), expected)


class Creation(Case):
    def check(self):
        assert_same(in_world("Allreduce", [X], ["in0"], self.kind)[0], X)


CASES = [
    Creation("MPICreateCommonWorld", [], X),
    Creation("CreateCommonWorld", [], X),
    InWorld("MPIAllreduce", [i64([2**60 + 1])], i64([2**60 + 1])),
    InWorld("Allreduce", [X, Y], (X + Y, X + Y)),
    InWorld("MPIBroadcast", [np.array(True)], np.array(True)),
    InWorld("Broadcast", [X, Y], (Y, Y), root=1),
    InWorld("MPIAllgather", [X], X),
    InWorld("MPIAllgather", [X[:0]], X[:0]),
    InWorld("MPIAllgather", [X, Y[:1]], np.concatenate([X, Y[:1]])),
    InWorld("Allgather", [X, MEAN], np.append(X, MEAN)),
    InWorld("Reduce", [X], X),
    InWorld("MPIReduce", [X], X),
    InWorld("ReduceScatter", [X, Y, i64([3])], (*[(X + Y) * np.float32([[1], [0]])] * 2, i64([3]))),
    InWorld("Allreduce", [HALVES[:1], HALVES[1:], HALVES[1:]], (np.float16([2050]),) * 3),  # 2048 + 1 would be 2048
    InWorld("AllreduceCoalesced", [HALVES, X.astype(float), Y], (HALVES * 2, X.astype(float) * 2, Y * 2), scale=2.0),
    InWorld("Barrier", [], ()),
    InWorld("AllreduceCoalesced", [X, X[:0], IMAGE, Y[0, 0]], (X / 2, X[:0], IMAGE / 2, Y[0, 0] / 2), scale=0.5),
    InWorld("AllreduceCoalesced", [X, Y, IMAGE, MEAN], (X, Y, IMAGE, MEAN), buffer_bytes=50),
    InWorld(
        "AllreduceMoments",
        [IMAGE, MEAN, VARIANCE, OLD, OLD],
        (0.75 * OLD + 0.25 * MEAN, 0.75 * OLD + 0.25 * VARIANCE * 40 / 39, MEAN, (VARIANCE + 0.5) ** -0.5, VARIANCE),
        momentum=0.75,
        epsilon=0.5,
    ),
    InWorld("AllreduceChannelSums", [IMAGE, MEAN, VARIANCE], (MEAN, VARIANCE)),
    Case("ChannelMoments", [IMAGE], lambda x: (x.mean((0, 2, 3)), x.var((0, 2, 3))), tolerance=1e-4),
    Case("ChannelMoments", [IMAGE - 1000], lambda x: (x.mean((0, 1, 2)), x.var((0, 1, 2))), order="NHWC"),
    Scenario("NCCLAllreduce", [X, Y], lambda found: assert_same(found.fetch("in1"), X + Y), outputs=["in0", "in1"]),
    Case("NCCLReduce", [X, Y, X], lambda x, y, z: x + y + z, root=1),
    Case("NCCLBroadcast", [X, Y], (Y, Y), root=1),
    Case("NCCLAllGather", [X, Y], (np.stack([X, Y]),) * 2),
    Case("NCCLReduceScatter", [X, Y], lambda x, y: tuple(x + y)),
    Case("NCCLReduceScatter", [i64([1, 2]), i64([10, 20])], (np.int64(11), np.int64(22))),
    Refusal("NCCLReduceScatter", [X], "must have 1 rows"),
    Refusal("NCCLBroadcast", [X], "root 1 is not among the 1 inputs", root=1),
    Refusal("NCCLAllreduce", [X, MEAN], "must have shape", outputs=2),
    Refusal("Allreduce", [X, X], "holds Tensor, not a world"),
    Refusal("Allreduce", [X, X, X], "one output for each input"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("kind", "arrays", "outputs", "arguments", "pattern"),
    [
        ("Allreduce", [X, MEAN], ["a", "b"], {}, r"must have shape \[2, 3\]"),
        ("Broadcast", [strings([b"a"])], ["a"], {}, "must hold numbers"),
        ("Broadcast", [X], ["a"], {"root": 1}, "root 1 is not among the 1 sources"),
        ("MPIAllgather", [X[0, 0]], ["a"], {}, "at least 1 dimension"),
        ("AllreduceCoalesced", [X, Y], ["in1", "in0"], {}, "only its own input"),
        ("AllreduceChannelSums", [IMAGE, MEAN, X], ["a", "b"], {}, "one value for each of the 3 channels"),
        ("AllreduceChannelSums", [IMAGE, MEAN, MEAN, X], ["a", "b"], {}, "each device has 3 inputs and 2 outputs"),
        ("MPIAllgather", [X, MEAN], ["a"], {}, "rows of one shape"),
        ("Reduce", [X], ["a"], {"root": 1}, "root 1 is not among the 1 ranks"),
        ("ReduceScatter", [X, i64([7])], ["a", "b"], {}, "no shares of 6 items"),
        ("SendTensor", [X], [], {"dst": 1}, "dst 1 is not among the 1 ranks"),
        ("ReceiveTensor", [], ["a"], {}, "nothing was sent"),
        ("AllreduceWait", [X, X], ["a"], {}, "'in0' is not the output of an AllreduceStart"),
        ("CreateCommonWorld", [], ["a"], {"size": 2, "rank": 1}, "this is rank 0 of 1, not 1 of 2.*`mpiexec -n 2 "),
    ],
)
def test_refusals(kind, arrays, outputs, arguments, pattern):
    with pytest.raises(RuntimeError, match=pattern):
        in_world(kind, arrays, outputs, **arguments)
