import gc
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.db import base
from caffe_lite.python import core, utils, workspace

Mode = core.C.Mode
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, limits, and replacing an open file")


def fill(db_type, pairs, mode=Mode.write):
    transaction = core.C.create_db(db_type, "db", mode).new_transaction()
    for key, value in pairs:
        transaction.put(key, value)


def read(db_type):
    return rest_of(core.C.create_db(db_type, "db", Mode.read).new_cursor())


def rest_of(cursor):
    found = []
    while cursor.valid():
        found.append((cursor.key(), cursor.value()))
        cursor.next()
    return found


def record(*arrays):
    return caffe2_pb2.TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, arrays)).SerializeToString()


def rows(db_type, count=5, **arguments):
    fill(
        db_type,
        [(f"{row:03}", record(np.full(2, row, "f4"), np.int32(row), np.array(b"s", object))) for row in range(count)],
    )
    workspace.RunOperatorOnce(core.CreateOperator("CreateDB", [], "r", db="db", db_type=db_type, **arguments))


def batch(size):
    workspace.RunOperatorOnce(core.CreateOperator("TensorProtosDBInput", "r", ["x", "y", "s"], batch_size=size))
    return workspace.FetchBlob("y").tolist()


def test_writing_adds_and_cursors_read_in_order(db_type):
    fill(db_type, [("b", "1")])
    fill(db_type, [(b"a", b"\0")])
    pairs = [(b"b", b"1"), (b"a", b"\0")]
    assert read(db_type) == (sorted(pairs) if db_type == "lmdb" else pairs)


def test_new_restarts_a_minidb_and_close_commits():
    fill("minidb", [("old", "1")])
    database = core.C.create_db("minidb", "db", Mode.new)
    transaction = database.new_transaction()
    transaction.put("new", "2")
    database.close()
    assert read("minidb") == [(b"new", b"2")]


def test_misuse(db_type):
    with pytest.raises(RuntimeError, match="does not exist"):
        read(db_type)
    with pytest.raises(RuntimeError, match="a key must have"):
        fill(db_type, [("", "1")])
    with pytest.raises(RuntimeError, match=r"needs Mode\.read"):
        core.C.create_db(db_type, "db", Mode.write).new_cursor()
    with pytest.raises(RuntimeError, match="past the last record"):
        core.C.create_db(db_type, "db", Mode.read).new_cursor().key()


NOT_WINE = pytest.mark.skipif(os.name == "nt", reason="under Wine, lmdb cannot open a database with this engine")


@pytest.mark.parametrize("engine", [{}, pytest.param({"lib_version": 1}, marks=NOT_WINE)], ids=["default", "1.0"])
def test_lmdb_is_read_as_its_library_reads_it_even_while_that_has_it_open(engine):
    lmdb, rng = pytest.importorskip("lmdb", "3" if engine else None), np.random.default_rng(0)
    with lmdb.open("db", map_size=1 << 26, **engine) as environment:
        for _ in range(3):
            with environment.begin(write=True) as transaction:
                for key in list(transaction.cursor().iternext(values=False))[::3]:
                    transaction.delete(key)
                for size in rng.choice([0, 10, 2000, 9000], 1000):
                    transaction.put(rng.bytes(rng.integers(1, 400)), rng.bytes(size))
            with environment.begin() as transaction:
                assert read("lmdb") == list(transaction.cursor())
        assert environment.stat()["depth"] >= 3


def numbered(numbers, filler=b"x", size=30_000):
    return [(b"%04d" % number, filler * size) for number in numbers]


@contextmanager
def full_disk(size=20_000):
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@posix
def test_a_put_whose_commit_fails_can_be_repeated(db_type, monkeypatch):
    monkeypatch.setattr(base, "BYTES_PER_COMMIT", 50_000)
    transaction, pairs = core.C.create_db(db_type, "db", Mode.new).new_transaction(), numbered(range(2))
    transaction.put(*pairs[0])
    with pytest.raises(RuntimeError, match="cannot write db"), full_disk():
        transaction.put(*pairs[1])
    transaction.put(*pairs[1])
    transaction.commit()
    assert read(db_type) == pairs


