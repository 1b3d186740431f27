"""Finds and reads a model's files, and says what is wrong with those that aren't nets."""

from __future__ import annotations

import codecs
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from caffe_lite._ext.memory import explained, require_room
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nested_nets, nets_in
from caffe_lite.proto.wire import SplitNet, TooDeepError, TruncatedError, split_net

_SUFFIXES = (".pb", ".pbtxt", ".prototxt")  # in order of preference
_USUAL_NAMES = (("init_net", "predict_net"), ("model_init", "model"), ("exec_net", "predict_net"))
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # tried in turn after a byte-order mark's; the last takes any bytes
_OTHER_FORMATS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the {} itself: run `git lfs pull` in its repository",
    rb"\s*<(?i:!doctype|html|\?xml)": "a web page, not a {}: download the raw file instead",
    rb"PK\x03\x04|\x1f\x8b": "an archive, not a {}",
}
_PROTOTXT_HEAD = 1 << 16  # bytes, within which the first layer must start
DEEPEST = 32  # nets within nets; protobuf reads no more than 100 levels of messages, and each net takes three
_ONNX = rb"\x08[\x01-\x20][\x12\x3a]"  # the version of its format, then its producer or its graph


ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview


def source_of(given: ModelSource) -> Path | bytes:
    """A file's path, or its contents."""
    return bytes(given) if isinstance(given, bytes | bytearray | memoryview) else Path(given)


def path_of(source: Path | bytes, role: str) -> Path:
    """For messages, in which bytes go by their role."""
    return Path(f"<the {role}'s bytes>") if isinstance(source, bytes) else source


def is_onnx(path: Path | bytes) -> bool:
    """By its name or its first bytes. Bytes have no name, so they count unless they begin as a net does."""
    if isinstance(path, bytes):
        return not path.startswith((b"\x0a", b"\x12"))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".onnx" or bool(re.match(_ONNX, file.read(3)))


def read_whole(path: Path) -> bytes:
    """A file or a pipe. A model's folder may hold a link to a device that never ends, or a sparse file of any size."""
    if path.is_char_device() or path.is_block_device():
        raise ValueError(f"{path} is a device, not a file")
    require_room(path.stat().st_size, str(path))
    return path.read_bytes()


@contextmanager
def decoding(path: Path, what: str) -> Iterator[None]:
    """For another library's reader, which may answer a damaged file with any exception or warning."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except MemoryError as error:
        raise MemoryError(f"{path}: {explained(error)}") from None
    except Exception as error:
        raise ValueError(f"{path} cannot be read as {what}: {error}") from None


def refuse_other_formats(path: Path, data: bytes, wanted: str) -> None:
    """Names what people download by mistake."""
    if not data or data.isspace():
        raise ValueError(f"{path} is empty")
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, data[:4096]):
            raise ValueError(f"{path} is {what.format(wanted)}")


def database_type(path: Path) -> str | None:
    """The format of the database that is here, if one is."""
    if not path.is_file():
        return "lmdb" if (path / "data.mdb").is_file() else None
    with path.open("rb") as file:
        return "minidb" if re.match(rb"(?s)(?!\0\0)..\0\0.", file.read(5)) else None  # the size of a key


def find_nets(folder: Path) -> tuple[Path, Path]:
    """The folder's init net and predict net."""
    if not folder.exists():
        raise FileNotFoundError(f"{folder} does not exist")
    if not folder.is_dir():
        raise ValueError(f"{folder} is one file: give the model's folder, or its init net and then its predict net")
    files = {
        path.stem: path
        for suffix in reversed(_SUFFIXES)
        for path in sorted(folder.iterdir())
        if path.suffix == suffix and not path.name.startswith(".") and not path.is_fifo()
    }
    for init, predict in _USUAL_NAMES:
        if init in files and predict in files:
            return files[init], files[predict]
    inits = [path for stem, path in files.items() if "init" in stem.lower()]
    others = [path for path in files.values() if path not in inits]
    predicts = [path for path in others if "predict" in path.stem.lower()] or others
    if len(inits) == len(predicts) == 1:
        return inits[0], predicts[0]
    names = ", ".join(sorted(path.name for path in files.values()))
    if inits and predicts:
        raise ValueError(f"{folder} holds several models ({names}): give one's init net and predict net")
    missing = " and ".join(name for name, found in (("init_net.pb", inits), ("predict_net.pb", predicts)) if not found)
    raise FileNotFoundError(f"{folder} is missing {missing}" + (f"; it has {names}" if names else ""))


def _is_prototxt(source: Path | bytes) -> bool:
    """Whether it is the text of a net of Caffe 1, which has layers where Caffe2's has operators."""
    if isinstance(source, Path):
        if not source.is_file():
            return False
        with source.open("rb") as file:
            source = file.read(_PROTOTXT_HEAD)
    head = source[:_PROTOTXT_HEAD]
    if not _is_text(head[:4096]):
        return False
    plain = re.sub(rb'#.*|"[^"\n]*"', b"", head.replace(b"\0", b""))  # UTF-16 has those zeros
    return bool(re.search(rb"(?<![A-Za-z_])layers?[\s:]*\{", plain))


def _is_caffemodel(source: Path | bytes) -> bool:
    return isinstance(source, Path) and source.suffix.lower() == ".caffemodel"


