"""Rewrites caffe_lite/ops/schema/caffe2_names.py. Run it with a Python that has the real Caffe2, from torch 1.10.2."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import caffe2
import torch
from caffe2.python import brew, cnn, core, dyndep, model_helper, workspace

TARGET = Path(__file__).parent.parent / "caffe_lite" / "ops" / "schema" / "caffe2_names.py"
HEADER = '''"""The names that Caffe2 has, supported or not. scripts/record_caffe2_names.py writes this file."""

# The operators; and the public names in each package, module and builder class.
NAMES = {
'''
# Caffe2's own tests and benchmarks.
NO_API = re.compile(r"_.*|.*_tests?|tests?|test_(onnxifi|caffe2_ops)|.*_bench(marks?)?")
# Packages that are left out whole, so that their contents need no list.
LEFT_OUT = "contrib core distributed docs examples experiments ideep layers mint mkl perfkernels quantization rnn trt"


def defined_in(path: Path) -> list[str]:
    """The functions, classes and variables of a module, but for its logger."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    targets = [target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
    variables = [target.id for target in targets if isinstance(target, ast.Name) and target.id not in ("log", "logger")]
    return variables + [node.name for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]


def walk(package: str, folder: Path) -> Iterator[tuple[str, list[str]]]:
    inside = {path.stem: path for path in folder.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}
    inside = {name: path for name, path in inside.items() if not NO_API.fullmatch(name)}
    yield package, list(inside)
    for name, path in inside.items():
        if not path.is_dir():
            yield f"{package}.{name}", defined_in(path)
        elif name not in LEFT_OUT.split():
            yield from walk(f"{package}.{name}", path)


def own(owner: object) -> list[str]:
    """Without what it only imports from other libraries."""
    members = {name: getattr(owner, name) for name in dir(owner)}
    origins = {name: getattr(value, "__module__", None) or "" for name, value in members.items() if callable(value)}
    return [name for name, origin in origins.items() if origin.startswith("caffe2")]


def main() -> None:
    dyndep.InitOpsLibrary(str(Path(torch.__file__).parent / "lib" / "libcaffe2_detectron_ops_gpu.so"))
    names = dict(walk("caffe2", Path(caffe2.__file__).parent))
    names["operators"] = [name.partition("_ENGINE_")[0] for name in workspace.RegisteredOperators()]
    names["caffe2.python.brew"] = list(brew._registry)
    names["caffe2.python.workspace"] = own(workspace)
    names["caffe2.python.workspace.C"] = [
        name for name, value in vars(workspace.C).items() if not inspect.ismodule(value)
    ]
    for builder in (core.Net, model_helper.ModelHelper, cnn.CNNModelHelper):
        names[f"{builder.__module__}.{builder.__name__}"] = [name for name in vars(builder) if name in own(builder)]
    entries = []
    for owner, members in sorted(names.items()):
        if public := " ".join(sorted({name for name in members if not name.startswith("_")})):
            text = textwrap.fill(public, 116, initial_indent=" " * 8, subsequent_indent=" " * 8, break_long_words=False)
            entries.append(f'    "{owner}": """\n{text}""",\n')
    TARGET.write_text(HEADER + "".join(entries) + "}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
