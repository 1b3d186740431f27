import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, floats

import caffe_lite
from caffe_lite.cli import main
from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.wire import SplitNet
from caffe_lite.python import brew, core, model_helper, workspace
from caffe_lite.python.predictor import mobile_exporter, predictor_exporter, predictor_py_utils
from caffe_lite.runtime.loading import Model

X = floats(2, 3, 5, 5)


@pytest.fixture
def model():
    """It has run on X, and `y` is its result. Its statistics are not among its parameters."""
    model = model_helper.ModelHelper("model")
    brew.relu(model, brew.spatial_bn(model, brew.conv(model, "x", "c", 3, 4, 3), "y", 4, is_test=True), "y")
    workspace.RunNetOnce(model.param_init_net)
    for name, array in {"x": X, "y_rm": floats(4), "y_riv": floats(4, low=1, high=2)}.items():
        workspace.FeedBlob(name, array)
    workspace.RunNetOnce(model.net)
    model.y = workspace.FetchBlob("y")
    return model


def export(model, db_type="minidb", **options):
    meta = predictor_exporter.PredictorExportMeta(model.net, model.params, ["x"], ["y"], **options)
    predictor_exporter.save_to_db(db_type, "db", meta)
    workspace.ResetWorkspace()


def test_mobile_export_keeps_statistics_and_in_place_outputs(model):
    (y,) = workspace.Predictor(*mobile_exporter.Export(workspace, model.net, model.params)).run([X])
    assert_same(y, model.y, scale=abs(model.y).mean())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?"])
def test_mobile_export_keeps_dtypes(dtype):
    net, array = caffe2_pb2.NetDef(), np.arange(-3, 3).astype(dtype).reshape(2, 3)
    mobile_exporter.add_tensor(net, "w", array)
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchBlob("w"), array, 0)


def test_mobile_export_does_not_round_doubles():
    with pytest.raises(ValueError, match="'w' is float64"):
        mobile_exporter.add_tensor(caffe2_pb2.NetDef(), "w", np.array([0.1]))


def test_a_database_runs_in_a_workspace_and_as_a_model(model, db_type):
    with core.NameScope("ignored"):
        export(model, db_type)
    assert_same(caffe_lite.load("db")(X)[0], model.y, scale=abs(model.y).mean())
    net = predictor_exporter.prepare_prediction_net("db", db_type)
    assert workspace.FetchBlob("x").shape == X.shape
    workspace.FeedBlob("x", X)
    workspace.RunNet(net)
    assert_same(workspace.FetchBlob("y"), model.y, scale=abs(model.y).mean())
    np.save("x.npy", X)
    assert main(["run", "db", "-i", "x.npy"]) == 0


def test_a_named_model_with_several_inputs():
    net = core.Net("lookup")
    net.Add([net.Gather(["table", "ids"], "rows"), "offset"], "y")
    workspace.FeedBlob("table", np.int8([[1], [2]]).astype("i8"))
    shapes = {"ids": [1], "offset": [1], "y": [1, 1]}
    meta = predictor_exporter.PredictorExportMeta(net, ["table"], ["ids", "offset"], ["y"], shapes, name="part")
    predictor_exporter.save_to_db("minidb", "db", meta)
    assert caffe_lite.load("db")([np.int32([1, 0]), np.int64([10])])[0].tolist() == [[12], [11]]
    described = predictor_exporter.load_from_db("db", "minidb")
    assert predictor_py_utils.GetBlobs(described, meta.inputs_name()) == ["ids", "offset"]


def test_databases_that_are_no_models(model):
    workspace.RunOperatorOnce(core.CreateOperator("Save", "x", [], db="checkpoint", db_type="minidb"))
    with pytest.raises(ValueError, match="holds blobs but no net"):
        caffe_lite.load("checkpoint")
    export(model)
    Path("db").write_bytes(Path("db").read_bytes()[:-9])
    with pytest.raises(ValueError, match="db is truncated"):
        caffe_lite.load("db")


@pytest.mark.parametrize("where", ["extra_init_net", "global_init_net"])
def test_a_database_may_not_touch_files(model, where):
    saving = core.Net("saving")
    saving.Save("c_w", [], db="written", db_type="minidb")
    export(model, **{where: saving})
    with pytest.raises(ValueError, match="uses Save, but a loaded model may not read or write files"):
        caffe_lite.load("db")
    assert not Path("written").exists()


def test_a_model_refuses_python_even_in_a_net_that_was_not_searched():
    calls = []
    inner = caffe2_pb2.NetDef(op=[core.CreatePythonOperator(lambda *_: calls.append(1), [], [])])
    branch = make_operator("If", ["x"], [], {"then_net": inner})
    net = caffe2_pb2.NetDef(op=[branch], external_input=["x"], external_output=["x"])
    with pytest.raises(RuntimeError, match="a loaded model may not call Python"):
        Model(SplitNet(caffe2_pb2.NetDef()), net)([np.array(True)])
    assert not calls


def test_every_operator_with_a_path_or_a_function_says_that_it_reaches_outside():
    schemas = registry.all_schemas().items()
    named = [name for name, schema in schemas if {"db", "db_name", "filename", "token"} & schema.arguments().keys()]
    assert len(named) >= 7
    assert [name for name in named if not registry.find(name).reaches_outside(caffe2_pb2.OperatorDef())] == []


@pytest.mark.parametrize("dtype", ["f2", "f4", "i4", "i8"])
def test_mobile_export_makes_no_python_object_for_each_item(dtype):
    net, array = caffe2_pb2.NetDef(), np.arange(1000, 2000).astype(dtype).repeat(200)
    tracemalloc.start()
    mobile_exporter.add_tensor(net, "w", array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24 * array.size
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchBlob("w"), array, 0)


@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "u1", "i4", "i8", "?", "O"])
def test_a_loaded_database_keeps_dtypes(dtype):
    table = np.array([b"a", b"bc"], "O") if dtype == "O" else np.array([0, 100]).astype(dtype)
    net = core.Net("lookup")
    net.Gather(["table", "ids"], "y")
    workspace.FeedBlob("table", table)
    meta = predictor_exporter.PredictorExportMeta(net, ["table"], ["ids"], ["y"], {"ids": [1], "y": [1]})
    predictor_exporter.save_to_db("minidb", "db", meta)
    assert_same(caffe_lite.load("db")([np.int32([1, 0])])[0], table[::-1], 0)
