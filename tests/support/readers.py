"""The project's readers, each with clean files to damage. A reader must succeed, or refuse as it promises."""

import argparse
import io
import random
import re
import warnings
from collections.abc import Callable
from contextlib import closing, redirect_stderr, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from damage import blindly, by_fields, by_words
from google.protobuf.message import DecodeError
from harness import floats
from models import X, fill, linear, nets, stand_in, write

import caffe_lite
from caffe_lite import Tensor, cli
from caffe_lite._ext.cpu import CountedArrays
from caffe_lite.ops.stored.contents import Counter
from caffe_lite.ops.stored.serialization import Encoding, save
from caffe_lite.proto import caffe2_pb2, tensors
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.db import Mode, create_db
from caffe_lite.proto.wire import split_net
from caffe_lite.python import core, workspace
from caffe_lite.python.predictor import predictor_exporter
from caffe_lite.runtime.inputs import Expected
from caffe_lite.runtime.workspace import Workspace

IMAGE = floats(1, 3, 6, 6)
ARRAYS = {code: np.arange(-6, 6).astype(code).reshape(3, 4) for code in ("f2", "f4", "f8", "u1", "i4", "i8", "?")}
ARRAYS["strings"] = np.array([b"one", b"", b"three"], object)
MODEL_ERRORS = (ValueError, RuntimeError, MemoryError, FileNotFoundError)


class Reader(NamedTuple):
    files: list[Path]
    read: Callable[[Path], object]  # given the file that was damaged
    errors: tuple[type[Exception], ...]
    damages: tuple[Callable[[random.Random, bytes], bytes], ...] = (blindly,)


class RefusedError(Exception):
    """A command printed one line and failed."""


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = cli.main(list(map(str, arguments)))
    assert "\x1b" not in out.getvalue() + err.getvalue()
    if status:
        assert err.getvalue().startswith("error: ") and err.getvalue().count("\n") == 1, err.getvalue()
        raise RefusedError(err.getvalue())
    return out.getvalue()


def small_model():
    relu = caffe2_pb2.NetDef(op=[make_operator("Relu", ["fc"], ["fc"])])
    fills = [
        fill("w", floats(4, 3, 3, 3)),
        fill("b", floats(4)),
        make_operator("XavierFill", [], ["v"], {"shape": [5, 36]}),
        make_operator("ConstantFill", [], ["c"], {"shape": [5], "value": 0.5}),
        make_operator("GivenTensorBoolFill", [], ["yes"], {"shape": [1], "values": [1]}),
        stand_in("x", IMAGE.shape),
    ]
    operators = [
        make_operator("Conv", ["x", "w", "b"], ["conv"], {"kernel": 3, "pad": 1, "order": "NCHW"}),
        make_operator("MaxPool", ["conv"], ["pool"], {"kernel": 2, "stride": 2}),
        make_operator("FC", ["pool", "v", "c"], ["fc"], {"axis": 1}),
        make_operator("If", ["yes"], [], {"then_net": relu}),
        make_operator("Softmax", ["fc"], ["y"]),
    ]
    return nets(fills, operators, ["x", "w", "b", "v", "c", "yes"], ["y"])


def run_model(path):
    return caffe_lite.load(path, device="cpu").run([IMAGE])


def wire(folder):
    def read(path):
        """What it accepts, it reads as protobuf does."""
        data = path.read_bytes()
        found, wanted = split_net(data).joined(), caffe2_pb2.NetDef.FromString(data)
        for operator in (*found.op, *wanted.op):
            operator.arg.sort(key=lambda given: given.name == "values")
        assert str(found) == str(wanted)

    write(folder, linear())
    return Reader([folder / "init_net.pb"], read, (DecodeError,), (blindly, by_fields(caffe2_pb2.NetDef)))


def binary_nets(folder):
    files = sorted(write(folder, small_model()).iterdir())
    return Reader(files, lambda _: run_model(folder), MODEL_ERRORS, (blindly, by_fields(caffe2_pb2.NetDef)))


