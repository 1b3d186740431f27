import pytest

from caffe_lite.python import workspace


@pytest.fixture(autouse=True)
def _in_a_new_folder_and_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace(".")
    yield
    workspace.ResetWorkspace()


@pytest.fixture(params=["minidb", "lmdb"])
def db_type(request):
    if request.param == "lmdb":
        pytest.importorskip("lmdb")
    return request.param
