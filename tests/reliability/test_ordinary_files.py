"""Files as other tools write them. tests/runtime/test_loading.py and tests/cli have more: names, text and photos."""

import struct
from pathlib import Path

import numpy as np
import pytest
from harness import assert_same, floats
from models import BIAS, WEIGHT, X, linear, nets, write
from readers import RefusedError, command
from training_nets import net_of, op

import caffe_lite
from caffe_lite.proto import caffe2_pb2, tensors
from caffe_lite.proto.files import decode_text

Y = X @ WEIGHT.T + BIAS
# Field 99 as a number, as 64 bits, as bytes and as 32 bits.
UNKNOWN = b"\x98\x06\x07" + b"\x99\x0612345678" + b"\x9a\x06\x02hi" + b"\x9d\x061234"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def field(number, payload):
    return b"".join(tensors.as_field(number, [payload]))


def floats_as(form, number, values):
    packed = field(number, values.tobytes())
    apart = [struct.pack("<Bf", number << 3 | 5, value) for value in values.flat]
    half = values.size // 2
    mixed = field(number, values.ravel()[:half].tobytes()) + b"".join(apart[half:])
    return {"packed": packed, "unpacked": b"".join(apart), "mixed": mixed}[form]


@pytest.mark.parametrize("form", ["packed", "unpacked", "mixed"])
@pytest.mark.parametrize("extra", [b"", UNKNOWN], ids=["plain", "unknown fields"])
def test_nets_and_tensors_in_any_encoding(form, extra):
    def sizes(number, array):
        return (
            field(number, bytes(array.shape))
            if form == "packed"
            else b"".join(bytes([number << 3, n]) for n in array.shape)
        )

    def fill(name, array):
        shape, values = field(1, b"shape") + sizes(6, array), field(1, b"values") + floats_as(form, 5, array)
        return field(
            2, field(2, name) + extra + field(4, b"GivenTensorFill") + field(5, shape) + field(5, values + extra)
        )

    folder = write(Path("model"), linear())
    (folder / "init_net.pb").write_bytes(fill(b"w", WEIGHT) + extra + fill(b"b", BIAS))
    (folder / "predict_net.pb").write_bytes(extra + linear()[1].SerializeToString() + extra)
    assert_same(caffe_lite.load(folder).run(X)[0], Y)
    assert_same(tensors.decode(sizes(1, X) + extra + floats_as(form, 3, X)), X, 0)


def test_text_with_unknown_fields_lists_and_old_line_ends():
    text = """# made by hand
        name: 'p'  future_field { a: [1, 2] b { c: "}" } }
        op < type: "FC", input: ["x", "w", "b"]; output: "y" cost_hint: 3.5 >
        external_input: ["unused", "x", "w", "b"]  external_output: "y"
    """
    (write(Path("model"), linear()) / "predict_net.pb").write_bytes(text.replace("\n", "\r").encode())
    assert_same(caffe_lite.load("model").run(X)[0], Y)


def test_a_text_step_net_that_was_saved_for_a_gpu():
    step = net_of(op("Add", "row before", "after"))
    step.op[0].device_option.device_type = caffe2_pb2.CUDA
    links = {"link_internal": ["row", "before", "after"], "link_external": ["x", "s", "s"], "link_offset": [0, 0, 1]}
    states = {"recurrent_states": ["s"], "initial_recurrent_state_ids": [1], "alias_src": ["s"], "alias_dst": ["y"]}
    text = str(step).replace("device_type: 1", "device_type: 1 cuda_gpu_id: 0")
    summing = op("RecurrentNetwork", "x zero", "y steps", step_net=text, alias_offset=[1], **links, **states)
    write(Path("model"), nets([op("ConstantFill", "", "zero", shape=[3])], [summing], ["x", "zero"], ["y"]))
    assert_same(caffe_lite.load("model", device="cpu").run(x := floats(4, 2, 3))[0], x.cumsum(0))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_labels_from_any_system(encoding):
    np.save("x.npy", X[0])
    labels = ["café" if at == Y[0].argmax() else "tea" for at in range(6)]
    (write(Path("model"), linear()) / "labels.txt").write_bytes("\r\n".join([*labels, "", ""]).encode(encoding))
    assert " café " in command("run", "model", "-i", "x.npy", "--top", 1)


@pytest.mark.parametrize("text", ["½", "x\r\n“é”\r€", "<meta charset='koi8-r'> é"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
def test_short_texts_are_not_taken_for_another_encoding(text, encoding):
    mark = "\ufeff" * encoding.startswith("utf-16")
    assert decode_text(f"{mark}{text}".encode(encoding)).split("\n") == text.splitlines()


@pytest.mark.parametrize("array", [X.astype(">f4"), X.astype(">f8"), np.asfortranarray(X), X[0].astype(float)])
def test_arrays_in_any_order_of_bytes_and_axes(array):
    np.save("x.npy", array)
    command("run", write(Path("model"), linear()), "-i", "x.npy", "-o", "y.npy")
    assert_same(np.load("y.npy"), Y[: array.size // 20])


@pytest.mark.parametrize("array", [X.T, X.astype(complex), X.astype("U9"), np.zeros(2, "f4,i4"), np.float32(1)])
def test_other_arrays_are_told_what_is_expected(array):
    np.save("x.npy", array)
    with pytest.raises(RefusedError, match=r"should be float32\[\?, 20\]"):
        command("run", write(Path("model"), linear()), "-i", "x.npy")
