"""Save and Load of a minidb file, blobs as strings, and reading records from a database."""

from __future__ import annotations

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils, workspace

from suites import Cases, Work

rng = np.random.default_rng(0)
op = core.CreateOperator


def stored(kind: str, path: str, array: np.ndarray, count: int) -> Work:
    workspace.ResetWorkspace()
    names = [f"blob{index}" for index in range(count)]
    for name in names:
        workspace.FeedBlob(name, array)
    place = {"db": path, "db_type": "minidb", "absolute_path": 1}

    def save() -> None:
        """Until the file is on the disk, which Caffe2's Save does not wait for."""
        workspace.RunOperatorOnce(op("Save", names, [], **place))
        with open(path, "rb+") as file:
            os.fsync(file)

    save()
    return Work(save if kind == "Save" else partial(workspace.RunOperatorOnce, op("Load", [], names, **place)))


def serialized(kind: str, array: np.ndarray) -> Work:
    workspace.FeedBlob("x", array)
    if kind == "SerializeBlob":
        return Work(partial(workspace.SerializeBlob, "x"))
    return Work(partial(workspace.DeserializeBlob, "x", workspace.SerializeBlob("x")))


def records(path: str, shape: tuple[int, ...]) -> Work:
    database = workspace.C.create_db("minidb", path, workspace.C.Mode.new)
    transaction = database.new_transaction()
    for index in range(200):
        arrays = (rng.random(shape, np.float32), np.array(index, np.int32))
        record = caffe2_pb2.TensorProtos(protos=map(utils.NumpyArrayToCaffe2Tensor, arrays))
        transaction.put(str(index), record.SerializeToString())
    del transaction, database
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(op("CreateDB", [], "reader", db=path, db_type="minidb"))
    net = core.Net("read")
    net.TensorProtosDBInput("reader", ["data", "label"], batch_size=32)
    workspace.CreateNet(net)
    return Work(partial(workspace.RunNet, net.Name(), 20), count=20)


def cases(engine: str, threads: int) -> Cases:
    contents = {
        "300 small tensors": (rng.random(64, np.float32), 300),
        "16 MB of floats": (rng.random((1000, 1000), np.float32), 4),
        "4 MB of int64": (rng.integers(10**6, size=500_000), 1),
        "2 MB of float16": (rng.random(10**6).astype(np.float16), 1),
        "20,000 strings": (np.array([b"word %d" % at for at in range(20_000)], object), 1),
    }
    with tempfile.TemporaryDirectory() as folder:
        for label, (array, count) in contents.items():
            for kind in ("Save", "Load"):
                yield f"{kind} of {label}", partial(stored, kind, str(Path(folder, "blobs")), array, count)
        for size in (64, 250_000):
            for kind in ("SerializeBlob", "DeserializeBlob"):
                yield f"{kind} of {size:,} floats", partial(serialized, kind, rng.random(size, np.float32))
        for shape in ((16,), (3, 32, 32)):
            label = f"TensorProtosDBInput, 32 records of {np.prod(shape):,} floats"
            yield label, partial(records, str(Path(folder, f"records{len(shape)}")), shape)
