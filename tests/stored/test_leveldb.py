import sys
from pathlib import Path

import numpy as np
import pytest

from caffe_lite.proto.caffe2_legacy_pb2 import CaffeDatum
from caffe_lite.proto.db import DatabaseError, Mode, create_db
from caffe_lite.python import core, workspace

plyvel = pytest.importorskip("plyvel")


def run(kind, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, **arguments))


def records_of(database):
    cursor, found = database.new_cursor(), []
    while cursor.valid():
        found.append((cursor.key(), cursor.value()))
        cursor.next()
    return found


def write(records, mode=Mode.new):
    database = create_db("leveldb", "db", mode)
    transaction = database.new_transaction()
    for key, value in records.items():
        transaction.put(key, value)
    database.close()


def test_readers_see_the_sorted_records_from_when_they_opened():
    write({"b": "2", "a": "1"})
    earlier = create_db("leveldb", "db", Mode.read)
    write({"c": "3"}, Mode.write)
    later = create_db("LevelDB", "db", Mode.read)
    assert records_of(later) == [*records_of(earlier), (b"c", b"3")] == [(b"a", b"1"), (b"b", b"2"), (b"c", b"3")]
    cursor = later.new_cursor()
    earlier.close()
    later.close()
    with pytest.raises(DatabaseError, match="closed"):
        cursor.next()
    with plyvel.DB("db") as theirs:
        assert theirs.get(b"c") == b"3"


def test_a_data_set_of_caffes_is_read_and_resumed():
    with plyvel.DB("images", create_if_missing=True) as theirs:
        for label in range(5):
            datum = CaffeDatum(channels=1, height=1, width=1, data=b"\1", label=label)
            theirs.put(b"%08d" % label, datum.SerializeToString())
    settings = {"batch_size": 3, "scale": 1, "crop": 1, "use_caffe_datum": 1}
    run("CreateDB", [], "reader", db="images")
    run("ImageInput", "reader", ["data", "label"], **settings)
    run("Save", "reader", [], db="checkpoint", db_type="leveldb")
    workspace.ResetWorkspace()
    run("Load", [], "reader", db="checkpoint", db_type="leveldb")
    run("ImageInput", "reader", ["data", "label"], **settings)
    assert workspace.FetchBlob("label").tolist() == [3, 4, 0]
    run("ImageInput", [], ["data", "label"], db="images", **settings)
    assert workspace.FetchBlob("label").tolist() == [0, 1, 2]


def test_a_save_replaces_every_record_or_none():
    database = {"db": "weights", "db_type": "leveldb"}
    workspace.FeedBlob("old", np.ones(3))
    workspace.FeedBlob("new", np.zeros(100_000, np.float32))
    run("Save", "old", [], **database)
    run("Save", "new", [], **database)
    workspace.CreateBlob("empty")
    with pytest.raises(RuntimeError, match="empty"):
        run("Save", ["old", "empty"], [], **database)
    workspace.ResetWorkspace()
    run("Load", [], [], load_all=1, **database)
    assert workspace.Blobs() == ["new"] and workspace.FetchBlob("new").shape == (100_000,)


def test_a_damaged_table_is_an_error():
    write({f"{index:04}": np.random.default_rng(index).bytes(500) for index in range(100)})
    with plyvel.DB("db") as theirs:
        theirs.compact_range()
    (table,) = Path("db").glob("*.ldb")
    data = bytearray(table.read_bytes())
    data[len(data) // 2] ^= 1
    table.write_bytes(data)
    with pytest.raises(DatabaseError, match=r"cannot read db: .*checksum"):
        records_of(create_db("leveldb", "db", Mode.read))


def test_other_folders_are_refused_and_left_alone():
    Path("folder").mkdir()
    with pytest.raises(DatabaseError, match="folder is not a LevelDB"):
        create_db("leveldb", "folder", Mode.read)
    assert not list(Path("folder").iterdir())
    write({})
    with pytest.raises(DatabaseError, match="exists already"):
        write({})


def test_a_second_process_is_told_why_it_cannot_read(python):
    write({"a": "1"})
    database = create_db("leveldb", "db", Mode.read)
    code = """
        from caffe_lite.proto.db import *
        try: create_db("leveldb", "db", Mode.read)
        except DatabaseError as error: print(error)
    """
    assert python(code) == "cannot read db: another process has it open"
    database.close()


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "plyvel", None)
    with pytest.raises(DatabaseError, match=r"caffe_lite\[leveldb\]"):
        write({})
