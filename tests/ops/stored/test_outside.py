"""One case for each operator that uses files or Python; tests/stored has the rest."""

import os
import tempfile
from pathlib import Path

import numpy as np
from harness import Case, Refusal, assert_same, floats, i64, run_all

from caffe_lite.ops.stored.callbacks import Callbacks, register_callbacks
from caffe_lite.proto import caffe2_legacy_pb2, caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.db import Mode, create_db
from caffe_lite.runtime.workspace import Workspace

X = floats(2, 3)
DB = {"db": "db", "db_type": "minidb"}
SAVE = make_operator("Save", ["in0"], [], DB)


class InFolder(Case):
    """Runs `before`, the operator and `after` in a new folder that has a database `rows`; X must end up in `out0`."""

    def __init__(self, kind, inputs, outputs, before=(), after=(), want=X, **arguments):
        super().__init__(kind, inputs, (np.empty(0),) * outputs, **arguments)
        self.before, self.after, self.want = before, after, want

    def backward(self, definition=None):
        return None

    def setting(self):
        """Also writes `rows` into the current folder."""
        record = caffe2_pb2.TensorProtos(protos=[{"dims": X.shape, "float_data": X.ravel()}])
        create_db("minidb", "rows", Mode.new).new_transaction().put("0", record.SerializeToString())
        fed, _, definition = super().setting()
        return {"in0": X, **fed}, self.before, definition

    def check(self):
        workspace, start = Workspace(), Path.cwd()
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                fed, before, definition = self.setting()
                for name, array in fed.items():
                    workspace.feed(name, array)
                workspace.run_net_once(caffe2_pb2.NetDef(op=[*before, definition, *self.after]))
                assert_same(workspace.fetch("out0"), self.want)
            finally:
                for name in workspace.blob_names():
                    workspace.get_blob(name).reset()  # Windows removes no file that a reader has open
                os.chdir(start)


class WithImages(InFolder):
    def setting(self):
        datum = caffe2_legacy_pb2.CaffeDatum(channels=1, height=1, width=1, data=b"\7")
        create_db("minidb", "images", Mode.new).new_transaction().put("0", datum.SerializeToString())
        return super().setting()


def load(name, db="db"):
    return make_operator("Load", [], ["out0"], {**DB, "db": db, "source_blob_names": [name]})


def copying(scope):
    return lambda inputs, outputs: [blob.reset(source.get().clone()) for blob, source in zip(outputs, inputs)]


TOKEN = register_callbacks("copy", Callbacks(copying, copying))
ROWS = {"db": "rows", "db_type": "minidb"}
IMAGES, PIXEL = {"db": "images", "db_type": "minidb"}, np.full((1, 1, 1, 3), 7, np.float32)
ONE_PIXEL = {"batch_size": 1, "scale": 1, "crop": 1, "use_caffe_datum": 1}

CASES = [
    InFolder("Save", [X], 0, after=[load("in0")], **DB),
    InFolder("Load", [], 1, before=[SAVE], source_blob_names=["in0"], **DB),
    InFolder("Checkpoint", [i64([6]), X], 0, after=[load("in1", "006%")], db="%03d%%", db_type="minidb", every=3),
    InFolder("Snapshot", [i64([6]), X], 0, after=[load("in1", "6")], db="%d", db_type="minidb"),
    InFolder("DBExists", [], 1, before=[SAVE], want=True, db_name="db", db_type="minidb"),
    InFolder("DBExists", [], 1, want=False, db_name="absent", db_type="lmdb"),
    InFolder("CreateDB", [], 1, after=[make_operator("TensorProtosDBInput", ["out0"], ["out0"])], **ROWS),
    InFolder("TensorProtosDBInput", [X], 1, [make_operator("CreateDB", [], ["in0"], ROWS)], want=[X, X], batch_size=2),
    WithImages("ImageInput", [X], 2, [make_operator("CreateDB", [], ["in0"], IMAGES)], want=PIXEL, **ONE_PIXEL),
    InFolder("Python", [X], 1, token=TOKEN),
    InFolder("PythonGradient", [X], 1, token=TOKEN),
    Refusal("Save", [X], "'lmdb' or 'leveldb', not 'protodb'", outputs=0, db="db", db_type="protodb"),
    Refusal("Save", [X, X], "blob 'a' is named twice", outputs=0, blob_name_overrides=["a", "a"], **DB),
    Refusal("Save", [X, X], "a name for each input", outputs=0, blob_name_overrides=["a"], **DB),
    Refusal("Save", [X], "must be a SerializationOptions", outputs=0, options=b"\xff", **DB),
    Refusal("Save", [X], "pass absolute_path=1", outputs=0, db="/no/such/folder/db", db_type="minidb"),
    Refusal("Checkpoint", [i64([1])], "db may hold %d", outputs=0, db="%s", db_type="minidb"),
    Refusal("Checkpoint", [i64([1])], "every must be positive", outputs=0, every=0, **DB),
    Refusal("Load", [], "needs db, dbs, or a reader"),
    Refusal("Load", [X], "holds Tensor, not a DBReader"),
    Refusal("Load", [], "absent does not exist", db="absent", db_type="minidb"),
    Refusal("CreateDB", [], "no shard 2 of 2", num_shards=2, shard_id=2, **DB),
    Refusal("TensorProtosDBInput", [X], "batch_size must be from 0", batch_size=-1),
    Refusal("Python", [X], "registered no function as 'os.system'", token="os.system"),
    Refusal("Python", [X], "never loaded", pickled_builder=b"cos\ngetcwd\n."),
]

test_case = run_all(CASES)
