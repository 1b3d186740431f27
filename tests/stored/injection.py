"""`injection.py WRITER DB_TYPE SEED` spoils each write, flush and rename of a writer in turn, in each of four ways.

It needs failing_disk.c preloaded. A writer is a list of steps. Its forked process tells which it has finished, and what
the path then holds is compared with a model: the contents that those steps give.
"""

import ctypes
import itertools
import mmap
import os
import random
import shutil
import signal
import sys
import traceback
from contextlib import closing
from pathlib import Path

from caffe_lite.ops.stored.serialization import Restorer, save
from caffe_lite.proto.atomic import atomic_write, replacing
from caffe_lite.proto.db import DatabaseError, Mode, create_db, format_of

FAULTS = ["fail", "fill up", "kill", "tear and kill"]
PATH = Path("place/db")
arm = ctypes.CDLL(None).arm


def random_records(rng, prefix):
    sizes = rng.choices([1, 30, 3000, 20000], k=rng.randint(1, 4))
    return [(f"{prefix}{index}".encode(), rng.randbytes(size)) for index, size in enumerate(sizes)]


class Adding:
    """Makes a database, commits twice, opens it again, and commits by closing it."""

    def __init__(self, db_type, rng):
        self.db_type, self.batches = db_type, [random_records(rng, prefix) for prefix in "abc"]
        a, b, c = self.batches
        self.steps = [self.start, self.commit, self.commit, self.start, self.close]
        self.model = [[], [], list(a), a + b, a + b, a + b + c]
        self.database = self.transaction = None

    def start(self, step):
        self.database = create_db(self.db_type, PATH, Mode.write if step or PATH.exists() else Mode.new)
        self.transaction = self.database.new_transaction()

    def put(self, batch):
        while self.batches[batch]:
            self.transaction.put(*self.batches[batch].pop(0))

    def commit(self, step):
        self.put(step - 1)
        self.transaction.commit()

    def close(self, step):
        self.put(2)
        self.database.close()

    def contents(self):
        if not format_of(self.db_type).data_file(PATH).exists():
            return []
        with closing(create_db(self.db_type, PATH, Mode.read)) as database:
            cursor, found = database.new_cursor(), []
            while cursor.valid():
                found.append((cursor.key(), cursor.value()))
                cursor.next()
        return found

    def carry_on(self, found):
        with closing(create_db(self.db_type, PATH, Mode.write)) as database:
            database.new_transaction().put(b"z", b"later")
        return [*found, (b"z", b"later")]


class Saving:
    """Saves to a new path, and then over it."""

    def __init__(self, db_type, rng):
        self.db_type, self.steps = db_type, [self.write_step] * 2
        self.model = [None, *({key.decode(): value for key, value in random_records(rng, name)} for name in "ab")]

    def write_step(self, step):
        self.write(self.model[step + 1])

    def write(self, blobs):
        save(self.db_type, PATH, blobs)

    def read(self):
        restorer = Restorer()
        with closing(create_db(self.db_type, PATH, Mode.read)) as database:
            restorer.read([database], lambda name: name, whole=True)
        return restorer.contents()

    def contents(self):
        return self.read() if PATH.exists() else None

    def carry_on(self, found):
        self.write({"z": b"later"})
        return {"z": b"later"}


class File(Saving):
    """What the exporters, the profiler and the command line use."""

    def write(self, blobs):
        with atomic_write(PATH) as file:
            file.writelines(f"{name} {value.hex()}\n".encode() for name, value in blobs.items())

    def read(self):
        return {name: bytes.fromhex(value) for name, value in map(str.split, PATH.read_text().splitlines())}


class Folder(Saving):
    """What `caffe-lite convert` uses."""

    def __init__(self, db_type, rng):
        super().__init__(db_type, rng)
        self.steps, self.model = self.steps[:1], self.model[:2]

    def write(self, blobs):
        with replacing(PATH) as folder:
            folder.mkdir()
            for name, value in blobs.items():
                (folder / name).write_bytes(value)

    def read(self):
        return {path.name: path.read_bytes() for path in PATH.iterdir()}

    def carry_on(self, found):
        shutil.rmtree(PATH, ignore_errors=True)
        return super().carry_on(found)


def work(writer, calls, fault, finished):
    """Tries a step that fails again, on a mended disk. It gives whether the fault came."""
    arm(calls, fault)
    for number, step in enumerate(writer.steps):
        try:
            step(number)
        except (DatabaseError, OSError):
            assert arm(-1, 0) < 0, "it failed by itself"
            assert writer.contents() == writer.model[number], "a step that failed left a trace"
            step(number)
        finished[0] = number + 1
    return arm(-1, 0) < 0


def trial(writer, calls, fault):
    shutil.rmtree(PATH.parent, ignore_errors=True)
    PATH.parent.mkdir()
    finished = mmap.mmap(-1, 1)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if work(writer, calls, fault, finished) else 2)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (2, -signal.SIGKILL if "kill" in FAULTS[fault] else 0), code
    found = writer.contents()
    assert found in writer.model[finished[0] : finished[0] + 2], "neither what was acknowledged, nor one step more"
    assert writer.carry_on(found) == writer.contents(), "the next writer's work is lost"
    assert not list(PATH.parent.rglob(".*")), "a draft is left"
    return code != 2


def main(kind, db_type, seed):
    writer, trials = globals()[kind](db_type, random.Random(int(seed))), 0
    if db_type == "lmdb":
        import lmdb  # noqa: F401  (once, and not in each process)
    for fault, name in enumerate(FAULTS):
        for calls in itertools.count():
            print(f"{name} at call {calls}", file=sys.stderr)
            if not trial(writer, calls, fault):
                break
            trials += 1
    print(trials)


if __name__ == "__main__":
    main(*sys.argv[1:])
