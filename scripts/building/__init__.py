"""What setup.py, CMakeLists.txt and the build scripts share. It reads build.json, and needs no built package."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = json.loads((ROOT / "build.json").read_text())


def files(*patterns: str) -> list[str]:
    """The source files that match, relative to the root."""
    return [path.relative_to(ROOT).as_posix() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def write_if_changed(path: Path, text: str) -> None:
    """So that what depends on the file is rebuilt only when it must be."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
