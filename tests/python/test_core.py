import copy
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, scope, utils, workspace
from caffe_lite.python.core import BlobReference, CreateOperator, DeviceOption, Net

GPU = DeviceOption(caffe2_pb2.CUDA, 1)


def wiring(net):
    """The external inputs, each operator's inputs and outputs, and the external outputs."""
    proto = net.Proto()
    parts = [[*proto.external_input], *([*op.input, ">", *op.output] for op in proto.op), [*proto.external_output]]
    return " | ".join(map(" ".join, parts)).replace(net.Name(), "NET")


@pytest.fixture
def net():
    return Net(uuid.uuid4().hex)


@pytest.fixture
def chain(net):
    net.AddExternalOutput(net.Relu("x", "y").Add("b", "z"))
    net.Relu("w", "v")
    return net


class TestOperators:
    def test_every_field(self):
        extra = utils.MakeArgument("first", [1.5])
        operator = CreateOperator(
            "T", [b"x", BlobReference("w")], "y", "n", "c", GPU, [extra], "E", "d", axis=1, absent=None, random_seed=3
        )
        assert operator == caffe2_pb2.OperatorDef(
            type="T", input=["x", "w"], output=["y"], name="n", control_input=["c"], engine="E", debug_info="d",
            device_option=DeviceOption(caffe2_pb2.CUDA, 1, random_seed=3), arg=[extra, {"name": "axis", "i": 1}],
        )  # fmt: skip
        assert not GPU.HasField("random_seed")

    @pytest.mark.parametrize("inputs", [None, 3, [None], [["x"]]])
    def test_what_names_no_blob_is_refused(self, inputs):
        with pytest.raises(TypeError, match="string or a BlobReference"):
            CreateOperator("Relu", inputs, "y")

    def test_arguments_go_both_ways(self):
        operator = CreateOperator("T", [], [], a=True, b=np.float32(2), c="s", d=np.ones((1, 2), int), e=[])
        assert utils.ArgsToDict(operator.arg) == {"a": 1, "b": 2.0, "c": b"s", "d": [1, 1], "e": None}

    def test_small_questions(self):
        assert (core.IsOperator("Relu"), core.IsOperator("Nope")) == (True, False)
        assert (core.DataType.FLOAT, core.DataType.INT64) == (1, 10)
        assert core.device_option_equal(DeviceOption(0, 1), DeviceOption(0, 2, random_seed=1))
        assert not core.device_option_equal(GPU, DeviceOption(caffe2_pb2.CUDA, 2))
        assert utils.NCHW2NHWC(np.zeros((1, 2, 3, 4))).shape == (1, 3, 4, 2)
        assert utils.NHWC2NCHW(np.zeros((1, 2, 3, 4))).shape == (1, 4, 2, 3)


class TestScopes:
    def test_name_scopes_nest_and_apply_to_strings_only(self):
        with core.NameScope("a"), core.NameScope(""), core.NameScope("b"):
            assert CreateOperator("Add", ["x", BlobReference("w")], "y").input == ["a/b/x", "w"]
            with core.NameScope("c", reset=True):
                assert core.ScopedName("x") == core.ScopedBlobReference("x") == "c/x"
            with scope.EmptyNameScope():
                assert core.ScopedName("x") == "x"

    def test_device_scopes_pass_on_the_node_and_extra_info(self):
        with core.DeviceScope(DeviceOption(0, extra_info=["b"]), "node"):
            with core.DeviceScope(DeviceOption(1, extra_info=["a"])):
                inherited = DeviceOption(1, node_name="node", extra_info=["a", "b"])
                assert CreateOperator("Relu", "x", "y").device_option == inherited
            assert CreateOperator("Relu", "x", "y", device_option=GPU).device_option == GPU
            with scope.EmptyDeviceScope():
                assert not CreateOperator("Relu", "x", "y").HasField("device_option")

    def test_scopes_belong_to_a_thread_and_end_with_an_exception(self):
        def scopes():
            return scope.CurrentNameScope(), scope.CurrentDeviceScope()

        with pytest.raises(KeyError), core.NameScope("a"), core.DeviceScope(GPU), ThreadPoolExecutor(1) as pool:
            assert (scopes(), pool.submit(scopes).result()) == (("a/", GPU), ("", None))
            raise KeyError
        assert scopes() == ("", None)