@posix
def test_close_answers_for_a_transaction_that_was_dropped_on_a_full_disk(db_type, monkeypatch):
    database, reported = core.C.create_db(db_type, "db", Mode.new), []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with pytest.raises(RuntimeError, match="cannot write db"), full_disk():
        database.new_transaction().put(*numbered([0])[0])
        database.close()
    database.close()
    assert (read(db_type), len(reported)) == (numbered([0]), 1)


@posix
def test_lmdbs_lock_file_is_written_before_it_is_mapped():
    """Or else a full disk would be a SIGBUS."""
    pytest.importorskip("lmdb")
    core.C.create_db("lmdb", "db", Mode.new)
    os.unlink("db/lock.mdb")
    with pytest.raises(RuntimeError, match="cannot write db"), full_disk(4096):
        core.C.create_db("lmdb", "db", Mode.write)
    assert os.path.getsize("db/lock.mdb") == 4096


@posix
def test_ctrl_c_at_any_line_of_a_commit_neither_loses_nor_repeats_records():
    def interrupt(frame, event, _):
        nonlocal lines
        if event == "line" and (lines := lines - 1) == 0:
            raise KeyboardInterrupt
        return interrupt if Path(frame.f_code.co_filename).stem in ("base", "minidb", "system") else None

    tracer = sys.gettrace()
    for number in range(1, 1000):
        transaction, lines = core.C.create_db("minidb", "db", Mode.new).new_transaction(), number
        transaction.put("key", "value")
        try:
            sys.settrace(interrupt)
            transaction.commit()
            break
        except KeyboardInterrupt as error:
            _last = error  # an interactive session keeps its frames too
        finally:
            sys.settrace(tracer)
            gc.enable()
        transaction.commit()
        assert read("minidb") == [(b"key", b"value")]
    assert 30 < number < 999


@pytest.mark.parametrize("cut", [1, 30_000, 30_006])
def test_nothing_is_added_after_a_torn_record(cut):
    fill("minidb", numbered(range(2)))
    fill("minidb", numbered([2]))
    os.truncate("db", size := os.path.getsize("db") - cut)
    with pytest.raises(RuntimeError, match=r"db is truncated.* cut it to 60024 bytes"):
        core.C.create_db("minidb", "db", Mode.write)
    assert os.path.getsize("db") == size
    os.truncate("db", 60024)
    fill("minidb", numbered([3]))
    assert read("minidb") == numbered([0, 1, 3])


def test_a_cursor_does_not_take_an_error_for_the_end():
    fill("minidb", numbered(range(2)))
    os.truncate("db", 40_000)
    cursor = core.C.create_db("minidb", "db", Mode.read).new_cursor()
    for _ in range(2):
        with pytest.raises(RuntimeError, match="truncated"):
            cursor.next()
    assert cursor.key() == b"0000"


@posix
def test_threads_add_to_one_database(db_type):
    def add(number):
        fill(db_type, numbered([number]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(24)))
    assert sorted(read(db_type)) == numbered(range(24))


def test_the_garbage_collector_does_not_commit_within_a_commit(db_type, monkeypatch):
    database = core.C.create_db(db_type, "db", Mode.new)
    garbage, kept = [database.new_transaction()], database.new_transaction()
    garbage[0].put("a", "1")
    kept.put("b", "2")

    def make_garbage(*_):
        garbage.append(cycle := [*garbage])
        cycle.append(cycle)
        del cycle, garbage[:]
        return [[] for _ in range(300_000)]  # enough to start a collection

    monkeypatch.setattr(type(database), "check", staticmethod(make_garbage))
    kept.commit()
    database.close()
    assert sorted(read(db_type)) == [(b"a", b"1"), (b"b", b"2")]


@posix
def test_what_is_pending_at_a_fork_is_written_once(python):
    python("""
        import os
        from caffe_lite.python import core
        transaction = core.C.create_db("minidb", "db", core.C.Mode.new).new_transaction()
        transaction.put("before", "1")
        if os.fork():
            os.wait()
        transaction.put("after", "2")
    """)
    assert read("minidb") == [(b"before", b"1"), (b"after", b"2"), (b"after", b"2")]


