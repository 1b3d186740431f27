import numpy as np
import pytest
from harness import Refusal, f32, i64, integers, run_all, strings
from stateful import Sequence, op

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.workspace import Workspace

FED, ADD = {"x": f32([2, 4]), "z": f32([1])}, op("Accumulate", "x", "y", gamma=0.5)

CASES = [
    Sequence(op("DataCouple", "x z", "x"), fed=FED, x=FED["x"]),
    Refusal("DataCouple", [f32([1])], "must be the input in its place"),
    Sequence(op("FeedBlob", "", "s", value="text"), s="bytes"),
    Sequence(op("GetAllBlobNames", "", "names"), fed=FED, names=strings([b"names", b"x", b"z"])),
    Sequence(
        op("EstimateAllBlobSizes", "", "n s"), fed=FED, n=strings([b"n", b"s", b"x", b"z"]), s=i64([251, 83, 59, 55])
    ),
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.uint8, np.bool_])
def test_estimates_are_near_the_saved_sizes(dtype, tmp_path):
    options = caffe2_pb2.SerializationOptions(options=[{"chunk_size": 1000, "float_format": "FLOAT_BFLOAT16"}])
    workspace, path, given = Workspace(), tmp_path / "db", options.SerializeToString()
    workspace.feed("a", (integers(9000, below=128) + 128).astype(dtype))
    save = op("Save", "a", db=str(path), db_type="minidb", absolute_path=1, options=given)
    workspace.run_net_once(caffe2_pb2.NetDef(op=[save, op("EstimateAllBlobSizes", "", "names sizes", options=given)]))
    assert workspace.fetch("sizes")[0] == pytest.approx(path.stat().st_size, rel=0.05)
