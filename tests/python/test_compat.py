import subprocess
import sys

import pytest

PREAMBLE = "import caffe_lite.compat; caffe_lite.compat.install()\n"


def compat(*arguments, folder):
    command = [sys.executable, "-m", "caffe_lite.compat", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_both_names_give_the_same_modules(python):
    code = """
import caffe2.python.modeling.initializers
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, core
from caffe2.python.optimizer import build_sgd
import caffe_lite.python.optimizer
caffe_lite.compat.install()
assert caffe2.python.modeling.initializers is caffe_lite.python.modeling.initializers
assert (core, caffe2_pb2) == (caffe_lite.python.core, caffe_lite.proto.caffe2_pb2)
assert build_sgd is caffe_lite.python.optimizer.build_sgd
print(core.__name__, core.__spec__.name, hasattr(brew, "video_input"))
"""
    assert python(PREAMBLE + code) == "caffe_lite.python.core caffe_lite.python.core False"


def test_onnx_is_where_caffe2_had_it(python):
    pytest.importorskip("onnx")
    code = """
import caffe2.python.onnx.frontend
import caffe2.python.onnx.backend as backend
from caffe2.python import onnx
print(caffe2.python.onnx.frontend.__name__, backend.__name__, onnx.__name__)
"""
    assert python(PREAMBLE + code) == "caffe_lite.onnx.frontend caffe_lite.onnx.backend caffe_lite.onnx"


def test_a_real_caffe2_is_not_shadowed(python, tmp_path):
    (tmp_path / "caffe2.py").write_text("real = True")
    code = """
    import caffe_lite.compat, caffe2
    try:
        caffe_lite.compat.install()
    except RuntimeError as error:
        print(caffe2.real, error)
    """
    assert python(code).startswith("True the real caffe2 is already imported")


def test_a_script_gets_its_arguments_its_folder_and_its_status(tmp_path):
    (folder := tmp_path / "program").mkdir()
    (folder / "beside.py").write_text("from caffe2.python import core")
    (folder / "main.py").write_text("import sys, beside\nprint(__name__, sys.argv[1:])\nsys.exit(7)")
    for start, where in (([folder / "main.py"], tmp_path), (["-m", "main"], folder)):
        done = compat(*start, "--help", "a b", folder=where)
        assert (done.returncode, done.stdout.strip()) == (7, "__main__ ['--help', 'a b']")


@pytest.mark.parametrize("arguments", [[], ["absent.py"], ["--device", "tpu", "main.py"]])
def test_without_a_script_it_prints_its_usage(tmp_path, arguments):
    done = compat(*arguments, folder=tmp_path)
    assert done.returncode == 1
    assert "usage:" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_spawned_worker_has_the_names_too(tmp_path):
    code = """
import multiprocessing
from caffe2.python import core

def work():
    print(core.__name__)

if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=work).start()
"""
    (tmp_path / "main.py").write_text(code)
    assert compat("main.py", folder=tmp_path).stdout.strip() == "caffe_lite.python.core"


ON_GPUS = """
import subprocess, sys
import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils, workspace

net = core.Net("net")
with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 3)):
    workspace.FeedBlob("x", np.float32([-1, 2]))
    net.AddGradientOperators([net.CopyGPUToCPU(net.Relu("x", "y"), "z").Sqr([], "squares")])
workspace.RunNetOnce(net)
print(workspace.FetchBlob("x_grad").tolist(), workspace.NumCudaDevices(), workspace.GetCUDAVersion(), flush=True)
assert workspace.has_gpu_support and utils.GetGPUMemoryUsageStats()["max_by_gpu"][:8].max() == 0
if len(sys.argv) == 1:
    subprocess.run([sys.executable, __file__, "child"], check=True)
"""


@pytest.mark.parametrize("option", [["--device", "cpu"], ["--device=cpu"]])
def test_the_cpu_stands_in_for_the_gpus_of_a_program_and_of_its_children(tmp_path, option):
    (tmp_path / "main.py").write_text(ON_GPUS)
    done = compat(*option, "main.py", folder=tmp_path)
    assert done.stdout.splitlines() == ["[0.0, 4.0] 1 0"] * 2, done.stderr


def test_a_script_starts_as_under_python(tmp_path):
    code = """
import os, sys, threading, __main__
print(__file__, sys.argv, sys.path[0], __main__.__dict__ is globals())
threading.Timer(0, lambda: threading.main_thread().join() or print(sys.modules["__main__"] is __main__)).start()
"""
    (tmp_path / "main.py").write_text(code)
    plain = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert compat("main.py", folder=tmp_path).stdout == plain.stdout


def test_a_folder_runs_its_main_and_detectron_finds_its_library(tmp_path):
    code = """
import os, sys
from caffe2.python import dyndep
(found,) = filter(os.path.exists, {os.path.join(each, "lib", "libcaffe2_detectron_ops_gpu.so") for each in sys.path})
dyndep.InitOpsLibrary(found)
print(dyndep.GetImportedOpsLibraries() == {found})
"""
    (tmp_path / "__main__.py").write_text(code)
    assert compat(".", folder=tmp_path).stdout.strip() == "True"


def test_one_of_caffe2s_modules_runs_as_a_program(python):
    code = "from caffe_lite import compat; compat.main(['-m', 'caffe2.python.models.seq2seq.translate', '--help'])"
    assert "--beam-size" in python(code)
