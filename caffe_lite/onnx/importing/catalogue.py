"""Import rules by name. Their modules are imported one at a time, until the name turns up."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from caffe_lite.onnx.importing.builder import RULES, Rule

# The likeliest first.
_MODULES = (
    *("windows", "layers", "math", "products", "tensor", "reductions", "resizing", "quantized", "selection"),
    *("attention", "recurrent", "sampling", "draws", "spectra", "sequences", "control"),
)


@cache
def _load(module: str) -> None:
    import_module(f"{__package__}.{module}")


def find_rule(kind: str) -> Rule | None:
    for module in _MODULES:
        if kind in RULES:
            break
        _load(module)
    return RULES.get(kind)


def all_rules() -> dict[str, Rule]:
    for module in _MODULES:
        _load(module)
    return RULES
