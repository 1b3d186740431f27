import numpy as np
import pytest
from harness import f32, floats, i32, i64

import caffe_lite
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, workspace
from caffe_lite.python.core import CreateOperator, DataType

FORMS = {"object": lambda net: net, "proto": core.Net.Proto, "bytes": lambda net: net.Proto().SerializeToString()}


@pytest.fixture(autouse=True)
def fresh_workspace():
    with workspace.WorkspaceGuard("tests"):
        workspace.ResetWorkspace()
        workspace.FeedBlob("x", f32([1, -2]))
        yield


@pytest.fixture
def doubling():
    net = core.Net("doubling")
    net.AddExternalOutput(net.Add(["x", "x"], "x"))
    return net


def x():
    return workspace.FetchBlob("x").tolist()


class TestBlobs:
    def test_names_may_be_text_bytes_or_references_and_have_no_scope(self):
        with core.NameScope("s"):
            assert workspace.FeedBlob(core.BlobReference("a"), "é") and workspace.CreateBlob(b"b")
        assert (workspace.Blobs(), workspace.FetchBlobs([b"a"])) == (["a", "b", "x"], ["é".encode()])
        assert (workspace.HasBlob("b"), workspace.HasBlob("c")) == (True, False)
        with pytest.raises(TypeError, match="string or a BlobReference"):
            workspace.FeedBlob(f32([1]), "swapped")

    def test_a_missing_blob_is_an_error_and_an_empty_one_is_described(self):
        with pytest.raises(RuntimeError, match="'y' does not exist"):
            workspace.FetchBlob("y")
        workspace.ResetBlob("x")
        assert workspace.FetchBlob("x").startswith(b"x has no value")

    def test_a_tensor_proto_is_fed_as_its_array(self):
        workspace.FeedBlob("x", caffe2_pb2.TensorProto(dims=[1, 2], float_data=[3, 4]))
        assert x() == [[3, 4]]

    def test_blobs_is_a_dictionary(self):
        blobs = workspace.blobs
        blobs["y"] = i32([3])
        del blobs["x"]
        assert {name: array.tolist() for name, array in blobs.items()} == {"y": [3]}
        assert (len(blobs), "y" in blobs, "x" in blobs, blobs.get("x")) == (1, True, False, None)

    def test_feeding_follows_the_device_scope(self):
        with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA)):
            assert workspace.FeedBlob("x", f32([1]), core.DeviceOption(caffe2_pb2.CPU))
            with pytest.raises(RuntimeError, match="CUDA"):
                workspace.FeedBlob("x", f32([1]))


class TestRunning:
    def test_operators(self):
        operator = CreateOperator("Add", ["x", "x"], "x")
        assert workspace.RunOperatorOnce(operator) and workspace.RunOperatorMultiple(operator, 2)
        assert workspace.RunOperatorsOnce([operator, operator.SerializeToString()])
        assert x() == [32, -64]
        with pytest.raises(RuntimeError, match=r"^Relu \(writing 'y'\): input 'q' does not exist"):
            workspace.RunOperatorOnce(CreateOperator("Relu", "q", "y"))

    @pytest.mark.parametrize("form", FORMS)
    def test_nets(self, doubling, form):
        assert workspace.RunNetOnce(FORMS[form](doubling))
        assert (workspace.Nets(), x()) == ([], [2, -4])
        assert workspace.CreateNet(FORMS[form](doubling))
        for name, times in [(doubling, 1), (doubling.Name(), 2), (doubling.Proto(), 0)]:
            assert workspace.RunNet(name, times)
        assert (workspace.Nets(), x()) == ([doubling.Name()], [16, -32])

    @pytest.mark.parametrize("form", FORMS)
    def test_predictor(self, form):
        init, net = core.Net("init"), core.Net("predict")
        net.AddExternalOutput(net.Add(["data", init.Const([10.0], "b")], "y"))
        predictor = workspace.Predictor(FORMS[form](init), FORMS[form](net))
        assert predictor.run([f32([1])])[0].tolist() == predictor.run({"data": f32([1])})[0].tolist() == [11]
        assert workspace.Blobs() == ["x"]

    def test_a_net_is_replaced_only_on_request(self, doubling):
        workspace.CreateNet(doubling)
        doubling.Relu("x", "x")
        with pytest.raises(RuntimeError, match="overwrite=True"):
            workspace.CreateNet(doubling)
        workspace.CreateNet(doubling, overwrite=True)
        workspace.RunNet(doubling)
        assert x() == [2, 0]

    def test_a_deleted_net_frees_its_name(self, doubling):
        for _ in range(2):
            workspace.CreateNet(doubling)
            workspace.C.delete_net(doubling.Name())
        assert workspace.Nets() == []

    def test_mistakes_are_explained(self, doubling):
        with pytest.raises(RuntimeError, match=r"no net named 'doubling.*CreateNet"):
            workspace.RunNet(doubling)
        with pytest.raises(RuntimeError, match="not a serialized NetDef"):
            workspace.RunNetOnce(b"junk")
        with pytest.raises(TypeError, match=r"expected a NetDef.*not OperatorDef"):
            workspace.RunNetOnce(CreateOperator("Relu", "x", "y"))


