"""Finding a driver and a compiler, and the cache of compiled kernels."""

import os
import sys

import pytest

from caffe_lite import Tensor, gpu
from caffe_lite.gpu import compilers, kernels, nvrtc

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the compiler here is a shell script")

# Its "code object" is the source and the flags.
COMPILER = """#!/bin/sh
[ "$1" = --version ] && exec echo "$RELEASE"
echo run >> "$0.runs"
for word; do case $word in *.cu) source=$word;; esac; done
grep -q wrong "$source" && echo "k.cu(1): error: wrong" >&2 && exit 1
{ cat "$source"; echo " $2"; } > "$word"
"""


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Sets up sources, a cache and a compiler in `tmp_path`, and gives a function that counts the compilations."""
    for name, text in {"hipcc": COMPILER, "hipcc.runs": "", "k.cu": "first", "common.cuh": ""}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "hipcc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("CAFFE_LITE_KERNEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(kernels.COMPILERS, "cuda", compilers.NVCC._replace(name="hipcc"))
    monkeypatch.setattr(kernels, "SOURCES", tmp_path)
    monkeypatch.setattr(kernels, "COMPILED", tmp_path / "compiled")
    return lambda: len((tmp_path / "hipcc.runs").read_text().split())


def test_the_cache_is_keyed_on_source_headers_flags_and_compiler(runs, tmp_path, monkeypatch):
    def twice(architecture="sm_80"):
        (image,) = {kernels.code_object("cuda", architecture, "k") for _ in range(2)}
        return image.split(), runs()

    assert twice() == ([b"first", b"-arch=sm_80"], 1)
    assert twice("sm_90") == ([b"first", b"-arch=sm_90"], 2)
    (tmp_path / "k.cu").write_text("second")
    assert twice() == ([b"second", b"-arch=sm_80"], 3)
    (tmp_path / "common.cuh").write_text("changed")
    assert twice()[1] == 4
    monkeypatch.setenv("RELEASE", "next")
    compilers._version.cache_clear()
    assert twice()[1] == 5


def test_a_damaged_entry_is_made_again(runs, tmp_path):
    image = kernels.code_object("cuda", "sm_80", "k")
    (entry,) = (tmp_path / "cache").iterdir()
    for damaged in (b"", entry.read_bytes()[:-1]):
        entry.write_bytes(damaged)
        assert kernels.code_object("cuda", "sm_80", "k") == image
    assert runs() == 3


def test_a_cache_that_cannot_be_written_costs_only_time(runs, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert kernels.code_object("cuda", "sm_80", "k").startswith(b"first")


def test_the_compilers_complaint_is_passed_on(runs, tmp_path):
    (tmp_path / "k.cu").write_text("wrong")
    with pytest.raises(gpu.GpuError, match=r"k\.cu\(1\): error: wrong"):
        kernels.code_object("cuda", "sm_80", "k")
    assert not (tmp_path / "cache").exists()


def test_packaged_code_objects_come_first(runs, tmp_path):
    for name in ("sm_80/k.cubin", "gfx90a/k.hsaco"):
        (tmp_path / "compiled" / name).parent.mkdir(parents=True)
        (tmp_path / "compiled" / name).write_text(name)
    assert {kernels.code_object("cuda", card, "k") for card in ("sm_80", "sm_86")} == {b"sm_80/k.cubin"}
    assert (kernels.code_object("hip", "gfx90a", "k"), runs()) == (b"gfx90a/k.hsaco", 0)
    assert kernels.code_object("cuda", "sm_90", "k").startswith(b"first")


@pytest.mark.parametrize("kind", gpu.KINDS)
def test_without_a_gpu_the_error_says_what_is_missing(kind):
    if gpu.count(kind):
        pytest.skip("there is one")
    with pytest.raises(gpu.GpuError, match=f"device '{kind}:0' is not available: .*(driver|runtime|PyCUDA|compiler)"):
        Tensor(device=kind)


def test_a_missing_compiler_or_pycuda_is_named(device, python):
    kind = device.partition(":")[0]
    ask = f"from caffe_lite import gpu; print(gpu.count({kind!r}), gpu.missing({kind!r}))"
    if kernels.packaged(kind, gpu.get(device).driver.architecture, "probe"):
        pytest.skip("the package needs no compiler")
    if kind == "hip":
        assert "the compiler hipcc is neither" in python(f"import shutil; shutil.which = lambda *_, **__: None; {ask}")
        return
    assert "cuda-pathfinder is not installed" in python(f"import sys; sys.modules['cuda.pathfinder'] = None; {ask}")
    assert python(f"import sys; sys.modules['pycuda'] = None; {ask}").startswith("0 PyCUDA is not installed")


@pytest.mark.parametrize("old", [0, 1])
def test_a_card_without_kernels_does_not_count(cuda, stand_in, python, old):
    code = f"""
        import os
        os.environ["STAND_IN_OLD_CARD"] = "{old}"
        from caffe_lite import gpu
        from caffe_lite.python import workspace
        print(gpu.count("cuda"), workspace.has_cuda_support, gpu.get("cuda:{1 - old}").name)
        try:
            gpu.get("cuda:{old}")
        except gpu.GpuError as error:
            print(error)
    """
    facts, error = python(code).split("\n", 1)
    assert facts == f"{old} {bool(old)} cuda:{1 - old}"
    assert "no kernel can be made for sm_70" in error and "invalid value for --gpu-architecture" in error


def test_nvrtc_passes_on_its_complaint(cuda, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() { undeclared(); }")
    with pytest.raises(gpu.GpuError, match=r"(?s)NVRTC .* fails on .*k\.cu.*undeclared"):
        nvrtc.compile_source("sm_80", tmp_path / "k.cu")


def test_a_driver_older_than_nvrtc_is_named(cuda):
    with pytest.raises(gpu.GpuError, match="the driver goes up to CUDA 11; update the driver"):
        nvrtc.check_driver(11080)


def test_importing_starts_no_driver(python):
    code = "import sys; from caffe_lite.python import workspace; print('caffe_lite.gpu.cuda' in sys.modules)"
    assert python(code) == "False"
