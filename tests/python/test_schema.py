import copy
import pickle

import numpy as np
import pytest

from caffe_lite.python import core, schema, workspace
from caffe_lite.python.schema import List, Map, Metadata, Scalar, Struct

SHOP = Struct(("id", np.int64), ("cart", Map(str, List(np.float32))), ("place:xy", Scalar((np.float32, 2))))
NAMES = [
    "id",
    "cart:lengths",
    "cart:values:keys",
    "cart:values:values:lengths",
    "cart:values:values:values",
    "place:xy",
]


def test_columns_are_listed_depth_first_and_know_their_places():
    assert SHOP.field_names() == NAMES
    assert SHOP.field_types() == [np.int64, np.int32, str, np.int32, np.float32, np.dtype((np.float32, 2))]
    assert [SHOP[name].id() for name in NAMES] == list(range(6))
    assert NAMES[SHOP.cart.values.slice()] == NAMES[3:5]
    assert SHOP.cart.values.value is SHOP["cart:values:values:values"]
    assert SHOP[2, "cart"].field_names() == [NAMES[5], *NAMES[1:5]]


@pytest.mark.parametrize("again", [Struct.clone, copy.deepcopy, lambda field: pickle.loads(pickle.dumps(field))])
def test_a_copy_is_equal_and_apart(again):
    other = again(SHOP)
    assert other == SHOP and other.place.xy.id() == 5
    other.cart.lengths.set_metadata(Metadata(categorical_limit=3))
    assert other != SHOP


@pytest.mark.parametrize("seed", range(10))
def test_a_schema_comes_back_from_its_columns(seed):
    rng = np.random.default_rng(seed)

    def field(depth):
        kind = rng.integers(4) if depth else 0
        if kind == 0:
            return Scalar([np.int32, str, (np.float32, 3)][rng.integers(3)])
        if kind == 1:
            return Struct(*((name, field(depth - 1)) for name in "abc"[: rng.integers(1, 4)]))
        return (List if kind == 2 else schema.ListWithEvicted)(field(depth - 1))

    original = field(4)
    assert repr(schema.from_column_list(original.field_names(), original.field_types())) == repr(original)


def test_deep_schemas_are_made_and_cloned():
    field = Scalar()
    for _ in range(60):
        field = Struct(("a", List(field)))
    assert len(field.clone().field_names()) == 61


def test_structs_merge_and_subtract():
    more = Struct(("place:name", str), ("paid", bool))
    assert (SHOP + more).field_names() == [*NAMES, "place:name", "paid"]
    assert SHOP + more - more == SHOP
    assert "place" not in SHOP - Struct(("place:xy", Scalar()))


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Struct(("a", int), ("a", int)), ValueError),
        (lambda: SHOP + SHOP, TypeError),
        (lambda: SHOP - Struct(("cart", int)), TypeError),
        (lambda: Struct(("lengths", int)), AssertionError),
        (lambda: setattr(SHOP, "id", Scalar()), TypeError),
        (lambda: SHOP["cart:absent"], KeyError),
        (lambda: Scalar(blob="name"), ValueError),
        (lambda: Scalar(np.float32, metadata=Metadata(categorical_limit=2)), AssertionError),
        (lambda: schema.from_blob_list(SHOP, [[1]]), AssertionError),
        (lambda: schema.from_blob_list(Scalar(np.int32), [np.zeros(1)], True), AssertionError),
        (lambda: schema.from_column_list(["a", "a:b"]), ValueError),
        (lambda: schema.schema_check(SHOP, SHOP["id",]), AssertionError),
        (SHOP.field_blobs, AssertionError),
    ],
)
def test_mistakes_are_refused(make, error):
    with pytest.raises(error):
        make()


def test_records_of_dtypes_dictionaries_and_pairs():
    nested = np.dtype([("a", np.int32), ("b", [("c", np.float32, 3)], 2)])
    assert schema.from_dtype(nested) == Struct(("a", np.int32), ("b:c", Scalar((np.float32, (2, 3)))))
    x = core.BlobReference("x")
    assert schema.as_record({"a": [x, x], "b": [("c", x)]}).field_names() == ["a:field_0", "a:field_1", "b:c"]


def test_a_record_is_fed_and_fetched():
    values = [[7], [1], ["thé"], [2], [0.5, 1.5], [[1, 2]]]
    own, net = workspace.Workspace(), core.Net("records")
    blobs = schema.NewRecord(net, SHOP)
    schema.FeedRecord(blobs, schema.from_blob_list(SHOP, values), own)
    assert [array.tolist() for array in schema.FetchRecord(blobs, own, True).field_blobs()] == values
    empty = schema.InitEmptyRecord(net, SHOP)
    own.run(net)
    assert [array.shape for array in schema.FetchRecord(empty, own, True).field_blobs()] == [(0,)] * 5 + [(0, 2)]


def test_a_clone_of_a_net_is_bound_to_another_record():
    net = core.Net("double")
    x = net.set_input_record(Struct(("x", np.int64))).x()
    net.set_output_record(Struct(("y", net.Add([x, x], "y"))))
    net.AppendOutputRecordField("z", Scalar(blob=net.Negative("y", "z")))
    given = Struct(("other", core.BlobReference("unused")), ("x", core.BlobReference("mine")))
    clone, _ = core.clone_and_bind_net(net, "bound", "p/", inputs=given)
    assert clone.input_record().field_blobs() == clone.external_inputs == ["mine"]
    assert clone.output_record().field_blobs() == clone.external_outputs == ["p/y", "p/z"]
    loaded = core.Net(clone.Proto())
    loaded.recover_output_record_by_prefix("p/")
    assert loaded.output_record() == net.output_record()
    with pytest.raises(AssertionError, match=r"needs the columns \['x'\]"):
        core.clone_and_bind_net(net, "bound", "p/", inputs=given["other",])
    with pytest.raises(AssertionError, match="input record already"):
        net.set_input_record(given)