class TestReferences:
    def test_a_reference_stands_for_its_name(self, net):
        blob = BlobReference(b"a/b/c", net)
        assert {"a/b/c": 1}[blob] == 1
        assert (blob == b"a/b/c", blob != "c", blob != 3, repr(blob)) == (True, True, True, 'BlobReference("a/b/c")')
        assert (blob.GetNameScope(), blob.GetUnscopedName()) == ("a/b/", "c")
        assert ("_" + blob + "_w", (blob + "_w").Net()) == ("_a/b/c_w", net)
        assert copy.deepcopy(blob) == blob

    def test_mistakes_are_explained(self, net):
        with pytest.raises(AttributeError, match="belongs to no net"):
            BlobReference("x").Relu()
        with pytest.raises(AttributeError, match="did you mean Relu"):
            net.Rellu("x")
        with pytest.raises(RuntimeError, match=r"net\.Add"):
            BlobReference("x") + BlobReference("y")


class TestBuilding:
    def test_inputs_that_are_not_defined_become_external(self, chain):
        assert wiring(chain) == "x b w | x > y | y b > z | w > v | z"
        assert (chain.external_inputs, chain.external_outputs) == (["x", "b", "w"], ["z"])
        assert [chain.BlobIsDefined(name) for name in "xyq"] == [True, True, False]
        assert [chain.UsesBlob(name) for name in "xyz"] == [True, True, False]
        assert (chain.UsedBlobNames(), chain.GetBlobRef("y").Net()) == (set("xybzwv"), chain)

    def test_outputs_are_named_as_in_caffe2(self, net):
        name = net.Name()
        assert [net.Relu("x"), net.Relu("x"), net.Relu("x", 1)] == [f"{name}/Relu{end}" for end in ("", "_2", ":0")]
        assert net.Relu("x", 2) == (f"{name}/Relu_2:0", f"{name}/Relu:1")
        assert net.Relu("x", []) is None
        with core.NameScope("s"):
            assert net.Relu("x") == f"s/{name}/Relu"
            assert [net.NextScopedBlob("y"), net.NextScopedBlob("y")] == ["s/y", "s/y_auto_0"]
        assert (net.NextBlob("x"), net.NextName(), net.NextName()) == ("x_auto_0", f"{name}_blob_0", f"{name}_blob_1")

    def test_names_of_nets_are_unique(self, net):
        name = net.Name()
        net.Relu("x", f"{name}_blob_7")
        copied = Net(net.Proto())
        assert (str(copied), str(Net(name)), copied.NextName()) == (f"{name}_1", f"{name}_2", f"{name}_1_blob_8")
        assert net.Name() == name

    def test_edits_of_the_proto_are_seen(self, chain):
        chain.Proto().op[0].output[0] = "renamed"
        assert (chain.BlobIsDefined("renamed"), chain.BlobIsDefined("y")) == (True, False)

    def test_the_work_for_an_operator_does_not_grow_with_the_net(self, net, monkeypatch):
        lookups, defined = [], Net.BlobIsDefined
        monkeypatch.setattr(Net, "BlobIsDefined", lambda self, blob: lookups.append(self._index) or defined(self, blob))
        blob = net.Relu("x")
        for _ in range(500):
            blob = blob.Add(net.NextBlob())
        assert len(lookups) < 10 * 500
        assert len(set(lookups)) == 1

    def test_external_blobs_are_checked(self, chain):
        with core.NameScope("s"):
            assert (chain.AddExternalInput("p", "q"), chain.AddScopedExternalInputs("p")) == (["p", "q"], ["s/p"])
            chain.AddScopedExternalOutputs("p")
        assert chain.external_outputs == ["z", "s/p"]
        with pytest.raises(AssertionError, match="already has"):
            chain.AddExternalInput("x")
        with pytest.raises(AssertionError, match="does not define"):
            chain.AddExternalOutput("nope")
        with pytest.raises(KeyError, match="does not define"):
            chain.GetBlobRef("nope")

    def test_append_net_and_operators(self, chain):
        other = Net("other")
        other.AddExternalOutput(other.Add(["z", "new"], "q"))
        chain.AppendNet(other, GPU).insert_op_at_idx(CreateOperator("ConstantFill", [], "c"), 0)
        assert wiring(chain) == "x b w new | > c | x > y | y b > z | w > v | z new > q | z q"
        assert [op.device_option == GPU for op in chain.Proto().op] == [False] * 4 + [True]
        assert not other.Proto().op[0].HasField("device_option")

    @pytest.mark.parametrize(
        ("value", "dtype"),
        [(1.5, "f4"), ([[2**40, 1]], "i8"), (np.int32([1]), "i4"), (np.uint8([1]), "i4"), ([True], "?"), ([b"a"], "O")],
    )
    def test_const(self, net, value, dtype):
        blob, place = net.Const(value), workspace.C.Workspace()
        place.run(net)
        assert_same(place.fetch_blob(blob), np.array(value, dtype))

    def test_seeds_and_devices(self, chain):
        for options, seeds in [({}, [5, 6, 7]), ({"sequence_seed": False}, [5, 5, 5])]:
            chain.set_rand_seed(5, **options)
            assert [op.device_option.random_seed for op in chain.Proto().op] == seeds
        chain.RunAllOnGPU(1, use_cudnn=True)
        assert (chain.Proto().device_option, chain.Proto().op[0].engine) == (GPU, "CUDNN")


