import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, floats
from models import BIAS, EXAMPLE, WEIGHT, X, linear, nets, write

from caffe_lite.cli import main
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator

Y = X @ WEIGHT.T + BIAS


@pytest.fixture
def model(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return write(tmp_path / "model", linear())


@pytest.fixture
def pair_model(tmp_path):
    """Two inputs, and outputs with awkward names."""
    outputs = ["file", "gpu_0/[bold]b"]
    operators = [make_operator(kind, ["a", "b"], [name]) for kind, name in zip(("Sub", "Mul"), outputs)]
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", X[::-1])
    np.savez(tmp_path / "a.npz", a=X)
    np.savez(tmp_path / "both.npz", b=X[::-1], a=X)
    return write(tmp_path / "pair", nets([], operators, ["a", "b"], outputs))


@pytest.mark.parametrize("sample", ["sneaker.npy", "sneaker.png"])
def test_the_bundled_model(cli, sample):
    lines = cli("run", EXAMPLE, "--input", f"data={EXAMPLE / sample}", "--top", 2).splitlines()
    assert lines[0].startswith("input data float32[1, 1, 28, 28] from ")
    assert lines[1:3] == ["output prob float32[1, 10]", "class label score"]
    assert lines[3].startswith("7 Sneaker 100.00%")
    assert len(lines) == 5


def test_a_batch_with_labels_from_windows(cli, model):
    labels = ["[red]a[/red]", ":smile:", "", "b\x1b[2J", "é", "[/"]
    Path("labels.txt").write_bytes(("\r\n".join(labels) + "\r\n\r\n").encode("utf-8-sig"))
    out = cli(
        "run", model / "init_net.pb", model / "predict_net.pb", "-i", "x.npy", "--labels", "labels.txt", "--top", 9
    )
    for (_, index), score in np.ndenumerate(Y):
        label = labels[index].replace("\x1b", r"\x1b")
        printed = re.findall(re.escape(f"{index} {label}".strip()) + r" (\S+)$", out, re.MULTILINE)
        assert np.isclose(np.float32(printed), score, rtol=1e-3).any()
    assert re.findall(r"^(\d) (\d) ", out, re.MULTILINE) == [(str(item), str(Y[item].argmax())) for item in (0, 1)]


def test_a_long_label_goes_on_in_further_lines(model, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    (model / "labels.txt").write_text("great white shark, white shark, man-eater\n" * 6)
    assert main(["run", str(model), "-i", str(model.parent / "x.npy"), "--top", "1"]) == 0
    heading, first, more, *_ = capsys.readouterr().out.splitlines()[2:]
    assert len(heading) == len(first) <= 50
    assert heading.index("label") == first.index("great white") == len(more) - len(more.lstrip())
    assert more.endswith("man-eater")


def test_colours_can_be_forced(cli, model, monkeypatch):
    bare = cli("run", model, "-i", "x.npy")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    coloured = cli("run", model, "-i", "x.npy")
    assert "\x1b[1" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured).split() == bare.split()


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe raises another error there")
def test_a_closed_pipe_ends_it_quietly(model):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "caffe_lite", "run", model, "-i", model.parent / "x.npy"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, cwd=model.parent)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_models_own_labels_that_do_not_fit_are_mentioned(cli, model):
    (model / "labels.txt").write_text("a\nb\n")
    assert "the 2 labels don't fit these 6 classes" in cli("run", model, "-i", "x.npy")


def test_options_may_stand_between_the_nets(cli, model):
    assert "output y float32[2, 6]" in cli("run", model / "init_net.pb", "-i", "x.npy", model / "predict_net.pb")


@pytest.mark.parametrize("name", ["y.npy", "y.npz"])
def test_an_interrupted_save_keeps_the_old_file(model, tmp_path, monkeypatch, name):
    def interrupt(*_):
        raise KeyboardInterrupt

    (target := tmp_path / name).write_text("old")
    monkeypatch.setattr(np, "save", interrupt)
    assert main(["run", str(model), "-i", str(tmp_path / "x.npy"), "-o", str(target)]) == 130
    assert target.read_text() == "old"


def test_converts_float64_without_a_batch_axis(cli, model):
    np.save("a=b.npy", X[0].astype(np.float64))
    assert "input x float32[1, 20]" in cli("run", model, "-i", "a=b.npy", "-o", "y.npy")
    assert_same(np.load("y.npy"), Y[:1])


@pytest.mark.parametrize(
    "inputs",
    [["a.npy", "b.npy"], ["b.npy", "a=a.npy"], ["both.npz"], ["b=both.npz", "a=a.npy"], ["b.npy", "a.npz"]],
    ids=" ".join,
)
def test_saves_every_output(cli, pair_model, inputs):
    out = cli("run", pair_model, *(f"--input={text}" for text in inputs), "--output", "out.npz")
    assert "output gpu_0/[bold]b float32[2, 20]" in out
    with np.load("out.npz") as saved:
        assert list(saved) == ["file", "gpu_0/[bold]b"]
        assert_same(saved["file"], X - X[::-1])
        assert_same(saved["gpu_0/[bold]b"], X * X[::-1])


