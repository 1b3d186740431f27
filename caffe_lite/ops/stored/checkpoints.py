"""Saving blobs to databases, and loading them."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from caffe_lite._ext.blob import Blob
from caffe_lite.ops import REQUIRED, Action, BlobOperator, OperatorError, Spec, arg, register, require
from caffe_lite.ops.engines.owned_state import INITIAL, is_owned, owned_among, stand_ins, stem_of
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.schema.dtypes import BOOL, INDICES
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.reading import single_value
from caffe_lite.ops.stored.contents import content_of
from caffe_lite.ops.stored.paths import path_arg
from caffe_lite.ops.stored.readers import DBReader, reader_in
from caffe_lite.ops.stored.serialization import DEFAULT_CHUNK, LARGEST_CHUNK, Encoding, Restorer, save, saved_name
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.db import Database, Mode, create_db, format_of

_PLACEHOLDER = re.compile(r"%%|%(\d{0,2}(?:\.\d{1,2})?)l{0,2}[diu]")
_READER_OF = "dbreader_"  # then its path: the name that ModelHelper gives a reader


def _stripped(name: str, prefix: str) -> str:
    """What follows the prefix, wherever in the name that is."""
    return name.partition(prefix)[2] if prefix and prefix in name else name


def _check_distinct(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise OperatorError(f"{what} {repeated!r} is named twice")


def _encoding(name: str, options: Sequence[caffe2_pb2.BlobSerializationOptions], chunk_size: int) -> Encoding:
    matching = (each for each in options if not each.blob_name_regex or re.fullmatch(each.blob_name_regex, name))
    chosen = next(matching, caffe2_pb2.BlobSerializationOptions())
    size = chosen.chunk_size or {-1: DEFAULT_CHUNK, 0: -1}.get(chunk_size, chunk_size)
    return Encoding(size if 0 < size < LARGEST_CHUNK else LARGEST_CHUNK, chosen.float_format == chosen.FLOAT_BFLOAT16)


def encodings_for(names: Sequence[str], options: bytes, chunk_size: int = -1) -> dict[str, Encoding]:
    """By Save's arguments of these names."""
    try:
        parsed = caffe2_pb2.SerializationOptions.FromString(options).options
        if not parsed:
            return dict.fromkeys(names, _encoding("", parsed, chunk_size))
        return {name: _encoding(name, parsed, chunk_size) for name in names}
    except (DecodeError, TypeError, re.error):
        raise OperatorError("options must be a SerializationOptions with valid patterns") from None


def _with_own_constants(contents: dict[str, Any], scope: Scope) -> dict[str, Any]:
    """A constant that was saved as its init net gave it takes the value that the present init net gives."""
    for name in [name for name in contents if name.endswith(INITIAL)]:
        constant = name.removesuffix(INITIAL)
        own = [blob for blob in map(scope.find_blob, (name, constant)) if blob is not None and not blob.empty]
        if own:
            initial = contents.pop(name).to("cpu").numpy()
            if constant in contents and np.array_equal(initial, contents[constant].to("cpu").numpy()):
                contents[constant] = own[0].get().clone()
    return contents


class _OnFiles(BlobOperator):
    outside = "read or write files"
    any_device = True
    absolute_path: bool = arg(
        False, "Whether the path is used as it is, and not put under the workspace's root folder."
    )

    def path(self, scope: Scope, name: str) -> Path:
        if self.absolute_path:
            return Path(name)
        path = Path(f"{scope.root_folder}/{name}")
        if os.path.isabs(name) and not os.path.isdir(path.parent):
            raise OperatorError(f"{name} is not under the workspace's root folder; pass absolute_path=1")
        return path


