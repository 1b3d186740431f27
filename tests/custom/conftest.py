import pytest

from caffe_lite.ops.execution import gpu_launches
from caffe_lite.ops.schema import gradients, registry
from caffe_lite.python import workspace


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("libraries")


@pytest.fixture(autouse=True)
def _own_operators(monkeypatch, cache):
    """Custom operators last for one test, so that the tests of the catalogue don't meet them."""
    monkeypatch.setenv("CAFFE_LITE_KERNEL_CACHE", str(cache))
    workspace.ResetWorkspace()
    yield
    while registry.custom_names:
        name = registry.custom_names.pop()
        del registry._schemas[name]
        gradients.replace_rule(name, None)
        gpu_launches.replace_binding(name, None)
