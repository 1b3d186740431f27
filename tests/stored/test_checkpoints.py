import os
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, floats

from caffe_lite.proto import caffe2_pb2, drafts
from caffe_lite.proto.atomic import atomic_write
from caffe_lite.python import core, workspace

BlobProto, TensorProto = caffe2_pb2.BlobProto, caffe2_pb2.TensorProto
FIELDS = {"f4": "float_data", "f8": "double_data", "i8": "int64_data", "O": "string_data"}
DTYPES = ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "?", "O"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, signals and links")


def run(kind, inputs=(), outputs=(), db_type="minidb", **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(kind, inputs, outputs, db_type=db_type, **{"db": "db", **arguments}))


def sample(dtype, *shape):
    rng, size = np.random.default_rng(shape), int(np.prod(shape))
    if dtype == "O":
        return np.array([rng.bytes(index % 4) for index in range(size)], object).reshape(shape)
    if dtype == "?":
        return np.asarray(rng.random(shape) < 0.5)
    bits = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype).reshape(shape)
    return np.where(np.isnan(bits), bits.dtype.type(0), bits)


def feed(**arrays):
    for name, array in arrays.items():
        workspace.FeedBlob(name, array)


def records(path="db"):
    """A minidb's records, by protobuf alone."""
    data, found = Path(path).read_bytes(), {}
    while data:
        key, value = struct.unpack_from("<ii", data)
        found[data[8 : 8 + key].decode()], data = (
            BlobProto.FromString(data[8 + key : 8 + key + value]),
            data[8 + key + value :],
        )
    return found


def write(*tensors):
    values = [BlobProto(name="x", type="Tensor", tensor=tensor).SerializeToString() for tensor in tensors]
    Path("db").write_bytes(b"".join(struct.pack("<ii", 4, len(value)) + b"x#%0" + value for value in values))


