import os
import signal
import subprocess
import sys
import textwrap
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# `python -m pytest` puts the checkout first on the path. Unless it was built in place, test the installed package.
if not any((ROOT / "caffe_lite" / "_ext" / f"cpu{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]


def pytest_addoption(parser):
    parser.addoption("--generate", action="store_true", help="rewrite the files in tests/serialized")
    parser.addoption("--every", type=int, default=1, metavar="N", help="run only every Nth test, as under an emulator")


def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("every")]


def pytest_configure():
    """Child processes test the same copy of the package, and Ctrl-C works even where the shell ignores it."""
    import caffe_lite

    signal.signal(signal.SIGINT, signal.default_int_handler)
    folders = [str(Path(caffe_lite.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


@pytest.fixture
def flags():
    """`caffe_lite.flags`. They and the number of threads are put back after the test."""
    import caffe_lite

    flags, threads = caffe_lite.flags, caffe_lite.get_num_threads()
    before = flags.keep_on_shrink, flags.max_keep_on_shrink_memory, flags.memory_limit
    yield flags
    flags.keep_on_shrink, flags.max_keep_on_shrink_memory, flags.memory_limit = before
    caffe_lite.set_num_threads(threads)


@pytest.fixture
def python(tmp_path):
    """Runs code in a new process, with these environment variables, and gives what it prints."""

    def run(code, **variables):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        environment = {**os.environ, **variables}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
