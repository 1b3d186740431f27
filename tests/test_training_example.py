import gzip
import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ranks import mpiexec

import caffe_lite

SCRIPT = Path(__file__).parent.parent / "examples" / "train_fashion_mnist.py"
PATTERNS = np.random.default_rng(0).integers(0, 200, (10, 1, 28, 28))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a small data set, in which each class is one pattern under noise."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(1)
    for split, count in (("train", 650), ("t10k", 100)):
        labels = rng.integers(10, size=count)
        images = PATTERNS[labels] + rng.integers(50, size=(count, 1, 28, 28))
        for name, header, values in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
            data = bytes(header) + values.astype(np.uint8).tobytes()
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(gzip.compress(data, 1))
    return folder


def train(folder, out, epochs):
    command = [sys.executable, SCRIPT, "--data", folder, "--out", folder / out, "--epochs", str(epochs)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def scores(folder):
    return caffe_lite.load(folder).run([PATTERNS.astype(np.float32)])[0]


@pytest.fixture(scope="module")
def unbroken(folder):
    assert "test accuracy 100.00%" in train(folder, "unbroken", 3)
    return folder / "unbroken"


def test_it_exports_a_model_and_a_plot(unbroken):
    assert scores(unbroken).argmax(1).tolist() == list(range(10))
    assert (unbroken / "loss.png").exists() == bool(importlib.util.find_spec("matplotlib"))


def test_a_resumed_run_gives_the_weights_of_an_unbroken_one(folder, unbroken):
    train(folder, "resumed", 1)
    printed = train(folder, "resumed", 3)
    assert "after epoch 1" in printed
    assert "epoch 1:" not in printed
    assert (folder / "resumed" / "init_net.pb").read_bytes() == (unbroken / "init_net.pb").read_bytes()


def test_it_runs_under_mpiexec(folder, unbroken):
    done = mpiexec(2, SCRIPT, "--data", folder, "--out", "shared", "--epochs", 3, folder=folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("test accuracy 100.00%") == 1
    np.testing.assert_allclose(scores(folder / "shared"), scores(unbroken), atol=0.02)
