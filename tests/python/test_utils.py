import pytest
from google.protobuf.message import DecodeError
from models import EXAMPLE

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, dyndep, models, utils

NET = caffe2_pb2.NetDef(name="n", op=[core.CreateOperator("Scale", "x", "y", scale=-2.0)])


def test_a_message_is_read_as_text_or_as_bytes(tmp_path):
    (tmp_path / "text").write_text(str(NET))
    utils.ConvertProtoToBinary(caffe2_pb2.NetDef, tmp_path / "text", tmp_path / "binary")
    for data in (str(NET), (tmp_path / "binary").read_bytes()):
        assert utils.GetContentFromProtoString(data, {caffe2_pb2.NetDef: lambda net: net}) == NET
    with pytest.raises(DecodeError, match="none of"):
        utils.GetContentFromProtoString(b"\xff", {caffe2_pb2.NetDef: print})


def test_operators_are_compared_but_for_some_fields():
    named = core.CreateOperator("Scale", "x", "y", "named", scale=-2.0)
    assert utils.OpAlmostEqual(NET.op[0], named, "name")
    assert not utils.OpAlmostEqual(NET.op[0], named, ["engine"])


def test_debug_passes_on_results_and_errors():
    divide = utils.debug(lambda value: 1 / value)
    assert divide(value=2) == 0.5
    with pytest.raises(ZeroDivisionError):
        divide(0)


def test_only_the_libraries_of_caffe2_are_accepted(tmp_path):
    own = ["@/caffe2/caffe2/mpi:mpi_ops", "//caffe2/caffe2/contrib/nccl:nccl_ops", "/a/libcaffe2_detectron_ops_gpu.so"]
    for name in own:
        dyndep.InitOpsLibrary(name)
    assert dyndep.GetImportedOpsLibraries() >= set(own)
    (tmp_path / "libmine.so").touch()
    with pytest.raises(OSError, match="cannot load it"):
        dyndep.InitOpsLibrary(tmp_path / "libmine.so")


def test_models_are_found_by_name(monkeypatch):
    monkeypatch.setenv("CAFFE2_MODELS", str(EXAMPLE.parent))
    assert models.fashion_mnist.predict_net.external_output == ["prob"]
    with pytest.raises(AttributeError, match=r"no model in .*absent"):
        _ = models.absent
    with pytest.raises(ImportError, match="cannot import name 'absent'"):
        from caffe_lite.python.models import absent  # noqa: F401