@posix
def test_forked_processes_read_independently(db_type, python):
    fill(db_type, [(b"%04d" % number, bytes([number]) * 70_000) for number in range(20)])
    python(f"""
        import os
        from caffe_lite.python import core
        cursor = core.C.create_db({db_type!r}, "db", core.C.Mode.read).new_cursor()
        child = os.fork()
        for _ in range(200):
            cursor.seek_to_first()
            for number in range(20):
                assert cursor.view()[-1] == number
                cursor.next()
        assert not child or os.wait()[1] == 0
    """)


@posix
@pytest.mark.parametrize("mode", [Mode.new, Mode.write])
def test_a_reader_keeps_the_records_that_it_opened(mode):
    fill("minidb", numbered(range(9)))
    cursor = core.C.create_db("minidb", "db", Mode.read).new_cursor()
    fill("minidb", numbered(range(12), b"y"), mode)
    assert rest_of(cursor) == numbered(range(9))


def test_a_reader_notices_a_file_that_is_copied_over_its_own(db_type):
    path = "db/data.mdb" if db_type == "lmdb" else "db"
    fill(db_type, numbered(range(9), b"y"))
    os.rename(path, "other")
    fill(db_type, numbered(range(9)))
    os.utime(path, (0, 0))  # file times are coarse
    cursor = core.C.create_db(db_type, "db", Mode.read).new_cursor()
    shutil.copyfile("other", path)
    with pytest.raises(RuntimeError, match="overwritten while it was read"):
        rest_of(cursor)


def test_an_lmdb_reader_gives_its_own_records_until_their_pages_may_be_reused():
    pytest.importorskip("lmdb")
    fill("lmdb", numbered(range(9)))
    database = core.C.create_db("lmdb", "db", Mode.read)
    fill("lmdb", numbered(range(9), b"y"))
    assert rest_of(database.new_cursor()) == numbered(range(9))
    fill("lmdb", numbered(range(9), b"z"))
    with pytest.raises(RuntimeError, match="overwritten while it was read"):
        rest_of(database.new_cursor())


def test_batches_wrap_around(db_type):
    rows(db_type)
    assert (batch(0), batch(3), batch(3)) == (0, [1, 2, 3], [4, 0, 1])
    assert_same(workspace.FetchBlob("x"), np.float32([[4, 4], [0, 0], [1, 1]]))
    assert workspace.FetchBlob("s").tolist() == [b"s"] * 3


@pytest.mark.parametrize(("shard", "order"), [(0, [0, 2, 4, 0, 2, 4]), (1, [1, 3, 1, 3, 1, 3])])
@pytest.mark.parametrize("before", [1, 2, 3])
def test_a_saved_reader_resumes_within_its_shard(db_type, shard, order, before):
    rows(db_type, num_shards=2, shard_id=shard)
    first, saved = batch(before), workspace.SerializeBlob("r")
    workspace.ResetWorkspace()
    workspace.DeserializeBlob("r", saved)
    assert first + batch(6 - before) == order


@pytest.mark.parametrize(
    ("values", "fault"),
    [
        ([], "has no records"),
        ([b"\xff"], "cannot read a record of db"),
        ([record(1, 2)], "holds 2 tensors, but there are 3 outputs"),
        (
            [record(1, 2, 3), record(1, [2], 3)],
            r"tensor 1 of db: it is int64\[\] in one record and int64\[1\] in another",
        ),
    ],
)
def test_bad_records(values, fault):
    fill("minidb", [("key", value) for value in values])
    rows("minidb", 0)
    with pytest.raises(RuntimeError, match=fault):
        batch(2)


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?"])
def test_arrays_as_messages(dtype):
    array = np.arange(-3, 3).astype(dtype).reshape(2, 3).T
    message = utils.NumpyArrayToCaffe2Tensor(array, "name")
    assert (message.name, message.dims) == ("name", [3, 2])
    assert_same(utils.Caffe2TensorToNumpyArray(message), array.astype(array.dtype.newbyteorder("=")), 0)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is asked to")
def test_large_records_start_for_the_disk_while_later_ones_are_written(monkeypatch):
    spans = []
    monkeypatch.setattr(os, "posix_fadvise", lambda _, start, size, advice: spans.append((start, size)))
    pairs = [(b"%d" % at, bytes([at]) * 1_500_000) for at in range(5)]
    fill("minidb", pairs, Mode.new)
    assert spans == [(0, 3_000_018), (3_000_018, 3_000_018)]
    assert read("minidb") == pairs