@pytest.mark.parametrize("command", [["bench", "--runs", 1], ["inspect"]], ids=["bench", "inspect"])
def test_a_file_takes_the_input_that_a_named_shape_leaves(cli, pair_model, command):
    out = cli(*command, pair_model, "-i", "b.npy", "--shape", "a=2,20")
    assert "Input a float32[2, 20]\nInput b float32[2, 20]" in out
    assert "given twice" in cli.error(*command, pair_model, "-i", "a=a.npy", "--shape", "a=2,20")


def test_one_npy_cannot_hold_two_outputs(cli, pair_model):
    assert "save them as .npz" in cli.error("run", pair_model, "-i", "both.npz", "-o", "out.npy")
    assert not Path("out.npy").exists()


@pytest.mark.parametrize(
    ("array", "shown"),
    [
        (np.float32(3), "[3.]"),
        (np.float32([[1, np.nan, np.inf]]), "2 of its values are NaN or infinite"),
        (np.zeros((0, 4), np.float32), "float32[0, 4]"),
        (floats(11, 4), "and 3 more items"),
        (np.arange(100), "[ 0 1 2 3 ... 96 97 98 99]"),
        (np.array([b"a", b"bc"]), "[b'a' b'bc']"),
    ],
)
def test_any_output_is_shown_and_saved(cli, tmp_path, array, shown):
    write(tmp_path, nets([], [make_operator("Copy", ["x"], ["y"])], ["x"], ["y"]))
    np.save("x.npy", array)
    assert shown in cli("run", ".", "-i", "x.npy", "-o", "y.npy")
    saved = np.load("y.npy")
    assert (saved.shape, saved.dtype) == (array.shape, array.dtype)
    np.testing.assert_array_equal(saved, array)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs 'x', as float32[?, 20]: add --input x=FILE"),
        ("-i nowhere.npy", "nowhere.npy: No such file"),
        ("-i data=x.npy", "has no input 'data'; it takes 'x'"),
        ("-i x.npy -i x.npy", "too many inputs"),
        ("-i x=x.npy -i x=x.npy", "given twice"),
        ("-i cut.npy", "cut.npy cannot be read as an array"),
        ("-i pickled.npy", "pickled.npy cannot be read as an array"),
        ("-i text.npy", "text.npy cannot be read as an array: it has no NumPy header"),
        ("-i narrow.npy", "'x' is float32[2, 7], but should be float32[?, 20]"),
        ("-i x.npy --labels text.npy", "has 2 labels, but the model has 6 classes"),
        ("-i x.npy -o y.txt", "must be named .npz or .npy"),
        ("-i x.npy -o nowhere/y.npz", "y.npz: its folder does not exist"),
        ("-i x.npy --labels empty.txt", "has 0 labels"),
        ("-i x.npy --library absent.so", "absent.so: "),
        ("--imput x.npy", "(see `caffe-lite run --help`)"),
        ("-i x.npy --top 0", "'0' is not a positive whole number"),
    ],
)
def test_mistakes_get_one_line(cli, model, arguments, message):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-9])
    Path("text.npy").write_text("1\n2\n")
    Path("empty.txt").touch()
    np.save("pickled.npy", np.array([{}]))
    np.save("narrow.npy", X[:, :7])
    assert message in cli.error("run", model, *arguments.split())


def test_another_size_is_told_the_one_that_the_model_was_saved_with(cli):
    np.save("large.npy", floats(2, 1, 32, 32))
    assert "was saved with the shape [1, 1, 28, 28]: FC" in cli.error("run", EXAMPLE, "-i", "large.npy")


def test_errors_keep_names_as_text(cli):
    assert "[bold]x\\n:smile: does not exist" in cli.error("run", "[bold]x\n:smile:")


def test_a_gpu_model_is_told_the_option(cli, model):
    init, predict = linear()
    init.device_option.device_type = caffe2_pb2.CUDA
    write(model, (init, predict))
    assert "--device cpu" in cli.error("run", model, "-i", "x.npy")
    assert "output y float32[2, 6]" in cli("run", model, "-i", "x.npy", "--device", "cpu")


def test_a_string_is_not_saved_without_its_last_bytes(cli, tmp_path):
    words = make_operator("GivenTensorStringFill", [], ["words"], {"shape": [2], "values": [b"a", b"b\0"]})
    write(tmp_path, nets([words], [make_operator("Gather", ["words", "x"], ["y"])], ["x", "words"], ["y"]))
    np.save("x.npy", np.int32([1]))
    assert "ends in a zero byte" in cli.error("run", tmp_path, "-i", "x.npy", "-o", "y.npy")