def _caffe_files_in(folder: Path) -> tuple[Path, Path] | None:
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    weights = list(filter(_is_caffemodel, files))
    if not weights or any(path.suffix == ".pb" and "init" in path.stem.lower() for path in files):
        return None
    nets = [path for path in files if path.suffix.lower() in (".prototxt", ".pt", ".txt") and _is_prototxt(path)]
    nets = [path for path in nets if "deploy" in path.name.lower()] or nets
    if not nets:
        raise FileNotFoundError(f"{folder} is missing the .prototxt of {weights[0].name}")
    if len(nets) > 1 or len(weights) > 1:
        names = ", ".join(path.name for path in (*nets, *weights))
        raise ValueError(f"{folder} holds several models ({names}): give one's .prototxt and .caffemodel")
    return nets[0], weights[0]


def find_caffe_files(first: Path | bytes, second: Path | bytes | None) -> tuple[Path | bytes, Path | bytes] | None:
    """The .prototxt and the .caffemodel, if these are those in any order, or their folder."""
    if second is not None:
        if _is_caffemodel(second) or _is_prototxt(first):
            return first, second
        return (second, first) if _is_caffemodel(first) or _is_prototxt(second) else None
    if isinstance(first, Path) and first.is_dir():
        return _caffe_files_in(first)
    if _is_prototxt(first) or (isinstance(first, Path) and first.exists() and _is_caffemodel(first)):
        raise ValueError(f"{path_of(first, 'model')} is half of a Caffe model: give its .prototxt and its .caffemodel")
    return None


def decode_text(data: bytes) -> str:
    """The contents of a text file from any system, with plain newlines."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most models have no text

    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    return re.sub(r"\r\n?", "\n", text)


def _is_text(head: bytes) -> bool:
    """A binary net's first operator starts with a control character, and a net with none has no colon or brace."""
    plain = not re.search(rb"[\x00-\x08\x0e-\x1f]", head) and re.search(rb"[:{#]", head)
    return bool(plain) or head.startswith(_UTF16_MARKS)


def _too_deep(path: Path) -> ValueError:
    return ValueError(f"{path} is nested too deeply: a model may have {DEEPEST} levels of nets within its own")


def _read_text(path: Path, text: str) -> caffe2_pb2.NetDef:
    try:
        return text_format.Parse(text, caffe2_pb2.NetDef(), allow_unknown_field=True)
    except RecursionError:
        raise _too_deep(path) from None
    except (text_format.ParseError, ValueError) as error:
        if text.count("{") > text.count("}"):
            raise ValueError(f"{path} is truncated, or lacks a closing brace: {error!s:.200}") from None
        raise ValueError(f"{path} is not a valid text net: {error!s:.200}") from None


def _read_binary(path: Path, data: bytes) -> SplitNet:
    try:
        return split_net(data)
    except DecodeError as error:
        if isinstance(error, TooDeepError):
            raise _too_deep(path) from None
        if data[0] not in b"\x0a\x12":  # the tags of a net's name and operators
            raise ValueError(f"{path} is not a Caffe2 net") from None
        fault = "truncated" if isinstance(error, TruncatedError) else "corrupt"
        raise ValueError(f"{path} is {fault}: {error}") from None


def read_source(source: Path | bytes) -> bytes:
    """One of a model's two files."""
    if isinstance(source, bytes):
        return source
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist")
    if source.is_dir():
        raise ValueError(f"{source} is a folder: give it alone, or give two files")
    return read_whole(source)


def read_net(source: Path | bytes, role: str = "net") -> SplitNet:
    """Binary or text, whatever the file's name."""
    path, data = path_of(source, role), read_source(source)
    refuse_other_formats(path, data, "net")
    if re.match(_ONNX, head := data[:4096]):
        raise ValueError(f"{path} is an ONNX model, not a Caffe2 net: give it alone")
    split = SplitNet(_read_text(path, decode_text(data))) if _is_text(head) else _read_binary(path, data)
    check_names(path, split.net)
    return split


def unfold_nets(path: Path, outermost: caffe2_pb2.NetDef) -> None:
    """Parses the step nets that older files hold as text, so that `nested_nets` finds all, and checks their depth."""
    level = [outermost]
    for _ in range(DEEPEST + 1):
        operators = [operator for net in level for operator in net.op]
        for given in (given for each in operators if each.type.startswith("RecurrentNetwork") for given in each.arg):
            if given.name.endswith("step_net") and given.s and not given.HasField("n"):
                given.n.CopyFrom(_read_text(path, decode_text(given.s)))
                given.ClearField("s")
        if not (level := list(nets_in(operators))):
            return
    raise _too_deep(path)


def check_names(path: Path, net: caffe2_pb2.NetDef, others: Iterable[object] = ()) -> None:
    if not all(isinstance(name, str) for name in (*_names(net), *others)):  # protobuf gives bytes for invalid UTF-8
        raise ValueError(f"{path} is corrupt: it has a name that is not UTF-8")


def _names(outermost: caffe2_pb2.NetDef) -> Iterator[object]:
    for net in nested_nets(outermost):
        yield from (net.name, *net.external_input, *net.external_output)
        for operator in net.op:
            yield from (operator.type, operator.name, *operator.input, *operator.output)
            yield from (argument.name for argument in operator.arg)
