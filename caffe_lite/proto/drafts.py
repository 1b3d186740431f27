"""Hidden drafts of files, and clearing away those whose writers were killed.

A writer locks `.NAME.ID.lock` for as long as `.NAME.ID.tmp` may exist. ID starts with a hash of the machine's name.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from caffe_lite.proto.system import lock, opened, wait_for_lock

_NAME = re.compile(r"\.(?P<name>.{1,40})\.(?P<id>[0-9a-f]{12})\.(?P<kind>tmp|lock)", re.DOTALL)
_MACHINE = f"{zlib.crc32(os.fsencode(platform.node())) & 0xFFFF:04x}"
_FOREIGN_SECONDS = 24 * 3600  # not every network file system shows another machine's locks
_NAMES_PER_SWEEP = 1000

_sweeps_to_skip: dict[Path, int] = {}  # in large folders, so that filling one doesn't take quadratic time


def _remove(path: Path) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        shutil.rmtree(path, ignore_errors=True)


def _clear_if_free(marker: Path) -> None:
    with opened(marker, os.O_RDWR) as descriptor:
        lock(descriptor, wait=False)
        _remove(marker.with_suffix(".tmp"))
        _remove(marker)  # under the lock, so that a writer who has only just made it notices
    _remove(marker)  # Windows removes no open file


def clear_abandoned(target: Path) -> None:
    """Removes the drafts beside `target` that nobody is writing."""
    folder = target.parent
    if skips := _sweeps_to_skip.pop(folder, 0):
        _sweeps_to_skip[folder] = skips - 1
        return
    try:
        names = os.listdir(folder)
    except PermissionError:  # a folder may be writable and not readable
        return
    if len(names) >= _NAMES_PER_SWEEP:
        _sweeps_to_skip[folder] = len(names) // _NAMES_PER_SWEEP
    for found in filter(None, map(_NAME.fullmatch, names)):
        path = folder / found[0]
        with suppress(OSError):  # it is in use, gone, or another user's
            if found["kind"] == "tmp":
                if found["name"] == target.name[:40] and not path.with_suffix(".lock").exists():
                    _remove(path)
            elif found["id"].startswith(_MACHINE) or time.time() - path.stat().st_mtime > _FOREIGN_SECONDS:
                _clear_if_free(path)


@contextmanager
def draft_of(target: Path) -> Iterator[Path]:
    """An unused path beside `target`. What the block leaves there is removed, as are the folder's abandoned drafts."""
    clear_abandoned(target)
    while True:
        draft = target.with_name(f".{target.name[:40]}.{_MACHINE}{os.urandom(4).hex()}.tmp")
        marker = draft.with_suffix(".lock")
        try:
            with opened(marker, os.O_RDWR | os.O_CREAT | os.O_EXCL) as descriptor:
                wait_for_lock(descriptor)
                if marker.exists():  # or else a sweep came before the lock
                    yield draft
                    return
        finally:
            _remove(draft)
            _remove(marker)
