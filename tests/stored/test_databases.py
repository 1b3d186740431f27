import numpy as np
import pytest
from harness import assert_same

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, utils, workspace

Mode = core.C.Mode


def fill(db_type, pairs, mode=Mode.write):
    transaction = core.C.create_db(db_type, "db", mode).new_transaction()
    for key, value in pairs:
        transaction.put(key, value)


def read(db_type):
    cursor, found = core.C.create_db(db_type, "db", Mode.read).new_cursor(), []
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


def test_lmdb_is_read_as_its_library_reads_it_even_while_that_has_it_open():
    lmdb, rng = pytest.importorskip("lmdb"), np.random.default_rng(0)
    with lmdb.open("db", map_size=1 << 26) as environment:
        for _ in range(3):
            with environment.begin(write=True) as transaction:
                for key in list(transaction.cursor().iternext(values=False))[::3]:
                    transaction.delete(key)
                for size in rng.choice([0, 10, 2000, 9000], 1000):
                    transaction.put(rng.bytes(rng.integers(1, 400)), rng.bytes(size))
            with environment.begin() as transaction:
                assert read("lmdb") == list(transaction.cursor())
        assert environment.stat()["depth"] >= 3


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
