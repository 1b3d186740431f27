"""Rewrites the list in docs/compatibility.md of the names that Caffe2 has and caffe_lite lacks."""

import importlib.util
import pkgutil
from pathlib import Path

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.caffe2_names import NAMES
from caffe_lite.python.unsupported import our_name

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
MARK = "<!-- scripts/generate_unsupported_docs.py writes the rest. -->\n"


def lacking(owner: str) -> list[str]:
    """Nothing for a module that is lacking itself, or that cannot be looked into without an optional library."""
    names, ours = NAMES[owner].split(), our_name(owner)
    if owner == "operators":
        return [name for name in names if registry.find(name) is None]
    if ours is None:
        return [name for name in names if our_name(f"{owner}.{name}") is None]
    try:
        found = pkgutil.resolve_name(ours)
    except (ImportError, AttributeError):
        return []
    if hasattr(found, "__path__"):
        names = [name for name in names if not importlib.util.find_spec(f"{ours}.{name}")]
    return [name for name in names if not hasattr(found, name)]


def page() -> str:
    rows = ["| In | Unsupported |", "|---|---|"]
    for owner in sorted(NAMES, key=lambda owner: (owner != "operators", owner)):
        names = lacking(owner)
        names = [name for name in names if not (name.endswith("Gradient") and name.removesuffix("Gradient") in names)]
        if names:
            place = "Operators, and their gradients" if owner == "operators" else f"`{owner}`"
            rows.append(f"| {place} | {', '.join(f'`{name}`' for name in names)} |")
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n" + "\n".join(rows) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
