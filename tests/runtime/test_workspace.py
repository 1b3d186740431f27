import numpy as np
import pytest
from harness import assert_same, f32, floats

from caffe_lite import Tensor
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.runtime.workspace import Workspace

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
AWKWARD = {
    "strided": GRID[::2, ::-3],
    "transposed": GRID.T,
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "read-only": np.frombuffer(GRID.tobytes(), np.float32),
    "big-endian": GRID.astype(">f4"),
    "big-endian and strided": GRID.astype(">i8")[:, 1],
    "unaligned": np.frombuffer(b"x" + GRID.tobytes(), np.float32, offset=1),
    "scalar": np.array(2, np.int16),
    "empty": GRID[:0],
    "strings": np.array([[b"a\0", b""], [b"c", b"d"]], object).T,
    "one string": np.array(b"a", object),
}


def relu_net(**fields):
    return caffe2_pb2.NetDef(name="net", op=[make_operator("Relu", "x", "y")], **fields)


@pytest.fixture
def workspace():
    workspace = Workspace()
    workspace.feed("x", f32([-1, 2]))
    return workspace


@pytest.mark.parametrize("kind", AWKWARD)
def test_any_layout_is_fed(workspace, kind):
    array = AWKWARD[kind]
    workspace.feed("x", array)
    assert_same(workspace.fetch("x"), array.astype(array.dtype.newbyteorder("=")), 0)


def test_feed_and_fetch_copy(workspace):
    array = floats(3)
    workspace.feed("x", array)
    workspace.feed("t", Tensor.from_numpy(array))
    array[:] = 0
    workspace.fetch("x")[:] = 0
    assert_same(workspace.fetch("x"), floats(3))
    assert_same(workspace.fetch("t"), floats(3))


@pytest.mark.parametrize("value", [np.ones(2, np.uint32), np.ones(2, complex), None, {"a": 1}, np.ones((1,) * 17)])
def test_a_refused_feed_changes_nothing(workspace, value):
    for name in ("x", "new"):
        with pytest.raises(RuntimeError, match=f"cannot feed blob '{name}'"):
            workspace.feed(name, value)
    assert (workspace.blob_names(), workspace.fetch("x").tolist()) == (["x"], [-1, 2])


def test_a_device_that_is_missing_is_refused(workspace):
    gpu = caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA)
    with pytest.raises(RuntimeError, match="CUDA"):
        workspace.feed("x", floats(1), gpu)
    with pytest.raises(RuntimeError, match=r"Relu .*CUDA"):
        workspace.create_net(relu_net(device_option=gpu))


def test_a_child_shares_its_parent_s_blobs_and_keeps_new_ones(workspace):
    child = workspace.child()
    child.feed("x", f32([3]))
    child.run_net_once(relu_net())
    assert (workspace.blob_names(), child.blob_names(), workspace.fetch("x").tolist()) == (["x"], ["x", "y"], [3])
    child.create_local_blob("x").reset(b"mine")
    assert (child.fetch("x"), workspace.fetch("x").tolist()) == (b"mine", [3])


def test_a_child_with_forwarded_blobs_sees_only_those(workspace):
    child = workspace.child({"inner": "x"})
    assert (child.blob_names(), child.find_blob("inner")) == (["inner"], workspace.find_blob("x"))
    with pytest.raises(RuntimeError, match="'absent' does not exist in the parent"):
        workspace.child({"inner": "absent"})


def test_a_net_keeps_its_definition_and_its_blobs(workspace):
    definition = relu_net()
    net = workspace.create_net(definition)
    definition.op[0].input[0] = "changed"
    workspace.remove_blob("x")
    net.run()
    assert (net.definition, workspace.fetch("y").tolist()) == (relu_net(), [0, 2])


def test_a_failed_overwrite_leaves_the_old_net(workspace):
    net = workspace.create_net(relu_net())
    with pytest.raises(RuntimeError, match="writes its external output 'z'"):
        workspace.create_net(relu_net(external_output=["z"]), overwrite=True)
    assert workspace.nets == {"net": net}
