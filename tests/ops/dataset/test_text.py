import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from harness import Refusal, assert_same, f32, i32, run_all, strings
from stateful import Sequence, op, workspace_with

from caffe_lite.proto.caffe2_pb2 import TensorProto

STRING, FLOAT, INT32, INT64 = TensorProto.STRING, TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64


def opening(path, *types, **arguments):
    return op("CreateTextFileReader", "", "file", filename=str(path), field_types=types, **arguments)


class OnFile(Sequence):
    def setting(self):
        """Also writes `lines` into the current folder."""
        Path("lines").write_bytes(b"a b\t1.5\t-3\n\t 2e3 \t4\r\nc\0\t\0\n\0\0\tinf\t5")
        return super().setting()

    def check(self):
        start = Path.cwd()
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            os.chdir(folder)
            stack.callback(os.chdir, start)
            self.setting()
            super().check()


OPEN, READ = (
    opening("lines", STRING, FLOAT, INT32, num_passes=2),
    op("TextFileReaderRead", "file", "s x n", batch_size=4),
)
CASES = [
    OnFile(OPEN, file="TextFile"),
    OnFile(
        OPEN, READ, s=strings([b"a b", b"", b"c\t\n\0", b"a b"]), x=f32([1.5, 2e3, np.inf, 1.5]), n=i32([-3, 4, 5, -3])
    ),
    OnFile(OPEN, READ, READ, n=i32([4, 5])),
    OnFile(OPEN, READ, READ, READ, s=strings([]), x=f32([])),
    Refusal("CreateTextFileReader", [], "no such file does not exist", filename="no such file", field_types=[FLOAT]),
    Refusal("CreateTextFileReader", [], "not bool", filename="a", field_types=[TensorProto.BOOL]),
    Refusal("CreateTextFileReader", [], "num_passes must be positive", filename="a", field_types=[FLOAT], num_passes=0),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b"1.5x\t1", "field 1, '1.5x', is no float32"),
        (b"\t1", "field 1, '', is no float32"),
        (b"1\t1.5", "field 2, '1.5', is no int32"),
        (b"1\t2147483648", "field 2, '2147483648', is no int32"),
        (b"1e39\t1", "field 1, '1e39', is no float32"),
        (b"1", "it has fewer fields than 2"),
        (b"1\t2\t3", "it has more fields than 2"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, fault):
    (path := tmp_path / "lines").write_bytes(b"1\t2\n" * 3 + line + b"\n4\t5\n")
    read = op("TextFileReaderRead", "file", "x n", batch_size=2)
    workspace = workspace_with({}, opening(path, FLOAT, INT32), read)
    with pytest.raises(RuntimeError, match=f"line 4 of .*lines: {fault}"):
        workspace.run_operator(read)


def test_a_file_from_windows_gives_the_same_strings(tmp_path):
    (path := tmp_path / "lines").write_text("a\tcat\r\nb\tdog\r\n", "utf-8-sig", newline="")
    read = op("TextFileReaderRead", "file", "first last", batch_size=9)
    workspace = workspace_with({}, opening(path, STRING, STRING, num_passes=2), read)
    assert workspace.fetch("first").tolist() == [b"a", b"b"] * 2
    assert workspace.fetch("last").tolist() == [b"cat", b"dog"] * 2
    path.write_text("a\tcat\n", "utf-16")
    with pytest.raises(RuntimeError, match="is UTF-16; save it as UTF-8"):
        workspace_with({}, opening(path, STRING, STRING))


def test_an_empty_file_ends_at_once(tmp_path):
    (path := tmp_path / "lines").touch()
    workspace = workspace_with({}, opening(path, FLOAT, num_passes=2**60), op("TextFileReaderRead", "file", "x"))
    assert_same(workspace.fetch("x"), f32([]))


def test_threads_that_share_a_reader_get_each_line_once(tmp_path, in_threads):
    lengths = np.random.default_rng(0).integers(0, 4000, 500)
    lengths[100] = 600_000  # longer than what is read at a time
    (path := tmp_path / "lines").write_text("".join(f"{at}\t{'x' * size}\n" for at, size in enumerate(lengths)))
    parent, seen = workspace_with({}, opening(path, INT64, STRING, num_passes=2)), []

    def consume(thread):
        while True:
            (workspace := parent.child()).run_operator(op("TextFileReaderRead", "file", "n s", batch_size=7))
            if not workspace.fetch("n").size:
                return
            seen.extend(zip(workspace.fetch("n"), map(len, workspace.fetch("s"))))

    in_threads(consume)
    assert sorted(seen) == sorted([*enumerate(lengths)] * 2)
