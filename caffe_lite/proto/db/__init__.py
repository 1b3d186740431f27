"""Databases of keys and values, in Caffe2's two formats: minidb and LMDB.

`workspace` exports these names, so what only an open database needs is imported when one is asked for.
"""

from __future__ import annotations

import os

from caffe_lite.proto.db.base import Cursor, Database, Mode, Transaction
from caffe_lite.proto.db.errors import DatabaseError

__all__ = ["Cursor", "Database", "DatabaseError", "Mode", "Transaction", "create_db", "format_of", "registered_dbs"]


def registered_dbs() -> list[str]:
    return ["minidb", "MiniDB", "lmdb", "LMDB"]


def format_of(db_type: str) -> type[Database]:
    from caffe_lite.proto.db.lmdb import LMDB
    from caffe_lite.proto.db.minidb import MiniDB

    if db_type not in registered_dbs():
        raise DatabaseError(f"db_type must be 'minidb' or 'lmdb', not {db_type!r}")
    return LMDB if db_type.lower() == LMDB.name else MiniDB


def create_db(db_type: str, source: str | bytes | os.PathLike[str], mode: Mode) -> Database:
    """Opens a database to read it, to add to it, or to start it anew."""
    from pathlib import Path

    return format_of(db_type)(Path(os.fsdecode(source)), mode)