class TestWorkspaces:
    def test_named_workspaces_are_separate(self):
        with pytest.raises(RuntimeError, match="no workspace named 'absent'"):
            workspace.SwitchWorkspace("absent")
        with pytest.raises(KeyError), workspace.WorkspaceGuard("other"):
            workspace.ResetWorkspace()
            assert (workspace.CurrentWorkspace(), workspace.Blobs()) == ("other", [])
            raise KeyError
        assert (workspace.CurrentWorkspace(), x()) == ("tests", [1, -2])
        assert {"default", "other", "tests"} <= set(workspace.Workspaces())

    def test_reset_drops_blobs_and_nets_but_keeps_the_root_folder(self, doubling, tmp_path):
        with workspace.WorkspaceGuard("rooted"):
            workspace.ResetWorkspace(tmp_path / "root")
            workspace.CreateNet(doubling, input_blobs=["x"])
            workspace.ResetWorkspace()
            assert (workspace.Blobs(), workspace.Nets(), workspace.RootFolder()) == ([], [], str(tmp_path / "root"))
        assert (tmp_path / "root").is_dir()

    def test_a_child_workspace(self, doubling):
        child = workspace.C.Workspace(workspace.C.Workspace.current)
        child.create_net(doubling).run()
        child.create_blob("b").feed(f32([1]))
        child.run(CreateOperator("Add", ["x", "b"], "y"))
        assert (child.blobs["y"].fetch().tolist(), child.blobs["y"].is_tensor()) == ([3, -3], True)
        assert (workspace.Blobs(), workspace.Nets(), list(child.nets), x()) == (["x"], [], [str(doubling)], [2, -4])


class TestGlobalInit:
    def test_flags_in_either_spelling(self, flags):
        workspace.GlobalInit(["caffe2", "--caffe2_keep_on_shrink=false", "--caffe2_max_keep_on_shrink_memory", "64"])
        core.GlobalInit(["caffe2", "--caffe2_log_level=0", "--help", "--caffe2_omp_num_threads=3"])
        assert (flags.keep_on_shrink, flags.max_keep_on_shrink_memory, caffe_lite.get_num_threads()) == (False, 64, 3)
        workspace.GlobalInit(["caffe2", "--caffe2_keep_on_shrink", "True", "--caffe2_mkl_num_threads=5"])
        workspace.GlobalInit(["caffe2", "--caffe2_omp_num_threads=0"])
        assert (flags.keep_on_shrink, caffe_lite.get_num_threads()) == (True, 5)

    @pytest.mark.parametrize("kind", ["fp", "fp_overflow"])
    def test_floating_point_exceptions_cannot_be_turned_on(self, flags, kind):
        workspace.GlobalInit(["caffe2", f"--caffe2_operator_throw_if_{kind}_exceptions=0"])
        with pytest.raises(RuntimeError, match="exceptions is not supported"):
            workspace.GlobalInit(["caffe2", f"--caffe2_operator_throw_if_{kind}_exceptions=1"])

    @pytest.mark.parametrize("flag", ["keep_on_shrink=maybe", "max_keep_on_shrink_memory=-1", "omp_num_threads"])
    def test_bad_values_are_refused(self, flags, flag):
        with pytest.raises(RuntimeError, match=flag.partition("=")[0]):
            workspace.GlobalInit(["caffe2", f"--caffe2_{flag}"])


