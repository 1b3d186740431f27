"""A unittest base class for programs' own tests, and random blobs."""

from __future__ import annotations

import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np

from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.python import core, workspace
from caffe_lite.python.workspaces import handles


def rand_array(*dims: int) -> Array:
    """Uniform float32 values from -0.5 to 0.5, drawn from NumPy's global generator."""
    return np.asarray(np.random.random_sample(dims) - 0.5, np.float32)


def randBlob(name: Any, type: Any, *dims: int, offset: float = 0.0) -> None:
    """Feeds uniform values from `offset` to `offset` + 1."""
    workspace.FeedBlob(name, np.asarray(np.random.random_sample(dims) + offset, type))


def randBlobFloat32(name: Any, *dims: int, offset: float = 0.0) -> None:
    randBlob(name, np.float32, *dims, offset=offset)


def randBlobsFloat32(names: Any, *dims: int, offset: float = 0.0) -> None:
    for name in names:
        randBlobFloat32(name, *dims, offset=offset)


def numOps(net: core.Net) -> int:
    return len(net.Proto().op)


def str_compare(a: str | bytes, b: str | bytes, encoding: str = "utf8") -> bool:
    first, second = (text.decode(encoding) if isinstance(text, bytes) else text for text in (a, b))
    return first == second


class TestCase(unittest.TestCase):
    """Each test starts with the current workspace empty, and has one of its own in `self.ws`."""

    def setUp(self) -> None:
        self.ws = handles.Workspace()
        workspace.ResetWorkspace()

    def tearDown(self) -> None:
        workspace.ResetWorkspace()

    def make_tempdir(self) -> Path:
        """A folder that is removed after the test."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)
