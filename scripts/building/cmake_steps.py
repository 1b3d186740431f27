"""The steps that CMakeLists.txt leaves to Python: `python -m building.cmake_steps STEP BUILD_FOLDER ...`.

Each reads the NAME=VALUE lines that CMake wrote to settings.txt in the build folder.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from building import BUILD, ROOT, files, gpu, package, target, write_if_changed
from building.options import Options
from building.plan import Plan, extension_sources

_PACKAGE_FILES = ("**/*.py", "**/*.pyi", "**/*.proto", "py.typed", "include/**/*.h", "_compat_path/lib/*")


class Steps:
    def __init__(self, folder: Path) -> None:
        lines = (folder / "settings.txt").read_text(encoding="utf-8").splitlines()
        self.settings = dict(line.split("=", 1) for line in lines)
        self.folder, self.options = folder, Options.parse(self.settings)
        self.plan = Plan(self.options, self.settings["COMPILER"], self.settings["MACHINE"])
        self.jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)
        if prefix := self.settings["TARGET_PYTHON"]:
            self.python = target.unpacked(Path(prefix), self.plan.compiler, self.plan.machine)
        else:
            self.python = target.running(self.plan.compiler)

    def configure(self) -> None:
        """Writes the plan as CMake variables."""
        gpu.check_compilers(self.options)
        units = self.plan.units()
        variables = {
            "include": [BUILD["include"]],
            "python_include": [self.python.include.as_posix()],
            "python_library": [self.python.library.as_posix()] if self.python.library else [],
            "suffix": [self.python.suffix],
            "extensions": extension_sources(self.options),
            "compile_flags": self.plan.flags("compile"),
            "link_flags": self.plan.flags("link"),
            "simd_flags": BUILD["compilers"][self.plan.compiler]["simd"] if len(self.plan.isas) > 1 else [],
            "kernel_library": [BUILD["kernels"]["library"]],
            "kernel_extension": [BUILD["kernels"]["extension"]],
            "units": [unit.name for unit in units],
            **{f"{unit.name}_{field}": getattr(unit, field) for unit in units for field in unit._fields[1:]},
            "test_paths": self._test_paths(),
        }
        lines = [f"set({name} [==[{';'.join(values)}]==])\n" for name, values in variables.items()]
        write_if_changed(self.folder / "plan.cmake", "".join(lines))

    def _test_paths(self) -> list[str]:
        """One for each of ctest's tests. Most tests outside of a family's own need every family."""
        folders = {Path(path).parent.as_posix() for path in files("tests/*/test_*.py", "tests/ops/*/test_*.py")}
        paths = sorted(folders - {"tests/ops"}) + files("tests/ops/test_*.py", "tests/test_*.py")
        if self.options.omitted:
            families = [path for path in paths if path.startswith("tests/ops/") and path in folders]
            return [path for path in families if Path(path).name not in self.options.omitted] + ["tests/test_builds.py"]
        return [path for path in paths if self.options.gpus or path != "tests/gpu"]

    def translate(self, folder: str) -> None:
        from building import translation

        translation.translate(translation.extensions(self.options), folder, self.jobs)

    def assemble(self, *binaries: str) -> None:
        """Makes package/ anew. The binaries lie in modules/ as they will in it."""
        code_objects = gpu.compile_kernels(self.options, self.folder / "gpu", self.jobs)
        root, modules = self.folder / "package", self.folder / "modules"
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        _run("-c", "import sys, setuptools.build_meta as b; b.prepare_metadata_for_build_wheel(sys.argv[1])", root)
        for leftover in root.glob("*.egg-info"):
            shutil.rmtree(leftover)
        sources = {name: ROOT / name for name in files(*(f"caffe_lite/{pattern}" for pattern in _PACKAGE_FILES))}
        symbols = filter(Path.exists, (Path(binary).with_suffix(".pdb") for binary in binaries))
        sources |= {str(path.relative_to(modules)): path for path in [*map(Path, binaries), *symbols]}
        for name, source in sources.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name)
        record = self.plan.record(f"CMake with {self.settings['COMPILER_NAME']}")
        package.finish(root / "caffe_lite", self.options, record, code_objects)

    def wheel(self) -> None:
        """Makes wheel/ anew."""
        output = self.folder / "wheel"
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        with tempfile.TemporaryDirectory() as folder:
            ignore = shutil.ignore_patterns("__pycache__", ".*")  # what ctest leaves
            root = shutil.copytree(self.folder / "package", Path(folder, "package"), ignore=ignore)
            (metadata,) = root.glob("*.dist-info")
            lines = ["Wheel-Version: 1.0", "Generator: caffe_lite", "Root-Is-Purelib: false", f"Tag: {self.python.tag}"]
            (metadata / "WHEEL").write_text("\n".join(lines) + "\n")
            _run("-m", "wheel", "pack", "--dest-dir", output, root)


def _run(*arguments: str | Path) -> None:
    """Runs Python, and is quiet unless it fails."""
    done = subprocess.run([sys.executable, "-X", "utf8", *arguments], capture_output=True, encoding="utf-8")
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)


if __name__ == "__main__":
    step, build_folder, *rest = sys.argv[1:]
    os.chdir(ROOT)
    getattr(Steps(Path(build_folder)), step)(*rest)
