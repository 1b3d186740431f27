"""Writers on a disk that fails, and in a process that is killed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD and cc")


@pytest.fixture(scope="module")
def inject(tmp_path_factory):
    library = tmp_path_factory.mktemp("disk") / "failing_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, HERE / "failing_disk.c", "-ldl"], check=True)
    environment = {**os.environ, "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}"}

    def run(writer, db_type, seed):
        """The number of faults that it withstood."""
        command = [sys.executable, "-B", HERE / "injection.py", writer, db_type, str(seed)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
        if "cannot be preloaded" in done.stderr:
            pytest.skip("cc builds for another machine, as under an emulator")
        assert done.returncode == 0, done.stderr[-3000:]
        return int(done.stdout)

    return run


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("writer", ["Adding", "Saving"])
def test_a_database_holds_what_was_acknowledged(inject, writer, db_type, seed):
    assert inject(writer, db_type, seed) >= 32


@pytest.mark.parametrize("writer", ["File", "Folder"])
def test_a_replaced_path_holds_what_was_acknowledged(inject, writer):
    assert inject(writer, "", 0) >= 24
