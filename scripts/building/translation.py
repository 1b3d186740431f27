"""From Cython to C. The C is the same for every platform and option, so builds can share a folder of it."""

from __future__ import annotations

from setuptools import Extension

from building import BUILD, files
from building.options import Options
from building.plan import extension_sources, module_name


def extensions(options: Options) -> list[Extension]:
    """Their paths are relative to the root, which must be the working folder."""
    headers = sorted(files(f"{BUILD['include']}/**/*.h"))
    return [
        Extension(module_name(source), [source], include_dirs=[BUILD["include"]], depends=list(headers))
        for source in extension_sources(options)
    ]


def translate(extensions: list[Extension], folder: str, jobs: int, force: bool = False) -> None:
    """Writes `folder`/caffe_lite/_ext/cpu.c and the like, where they are stale, and makes them the sources."""
    from Cython.Build import cythonize  # which an sdist or the metadata alone doesn't need
    from Cython.Compiler.Options import parse_directive_list

    directives = parse_directive_list(BUILD["directives"])
    translated = cythonize(
        extensions, build_dir=folder, compiler_directives=directives, nthreads=jobs, force=force, quiet=True
    )
    sources = {extension.name: extension.sources for extension in translated}
    for extension in extensions:
        extension.sources = sources[extension.name]
