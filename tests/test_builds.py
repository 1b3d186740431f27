"""The build's options, and a package that lacks operator families."""

import importlib
import json
import re
import sys
from pathlib import Path

import pytest

from caffe_lite import _build

ROOT = Path(__file__).parent.parent
OPTIONAL = json.loads((ROOT / "build.json").read_text())["optional_families"]


@pytest.fixture
def building(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    for name in ("options", "plan", "package", "gpu"):
        importlib.import_module(f"building.{name}")
    return sys.modules["building"]


@pytest.fixture
def plan(building):
    def make(compiler="gnu", machine="x86_64", **given):
        return building.plan.Plan(building.options.Options.parse(given), compiler, machine)

    return make


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"USE_CUDA": "maybe"}, "USE_CUDA cannot be 'maybe'"),
        ({"USE_CUDA": "1", "CUDA_ARCHS": "8.0"}, "CUDA_ARCHS cannot be '8.0'; it is a list like sm_"),
        ({"USE_ROCM": "ON", "ROCM_ARCHS": "../gfx90a"}, "ROCM_ARCHS cannot be"),
        ({"BUILD_TYPE": "Fast"}, "the choices are Release, Debug"),
        ({"SANITIZE": "memory"}, "the choices are address, thread"),
        ({"SANITIZE": "address", "compiler": "mingw"}, "not available on Windows"),
        ({"OMIT_FAMILIES": "nn"}, "OMIT_FAMILIES cannot be 'nn'"),
        ({"OMIT_FAMILIES": "ragged;detection"}, "has ragged, which quantize needs"),
        ({"machine": "64bit"}, "the machine '64bit' is unknown.* Set INSTRUCTION_SETS"),
        ({"machine": ""}, "the machine '' is unknown"),
        ({"INSTRUCTION_SETS": "neon"}, "has neon, which x86_64 does not run"),
    ],
)
def test_a_wrong_option_is_named(plan, given, complaint):
    with pytest.raises(SystemExit, match=complaint):
        plan(**given)


def test_each_machine_gets_its_own_kernels_and_portable_c(plan):
    assert plan("msvc", "AMD64").isas == ["avx512", "avx2", "portable"]
    assert plan(machine="arm64").isas == ["neon", "portable"]
    assert plan(machine="mips64el").isas == ["portable"]
    assert plan(INSTRUCTION_SETS="avx2").units()[0].defines == ["CL_HAS_AVX2", "CL_HAS_PORTABLE"]


@pytest.mark.parametrize(
    ("platform", "flags", "isas"),
    [
        ("macosx-10.9-universal2", "-arch arm64 -arch x86_64 -O2", "avx512 avx2 neon"),
        ("macosx-10.9-universal2", "-arch arm64", "neon"),
        ("macosx-10.9-universal2", "", "neon"),
        ("macosx-14.0-arm64", "-arch x86_64", "avx512 avx2"),
        ("linux-x86_64", "", "avx512 avx2"),
        ("win-arm64", "", "neon"),
        ("win32", "", ""),
        ("linux-armv7l", "", ""),
    ],
)
def test_the_kernels_are_those_of_what_the_compiler_builds_for(building, plan, monkeypatch, platform, flags, isas):
    monkeypatch.setattr(building.plan, "native_machine", lambda: "arm64")
    machine = building.plan.machine_of(platform, ["cc", *flags.split()])
    assert plan(machine=machine).isas == [*isas.split(), "portable"]


def test_a_universal_build_compiles_each_unit_for_its_own_machine(plan):
    units = {unit.name: unit.architectures for unit in plan(machine="arm64;x86_64").units()}
    assert units == {"once": [], "avx512": ["x86_64"], "avx2": ["x86_64"], "neon": ["arm64"], "portable": []}
    assert not any(unit.architectures for unit in plan().units())


def test_an_unknown_machine_builds_what_is_asked_for(plan):
    assert plan(machine="64bit", INSTRUCTION_SETS="portable").isas == ["portable"]
    assert plan(machine="64bit", INSTRUCTION_SETS="avx2").isas == ["avx2", "portable"]


def test_only_a_simd_unit_may_use_wide_instructions(plan):
    wide = {unit.name for unit in plan().units() if any(flag.startswith("-m") for flag in unit.flags)}
    assert wide == {"avx512", "avx2"}


def test_the_record_has_what_its_stub_says(plan):
    facts = {}
    exec(plan(USE_ROCM="on", ROCM_ARCHS="gfx90a gfx90a;gfx1030", BUILD_TYPE="debug").record("a test"), facts)
    assert (facts["GPU_ARCHITECTURES"], facts["BUILD_TYPE"]) == ({"hip": ["gfx90a", "gfx1030"]}, "Debug")
    declared = re.findall(r"^(\w+):", (ROOT / "caffe_lite" / "_build.pyi").read_text(), re.MULTILINE)
    assert [name for name in facts if name.isupper()] == declared


