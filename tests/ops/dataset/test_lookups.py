import numpy as np
import pytest
from harness import Refusal, f32, i32, i64, run_all, strings
from stateful import Sequence, op, workspace_with

from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.predictor import Predictor

INTS, LONGS, WORDS = (op(f"{kind}IndexCreate", "", "ix") for kind in ("Int", "Long", "String"))
GET, FREEZE, STORE = op("IndexGet", "ix k", "ids"), op("IndexFreeze", "ix", "ix"), op("IndexStore", "ix", "keys")
LOAD, MAKE = op("IndexLoad", "ix known", "ix"), op("KeyValueToMap", "k v", "m")
LIST = op("MapToKeyValue", "m", "keys values")
TEXT = {"known": strings([b"b", b""]), "k": strings([b"a", b"", b"b", b"a"])}

CASES = [
    *(Sequence(create, ix="Index") for create in (INTS, LONGS, WORDS)),
    Sequence(INTS, GET, fed={"k": i32([[9, -1], [9, 0]])}, ids=i64([[1, 2], [1, 3]])),
    Sequence(LONGS, op("IndexGet", "ix k", "k"), fed={"k": i64([2**40, 0, 2**40])}, k=i64([1, 2, 1])),
    Sequence(WORDS, LOAD, GET, fed=TEXT, ids=i64([3, 2, 1, 3])),
    Sequence(WORDS, LOAD, FREEZE, GET, fed=TEXT, ids=i64([0, 2, 1, 0])),
    Sequence(WORDS, FREEZE, ix="Index"),
    Sequence(WORDS, GET, LOAD, fed=TEXT, ix="Index"),
    Sequence(WORDS, GET, LOAD, GET, STORE, fed=TEXT, keys=strings([b"b", b"", b"a"])),
    Sequence(
        INTS, op("IndexLoad", "ix k", "ix", skip_first_entry=1), STORE, fed={"k": i32([4, 5, 4])}, keys=i32([5, 4])
    ),
    Sequence(INTS, GET, op("IndexSize", "ix", "size"), fed={"k": i32([4, 4])}, size=i64(2)),
    Sequence(op("CreateMap", "", "m", key_dtype=10), m="IdMap"),
    Sequence(op("CreateMap", "", "m", key_dtype=10), LIST, keys=i64([]), values=i32([])),
    Sequence(MAKE, fed={"k": i32([1]), "v": i64([2])}, m="IdMap"),
    Sequence(MAKE, LIST, fed={"k": i32([3, 1, 3]), "v": i64([-7, 8, 9])}, keys=i32([3, 1]), values=i64([-7, 8])),
    Refusal("CreateMap", [], "int32 or int64, not float32 and int32", key_dtype=1),
    Refusal("KeyValueToMap", [i32([1]), i32([1, 2])], "1 keys, but 2 values"),
    Refusal("KeyValueToMap", [i32([1]), f32([1])], "must be int32 or int64"),
    Refusal("IndexGet", [i32([1]), i32([1])], "Index is needed"),
]

test_case = run_all(CASES)


@pytest.mark.parametrize(
    ("operator", "keys", "fault"),
    [
        (GET, i32([7, 9]), "full: max_elements is 3"),
        (GET, i64([7]), r"'k': it is int64\[1\], but the index has keys of int32"),
        (op("IndexLoad", "ix k", "ix"), i32([1, 2, 1]), "key 2 is the same as key 0"),
    ],
)
def test_an_index_keeps_its_keys_when_it_refuses_others(operator, keys, fault):
    workspace = workspace_with({"known": i32([7, 8]), "k": keys}, op("IntIndexCreate", "", "ix", max_elements=3), LOAD)
    with pytest.raises(RuntimeError, match=fault):
        workspace.run_operator(operator)
    workspace.run_operator(STORE)
    assert workspace.fetch("keys").tolist() == [7, 8]


@pytest.mark.parametrize("create", [LONGS, WORDS], ids=lambda each: each.type)
def test_threads_that_share_an_index_agree_on_the_ids(create, in_threads):
    parent, found = workspace_with({}, create), []

    def look_up(seed):
        for keys in np.random.default_rng(seed).integers(0, 3000, (20, 100)) << 32:
            (workspace := parent.child()).feed("k", keys if create is LONGS else keys.astype(bytes))
            workspace.run_operator(GET)
            found.append((workspace.fetch("k"), workspace.fetch("ids")))

    in_threads(look_up)
    parent.run_operator(STORE)
    keys, ids = map(np.concatenate, zip(*found))
    assert sorted(parent.fetch("keys")) == sorted(set(keys))
    assert (parent.fetch("keys")[ids - 1] == keys).all()


def test_a_predictor_looks_words_up_in_the_index_of_its_init_net():
    words = op("GivenTensorStringFill", "", "known", shape=[2], values=[b"b", b"a"])
    table = op("GivenTensorFill", "", "table", shape=[3], values=[0.0, 10.0, 20.0])
    init = caffe2_pb2.NetDef(op=[words, table, WORDS, LOAD, FREEZE])
    net = caffe2_pb2.NetDef(op=[GET, op("Gather", "table ids", "y")], external_output=["y"])
    net.external_input.extend(["k", "ix", "table"])
    predictor = Predictor(init, net)
    assert predictor.run([strings([b"a", b"?", b"b"])])[0].tolist() == [20, 0, 10]
