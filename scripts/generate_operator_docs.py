"""Rewrites docs/operators.md from the operators' schemas."""

from pathlib import Path

from caffe_lite.cli.reference import document

(Path(__file__).parent.parent / "docs" / "operators.md").write_text(document(), encoding="utf-8", newline="\n")