@register()
class Save(_OnFiles):
    """Writes blobs to a database. One that exists is replaced in one step, and is left as it was by a failure."""

    inputs = "blobs+"
    outputs = ""
    db: str = path_arg(REQUIRED, "The database's path.")
    db_type: str = arg(REQUIRED, '"minidb", "lmdb" or "leveldb".')
    strip_prefix: str = arg("", "Text to remove from each name, with all that comes before it.")
    blob_name_overrides: tuple[str, ...] = arg((), "The name to save each blob under.")
    chunk_size: int = arg(
        -1, f"The most items of a tensor in one record; -1 means {DEFAULT_CHUNK:,}, and 0 all that fit."
    )
    options: bytes = arg(
        b"", "A SerializationOptions: the chunk size and float format, by a pattern of the saved name."
    )

    def check_arguments(self) -> None:
        format_of(self.db_type)
        require(self.db, "db is empty")
        require(self.chunk_size >= -1, f"chunk_size cannot be {self.chunk_size}")
        overrides = self.blob_name_overrides
        require(not (overrides and self.strip_prefix), "give blob_name_overrides or strip_prefix, not both")
        require(len(overrides) in (0, self.input_count), "blob_name_overrides must have a name for each input")
        self.names = overrides or [_stripped(name, self.strip_prefix) for name in self.definition.input]
        _check_distinct(self.names, "blob")
        self.encodings = encodings_for(self.names, self.options, self.chunk_size)

    def write(self, path: Path, blobs: Sequence[Blob]) -> None:
        contents = {name: None if blob.empty else blob.get() for name, blob in zip(self.names, blobs)}
        save(self.db_type, path, contents, self.encodings)

    def prepare(self, scope: Scope) -> Action:
        return lambda inputs, outputs: self.write(self.path(scope, self.db), inputs)


