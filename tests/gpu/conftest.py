"""These tests need a GPU, or `scripts/gpu_emulate.sh cuda|hip pytest tests/gpu`; without one most are skipped."""

import pytest


@pytest.fixture(scope="session")
def device():
    from caffe_lite import gpu

    kinds = [kind for kind in gpu.KINDS if gpu.count(kind)]
    if not kinds:
        pytest.skip("there is no GPU")
    stand_ins = [kind for kind in kinds if gpu.get(kind).driver.model == "Stand-in"]
    return f"{(stand_ins or kinds)[0]}:0"


@pytest.fixture
def cuda(device):
    if not device.startswith("cuda"):
        pytest.skip("it is about NVIDIA's libraries")
    return device


@pytest.fixture
def stand_in(device):
    from cards import StandIn

    from caffe_lite import gpu

    if gpu.get(device).driver.model != "Stand-in":
        pytest.skip("it asks the stand-in driver what happened")
    return StandIn()


@pytest.fixture(autouse=True)
def _every_fallback_warns(monkeypatch):
    """Warnings are errors here, so a test fails on any fallback that it doesn't expect."""
    monkeypatch.setattr("caffe_lite.ops.execution.gpu_fallback._reported", set())
