"""Training state that belongs to one of a workspace's models: its names, and what stands in for it in a checkpoint."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable

LAST = "@last"  # the suffix for a plain blob's value as a model last left it
INITIAL = "@initial"  # and for a constant's value as the init net gives it
_SUFFIX = re.compile(rf"(@model_[0-9a-f]{{8}}|{LAST})$")


def suffix_for(names: Iterable[object]) -> str:
    """What ends the names of a model's own blobs. It follows from these names, so that every process agrees on it."""
    return f"@model_{zlib.crc32(repr(sorted(map(str, names))).encode()):08x}"


def stem_of(name: str) -> str:
    return _SUFFIX.sub("", name)


def is_owned(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def owned_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if "@" in name and is_owned(name)]


def _owner_of(name: str) -> str:
    return name[len(stem_of(name)) :]


def _models(names: Iterable[str]) -> set[str]:
    return set(map(_owner_of, names)) - {"", LAST}


def stand_ins(saved: Collection[str], wanted: Collection[str]) -> dict[str, str]:
    """For wanted blobs that were saved under other names, those names.

    An owned blob takes the plain one, as from Caffe2, unless that is another wanted model's. Or it takes that of the
    only model saved, which then trained other parameters, unless that model is wanted too. A plain blob takes what a
    wanted model saved as its own, when another had the plain name.
    """
    versions = defaultdict(list)
    for name in saved:
        if is_owned(name) and not name.endswith(LAST):
            versions[stem_of(name)].append(name)
    found: dict[str, str] = {}
    resumed = _models(saved) & _models(wanted)
    for name in wanted:
        others = [each for each in versions[stem_of(name)] if each not in wanted]
        if not is_owned(name):
            found.update((name, each) for each in others if _owner_of(each) in resumed)
        elif name not in saved:
            if _owner_of(name) in resumed or not (resumed or versions[stem_of(name)]):
                found[name] = stem_of(name)
            elif len(versions[stem_of(name)]) == len(others) == 1:
                found[name] = others[0]
    return {name: source for name, source in found.items() if source in saved}