def text_nets(folder):
    files = sorted(write(folder, small_model(), ("init_net.pbtxt", "predict_net.pbtxt")).iterdir())
    return Reader(files, lambda _: run_model(folder), MODEL_ERRORS, (blindly, by_words))


def commands(folder):
    """Each file meets the verb that its length picks."""
    files = sorted(write(folder, small_model()).iterdir())
    np.save(x := folder / "x.npy", IMAGE)
    verbs = [
        ("run", "-i", x),
        ("inspect",),
        ("inspect", "--optimized"),
        ("profile", "--runs", 1),
        ("bench", "--runs", 1),
    ]
    verbs += [("convert", folder / "out.onnx")] * bool(find_spec("onnx"))

    def read(path):
        verb, *rest = verbs[sum(path.read_bytes()) % len(verbs)]
        command(verb, folder, *rest)

    return Reader(files, read, (RefusedError,), (blindly, by_fields(caffe2_pb2.NetDef), by_fields(caffe2_pb2.NetDef)))


def tensor_messages(folder):
    for index, array in enumerate(ARRAYS.values()):
        parts = tensors.encode(caffe2_pb2.TensorProto(dims=array.shape), array.ravel())
        (folder / str(index)).write_bytes(b"".join(parts))
    damages = blindly, by_fields(caffe2_pb2.TensorProto)
    return Reader(sorted(folder.iterdir()), lambda path: tensors.decode(path.read_bytes()), (ValueError,), damages)


def _database(folder, db_type):
    """With enough records for an LMDB to have a branch, and one that takes pages of its own."""
    contents = {name: Tensor.from_numpy(array) for name, array in {**ARRAYS, "large": floats(1200)}.items()}
    contents |= {"text": b"words", "counter": Counter(3)}
    save(db_type, path := folder / "db", contents, dict.fromkeys(ARRAYS, Encoding(1 if db_type == "lmdb" else 5)))
    load = make_operator("Load", [], [], {"db": str(path), "db_type": db_type, "absolute_path": 1, "load_all": 1})

    def read(_):
        with closing(create_db(db_type, path, Mode.read)) as database:
            cursor = database.new_cursor()
            while cursor.valid():
                cursor.value()
                cursor.next()
        Workspace().run_operator(load)

    return Reader([path / "data.mdb" if path.is_dir() else path], read, (RuntimeError,))


def minidb(folder):
    return _database(folder, "minidb")


def lmdb(folder):
    return _database(folder, "lmdb")


def exported_predictors(folder):
    init, predict = small_model()
    workspace.ResetWorkspace()
    workspace.RunNetOnce(init)
    workspace.RunNetOnce(predict)
    meta = predictor_exporter.PredictorExportMeta(core.Net(predict), predict.external_input[1:], ["x"], ["y"])
    predictor_exporter.save_to_db("minidb", str(folder / "db"), meta)
    workspace.ResetWorkspace()
    return Reader([folder / "db"], run_model, MODEL_ERRORS)


def onnx_models(folder):
    import onnx
    import onnx.parser

    from caffe_lite.onnx import export

    init, predict = small_model()
    del predict.op[3]
    export(caffe_lite.load(write(folder, (init, predict))), folder / "exported.onnx", {"x": IMAGE})
    text = """
        <ir_version: 9, opset_import: ["" : 18, "local" : 1]>
        model (float[n, 3, 6, 6] x) => (float[n, m] y)
        <int64[2] shape = {0, -1}, int64[1] start = {1}, int64[1] end = {5}, int64[1] axis = {2},
         float[4] scales = {1, 1, 2, 2}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, int64[2] rows = {0, 2}> {
            cut = Slice(x, start, end, axis)
            large = Resize<mode = "linear">(cut, , scales)
            padded = Pad(large, pads)
            some = Gather<axis = 1>(padded, rows)
            turned = Transpose<perm = [0, 2, 3, 1]>(some)
            total = ReduceSum<keepdims = 0>(turned)
            zero = Constant<value_float = 0.0>()
            positive = Greater(total, zero)
            chosen = If(positive) <
                then_branch = a () => (float[n, ?, ?, ?] r) { r = local.Twice(turned) },
                else_branch = b () => (float[n, ?, ?, ?] s) { s = Concat<axis = 3>(turned, turned) }>
            y = Reshape(chosen, shape)
        }
        <domain: "local", opset_import: ["" : 18]>
        Twice (a) => (b) { b = Add(a, a) }
    """
    (folder / "written.onnx").write_bytes(onnx.parser.parse_model(text).SerializeToString())
    return Reader(sorted(folder.glob("*.onnx")), run_model, MODEL_ERRORS, (blindly, *[by_fields(onnx.ModelProto)] * 2))


