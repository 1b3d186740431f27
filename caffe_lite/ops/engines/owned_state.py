"""Training state that belongs to one of a workspace's models: its names, and what stands in for it in a checkpoint."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable

LAST = "@last"  # the suffix for a plain blob's value as a model last left it
_SUFFIX = re.compile(rf"(@model_[0-9a-f]{{8}}|{LAST})$")


def suffix_for(names: Iterable[object]) -> str:
    """What ends the names of a model's own blobs. It follows from these names, so that every process agrees on it."""
    return f"@model_{zlib.crc32(repr(sorted(map(str, names))).encode()):08x}"


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name)


def is_owned(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def stand_ins(saved: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For owned blobs that are wanted and were not saved, the saved blobs to take instead.

    That is the plain blob, where models had no state of their own, as in Caffe2. Or it is that of the only model saved,
    which then trained other parameters, unless that model is wanted too.
    """
    versions = defaultdict(list)
    for name in saved:
        if is_owned(name) and not name.endswith(LAST):
            versions[stem_of(name)].append(name)
    found = {}
    for name in wanted:
        if is_owned(name) and name not in saved:
            sources = versions[stem_of(name)]
            if not sources and stem_of(name) in saved:
                found[name] = stem_of(name)
            elif len(sources) == 1 and sources[0] not in wanted:
                found[name] = sources[0]
    return found