@pytest.mark.parametrize("chunk_size", [-1, 0, 2])
def test_every_dtype_and_shape_comes_back(db_type, chunk_size):
    arrays = {f"{dtype}{shape}": sample(dtype, *shape) for dtype in DTYPES for shape in [(), (0, 3), (5, 5)]}
    feed(**arrays, text=b"\0\xff", nothing=b"")
    run("Save", workspace.Blobs(), db_type=db_type, chunk_size=chunk_size)
    workspace.ResetWorkspace()
    run("Load", db_type=db_type, load_all=1)
    assert workspace.FetchBlobs(["text", "nothing"]) == [b"\0\xff", b""]
    for name, array in arrays.items():
        assert_same(workspace.FetchBlob(name), array, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_protobuf_reads_the_records(dtype):
    feed(x=(x := sample(dtype, 2, 4)))
    run("Save", "x", chunk_size=5)
    items = (x.view("u2") if dtype == "f2" else x).ravel().tolist()
    found = records()
    assert list(found) == ["x#%0", "x#%1"]
    for blob, (begin, end) in zip(found.values(), [(0, 5), (5, 8)]):
        assert (blob.name, blob.type, blob.tensor.dims) == ("x", "Tensor", [2, 4])
        assert (blob.tensor.segment.begin, blob.tensor.segment.end) == (begin, end)
        assert getattr(blob.tensor, FIELDS.get(dtype, "int32_data")) == items[begin:end]


def test_options_choose_bfloat16_and_chunks_by_name():
    feed(w1=np.float32([1, 1.00390625, 1.001, np.nan, -np.inf]), b=np.float32([1.001] * 4))
    options = caffe2_pb2.SerializationOptions(options=[{"blob_name_regex": r"w\d", "chunk_size": 3, "float_format": 2}])
    run("Save", ["w1", "b"], options=options)
    assert list(records()) == ["w1#%0", "w1#%1", "b#%0"]
    run("Load", load_all=1)
    assert_same(workspace.FetchBlob("w1"), np.float32([1, 1.0078125, 1, np.nan, -np.inf]), 0)
    assert_same(workspace.FetchBlob("b"), np.float32([1.001] * 4), 0)


def test_names(db_type):
    feed(**{"gpu_0/fc/w": np.int32(1), "other": np.int32(2)})
    run("Save", ["gpu_0/fc/w"], db_type=db_type, strip_prefix="0/")
    run("Save", ["other"], db_type=db_type, db="second", blob_name_overrides=["b"])
    workspace.ResetWorkspace()
    run("Load", db_type=db_type, dbs=["db", "second"], load_all=1, strip_prefix="/", add_prefix="new_")
    run("Load", [], ["x", "y"], db_type=db_type, source_blob_names=["fc/w", "absent"], allow_incomplete=1)
    assert workspace.Blobs() == ["new_b", "new_w", "x", "y"]
    assert workspace.FetchBlobs(["new_b", "new_w", "x"]) == [2, 1, 1]


def test_names_that_look_like_the_keys_of_chunks(db_type):
    feed(**{"s": np.int32([1, 2]), "s#%1": b"text", "s#%0": np.int32(3), "s#%1#%0": b"more", "t#%1\n": b"line"})
    run("Save", names := workspace.Blobs(), db_type=db_type, chunk_size=1)
    workspace.ResetWorkspace()
    run("Load", db_type=db_type, load_all=1)
    assert workspace.Blobs() == names
    assert [np.array(value).tolist() for value in workspace.FetchBlobs(names)] == [[1, 2], 3, b"text", b"more", b"line"]


def test_counters_mutexes_and_the_root_folder(db_type):
    workspace.ResetWorkspace("root")
    run("CreateCounter", [], "c", init_count=5)
    run("CreateMutex", [], "m")
    run("Save", ["c", "m"], db_type=db_type)
    workspace.ResetWorkspace()
    run("Load", db="root/db", absolute_path=1, db_type=db_type, load_all=1)
    run("CountUp", "c", "i")
    run("AtomicIter", ["m", "i"], "i")
    assert workspace.FetchBlob("i") == 6


def test_a_created_net_sees_loaded_weights():
    feed(x=floats(1, 8), w=(first := floats(4, 8)), b=floats(4))
    run("Save", "w")
    feed(w=-first)
    net = core.Net("fc")
    net.FC(["x", "w", "b"], "y")
    workspace.CreateNet(net)
    workspace.RunNet(net)
    run("Load", [], "w")
    workspace.RunNet(net)
    assert_same(workspace.FetchBlob("y"), floats(1, 8) @ first.T + floats(4))


def test_serialize_blob():
    feed(x=sample("i2", 3, 2), s=b"text")
    for name in "xs":
        workspace.DeserializeBlob(f"{name}2", workspace.SerializeBlob(name))
    assert_same(workspace.FetchBlob("x2"), sample("i2", 3, 2))
    assert workspace.FetchBlob("s2") == b"text"
    with pytest.raises(RuntimeError, match="cannot load blob 'x' from the serialized bytes"):
        workspace.DeserializeBlob("x", workspace.SerializeBlob("x")[:-1])


def test_no_truncation_loads_or_changes_a_blob():
    feed(a=floats(5), b=b"text", c=sample("i4", 3))
    run("Save", ["a", "b", "c"], chunk_size=2)
    whole = Path("db").read_bytes()
    workspace.ResetWorkspace()
    feed(a=np.int32(7))
    for size in range(len(whole)):
        Path("db").write_bytes(whole[:size])
        with pytest.raises(RuntimeError, match="truncated" if size else "empty"):
            run("Load", load_all=1)
        assert (workspace.Blobs(), workspace.FetchBlob("a")) == (["a"], 7)


def test_damaged_files_load_or_are_refused(db_type):
    feed(**{f"b{index}": sample(dtype, 300) for index, dtype in enumerate(DTYPES)})
    run("Save", workspace.Blobs(), db_type=db_type, chunk_size=40)
    path, rng, refused = Path("db/data.mdb" if db_type == "lmdb" else "db"), np.random.default_rng(0), 0
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    if db_type == "lmdb":  # on Windows empty pages follow
        whole = whole[: (np.flatnonzero(whole)[-1] // 4096 + 1) * 4096]
    for attempt in range(300):
        data = whole.copy()
        places = rng.integers(len(data), size=3)
        data[places // 4096 * 4096 + places % 160 if attempt % 2 and db_type == "lmdb" else places] = rng.integers(
            256, size=3
        )
        path.write_bytes(data[: rng.integers(len(data))].tobytes() if attempt % 10 == 0 else data.tobytes())
        try:
            run("Load", db_type=db_type, load_all=1)
        except RuntimeError as error:
            assert "db" in str(error) and "Error: " not in str(error)
            refused += 1
    assert refused >= 30


def chunk(begin, end, **fields):
    return TensorProto(
        **{"dims": [4], "float_data": [1] * (end - begin), "segment": {"begin": begin, "end": end}, **fields}
    )


@pytest.mark.parametrize(
    ("chunks", "fault"),
    [
        ([chunk(0, 2)], "items 2 to 4 are missing"),
        ([chunk(0, 2), chunk(0, 2)], "there twice"),
        ([chunk(0, 2), chunk(2, 4, dims=[2, 2])], "differ in shape"),
        ([chunk(2, 6)], "a chunk runs from 2 to 6"),
        ([chunk(0, 4, float_data=[1] * 5)], "does not hold the 4 items"),
        ([chunk(0, 4, dims=[2**40])], "cannot all be there"),
        ([chunk(0, 4, dims=[-4])], "no tensor has its shape"),
        ([chunk(0, 4, data_type=14)], "data type, 14"),
    ],
)
def test_wrong_chunks(chunks, fault):
    write(*chunks)
    with pytest.raises(RuntimeError, match=f"cannot load blob 'x' from db: .*{fault}"):
        run("Load", [], "x")


def test_other_encodings_that_caffe2_reads():
    write(TensorProto(dims=[2], data_type=TensorProto.BYTE, byte_data=b"ab"))
    run("Load", [], "x")
    assert_same(workspace.FetchBlob("x"), np.uint8([97, 98]))
    write(TensorProto(dims=[2], data_type=TensorProto.FLOAT16, byte_data=np.float16([1, 2]).tobytes()))
    run("Load", [], "x")
    assert_same(workspace.FetchBlob("x"), np.float16([1, 2]))


def test_a_missing_blob_changes_none(db_type):
    feed(a=np.int32(1))
    run("Save", "a", db_type=db_type)
    feed(a=np.int32(2))
    with pytest.raises(RuntimeError, match="no blob 'b' in db"):
        run("Load", [], ["a", "b"], db_type=db_type)
    assert workspace.FetchBlob("a") == 2


def saved_value(db_type):
    run("Load", [], "a", db_type=db_type)
    return workspace.FetchBlob("a").tolist()


def test_a_failed_save_leaves_what_was_there(db_type):
    feed(a=np.int32(1))
    workspace.CreateBlob("empty")
    with pytest.raises(RuntimeError, match="'empty' has no value"):
        run("Save", ["a", "empty"], db_type=db_type)
    assert os.listdir() == []
    run("Save", "a", db_type=db_type)
    before = sorted(Path().rglob("*"))
    feed(a=np.int32(2))
    with pytest.raises(RuntimeError, match="'empty' has no value"):
        run("Save", ["a", "empty"], db_type=db_type)
    assert (sorted(Path().rglob("*")), saved_value(db_type)) == (before, 1)
    feed(a=np.int32(3))
    run("Save", "a", db_type=db_type)
    assert (sorted(Path().rglob("*")), saved_value(db_type)) == (before, 3)


@posix
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"], ids=["no room", "killed"])
def test_a_save_that_runs_out_of_room_or_is_killed(db_type, handler):
    feed(a=np.int32(1))
    run("Save", "a", db_type=db_type)
    code = f"""if True:
        import resource, signal, numpy
        from caffe_lite.python import core, workspace
        workspace.FeedBlob("a", numpy.ones(1 << 20, "f4"))
        signal.signal(signal.SIGXFSZ, signal.{handler})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, 1 << 21))
        workspace.RunOperatorOnce(core.CreateOperator("Save", "a", [], db="db", db_type="{db_type}"))"""
    done = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode != 0
    assert saved_value(db_type) == 1
    if handler == "SIG_IGN":
        assert "Save: cannot write db" in done.stderr
        assert not list(Path().rglob("*.tmp"))


@posix
def test_a_replaced_file_keeps_its_links_and_permissions():
    Path("real").touch(0o600)
    Path("link").symlink_to("real")
    with atomic_write("link") as file:
        file.write(b"new")
    assert Path("link").is_symlink()
    assert (Path("real").read_bytes(), Path("real").stat().st_mode & 0o777) == (b"new", 0o600)


def test_only_abandoned_drafts_are_cleared():
    def plant(stem, age=0):
        for path in (Path(f"{stem}.tmp"), Path(f"{stem}.lock")):
            path.touch()
            os.utime(path, (time.time() - age,) * 2)

    elsewhere = f"{int(drafts._MACHINE, 16) ^ 1:04x}"
    with atomic_write("db") as live:
        kept = [*os.listdir(), ".notes.0123456789ab.tmp", f".b.{elsewhere}00000000.tmp", f".b.{elsewhere}00000000.lock"]
        plant(f".model_100.{drafts._MACHINE}00000000")
        plant(f".a.{elsewhere}00000000", age=10**6)
        plant(f".b.{elsewhere}00000000")
        Path(".db.0123456789ab.tmp").touch()  # as earlier versions left them
        Path(".notes.0123456789ab.tmp").touch()
        feed(a=np.int32(1))
        run("Save", "a")
        assert set(os.listdir()) == {*kept, "db"}
        live.write(b"last")
    assert Path("db").read_bytes() == b"last"
