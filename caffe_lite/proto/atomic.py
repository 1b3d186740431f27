"""Writing a file so that its path holds the old contents or the new, whatever happens in between."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from caffe_lite.proto.drafts import draft_of
from caffe_lite.proto.system import opened


def flush_folder(path: Path) -> None:
    """Puts its list of names on the disk."""
    with suppress(OSError), opened(path, os.O_RDONLY) as descriptor:  # Windows and some network file systems cannot
        os.fsync(descriptor)


def _flush(path: Path) -> None:
    if path.is_dir():
        for inner in path.iterdir():
            _flush(inner)
        flush_folder(path)
    else:
        with opened(path, os.O_RDWR) as descriptor:
            os.fsync(descriptor)


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether it is a device or a pipe, which has no contents to keep."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives an unused path, and moves what the block makes there to `path` if the block ends without an error.

    That is a file, or a folder if `path` doesn't exist yet. Links are followed, and permissions are kept.
    """
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", os.fspath(path))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder", os.fspath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only", os.fspath(path))
    with draft_of(target) as draft:
        yield draft
        _flush(draft)
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    flush_folder(target.parent)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """As `open(path, "wb")`, through `replacing`. A device or a pipe is written to directly."""
    if is_stream(path):
        with open(path, "wb") as file:
            yield file
    else:
        with replacing(path) as draft, open(draft, "xb") as file:
            if os.path.exists(path):
                shutil.copymode(path, draft)  # a private file is not readable while it is written, either
            yield file