class TestCopies:
    def test_clone(self, chain):
        chain.add_attribute("note", 1)
        clone = chain.Clone("clone", {"x": "X", BlobReference("z"): "Z"})
        assert (wiring(clone), clone.get_attributes("note")) == ("X b w | X > y | y b > Z | w > v | Z", [1])
        assert wiring(chain.Clone("clone", op_id_mask=[1], update_external_list=True)) == "y b | y b > z | z"
        assert wiring(chain) == "x b w | x > y | y b > z | w > v | z"

    def test_clone_renames_inside_branches(self, chain):
        outer = Net(caffe2_pb2.NetDef(op=[CreateOperator("If", ["c", "x"], "z", then_net=chain.Proto())]))
        assert outer.Clone("clone", {"x": "X"}).Proto().op[0].arg[0].n.op[0].input == ["X"]

    def test_clone_partial(self, chain):
        clone, outputs = chain.ClonePartial(name := uuid.uuid4().hex, {"y": "Y"}, ["z"])
        assert (wiring(clone), outputs) == ("Y b | Y b > NET/z | NET/z", [f"{name}/z"])

    def test_versions_of_blobs(self, chain):
        chain.Relu("z", "z")
        ssa, versions = core.get_ssa(chain)
        assert (ssa[-1], core.get_undefined_blobs(ssa)) == (([("z", 1)], [("z", 2)]), set("xbw"))
        assert core.get_output_producers(ssa)["z", 1] == 1
        assert core.get_op_ids_in_path(ssa, versions, ["y"], ["z"]) == [1, 3]


def test_a_bound_clone_shares_its_inputs_and_owns_the_rest():
    net = Net("bound")
    net.Relu(net.Add(["x", "w"], "sum"), "y")
    clone, names = core.clone_and_bind_net(net, "clone", "own/", {"w": "other"})
    assert names == {"x": "x", "w": "other", "sum": "own/sum", "y": "own/y"}
    assert clone.UsedBlobNames() == set(names.values())


def test_a_gradient_is_found_by_either_of_its_parts():
    gradients = [None, "a", core.GradientSlice("i", "v")]
    assert [core.GetIndexFromGradientList(gradients, name) for name in "aivx"] == [1, 2, 2, None]
