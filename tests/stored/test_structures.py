"""Saving indexes, maps and cursors. The messages are those that Caffe2 writes."""

import numpy as np
import pytest
from google.protobuf import text_format
from harness import i32, i64, strings
from stateful import op, workspace_with

from caffe_lite.proto.caffe2_pb2 import BlobProto, TensorProtos
from caffe_lite.python.workspaces.handles import Workspace

INDEX, CURSOR = 'type: "std::unique_ptr<caffe2::IndexBase>"', 'type: "std::unique_ptr<TreeCursor>"'
MAP = 'type: "(std::unordered_map<int64_t, int32_t>)"'
PAIRS = "protos {dims: 2 data_type: INT64 int64_data: [2, 1]} protos {dims: 2 data_type: INT32 int32_data: [8, 7]}"


def message(text, pairs=None):
    parsed = text_format.Parse(f'name: "x" {text}', BlobProto())
    if pairs:
        parsed.content = text_format.Parse(pairs, TensorProtos()).SerializeToString()
    return parsed


def contents(serialized):
    parsed = BlobProto.FromString(serialized)
    if "map" not in parsed.type:
        return parsed
    return parsed.type, TensorProtos.FromString(parsed.content)


@pytest.mark.parametrize(
    "saved",
    [
        message(f'{INDEX} tensor {{dims: 2 data_type: STRING string_data: ["b", "a"]}} content: "2147483647 1"'),
        message(f'{INDEX} tensor {{dims: 2 data_type: INT32 int32_data: [5, 3]}} content: "10 0"'),
        message(f'{INDEX} tensor {{dims: 0 data_type: INT64}} content: "10 0"'),
        message(f'{CURSOR} content: "a b:lengths b:values "'),
        message(f'{CURSOR} tensor {{dims: 2 data_type: INT64 int64_data: [2, 5]}} content: "a b:lengths b:values "'),
        message(MAP, PAIRS),
    ],
)
def test_what_is_loaded_is_saved_as_it_was(saved):
    blob = Workspace().create_blob("x")
    blob.deserialize(saved.SerializeToString())
    assert contents(blob.serialize("x")) == contents(saved.SerializeToString())


@pytest.mark.parametrize(
    ("saved", "fault"),
    [
        (message(f'{INDEX} tensor {{dims: 2 data_type: INT32 int32_data: [5, 5]}} content: "9 0"'), "same as key 0"),
        (message(f'{INDEX} tensor {{dims: 1 data_type: FLOAT float_data: 1}} content: "9 0"'), "not of float32"),
        (message(f'{INDEX} tensor {{dims: 0 data_type: INT32}} content: "9"'), "settings"),
        (message(f'{CURSOR} tensor {{dims: 1 data_type: INT64 int64_data: -1}} content: "a "'), "don't suit"),
        (message(f'{CURSOR} tensor {{dims: 2 data_type: INT64 int64_data: [0, 0]}} content: "a "'), "don't suit"),
        (message(MAP, PAIRS.partition(" protos")[0]), "keys and values"),
    ],
)
def test_a_damaged_one_is_refused(saved, fault):
    with pytest.raises(RuntimeError, match=f"cannot load blob 'x'.*{fault}"):
        Workspace().create_blob("x").deserialize(saved.SerializeToString())


def test_reading_and_numbering_go_on_after_a_checkpoint(tmp_path):
    fed = {"lengths": i32([1, 0, 2]), "words": strings([b"a", b"b", b"a"]), "order": i64([0])}
    place = {"db": str(tmp_path / "db"), "db_type": "minidb", "absolute_path": 1}
    start = op("CreateTreeCursor", "", "c", fields=["lengths", "values"]), op("StringIndexCreate", "", "ix")
    step = op("ReadNextBatch", "c lengths words", "n w", batch_size=2), op("IndexGet", "ix w", "ids")
    workspace_with(fed, *start, *step, op("Save", "c ix", **place))
    resumed = workspace_with(fed, op("Load", "", "c ix", **place), *step)
    assert np.array_equal(resumed.fetch("ids"), [2, 1])
