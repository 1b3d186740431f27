"""Finishes a built caffe_lite folder: adds what isn't in the source's, and takes out what the options omit."""

from __future__ import annotations

import shutil
from pathlib import Path

from building import BUILD, ROOT, gpu
from building.options import Options


def _fill(folder: Path, sources: dict[str, Path]) -> None:
    """Makes the folder hold these files alone, by their paths in it."""
    shutil.rmtree(folder, ignore_errors=True)
    for name, source in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)


def finish(package: Path, options: Options, record: str, code_objects: list[Path]) -> None:
    """The source's own folder, built in place, loses nothing: there the registry passes over omitted families."""
    (package / "_build.py").write_text(record, encoding="utf-8")
    _fill(package / "gpu" / "compiled", {f"{path.parent.name}/{path.name}": path for path in code_objects})
    if package.resolve() == ROOT / "caffe_lite":
        return
    _fill(package / "gpu" / "sources", {path.name: path for path in [*gpu.sources(options), *ROOT.glob("cuda/*.cuh")]})
    for module in [*package.rglob("*.py"), *package.rglob("*.pyi")]:  # setuptools keeps those that the source has lost
        if module.name != "_build.py" and not (ROOT / "caffe_lite" / module.relative_to(package)).exists():
            module.unlink()
    for family in options.omitted:
        shutil.rmtree(package / "ops" / family, ignore_errors=True)
    unwanted = [f"_ext/ops/{name}.*" for name in options.omitted_extensions()]
    if not options.shared:
        unwanted.append(f"_ext/*{BUILD['kernels']['library']}.*")
    for path in [path for pattern in unwanted for path in package.glob(pattern)]:
        path.unlink()