def test_an_earlier_builds_files_do_not_stay(building, plan, tmp_path):
    earlier = ["ops/sequence/steps.py", "_ext/ops/stepping.abi3.so", "_ext/libcaffe_lite_kernels.so"]
    earlier += ["gpu/compiled/sm_80/loss.cubin", "gpu/sources/loss.cu", "ops/nn/since_renamed.py"]
    kept = ["ops/nn/linear.py", "_ext/ops/nn.abi3.so"]
    for name in earlier + kept:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    building.package.finish(tmp_path, plan(OMIT_FAMILIES="optional").options, "", [])
    assert [name for name in earlier + kept if (tmp_path / name).exists()] == kept
    assert (tmp_path / "gpu" / "sources" / "nn_conv.cu").exists()


def test_the_build_finds_gpu_compilers_without_a_built_package(python):
    code = f"""
        import shutil, sys
        sys.path.insert(0, {str(ROOT / "scripts")!r})
        sys.modules["numpy"] = sys.modules["google"] = None
        shutil.which = lambda *_, **__: None
        from building import gpu, options
        try: gpu.check_compilers(options.Options.parse({{"USE_ROCM": "ON"}}))
        except SystemExit as error: print(error)
    """
    assert python(code) == "error: the compiler hipcc is neither on PATH nor in ROCM_PATH"


def test_families_import_only_the_optional_ones_that_they_declare():
    pattern = re.compile(r"^from caffe_lite\.(?:_ext\.)?ops(?:\.(\w+)| import ([\w, ]+))", re.MULTILINE)
    owners = {name: family for family, its in OPTIONAL.items() for name in (family, *its.get("extensions", ()))}
    for path in (ROOT / "caffe_lite" / "ops").rglob("*.py"):
        family = path.relative_to(ROOT).parts[2]
        names = re.findall(r"\w+", str(pattern.findall(path.read_text(encoding="utf-8"))))
        imported = {owners[name] for name in names if name in owners}
        assert imported <= {family, *OPTIONAL.get(family, {}).get("needs", ())}, path


# Makes any package behave as the smallest does.
SMALL = f"""
    import sys
    from caffe_lite import _build
    _build.OMIT_FAMILIES[:] = {sorted(OPTIONAL)}
    for family in _build.OMIT_FAMILIES:
        sys.modules[f"caffe_lite.ops.{{family}}"] = sys.modules[f"caffe_lite._ext.ops.{{family}}"] = None
"""


def test_the_rest_works_without_the_optional_families(python):
    code = f"""{SMALL}
    import importlib, importlib.util, pkgutil, numpy, caffe_lite
    from caffe_lite.ops.schema import registry
    for package in ["cli", "graph", "python", "runtime"] + ["onnx"] * bool(importlib.util.find_spec("onnx")):
        found = importlib.import_module(f"caffe_lite.{{package}}")
        for module in pkgutil.walk_packages(found.__path__, f"{{found.__name__}}."):
            if module.name.rpartition(".")[2] in _build.OMIT_FAMILIES: continue
            try: importlib.import_module(module.name)
            except ImportError as error: assert not (error.name or "").startswith("caffe_lite"), error
    for part in registry.parts("gpu"):
        registry.load(part)
    assert "ConvGradient" in registry.all_schemas()
    folder = {str(ROOT / "examples" / "fashion_mnist")!r}
    print(caffe_lite.load(folder).run([numpy.load(folder + "/sneaker.npy")])[0].argmax())
    """
    assert python(code) == "7"


def test_a_missing_operator_names_the_option(python):
    code = f"""{SMALL}
    from caffe_lite import FunctionSchema, functional
    from caffe_lite.cli.inspect import refusal
    from caffe_lite.python import core, workspace
    operator = core.CreateOperator("RoIAlign", [], [])
    print(refusal(operator))
    attempts = ["workspace.RunOperatorOnce(operator)", "core.Net('n').RoIAlign", "FunctionSchema('RoIAlign')"]
    for attempt in [*attempts, "functional.RoIAlign", "import caffe_lite.distributed"]:
        try: exec(attempt)
        except Exception as error: print(repr(str(error)))
    """
    assert ["OMIT_FAMILIES=collective,detection," in line for line in python(code).splitlines()] == [True] * 6


def test_info_says_how_the_package_was_built(python):
    printed = python("from caffe_lite.cli import main; main(['info'])", COLUMNS="200")
    assert f"{_build.BUILD_TYPE}, by {_build.BUILDER}" in printed
    assert ", ".join(_build.INSTRUCTION_SETS) in printed
