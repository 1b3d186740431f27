"""A checkpoint restores how far the data was read; the program decides which data."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import core, model_helper, utils, workspace

RELEASED = Path(__file__).parent / "released"  # written by the first release, whose reader had taken rows 1 and 3


def run(kind, inputs=(), outputs=(), **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, **arguments))


def write(db_type, path, rows):
    database = core.C.create_db(db_type, path, core.C.Mode.write)
    transaction = database.new_transaction()
    for row in rows:
        record = caffe2_pb2.TensorProtos(protos=[utils.NumpyArrayToCaffe2Tensor(np.int32(row))])
        transaction.put(f"{row:03}", record.SerializeToString())
    database.close()


def start(db_type, num_shards=1, shard_id=0, path="rows"):
    run("CreateDB", [], "reader", db=path, db_type=db_type, num_shards=num_shards, shard_id=shard_id)


def take(count, reader="reader"):
    if not count:
        return []
    run("TensorProtosDBInput", reader, "y", batch_size=count)
    return workspace.FetchBlob("y").tolist()


def test_every_rank_goes_on_as_if_it_had_not_stopped(db_type):
    write(db_type, "rows", range(11))
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shards = rng.integers(1, 5)
        shard, taken = rng.integers(shards), 0
        start(db_type, shards, shard)
        for count in rng.integers(0, 12, 4):
            own = range(shard, 11, shards)
            assert take(count) == [own[step % len(own)] for step in range(taken, taken + count)], seed
            saved, shard, taken = workspace.SerializeBlob("reader"), rng.integers(shards), taken + count
            start(db_type, shards, shard)
            workspace.DeserializeBlob("reader", saved)


@pytest.mark.parametrize("counts", [(1, 3, 3, 2), (2, 3, 1, 4), (4, 3, 3, 3)])
def test_other_numbers_of_ranks_neither_skip_nor_repeat_a_record(db_type, counts):
    write(db_type, "rows", range(40))
    seen, saved = [], None
    for shards in counts:
        before = saved
        for shard in range(shards):
            start(db_type, shards, shard)
            if before:
                workspace.DeserializeBlob("reader", before)
            seen += (rows := take(2))
            assert {row % shards for row in rows} == {shard}
            if shard == shards // 2:
                saved = workspace.SerializeBlob("reader")
    assert sorted(seen) == list(range(2 * sum(counts)))


@pytest.mark.parametrize("load_all", [False, True])
def test_the_programs_own_path_wins(db_type, load_all):
    def model_of(path):
        workspace.ResetWorkspace()
        model = model_helper.ModelHelper("train")
        model.TensorProtosDBInput([], "y", 3, path, db_type)
        workspace.RunNetOnce(model.param_init_net)
        return model

    write(db_type, "old", range(10))
    write(db_type, "new", range(100, 110))
    workspace.RunNetOnce((model := model_of("old")).net)
    run("Save", model.GetTrainingState(), db="checkpoint", db_type=db_type)
    model = model_of("new")
    Path("old").rename("gone")
    run("Load", [], [] if load_all else model.GetTrainingState(), db="checkpoint", db_type=db_type, load_all=load_all)
    assert take(3, "dbreader_new") == [103, 104, 105]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' paths are text")
def test_a_model_reads_from_a_path_that_is_not_utf8():
    write("minidb", b"caf\xe9", range(3))
    model = model_helper.ModelHelper("train")
    model.TensorProtosDBInput([], "y", 2, "caf\udce9", "minidb")
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("y").tolist() == [0, 1]


def test_readers_that_cannot_be_paired_are_refused():
    for path in "abcd":
        write("minidb", path, range(3))
        run("CreateDB", [], f"dbreader_{path}", db=path, db_type="minidb")
    run("Save", ["dbreader_a", "dbreader_b"], db="checkpoint", db_type="minidb")
    with pytest.raises(RuntimeError, match="pair them with source_blob_names"):
        run("Load", [], ["dbreader_c", "dbreader_d"], db="checkpoint", db_type="minidb")


def test_a_failed_load_leaves_the_reader_where_it_was():
    write("minidb", "rows", range(10))
    start("minidb")
    run("Save", "reader", db="checkpoint", db_type="minidb")
    take(4)
    with pytest.raises(RuntimeError, match="no blob 'w'"):
        run("Load", [], ["reader", "w"], db="checkpoint", db_type="minidb")
    assert take(1) == [4]


def test_an_lmdb_reader_finds_its_key_among_added_records():
    pytest.importorskip("lmdb")
    write("lmdb", "rows", range(10, 20))
    start("lmdb")
    take(4)
    saved = workspace.SerializeBlob("reader")
    write("lmdb", "rows", range(3))
    start("lmdb")
    workspace.DeserializeBlob("reader", saved)
    assert take(2) == [14, 15]


def test_caffe2s_saved_reader_has_only_a_key():
    shutil.copytree(RELEASED / "rows.lmdb", "rows")
    content = caffe2_pb2.DBReaderProto(name="reader", source="elsewhere", db_type="lmdb", key="004")
    saved = caffe2_pb2.BlobProto(name="reader", type="DBReader", content=content.SerializeToString())
    start("lmdb", 2, 1)
    workspace.DeserializeBlob("reader", saved.SerializeToString())
    assert take(2) == [5, 7]


@pytest.mark.parametrize("kind", ["minidb", "lmdb"])
@pytest.mark.parametrize(("shard", "rows"), [(None, [5, 7, 9, 1]), (1, [5, 7, 9, 1]), (0, [4, 6, 8, 0])])
def test_a_released_checkpoint_resumes(kind, shard, rows):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    if shard is not None:
        Path(f"rows.{kind}").rename("rows")
        start(kind, 2, shard)
    run("Load", db=f"checkpoint.{kind}", db_type=kind, load_all=1)
    assert workspace.Blobs() == ["count", "reader", "s#%1", "w"]
    assert workspace.FetchBlob("w").tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (workspace.FetchBlob("s#%1"), workspace.FetchBlob("count").count, take(4)) == (b"text", 7, rows)


def test_a_released_data_set_is_added_to(db_type):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    write(db_type, f"rows.{db_type}", [10])
    start(db_type, path=f"rows.{db_type}")
    assert take(12) == [*range(11), 0]


def test_batches_go_on_across_what_is_read_ahead_and_round_the_end(db_type):
    write(db_type, "rows", range(1000, 9000))  # twice what is read at once
    start(db_type)
    assert take(3000) + take(3000) + take(3000) == [*range(1000, 9000), *range(1000, 2000)]
