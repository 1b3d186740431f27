"""Databases, counters and Python operators under a GPU's device scope."""

import numpy as np
import pytest
from harness import floats, strings
from numpy.testing import assert_array_equal

from caffe_lite.ops.execution.devices import option_for
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, utils, workspace

X = floats(4, 5)


@pytest.fixture
def space(device):
    space = workspace.C.Workspace()
    space.feed_blob("x", X, option_for(device))
    return space


def devices_of(space, *names):
    return [space.runtime.get_blob(name).get().device for name in names]


def test_checkpoints_move_between_devices(space, device, tmp_path):
    db = {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1}
    space.feed_blob("s", strings([b"a"]))
    space.run(core.CreateOperator("Save", ["x", "s"], [], **db))
    for options, wanted in [({}, "cpu"), ({"keep_device": 1}, device), ({"device_option": option_for(device)}, device)]:
        other = workspace.C.Workspace()
        other.run(core.CreateOperator("Load", [], [], load_all=1, **db, **options))
        assert devices_of(other, "x", "s") == [wanted, "cpu"]
        assert_array_equal(other.fetch_blob("x"), X)


def test_batches_go_to_the_device_and_counts_stay_on_the_cpu(space, device, tmp_path):
    record = caffe2_pb2.TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, [X, strings(b"a")]))
    core.C.create_db("minidb", tmp_path / "db", core.C.Mode.new).new_transaction().put("0", record.SerializeToString())
    net = core.Net("net")
    with core.DeviceScope(option_for(device)):
        net.TensorProtosDBInput(net.CreateDB([], db=str(tmp_path / "db"), db_type="minidb"), ["y", "s"])
        space.feed_blob("i", np.int64([4]))
        net.Iter("i", "i")
    space.run(net)
    assert devices_of(space, "y", "s", "i") == [device, "cpu", "cpu"]
    assert_array_equal(space.fetch_blob("y"), X)
    assert space.fetch_blob("i") == 5


def test_a_python_operator_writes_in_place(space, device):
    def double(inputs, outputs):
        outputs[0].data[...] = 2 * inputs[0].data

    space.run(core.CreatePythonOperator(double, "x", "x", device_option=option_for(device)))
    assert devices_of(space, "x") == [device]
    assert_array_equal(space.fetch_blob("x"), 2 * X)
