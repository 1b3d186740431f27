import numpy as np
from harness import Case, Refusal, floats, i32, i64, prepared, run_all, strings

from caffe_lite.proto.arguments import make_operator

X = floats(2, 3, 4)
TEXT = strings([[b"a", b""], [b"c", b"b"]])
COPIES = ["Copy", "CopyCPUToGPU", "CopyGPUToCPU", "CopyFromCPUInput", "EnsureCPUOutput", "EnsureDense", "StopGradient"]

CASES = [
    *(Case(kind, [x], x) for kind in COPIES for x in (X, TEXT)),
    Case("CopyOnDeviceLike", [X, i32([1])], X),
    Case("Flatten", [X], X.reshape(2, 12)),
    Case("Flatten", [X], X.reshape(1, 24), axis=0),
    Case("Flatten", [X], X.reshape(24, 1), axis=3),
    Case("FlattenToVec", [X], X.ravel()),
    Case("MergeDim", [X], X.reshape(6, 4)),
    Case("PrependDim", [X.reshape(6, 4)], X, dim_size=2),
    Case("ExpandDims", [X], X.reshape(1, 2, 1, 3, 4, 1), dims=[5, 0, 2, 0]),
    Case("Squeeze", [X.reshape(1, 2, 1, 12, 1)], X.reshape(2, 12, 1), dims=[2, 0, 0]),
    Case("ResizeLike", [X, np.zeros((4, 6), bool)], X.reshape(4, 6)),
    Case("Reshape", [X], (X.reshape(2, 6, 2), i64([2, 3, 4])), shape=[0, -1, 2]),
    Case("Reshape", [X, i32([-1, 0])], (X.reshape(8, 3), i32([2, 3, 4]))),
    Case("Reshape", [TEXT, i64([4])], (TEXT.ravel(), i64([2, 2]))),
    Case("Reshape", [floats(1, 1)], floats(1, 1).reshape(()), shape=[]),
    Case("Reshape", [floats()], (floats().reshape(1), i64([])), shape=[1]),
    Case("Reshape", [floats(0, 4)], (floats(0, 2), i64([0, 4])), shape=[-1, 2]),
    Case("Reshape", [floats(0, 4)], (floats(0, 0), i64([0, 4])), shape=[0, -1]),
    Case("Reshape", [floats(4, 0)], (floats(0, 4), i64([4, 0])), shape=[0, 4]),
    Refusal("Flatten", [X], "axis 4 is out of range", axis=4),
    Refusal("MergeDim", [floats(3)], "at least 2 dimensions"),
    Refusal("PrependDim", [X], "does not divide", dim_size=3),
    Refusal("ExpandDims", [X], "reach past", dims=[4]),
    Refusal("ExpandDims", [X], "at most 16 dimensions", dims=list(range(14))),
    Refusal("Squeeze", [X], "does not have size 1", dims=[1]),
    Refusal("Squeeze", [X], "from 0 up", dims=[-1]),
    Refusal("ResizeLike", [X, floats(5)], "as many items"),
    Refusal("Reshape", [X], "no other negative", shape=[-4, -6]),
    Refusal("Reshape", [X], "one -1", shape=[-1, -1]),
    Refusal("Reshape", [X], "cannot take the shape", shape=[5, -1]),
    Refusal("Reshape", [floats(0, 4)], "cannot take the shape", shape=[2, 2]),
    Refusal("Reshape", [X], "either the argument"),
]

test_case = run_all(CASES)


def test_reshape_follows_a_shape_that_changes():
    workspace, net = prepared(make_operator("Reshape", ["x", "shape"], ["y", "old"]), [X, i64([4, 6])])
    for shape in [(4, 6), (3, 8)]:
        workspace.feed("shape", i64(shape))
        net.run()
        assert workspace.fetch("y").shape == shape