@register("Checkpoint", "Snapshot")
class Checkpoint(Save):
    """Saves all its inputs, as Save does, if `iteration`, an integer tensor of one item, is a multiple of `every`."""

    inputs = "iteration blobs*"
    db: str = path_arg(REQUIRED, "The database's path, in which `%d` or the like of `%05d` stands for the iteration.")
    every: int = arg(1, "The iterations between two checkpoints.")

    def check_arguments(self) -> None:
        super().check_arguments()
        require(self.every > 0, f"every must be positive, not {self.every}")
        require(
            "%" not in _PLACEHOLDER.sub("", self.db), f"db may hold %d, the like of %05d, and %%, but is {self.db!r}"
        )

    def prepare(self, scope: Scope) -> Action:
        def checkpoint(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            iteration = single_value(spec_of(inputs[0], self.definition.input[0]), *INDICES)
            if iteration % self.every == 0:
                name = _PLACEHOLDER.sub(lambda found: "%" if found[1] is None else f"%{found[1]}d" % iteration, self.db)
                self.write(self.path(scope, name), inputs)

        return checkpoint


@register()
class Load(_OnFiles):
    """Reads blobs from databases: those of the readers from CreateDB, if it has inputs, and else `db` or `dbs`.

    No blob changes unless all can be loaded. A blob that holds a reader keeps its database and its shard, and takes
    only how far the data was read. A model's own counter, `name@model_...`, that was not saved takes the value of
    `name`, or that of the only model saved. A blob that equals its saved `name@initial` takes the workspace's.
    """

    inputs = "readers*"
    outputs = "blobs*"
    db: str = path_arg("", "The database's path.")
    dbs: tuple[str, ...] = path_arg((), "The paths of several, in place of `db`.")
    db_type: str = arg("", '"minidb", "lmdb" or "leveldb".')
    load_all: bool = arg(False, "Whether to load every blob, and not only the outputs.")
    allow_incomplete: bool = arg(False, "Whether an output that the databases lack is left as it is.")
    source_blob_names: tuple[str, ...] = arg((), "The saved name of each output.")
    strip_prefix: str = arg("", "Text to remove from each saved name, with all that comes before it.")
    add_prefix: str = arg("", "Text to put before each saved name, after that.")
    keep_device: bool = arg(False, "Whether tensors go to the devices they were saved from, and not to the operator's.")

    def check_arguments(self) -> None:
        if not self.input_count:
            require(self.db or self.dbs, "it needs db, dbs, or a reader as its input")
            format_of(self.db_type)
            _check_distinct(self.dbs, "database")
        sources = self.source_blob_names
        require(not (sources and self.strip_prefix), "give source_blob_names or strip_prefix, not both")
        require(not (sources and self.load_all), "give source_blob_names or load_all, not both")
        require(len(sources) in (0, self.output_count), "source_blob_names must have a name for each output")
        _check_distinct(sources, "blob")
        self.targets = dict(zip(sources or self.definition.output, self.definition.output))

    def _renamed(self, saved: str) -> str:
        return self.add_prefix + _stripped(saved, self.strip_prefix)

    def _saved_names(self, databases: Sequence[Database]) -> list[str]:
        saved = []
        for database in databases:
            cursor = database.new_cursor()
            while cursor.valid():
                saved.append(self._renamed(saved_name(cursor)))
                cursor.next()
        return saved

    def _stand_ins(self, databases: Sequence[Database], scope: Scope) -> dict[str, str]:
        """The saved name to take for each blob of a model's own state that was saved under another."""
        wanted = {name: name for name in scope.blob_names()} if self.load_all else self.targets
        if not owned_among(wanted):  # plain names alone mean the blobs behind them
            wanted = wanted | {name: name for name in owned_among(scope.blob_names()) if stem_of(name) in wanted}
        found = stand_ins(set(self._saved_names(databases)), wanted) if owned_among(wanted) else {}
        return {wanted[name]: source for name, source in found.items()}

    def _moved_readers(self, databases: Sequence[Database], scope: Scope) -> dict[str, str]:
        """The present names of readers that are named after their paths, by the names they had at other paths."""
        blobs = {name: name for name in scope.blob_names()} if self.load_all else self.targets
        own = [name for name, blob in blobs.items() if _READER_OF in name and reader_in(scope.find_blob(blob))]
        if not own:
            return {}
        saved, moved = self._saved_names(databases), {}
        for name in set(own).difference(saved):
            prefix = name.partition(_READER_OF)[0] + _READER_OF
            old = [each for each in saved if each.startswith(prefix) and each not in own]
            new = [each for each in own if each.startswith(prefix) and each not in saved]
            if len(old) == len(new) == 1:
                moved[old[0]] = name
            elif old:
                raise OperatorError(f"the readers {new} may each be any of {old}; pair them with source_blob_names")
        return moved

    def _contents(self, databases: Sequence[Database], scope: Scope) -> dict[str, object]:
        moved, taken = self._moved_readers(databases, scope), self._stand_ins(databases, scope)
        sources = set(taken.values())

        def target(saved: str) -> str | None:
            name = self._renamed(saved) if self.add_prefix or self.strip_prefix else saved
            name = moved.get(name, name)
            if name in sources and is_owned(name):
                return None
            return name if self.load_all else self.targets.get(name)

        def read(rename: Callable[[str], str | None]) -> dict[str, Any]:
            restorer = Restorer(scope.find_blob)
            restorer.read(databases, rename, whole=not self.allow_incomplete)
            return restorer.contents(
                lambda saved: device_of(saved if self.keep_device else self.definition.device_option)
            )

        contents = read(target)
        if taken:
            found = read(lambda saved: name if (name := self._renamed(saved)) in sources else None)
            contents |= {name: found[source].clone() for name, source in taken.items()}
        missing = [name for name, blob in self.targets.items() if blob not in contents and not name.endswith(INITIAL)]
        if missing and not self.allow_incomplete:
            where = ", ".join(str(database.path) for database in databases)
            others = f", nor {len(missing) - 1} more of those wanted" * (len(missing) > 1)
            raise OperatorError(f"there is no blob {missing[0]!r} in {where}{others}")
        return _with_own_constants(contents, scope)

    def prepare(self, scope: Scope) -> Action:
        def load(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            databases = [content_of(blob, name, DBReader).database for blob, name in zip(inputs, self.definition.input)]
            with ExitStack() as opened:
                for name in () if inputs else self.dbs or [self.db]:
                    database = create_db(self.db_type, self.path(scope, name), Mode.read)
                    databases.append(opened.enter_context(closing(database)))
                contents = self._contents(databases, scope)
            for name, content in contents.items():
                scope.create_blob(name).reset(content)

        def load_all(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            with scope.lock:
                load(inputs, outputs)

        return load_all if self.load_all else load


@register()
class DBExists(_OnFiles):
    """Whether a database exists, as a bool scalar."""

    inputs = ""
    outputs = "exists"
    db_name: str = path_arg(REQUIRED, "The database's path.")
    db_type: str = arg(REQUIRED, '"minidb", "lmdb" or "leveldb".')

    def check_arguments(self) -> None:
        self.format = format_of(self.db_type)

    def infer(self) -> Spec:
        return Spec([], BOOL)

    def prepare(self, scope: Scope) -> Action:
        def answer(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            path = Path(self.db_name if self.absolute_path else f"{scope.root_folder}/{self.db_name}")
            outputs[0].get_mutable_tensor().copy_from(np.array(os.path.isfile(self.format.data_file(path))))

        return answer
