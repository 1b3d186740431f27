import pytest

import caffe_lite
from caffe_lite.cli import main


class Command:
    """Runs `caffe-lite`, and gives what it printed with each line's spaces collapsed."""

    def __init__(self, capsys):
        self.capsys = capsys

    def _run(self, arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *self.capsys.readouterr()

    def __call__(self, *arguments):
        status, out, err = self._run(arguments)
        assert (status, err) == (0, "")
        return "\n".join(" ".join(line.split()) for line in out.splitlines())

    def warning(self, *arguments):
        status, _, err = self._run(arguments)
        assert status == 0
        assert err.startswith("warning: ")
        return err

    def error(self, *arguments):
        status, _, err = self._run(arguments)
        assert status
        assert err.startswith("error: ")
        assert err.count("\n") == 1
        return err


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    threads = caffe_lite.get_num_threads()
    yield Command(capsys)
    caffe_lite.set_num_threads(threads)