class TestShapesAndCosts:
    @pytest.fixture
    def lookup(self):
        net = core.Net("lookup")
        net.Gather(["table", net.FlattenToVec("ids", "flat")], "rows")
        return net

    @pytest.mark.parametrize("form", FORMS)
    def test_types_are_followed(self, lookup, form):
        given = {"table": DataType.DOUBLE, "ids": DataType.INT64}
        shapes, types = workspace.InferShapesAndTypes(
            [FORMS[form](lookup)], {"table": (9, 4), "ids": [2, 3]}, blob_types=given
        )
        assert shapes == {"table": [9, 4], "ids": [2, 3], "flat": [6], "rows": [6, 4]}
        assert types == {**given, "flat": DataType.INT64, "rows": DataType.DOUBLE}

    def test_an_untyped_blob_is_float_unless_it_cannot_be(self, lookup):
        shapes, types = workspace.InferShapesAndTypes([lookup], {"table": [9, 4], "ids": [2]})
        assert (shapes["rows"], types["rows"], types["flat"]) == ([2, 4], DataType.FLOAT, DataType.INT32)
        with pytest.raises(RuntimeError, match=r"Gather \(operator 1 .*'flat' \(float32"):
            workspace.InferShapesAndTypes([lookup], {"table": [9, 4], "ids": [2]}, blob_types={"ids": DataType.FLOAT})

    def test_the_workspace_gives_shapes_types_and_values(self, lookup):
        workspace.blobs.update(table=floats(9, 4, dtype=np.float16), ids=i32([1, 2]), shape=i64([-1, 2]), text="a")
        lookup.Reshape(["rows", "shape"], ["pairs", "old"])
        shapes, types = workspace.InferShapesAndTypes([lookup])
        assert (shapes["pairs"], types["pairs"], "text" in shapes) == ([4, 2], DataType.FLOAT16, False)
        assert workspace.InferShapesAndTypes([], {"table": [1]}) == ({"table": [1]}, {"table": DataType.FLOAT16})
        assert not workspace.HasBlob("rows")

    def test_shapes_that_depend_on_data_are_left_out(self):
        net = core.Net("tile")
        net.LengthsTile(["x", "lengths"], "x").Relu([], "y")
        assert workspace.InferShapesAndTypes([net], {"x": [2], "lengths": [2]})[0] == {"lengths": [2]}

    def test_cost_is_flops_and_bytes_written_and_read(self):
        assert workspace.GetOperatorCost(CreateOperator("Relu", "a", "b"), ["x"]) == (2, 8, 8)
        assert workspace.GetOperatorCost(CreateOperator("Add", ["a", "b"], "c"), ["x", "x"]) == (2, 8, 16)
        with pytest.raises(RuntimeError, match="2 inputs, but 1 blobs"):
            workspace.GetOperatorCost(CreateOperator("Add", ["a", "b"], "c"), ["x"])


def test_an_operator_describes_itself():
    conv, get = workspace.C.OpSchema.get("Conv"), workspace.C.OpSchema.get
    assert (conv.min_input, conv.max_input, conv.min_output, conv.max_output) == (2, 3, 1, 1)
    assert (conv.input_desc[0][0], "convol" in conv.doc.lower()) == ("X", True)
    assert (get("Sum").max_input, get("Nope")) == (conv.inf, None)
    assert [argument.required for argument in get("PrependDim").args if argument.name == "dim_size"] == [True]
    assert "Conv" in core._REGISTERED_OPERATORS


def test_importing_leaves_slow_modules_alone(python):
    code = "import sys; from caffe_lite.python import core, workspace; print(*sys.modules)"
    assert not {"numpy.typing", "caffe_lite.proto.atomic"} & set(python(code).split())


def test_importing_loads_no_operator_family(python):
    code = "import sys, caffe_lite.python.workspace; print(*sys.modules)"
    parts = [name.split(".") for name in python(code).split() if name.startswith("caffe_lite.ops.")]
    assert {part[2] for part in parts if len(part) > 3} <= {"schema", "engines", "execution"}
