"""Databases of keys and values, in Caffe2's formats: minidb, LMDB and LevelDB.

`workspace` exports these names, so what only an open database needs is imported when one is asked for.
"""

from __future__ import annotations

import os

from caffe_lite.proto.db.base import Cursor, Database, Mode, Transaction
from caffe_lite.proto.db.errors import DatabaseError

__all__ = ["Cursor", "Database", "DatabaseError", "Mode", "Transaction", "create_db", "format_of", "registered_dbs"]


def registered_dbs() -> list[str]:
    return ["minidb", "MiniDB", "lmdb", "LMDB", "leveldb", "LevelDB"]


def format_of(db_type: str) -> type[Database]:
    from caffe_lite.proto.db.leveldb import LevelDB
    from caffe_lite.proto.db.lmdb import LMDB
    from caffe_lite.proto.db.minidb import MiniDB

    if db_type not in registered_dbs():
        raise DatabaseError(f"db_type must be 'minidb', 'lmdb' or 'leveldb', not {db_type!r}")
    return next(kind for kind in (MiniDB, LMDB, LevelDB) if kind.name == db_type.lower())


def create_db(db_type: str, source: str | bytes | os.PathLike[str], mode: Mode) -> Database:
    """Opens a database to read it, to add to it, or to start it anew."""
    from pathlib import Path

    return format_of(db_type)(Path(os.fsdecode(source)), mode)