def onnx_node_tests(folder):
    """ONNX's own models of one node, for the rules. They take a while to make, so the suite leaves them out."""
    import onnx

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = {case.name: case for case in collect_testcases() if "expanded" not in case.name}

    def read(path):
        inputs = cases[path.stem].data_sets[0][0]
        caffe_lite.load(path).run([np.asarray(x) for x in inputs if isinstance(x, np.ndarray | np.generic)])

    for name, case in cases.items():
        (path := folder / f"{name}.onnx").write_bytes(case.model.SerializeToString())
        try:
            read(path)
        except MODEL_ERRORS:
            path.unlink()
    return Reader(sorted(folder.iterdir()), read, MODEL_ERRORS, (by_fields(onnx.ModelProto),))


def images(folder):
    from PIL import Image

    photo = Image.fromarray((floats(9, 7, 3, low=0) * 255).astype(np.uint8))
    (exif := photo.getexif())[0x0112] = 6
    for name, mode in {
        "a.png": "RGBA",
        "b.png": "P",
        "c.jpg": "RGB",
        "d.gif": "P",
        "e.bmp": "L",
        "f.ppm": "RGB",
    }.items():
        photo.convert(mode).save(folder / name, exif=exif)
    cli.images.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(["--size", "8"])
    return Reader(
        sorted(folder.iterdir()), lambda path: cli.images.read(path, Expected(), options), (ValueError, MemoryError)
    )


def labels(folder):
    np.save(write(folder, linear()) / "x.npy", X)
    for encoding in ("utf-8-sig", "utf-16"):
        (folder / f"{encoding}.txt").write_bytes("é\r\n[bold]b\r\n\x1b[2Jc\r\nd\r\ne\r\nf\r\n".encode(encoding))
    run = "run", folder, "-i", folder / "x.npy", "--labels"
    return Reader(sorted(folder.glob("*.txt")), lambda path: command(*run, path), (RefusedError,))


def arrays(folder):
    def read(path):
        with CountedArrays():
            return list(cli.inputs.read_arrays("", path))

    np.save(folder / "a.npy", X)
    np.savez(folder / "b.npz", x=X, y=ARRAYS["i8"])
    np.savez_compressed(folder / "c.npz", x=X)
    return Reader(sorted(folder.iterdir()), read, (ValueError, MemoryError), (blindly, blindly, by_words))


READERS = {
    make.__name__: make
    for make in (
        *(wire, binary_nets, text_nets, commands, tensor_messages, minidb, lmdb),
        *(exported_predictors, onnx_models, onnx_node_tests, images, labels, arrays),
    )
}
NEEDS = {"lmdb": "lmdb", "onnx_models": "onnx", "images": "PIL"}


def accepts(reader, seed):
    """Whether the reader takes the damaged file that this seed makes. Anything but a promised refusal is raised."""
    generator = random.Random(seed)
    path = generator.choice(reader.files)
    clean = path.read_bytes()
    path.write_bytes(generator.choice(reader.damages)(generator, clean))
    try:
        reader.read(path)
    except reader.errors as error:
        assert not isinstance(error, UnicodeError | RecursionError | NotImplementedError), repr(error)
        assert not isinstance(error, MemoryError) or re.search("LIMIT|too many", str(error)), repr(error)
        return False
    finally:
        path.write_bytes(clean)
    return True
