import sys
import tracemalloc

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from harness import assert_same, floats

from caffe_lite.proto import arguments, caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.wire import fields, split_net
from caffe_lite.runtime.weights import run_init_net
from caffe_lite.runtime.workspace import Workspace

W = floats(10, 3, 4)


def fill(name="w", values=W, **arguments):
    return make_operator("GivenTensorFill", [], [name], {"shape": values.shape, "values": values, **arguments})


def serialized(*operators, **fields):
    return caffe2_pb2.NetDef(name="init", op=operators, **fields).SerializeToString()


def delimited(number, payload):
    length = caffe2_pb2.Argument(i=len(payload)).SerializeToString()[1:]
    return bytes([number << 3 | 2]) + length + payload


def encoded_as(values, shape=W.shape):
    """A net whose one fill has these bytes for its `values`."""
    head = make_operator("GivenTensorFill", [], ["w"], {"shape": shape}).SerializeToString()
    return delimited(2, head + delimited(5, delimited(1, b"values") + values))


def unpacked(values):
    return caffe2_pb2.Argument(floats=values.ravel()).SerializeToString()


def packed(values):
    return delimited(5, values.astype("<f4").tobytes())


def filled(net):
    workspace = Workspace()
    run_init_net(net, workspace)
    return workspace


def outcome(run):
    workspace = Workspace()
    try:
        run(workspace)
    except RuntimeError as error:
        return str(error)
    return {name: (workspace.fetch(name).dtype, workspace.fetch(name).tolist()) for name in workspace.blob_names()}


@pytest.mark.parametrize(
    "net",
    [serialized(fill()), serialized(fill(dtype=1)), encoded_as(packed(W)), serialized(fill()) + delimited(15, b"new")],
    ids=["unpacked", "with dtype", "packed", "unknown field"],
)
def test_plain_weights_bypass_protobuf(net):
    assert list(split_net(net).weights) == [0]
    assert_same(filled(net).fetch("w"), W, 0)


def test_takes_a_definition_and_keeps_the_order():
    net = caffe2_pb2.NetDef(op=[fill(), make_operator("Relu", ["w"], ["r"]), fill(values=-W)])
    workspace = filled(net)
    assert_same(workspace.fetch("r"), np.maximum(W, 0), 0)
    assert_same(workspace.fetch("w"), -W, 0)


UNUSUAL = {
    "too few values": serialized(fill(), fill("v", shape=[11, 3, 4])),
    "negative shape": serialized(fill(shape=[-10, -12])),
    "no shape": serialized(fill(shape=None)),
    "another dtype": serialized(fill(dtype=caffe2_pb2.TensorProto.DOUBLE)),
    "integers": serialized(fill(values=np.arange(1 << 21, (1 << 21) + 100))),
    "two packed runs": encoded_as(packed(W[:5]) + packed(W[5:])),
    "packed, then unpacked": encoded_as(packed(W[:5]) + unpacked(W[5:])),
    "a stray field of five bytes": encoded_as(unpacked(W) + b"\x15\0\0\0\0", [W.size + 1]),
    "on a GPU": serialized(fill(), device_option=caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA)),
    "unknown operator": serialized(fill(), make_operator("Nonesuch", [], ["x"])),
    "missing input": serialized(fill(), make_operator("Relu", ["x"], ["y"])),
}


@pytest.mark.parametrize("net", UNUSUAL.values(), ids=UNUSUAL)
def test_agrees_with_an_ordinary_run(net):
    ordinary = outcome(lambda workspace: workspace.make_net(caffe2_pb2.NetDef.FromString(net)).run())
    assert outcome(lambda workspace: run_init_net(net, workspace)) == ordinary


def test_holds_no_second_copy_and_keeps_no_view():
    values = floats(1 << 20)
    net = encoded_as(packed(values), values.shape)
    references = sys.getrefcount(net)
    tracemalloc.start()
    workspace = filled(net)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.2 * values.nbytes
    assert sys.getrefcount(net) == references
    storage = workspace.find_blob("w").get().storage
    assert storage.derive("key", object) is storage.derive("key", object)


CORRUPT = {
    "it ends after 6.. bytes": serialized(fill())[:-7],
    "it ends in the middle": b"\x12\x80",
    "byte 0 does not start a field": b"\0\0",
    "overlong": b"\x20" + b"\xff" * 12,
    "operator 1 cannot be decoded": serialized(fill()) + encoded_as(unpacked(W)[:-2]),
}


@pytest.mark.parametrize("cause", CORRUPT)
def test_corrupt_bytes(cause):
    with pytest.raises(RuntimeError, match=f"the init net is not a valid NetDef: .*{cause}"):
        filled(CORRUPT[cause])


def test_damaged_bytes_read_as_protobuf_reads_them():
    random = np.random.default_rng(0)
    clean = np.frombuffer(serialized(fill(), fill("v")) + encoded_as(packed(W)), np.uint8)
    for _ in range(2000):
        damaged = clean.copy()
        damaged[random.integers(random.choice([50, len(clean)]), size=2)] = random.integers(256, size=2)
        try:
            expected = caffe2_pb2.NetDef.FromString(damaged.tobytes())
        except DecodeError:
            with pytest.raises(DecodeError):
                split_net(damaged.tobytes())
            continue
        split = split_net(damaged.tobytes())
        for index, weights in split.weights.items():
            arguments = expected.op[index].arg
            place = [argument.name for argument in arguments].index("values")
            np.testing.assert_array_equal(weights.ravel(), np.array(arguments.pop(place).floats, np.float32))
        assert split.net.SerializeToString() == expected.SerializeToString()


def test_any_messages_fields_are_views_of_its_bytes():
    argument = caffe2_pb2.Argument(name="a", f=1.5, i=300, s=b"x" * 1000)
    data = memoryview(argument.SerializeToString())
    found = list(fields(data))
    assert [(part.tag >> 3, part.tag & 7) for part in found] == [(1, 2), (2, 5), (3, 0), (4, 2)]
    assert b"".join(part.whole for part in found) == data
    assert found[-1].payload == argument.s
    assert found[-1].payload.obj is data.obj


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8", "i1", "u1", "u4", "i8", "u8"])
def test_an_array_becomes_the_same_argument_as_its_list(monkeypatch, dtype):
    monkeypatch.setattr(arguments, "_NUMBERS_AT_ONCE", 7)
    array = (floats(4, 5) * 100).astype("f8" if "f" in dtype else "i8")
    array = (array % 2**32 if dtype == "u8" else array).astype(dtype).T
    assert arguments.make_argument("a", array) == arguments.make_argument("a", array.ravel().tolist())
