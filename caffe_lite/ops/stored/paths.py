"""Arguments that are paths, and so need not be UTF-8."""

from __future__ import annotations

from typing import Any

from caffe_lite.ops.schema.arguments import Argument
from caffe_lite.proto import caffe2_pb2


class _PathArgument(Argument):
    def read(self, given: caffe2_pb2.Argument | None) -> Any:
        if given is not None and self.kind == "str" and given.HasField("s"):
            return given.s.decode(errors="surrogateescape")
        if given is not None and self.kind != "str" and given.strings:
            return tuple(path.decode(errors="surrogateescape") for path in given.strings)
        return super().read(given)


def path_arg(default: Any, doc: str) -> Any:
    """As `arg`, for a `str` or a `tuple[str, ...]`."""
    return _PathArgument(default, doc, "")
