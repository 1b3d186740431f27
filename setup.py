"""Compiles the extensions that build.json describes. CMakeLists.txt reads the same file."""

from __future__ import annotations

import json
import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler.Options import parse_directive_list
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

BUILD = json.loads(Path("build.json").read_text())
KERNELS = BUILD["kernels"]
HEADERS = sorted(glob(f"{BUILD['include']}/**/*.h", recursive=True))
SANITIZE = os.environ.get("SANITIZE", "")
if SANITIZE and SANITIZE not in BUILD["sanitizers"]:
    raise SystemExit(f"SANITIZE is {SANITIZE!r}; the choices are {', '.join(BUILD['sanitizers'])}")
SANITIZER = BUILD["sanitizers"].get(SANITIZE, [])


def module_name(source: str) -> str:
    return ".".join(Path(source).with_suffix("").parts)


class BuildExtensions(build_ext):
    """Adds the compiler's flags, and links the kernels, compiled once per instruction set, into one extension."""

    def run(self) -> None:
        self.parallel = self.parallel or os.cpu_count()
        super().run()

    def build_extensions(self) -> None:
        self.translate()
        dialect = "msvc" if self.compiler.compiler_type == "msvc" else "gnu"
        stamp = Path(self.build_temp, "sanitizer")
        if (stamp.read_text() if stamp.exists() else "") != SANITIZE:
            self.force = self.compiler.force = True
        for extension in self.extensions:
            extension.extra_compile_args = BUILD["flags"][dialect] + SANITIZER
            extension.extra_link_args = BUILD["link"][dialect] + SANITIZER
            if extension.name == module_name(KERNELS["extension"]):
                extension.extra_objects = self.compile_kernels(dialect)
                extension.depends += extension.extra_objects
        super().build_extensions()
        stamp.write_text(SANITIZE)

    def translate(self) -> None:
        """Runs Cython, which an sdist or the metadata alone doesn't need."""
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=parse_directive_list(BUILD["directives"]),
            nthreads=self.parallel,
            force=self.force,
            quiet=True,
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]

    def compile_kernels(self, dialect: str) -> list[str]:
        machine = BUILD["machines"].get(sysconfig.get_platform().rsplit("-", 1)[-1])
        isas = {name: isa[dialect] for name, isa in BUILD["isas"].items() if isa["machine"] in (machine, "any")}
        built = [f"CL_HAS_{name.upper()}" for name in isas]
        jobs = [(source, "once", built, []) for source in sorted(glob(KERNELS["once"]))]
        for name, flags in isas.items():
            jobs += [(source, name, [f"CL_ISA_{name.upper()}"], flags) for source in sorted(glob(KERNELS["per_isa"]))]

        def compile_one(job: tuple[str, str, list[str], list[str]]) -> str:
            source, variant, defines, flags = job
            folder = os.path.join(self.build_temp, variant)
            (target,) = self.compiler.object_filenames([source], output_dir=folder)
            newest = max(map(os.path.getmtime, [source, "build.json", *HEADERS]))
            if self.force or not os.path.exists(target) or os.path.getmtime(target) < newest:
                flags = BUILD["flags"][dialect] + KERNELS["flags"][dialect] + flags + SANITIZER
                macros = [(name, "1") for name in defines]
                self.compiler.compile([source], folder, macros, [BUILD["include"]], self.debug, None, flags)
            return str(target)

        with ThreadPoolExecutor(self.parallel) as pool:
            return list(pool.map(compile_one, jobs))


class BuildPackage(build_py):
    """Adds the GPU kernels' sources, which are compiled on first use."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:  # which uses them where they are
            self.copy_tree("cuda", os.path.join(self.build_lib, "caffe_lite", "gpu", "sources"))


extensions = [
    Extension(module_name(source), [source], include_dirs=[BUILD["include"]], depends=list(HEADERS))
    for pattern in BUILD["extensions"]
    for source in sorted(glob(pattern))
]

if __name__ == "__main__":  # Cython's worker processes import this file again on Windows and macOS.
    setup(ext_modules=extensions, cmdclass={"build_ext": BuildExtensions, "build_py": BuildPackage})
