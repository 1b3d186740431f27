"""Writing a file so that its path holds the old contents or the new, whatever happens in between."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def _flush_to_disk(path: Path, flags: int) -> None:
    # In text mode Windows would cut a last byte of 0x1A off the file.
    descriptor = os.open(path, flags | getattr(os, "O_BINARY", 0))
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _flush_folder(path: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot
        _flush_to_disk(path, os.O_RDONLY)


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
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        if draft.is_file():
            _flush_to_disk(draft, os.O_RDWR)
            if target.exists():
                shutil.copymode(target, draft)
        else:
            _flush_folder(draft)
        os.replace(draft, target)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()
        raise
    _flush_folder(target.parent)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """As `open(path, "wb")`, through `replacing`. A device or a pipe, which has no contents to keep, is written to."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        with open(path, "wb") as file:
            yield file
    else:
        with replacing(path) as draft, open(draft, "xb") as file:
            if os.path.exists(path):
                shutil.copymode(path, draft)  # a private file is not readable while it is written, either
            yield file
