"""Databases of keys and values, in Caffe2's two formats: minidb and LMDB."""

from __future__ import annotations

import os
from pathlib import Path

from caffe_lite.proto.db.base import Cursor, Database, DatabaseError, Mode, Transaction
from caffe_lite.proto.db.lmdb import LMDB
from caffe_lite.proto.db.minidb import MiniDB

__all__ = ["Cursor", "Database", "DatabaseError", "Mode", "Transaction", "create_db", "format_of", "registered_dbs"]

_FORMATS: dict[str, type[Database]] = {"minidb": MiniDB, "MiniDB": MiniDB, "lmdb": LMDB, "LMDB": LMDB}


def registered_dbs() -> list[str]:
    return list(_FORMATS)


def format_of(db_type: str) -> type[Database]:
    if db_type not in _FORMATS:
        raise DatabaseError(f"db_type must be 'minidb' or 'lmdb', not {db_type!r}")
    return _FORMATS[db_type]


def create_db(db_type: str, source: str | os.PathLike[str], mode: Mode) -> Database:
    """Opens a database to read it, to add to it, or to start it anew."""
    return format_of(db_type)(Path(source), mode)
