"""Starts MPI jobs on this machine alone."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

LOOPBACK = {"UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
os.environ.update(LOOPBACK)  # before anything starts MPI, in this process or another


def mpiexec(ranks, *arguments, folder):
    """Runs Python with these arguments under the `mpich` package's launcher, and gives the finished process."""
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
    if launcher is None or importlib.util.find_spec("mpi4py") is None:
        pytest.skip("needs the packages mpi4py and mpich")
    options = ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-n", str(ranks)]
    command = [launcher, *options, sys.executable, *map(str, arguments)]
    environment = {**os.environ, "MPIEXEC_TIMEOUT": "200", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert "timed out" not in (done.stdout + done.stderr).lower(), "the job hung"
    return done
