from harness import Refusal, f32, run_all, strings
from stateful import Sequence, op

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

FED, ADD = {"x": f32([2, 4]), "z": f32([1])}, op("Accumulate", "x", "y", gamma=0.5)

CASES = [
    Sequence(op("DataCouple", "x z", "x"), fed=FED, x=FED["x"]),
    Refusal("DataCouple", [f32([1])], "must be the input in its place"),
    Sequence(op("FeedBlob", "", "s", value="text"), s="bytes"),
    Sequence(op("GetAllBlobNames", "", "names"), fed=FED, names=strings([b"names", b"x", b"z"])),
    Sequence(ADD, ADD, ADD, fed=FED, y=f32([3.5, 7])),
    Sequence(op("Accumulate", "x", "z"), op("Accumulate", "x", "z"), fed=FED, z=f32([4, 8])),
    Sequence(op("Accumulate", "x", "x", gamma=2.0), fed=FED, x=f32([6, 12])),
]

test_case = run_all(CASES)


def test_a_parents_blobs_may_be_left_out_of_the_names():
    parent = Workspace()
    parent.feed("outer", f32([1]))
    child = parent.child()
    child.run_net_once(caffe2_pb2.NetDef(op=[op("GetAllBlobNames", "", "names", include_shared=0)]))
    assert child.fetch("names").tolist() == [b"names"]
