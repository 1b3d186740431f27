import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import Case, floats

import caffe_lite
from caffe_lite import FunctionSchema, functional, gpu
from caffe_lite.cli import main
from caffe_lite.observers import ProfileObserver
from caffe_lite.python import core, workspace
from caffe_lite.python.predictor import mobile_exporter

pytestmark = pytest.mark.skipif(not any(map(shutil.which, ("cc", "gcc", "clang", "cl"))), reason="no C compiler")

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_operator"
SERVICES = Path(__file__).with_name("services.c")
DEVICES = ["cpu", *(kind for kind in gpu.KINDS if gpu.count(kind))]
MINIMAL = """#include <caffe_lite/operator.h>
static int run(cfl_call *call) {{ *(float *)call->outputs[0].data = {value}; return CFL_OK; }}
static const cfl_operator one = {{"{name}", "", "", "Y", 0, 0, 0, run}};
CFL_LIBRARY(&one)
"""


def shrunk(x, threshold):
    return np.sign(x) * np.maximum(abs(x) - threshold, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_example_passes_the_harness_like_a_built_in_operator(dtype):
    assert caffe_lite.load_source(EXAMPLE / "soft_shrink.c") == ["SoftShrink", "SoftShrinkGradient"]
    Case("SoftShrink", [floats(7, 9, dtype=dtype)], lambda x: shrunk(x, 0.25), threshold=0.25).check()
    x = floats(300000, dtype=dtype)
    np.testing.assert_array_equal(functional.SoftShrink(x), shrunk(x, dtype(0.5)))


@pytest.mark.parametrize("device", DEVICES)
def test_the_example_trains(tmp_path, device):
    command = [sys.executable, "-W", "error:SoftShrink", EXAMPLE / "train.py", "--device", device]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert printed.stdout.strip() == "weights: [2.0, 0.0, 0.0, -1.0, 0.0, 0.0]", printed.stderr


def test_it_is_saved_loaded_and_profiled(tmp_path, capsys):
    library = caffe_lite.compile_library(EXAMPLE / "soft_shrink.c")
    caffe_lite.load_library(library)
    net, x = core.Net("shrinking"), floats(2, 5)
    net.AddExternalOutput(net.SoftShrink(net.AddExternalInput("x"), "y"))
    workspace.FeedBlob("x", x)
    for name, saved in zip(("init_net.pb", "predict_net.pb"), mobile_exporter.Export(workspace, net, [])):
        (tmp_path / name).write_bytes(saved.SerializeToString())
    model = caffe_lite.load(tmp_path)
    profile = model.AddObserver(ProfileObserver())
    np.testing.assert_allclose(model.run([x])[0], shrunk(x, 0.5))
    assert profile.by_type()["SoftShrink"].flops == 10
    assert main(["profile", str(tmp_path), "--shape", "2,5", "--runs", "1", "--library", str(library)]) == 0
    assert "SoftShrink" in capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
def test_casts_copies_and_outputs_sized_by_data(device):
    caffe_lite.load_source(SERVICES, kernels=EXAMPLE / "soft_shrink.cu")
    for dtype, values in ((np.int32, [[3, -1], [0, 7]]), (np.float16, [0.5, -2]), (np.int32, [-1]), (np.int32, [])):
        x = np.array(values, dtype)
        found = functional.Positives(x, device=device).to("cpu").numpy()
        assert (found.dtype, found.tolist()) == (dtype, x[x > 0].tolist())
    assert functional.Truncate([1.9, -2.9], device=device).to("cpu").numpy().tolist() == [1, -2]


def test_arguments_and_versions_reach_it():
    caffe_lite.load_source(SERVICES)
    assert functional.Echo(count=2).numpy().tolist() == [2, 3, 0, 0]
    assert functional.Echo(count=-1, word="é", ints=[4, 5], floats=[0.5, 1]).numpy().tolist() == [-1, 2, 9, 1.5]
    assert FunctionSchema("Echo").changes == {2: "Takes `word`."}
    with pytest.raises(RuntimeError, match=r"Echo.*'count' is required"):
        functional.Echo()


def test_inputs_are_checked_before_its_code_sees_them():
    caffe_lite.load_source(SERVICES)
    with pytest.raises(RuntimeError, match=r"Positives.*must be float16 or int32"):
        functional.Positives([1.0])
    with pytest.raises(RuntimeError, match=r"Truncate.*must have shape \[2\]"):
        functional.Truncate([1.0, 2.0], [1.0])


MISTAKES = [
    "rank 99",
    "dtype code 4",
    r"shape \[-7\]",
    "cfl_parallel is for cpu",
    "gave output 0 no size",
    "failed with status 42",
    "item 500000 is 100% wrong",
    "only gpu can",
    "cfl_launch is for gpu",
    "one of the outputs",
    "of one size",
    "said, but not returned",
]


@pytest.mark.parametrize(("mistake", "pattern"), list(enumerate(MISTAKES)))
def test_its_mistakes_are_errors(mistake, pattern):
    caffe_lite.load_source(SERVICES)
    with pytest.raises(RuntimeError, match=f"Careless.*{pattern}"):
        functional.Careless([1.0], mistake=mistake)


def test_it_runs_without_the_gil(tmp_path):
    """The operator ends only when a Python thread, which waits until it has begun, changes its input."""
    source = tmp_path / "wait.c"
    source.write_text("""#include <caffe_lite/operator.h>
        static int run(cfl_call *call) {
            volatile float *flags = call->inputs[0].data;
            flags[0] = 1;
            for (int64_t spins = 0; !flags[1] && spins < 20000000000; spins++) continue;
            return cfl_copy(call, &call->outputs[0], &call->inputs[0]);
        }
        static const cfl_operator wait = {"Wait", "", "X", "Y", 0, 0, 0, run};
        CFL_LIBRARY(&wait)""")
    caffe_lite.load_source(source)
    flags, results = np.zeros(2, np.float32), []
    thread = threading.Thread(target=lambda: results.append(functional.Wait(flags)))
    thread.start()
    while thread.is_alive() and not flags[0]:
        pass
    flags[1] = 1
    thread.join()
    assert results[0].numpy().tolist() == [1, 1]


def test_a_library_is_cached_until_a_header_changes(tmp_path):
    source, header = tmp_path / "a b é.c", tmp_path / "value.h"
    source.write_text('#include "value.h"\n' + MINIMAL.format(name="Answer", value="VALUE"))
    for value in (1, 2):
        header.write_text(f"#define VALUE {value}\n")
        library = caffe_lite.compile_library(source)
        built = library.stat().st_mtime_ns
        caffe_lite.load_source(source)
        assert (functional.Answer().numpy(), library.stat().st_mtime_ns) == (value, built)


@pytest.mark.parametrize(
    ("text", "kind", "pattern"),
    [
        ("int broken(", RuntimeError, r"bad\.c does not compile"),
        ("int nothing;", ValueError, "has no CFL_LIBRARY"),
        (MINIMAL.format(name="Relu", value=0), ValueError, "'Relu' is taken"),
        (MINIMAL.format(name="a b", value=0), ValueError, "no name for an operator"),
        (MINIMAL.format(name="Idle", value=0).replace("0, run}", "run}"), ValueError, "has no cpu function"),
        (
            MINIMAL.format(name="Old", value=0).replace(
                "CFL_LIB", "#undef CFL_ABI_VERSION\n#define CFL_ABI_VERSION 99\nCFL_LIB"
            ),
            ValueError,
            "built for ABI version 99, but this caffe_lite has version 1",
        ),
    ],
    ids=["syntax", "empty", "taken", "name", "function", "abi"],
)
def test_a_bad_library_is_refused(tmp_path, text, kind, pattern):
    (tmp_path / "bad.c").write_text(text)
    with pytest.raises(kind, match=pattern):
        caffe_lite.load_source(tmp_path / "bad.c")


def test_a_file_that_is_no_library_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        caffe_lite.load_library(tmp_path / "missing.so")
    with pytest.raises(ValueError, match=r"services\.c: it cannot be loaded"):
        caffe_lite.load_library(SERVICES)


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_the_header_serves_cpp(tmp_path):
    (tmp_path / "op.cpp").write_text(MINIMAL.format(name="FromCpp", value=3))
    caffe_lite.load_source(tmp_path / "op.cpp", flags=["-Wall", "-Werror"])
    assert functional.FromCpp().numpy() == 3
