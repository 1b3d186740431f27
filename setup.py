"""Builds what build.json describes, with the options in the environment: see docs/building.md."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, str(Path(__file__).resolve().parent / "scripts"))
from building import BUILD, files, gpu, package, translation, write_if_changed
from building.options import Options
from building.plan import Plan, Unit, machine_of, module_name

OPTIONS = Options.parse(os.environ)
KERNELS = BUILD["kernels"]


class BuildExtensions(build_ext):
    """Follows the plan, and links the kernels into one extension."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        gpu.check_compilers(OPTIONS)
        super().run()
        built = Path(self.build_lib, "caffe_lite")
        folder = Path("caffe_lite") if self.inplace else built
        if self.inplace and OPTIONS.shared:
            for library in built.glob(f"_ext/*{KERNELS['library']}.*"):
                self.copy_file(str(library), str(folder / "_ext"))
        code_objects = gpu.compile_kernels(OPTIONS, Path(self.build_temp, "gpu"), self.parallel)
        package.finish(folder, OPTIONS, self.record, code_objects)

    def build_extensions(self) -> None:
        compiler = {"msvc": "msvc", "mingw32": "mingw"}.get(self.compiler.compiler_type, "gnu")
        command = ["MSVC"] if compiler == "msvc" else self.compiler.compiler_so
        plan = Plan(OPTIONS, compiler, machine_of(sysconfig.get_platform(), command))
        programs = takewhile(lambda word: word[0] != "-", command)
        self.record = plan.record(f"setup.py with {' '.join(map(os.path.basename, programs))}")
        translation.translate(self.extensions, "build/cython", self.parallel, self.force)
        stamp = Path(self.build_temp, "flags.txt")  # everything depends on it
        write_if_changed(stamp, repr([(unit.defines, unit.flags) for unit in plan.units()] + [plan.flags("link")]))
        for extension in self.extensions:
            extension.depends.append(str(stamp))
            extension.extra_compile_args = plan.flags("compile")
            extension.extra_link_args = plan.flags("link")
            if extension.name == module_name(KERNELS["extension"]):
                objects = self.compile_kernels(plan.units(), extension.depends)
                extension.depends += objects
                if OPTIONS.shared:
                    self.link_shared_kernels(objects, extension)
                else:
                    extension.extra_objects = objects
        super().build_extensions()

    def compile_kernels(self, units: list[Unit], depends: list[str]) -> list[str]:
        newest = max(map(os.path.getmtime, depends))

        def compile_one(job: tuple[Unit, str]) -> str:
            unit, source = job
            folder = os.path.join(self.build_temp, unit.name)
            (target,) = self.compiler.object_filenames([source], output_dir=folder)
            stale = not os.path.exists(target) or os.path.getmtime(target) < max(newest, os.path.getmtime(source))
            if stale or self.force:
                macros = [(name, "1") for name in unit.defines]
                only = [word for name in unit.architectures for word in ("-arch", name)]  # they replace Python's own
                self.compiler.compile([source], folder, macros, [BUILD["include"]], False, only, unit.flags)
            return str(target)

        with ThreadPoolExecutor(self.parallel) as pool:
            return list(pool.map(compile_one, [(unit, source) for unit in units for source in unit.sources]))

    def link_shared_kernels(self, objects: list[str], extension: Extension) -> None:
        """The library lies beside the extension, and exports the functions that are compiled once."""
        if sys.platform == "darwin":
            raise SystemExit("error: on macOS BUILD_SHARED_LIBS needs CMake, since setuptools links only bundles")
        folder = os.path.dirname(self.get_ext_fullpath(extension.name))
        text = "".join(Path(source).read_text(encoding="utf-8") for source in files(KERNELS["once"]))
        self.compiler.link_shared_lib(
            objects,
            KERNELS["library"],
            folder,
            export_symbols=sorted(set(re.findall(r"^(?!static)\w[\w *]*\b(cl_\w+)\(", text, re.MULTILINE))),
            extra_postargs=extension.extra_link_args,
            build_temp=self.build_temp,
        )
        extension.libraries = [KERNELS["library"]]
        extension.library_dirs = [folder, os.path.dirname(objects[0])]  # MSVC's import library is in the second
        extension.runtime_library_dirs = [] if sys.platform == "win32" else ["$ORIGIN"]


if __name__ == "__main__":  # Cython's worker processes import this file again on Windows and macOS.
    setup(ext_modules=translation.extensions(OPTIONS), cmdclass={"build_ext": BuildExtensions})
