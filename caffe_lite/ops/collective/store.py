"""A store of blobs in a folder, through which processes tell each other small things."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.locking import unlocked
from caffe_lite.ops import REQUIRED, Action, BlobOperator, Spec, arg, register, require
from caffe_lite.ops.collective.polling import poll
from caffe_lite.ops.execution.binding import spec_of
from caffe_lite.ops.execution.devices import device_of
from caffe_lite.ops.schema.dtypes import BYTES, INT64
from caffe_lite.ops.schema.operator import Scope
from caffe_lite.ops.schema.spec import tensor_of
from caffe_lite.ops.stored.serialization import Restorer, serialize
from caffe_lite.proto.atomic import atomic_write

_PAUSE = 0.01  # seconds between looks, at most


class FileStore:
    """Each key has a file, named by its digest, which holds a BlobProto."""

    thread_safe = True

    def __init__(self, folder: Path, prefix: bytes, timeout: float) -> None:
        self._folder, self._prefix, self._timeout = folder, prefix, timeout

    def _path(self, key: bytes) -> Path:
        return self._folder / hashlib.sha256(repr((self._prefix, key)).encode()).hexdigest()

    def has(self, key: bytes) -> bool:
        return self._path(key).exists()

    def wait(self, key: bytes) -> None:
        with unlocked():
            poll(lambda: self.has(key), f"the key {key.decode(errors='replace')!r}", self._timeout, _PAUSE)

    def set(self, key: bytes, content: object) -> None:
        with atomic_write(self._path(key)) as file:
            file.write(serialize("value", content))

    def get(self, key: bytes) -> object:
        self.wait(key)
        stored, restorer = self._path(key).read_bytes(), Restorer(lambda name: None)
        restorer.add("value", memoryview(stored), str(self._path(key)), len(stored))
        return restorer.contents(device_of)["value"]

    @contextmanager
    def locked(self, key: bytes) -> Iterator[None]:
        """The lock is a folder, since making one is atomic on network file systems too."""
        lock = self._path(key).with_suffix(".lock")

        def take() -> bool:
            try:
                lock.mkdir()
            except FileExistsError:
                return False
            return True

        poll(take, f"the lock {lock}", self._timeout, _PAUSE)
        try:
            yield
        finally:
            lock.rmdir()


@register()
class FileStoreHandlerCreate(BlobOperator):
    """A store in a folder, which is made if need be. Its keys stay there, so give each job its own prefix or folder."""

    inputs = ""
    outputs = "store"
    outside = "use files"
    path: str = arg(REQUIRED, "The folder, which all the processes see.")
    prefix: bytes = arg(b"", "Stores with different prefixes share no keys.")
    timeout_ms: float = arg(30_000.0, "An operator on the store fails once it has waited so long.")

    def prepare(self, scope: Scope) -> Action:
        def create(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            require(self.path and "\0" not in self.path, f"its path {self.path!r} names no folder")
            folder = Path(self.path).absolute()
            folder.mkdir(parents=True, exist_ok=True)
            outputs[0].reset(FileStore(folder, self.prefix, self.timeout_ms / 1000))

        return create


class _OnStore(BlobOperator):
    outside = "use files"

    def use(self, store: FileStore, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        raise NotImplementedError

    def prepare(self, scope: Scope) -> Action:
        def run(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
            name, held = self.definition.input[0], inputs[0].type_name
            require(inputs[0].is_type(FileStore), f"{name!r} holds {held}, not a store from FileStoreHandlerCreate")
            self.use(inputs[0].get(FileStore), inputs[1:], outputs)

        return run


@register()
class StoreSet(_OnStore):
    """Puts a blob in a store, in place of any under that key."""

    inputs = "store blob"
    outputs = ""
    blob_name: bytes = arg(b"", "The key; by default the blob's name.")

    def use(self, store: FileStore, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        name = self.definition.input[1]
        require(not inputs[0].empty, f"input {name!r} has no value: it was never fed or computed")
        store.set(self.blob_name or name.encode(), inputs[0].get())


@register()
class StoreGet(_OnStore):
    """Waits until a store has a key, and gives its blob."""

    inputs = "store"
    outputs = "blob"
    blob_name: bytes = arg(b"", "The key; by default the output's name.")

    def use(self, store: FileStore, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        outputs[0].reset(store.get(self.blob_name or self.definition.output[0].encode()))


@register()
class StoreAdd(_OnStore):
    """Adds to a counter in a store, which starts at zero, and gives its new value as an int64 [1]."""

    inputs = "store"
    outputs = "count"
    blob_name: bytes = arg(REQUIRED, "The counter's key.")
    add_value: int = arg(1, "What to add.")

    def infer(self, store: Spec) -> Spec:
        return Spec([1], INT64)

    def use(self, store: FileStore, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        count = np.array([self.add_value], INT64)
        with store.locked(self.blob_name):
            if store.has(self.blob_name):
                before = spec_of(Blob(store.get(self.blob_name)), self.blob_name.decode(errors="replace"))
                before.expect(INT64, shape=[1])
                count += before.value
            store.set(self.blob_name, tensor_of(count))
        outputs[0].get_mutable_tensor().copy_from(count)


@register()
class StoreWait(_OnStore):
    """Waits until a store has all the keys in `keys`, a tensor of strings, and in `blob_names`."""

    inputs = "store keys?"
    outputs = ""
    blob_names: tuple[bytes, ...] = arg((), "Keys.")

    def use(self, store: FileStore, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        keys = list(self.blob_names)
        for given in map(spec_of, inputs, self.definition.input[1:]):
            given.expect(BYTES)
            keys += given.value.flat
        for key in keys:
            store.wait(key)
