"""Paths and names beyond ASCII, which Windows makes hard."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import caffe_lite
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.python import core, workspace

MODEL = Path(__file__).parent.parent / "examples" / "fashion_mnist"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(MODEL, tmp_path / "модель 模型 é")


def test_a_model_loads(folder):
    (scores,) = caffe_lite.load(folder).run([np.load(MODEL / "sneaker.npy")])
    assert scores.argmax() == 7


def test_a_file_is_replaced(folder):
    before = set(folder.iterdir())
    for contents in (b"first\n", b"second\r\n\x1a"):
        with atomic_write(folder / "重み.bin") as file:
            file.write(contents)
        assert (folder / "重み.bin").read_bytes() == contents
    assert set(folder.iterdir()) - before == {folder / "重み.bin"}


@pytest.mark.parametrize("kind", ["minidb", "lmdb"])
def test_a_checkpoint_is_saved_and_loaded(folder, kind):
    if kind == "lmdb":
        pytest.importorskip("lmdb")
    where = {"db": str(folder / "重み"), "db_type": kind, "absolute_path": 1}
    workspace.FeedBlob("вес", np.int64([1 << 40]))
    workspace.RunOperatorOnce(core.CreateOperator("Save", ["вес"], [], **where))
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(core.CreateOperator("Load", [], ["вес"], **where))
    assert workspace.FetchBlob("вес").tolist() == [1 << 40]
    workspace.ResetWorkspace()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' paths are text")
@pytest.mark.parametrize("kind", ["minidb", "lmdb"])
@pytest.mark.parametrize("name", ["caf\udce9", b"caf\xe9"])
def test_a_path_that_is_not_utf8(tmp_path, monkeypatch, kind, name):
    def run(operator, inputs, outputs, **arguments):
        workspace.RunOperatorOnce(core.CreateOperator(operator, inputs, outputs, db_type=kind, **arguments))

    if kind == "lmdb":
        pytest.importorskip("lmdb")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RuntimeError, match=r"Load.*caf.* does not exist"):
        run("Load", [], "w", db=name)
    workspace.FeedBlob("w", np.int32(7))
    run("Save", "w", [], db=name)
    assert [bytes(path) for path in Path().iterdir()] == [b"caf\xe9"]
    run("CreateDB", [], "reader", db=name)
    saved = workspace.SerializeBlob("reader")
    workspace.ResetWorkspace()
    workspace.DeserializeBlob("reader", saved)
    run("Load", "reader", "first", source_blob_names=["w"])
    run("Load", [], "w", dbs=[name])
    run("DBExists", [], "exists", db_name=name)
    assert workspace.FetchBlobs(["first", "w", "exists"]) == [7, 7, True]
    workspace.ResetWorkspace()


def test_the_command_escapes_what_its_output_cannot_encode(folder, python):
    (folder / "labels.txt").write_text("靴\n" * 10, encoding="utf-8")
    arguments = ["run", str(folder), "--input", str(folder / "sneaker.npy")]
    code = f"from caffe_lite.cli import main; assert main({arguments!a}) == 0"
    assert "\\u9774" in python(code, PYTHONIOENCODING="ascii")
