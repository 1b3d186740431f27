"""Builds a wheel through CMake. Python and a C compiler must be installed; the other tools are fetched with pip."""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from building import BUILD, ROOT

# By the module or program that each provides.
_MODULES = {"setuptools": "setuptools>=77", "setuptools_scm": "setuptools-scm>=8", "Cython": "Cython>=3.1"}
_MODULES["wheel"] = "wheel>=0.42"
_PROGRAMS = {"cmake": "cmake>=3.21", "ninja": "ninja"}


def _parse(program: str, arguments: list[str]) -> argparse.Namespace:
    presets = json.loads((ROOT / "CMakePresets.json").read_text())["configurePresets"]
    options = [f"  {name:20}{option['help']}" for name, option in BUILD["options"].items()]
    parser = argparse.ArgumentParser(
        program,
        description=__doc__,
        epilog="\n".join(["options for -D:", *options, "", "PYTHON names the interpreter to build for."]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--release", dest="type", action="store_const", const="Release", default="Release", help="the default")
    add("--debug", dest="type", action="store_const", const="Debug", help="no optimization; keeps the symbols")
    add("--preset", choices=[preset["name"] for preset in presets], default="release", help="from CMakePresets.json")
    add("--output", type=Path, default=ROOT / "dist", metavar="FOLDER", help="for the wheel (default: dist)")
    add("--build-dir", type=Path, metavar="FOLDER", help="default: build/PRESET, or build/PRESET-debug")
    add("--jobs", type=int, default=os.cpu_count(), metavar="N", help="how many compilers run at once")
    add("--test", action="store_true", help="also run the tests, with ctest")
    add("--no-isolation", action="store_true", help="fetch nothing: use the tools that are installed")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="an option, or a CMake variable")
    parsed = parser.parse_args(arguments)
    if parsed.jobs < 1:
        parser.error("--jobs must be at least 1")
    if parsed.preset == "debug":
        parsed.type = "Debug"
    name = parsed.preset + ("-debug" if parsed.type == "Debug" and parsed.preset != "debug" else "")
    parsed.build_dir, parsed.output = (parsed.build_dir or ROOT / "build" / name).resolve(), parsed.output.resolve()
    return parsed


def _run(program: str | Path, *arguments: str | Path) -> None:
    if subprocess.run([shutil.which(str(program)) or program, *arguments], cwd=ROOT).returncode:
        raise SystemExit(f"error: this failed: {subprocess.list2cmdline([program, *arguments])}")


def _fetch_tools(folder: Path) -> Path:
    """Puts them on PATH, and gives the Python that has them."""
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    made_by, identity = folder / "made_by.txt", ascii((sys.base_prefix, sys.version, str(folder)))
    if not made_by.exists() or made_by.read_text() != identity:
        _run(sys.executable, "-m", "venv", "--clear", folder)
        made_by.write_text(identity)
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    python = programs / ("python.exe" if sys.platform == "win32" else "python")
    _run(python, "-m", "pip", "install", "--quiet", *_MODULES.values(), *_PROGRAMS.values())
    return python


def _check_tools() -> Path:
    missing = [requirement for name, requirement in _MODULES.items() if not importlib.util.find_spec(name)]
    missing += [requirement for name, requirement in _PROGRAMS.items() if not shutil.which(name)]
    if missing:
        raise SystemExit(f"error: --no-isolation needs {', '.join(missing)}, which pip can install")
    return Path(sys.executable)


def main(program: str, arguments: list[str]) -> None:
    options = _parse(program, arguments)
    folder = options.build_dir
    python = _check_tools() if options.no_isolation else _fetch_tools(folder / "caffe_lite_tools")
    (folder / "CMakeCache.txt").unlink(missing_ok=True)  # so that an earlier call's options don't linger
    os.environ["CMAKE_BUILD_PARALLEL_LEVEL"] = str(options.jobs)
    defines = [f"Python_EXECUTABLE={python.as_posix()}", f"CMAKE_BUILD_TYPE={options.type}", *options.defines]
    _run("cmake", "--preset", options.preset, "-B", folder, "--log-level=WARNING", *(f"-D{each}" for each in defines))
    _run("cmake", "--build", folder, "--target", "wheel")
    (wheel,) = (folder / "wheel").glob("*.whl")
    if options.test:
        if not options.no_isolation:
            _run(python, "-m", "pip", "install", "--quiet", f"{wheel}[test]")
        _run("ctest", "--test-dir", folder, "--output-on-failure", "--parallel", str(options.jobs))
    options.output.mkdir(parents=True, exist_ok=True)
    print("Built", shutil.copy(wheel, options.output))
