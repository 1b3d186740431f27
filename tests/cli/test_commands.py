import re
import subprocess
import sys
from pathlib import Path

from models import EXAMPLE, linear, write

import caffe_lite
from caffe_lite._ext import cpu
from caffe_lite.cli import reference
from caffe_lite.ops.schema import registry


def test_info(cli):
    out = cli("info")
    assert f"Version {caffe_lite.__version__}" in out
    assert f"Instruction set {cpu.ISA}" in out
    assert f"Threads {caffe_lite.get_num_threads()}" in out


def test_help(cli):
    assert all(name in cli() for name in ("run", "bench", "ops", "info"))
    assert "--labels FILE" in cli("run", "--help")
    assert "invalid choice" in cli.error("walk")


def test_runs_as_a_module(tmp_path):
    command = [sys.executable, "-m", "caffe_lite", "run", "nowhere"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: nowhere does not exist\n")


def test_the_process_ends_after_its_handlers_with_all_output_written(python):
    code = """
        import atexit, sys
        from caffe_lite.__main__ import process
        sys.argv[1:] = ["info"]
        process()
        atexit.register(print, "last words", end="")
    """
    assert python(code, PYTHONUNBUFFERED="").endswith("last words")


def test_bench_takes_the_shape_from_the_model(cli):
    out = cli("bench", EXAMPLE, "--runs", 3, "--threads", 3)
    assert "Input data float32[1, 1, 28, 28]\nThreads 3 " in out
    assert re.search(r"Median [\d.]+ m?s over 3 runs\nSpread .*\nFirst result ", out)
    assert sys.platform == "win32" or re.search(r"Memory .*\d+ MB at the peak", out)


def test_bench_makes_up_inputs(cli, tmp_path):
    write(tmp_path, linear())
    assert "add --shape x=SIZES" in cli.error("bench", ".")
    assert "is not a shape" in cli.error("bench", ".", "--shape", "x=-1,20")
    assert "Input x float32[7, 20]" in cli("bench", ".", "--shape", "7x20", "--runs", 1)


def test_ops_lists_and_describes(cli):
    assert set(registry.all_schemas()) <= set(cli("ops").split())
    out = cli("ops", "conv")
    assert "(X, " in out
    assert 'order (string, default "NCHW")' in out
    assert "pad_t (int)" in out
    assert "did you mean Softmax" in cli.error("ops", "Softmx")


def test_every_link_in_the_reference_has_its_heading():
    text = reference.document()
    anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("^### (.*)", text, re.M)]
    assert set(re.findall(r"\]\(#(.*?)\)", text)) == set(anchors)
    assert text.count("The distance between rows of taps") == 1


def test_the_reference_is_current():
    stored = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
    current = stored == reference.document()
    assert current, "run scripts/generate_operator_docs.py"
