import logging

import numpy as np
import pytest

from caffe_lite.python import checkpoint, dataio, schema, workspace
from caffe_lite.python.dataset import Dataset
from caffe_lite.python.net_builder import ops
from caffe_lite.python.pipeline import pipe
from caffe_lite.python.schema import Struct
from caffe_lite.python.session import LocalSession
from caffe_lite.python.task import Node, Task


@pytest.fixture(autouse=True)
def _fresh_workspace():
    workspace.ResetWorkspace()


def summing_job():
    """Adds up 0 to 9, four numbers in an epoch."""
    with checkpoint.Job() as job, Node("worker"):
        with job.init_group, Task():
            reader = Dataset(schema.ConstRecord(ops, Struct(("n", np.arange(10))))).reader(ops)
            total = ops.Const([0], "total")
        limited = dataio.ReaderWithLimit(reader, 4)
        pipe(limited, processor=lambda record: ops.Add([total, record.n()], total) and None)
        job.add_stop_condition(limited.data_finished())
    return job


MANAGERS = [
    lambda folder, handler=None: checkpoint.CheckpointManager(str(folder), "worker", "minidb", handler),
    lambda folder, handler=None: checkpoint.MultiNodeCheckpointManager(str(folder), "minidb", handler),
]


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_job_resumes_from_any_epoch(manager, tmp_path):
    job = summing_job()
    for epoch in (None, 0, 1, 2):
        runner = checkpoint.JobRunner(job, manager(tmp_path), resume_from_epoch=epoch)
        assert runner.train(LocalSession(own := workspace.Workspace())) == 3
        assert own.fetch_blob("total") == 45
    assert sorted(path.name for path in tmp_path.iterdir()) == [f"worker.{epoch}" for epoch in range(4)]
    assert runner.load_blobs_from_checkpoints(["total"], 1, LocalSession())
    assert not runner.load_blobs_from_checkpoints(["total"], 4, LocalSession())
    assert workspace.FetchBlob("total") == 6


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_handler_hears_of_each_checkpoint_and_chooses_the_one_to_resume(manager, tmp_path):
    class Handler:
        def __init__(self):
            self.epochs, self.reports = [], []

        def set_params(self, node_names, **others):
            assert node_names == ["worker"]

        def last_epoch(self, user_epoch):
            return 1 if self.epochs else None

        def cp_accessible(self, epoch):
            return True

        def write(self, epoch):
            self.epochs.append(epoch)

        def report(self, action, stats):
            self.reports += [(action, path[-8:]) for path, nanoseconds in stats.items() if nanoseconds > 0]

    job, handler = summing_job(), Handler()
    with Node("worker"):
        checkpoint.epoch_limiter(job, 2)
    for _ in range(2):
        checkpoint.JobRunner(job, manager(tmp_path, handler)).train(LocalSession(workspace.Workspace()))
    assert handler.epochs == [0, 1, 2, 2]
    assert handler.reports[-2:] == [("checkpoint_load", "worker.1"), ("checkpoint_save", "worker.2")]


def test_a_job_that_is_built_again_resumes(tmp_path):
    for epoch in (None, 1):
        runner = checkpoint.JobRunner(summing_job(), MANAGERS[0](tmp_path / "new" / "folder"), resume_from_epoch=epoch)
        runner.train(LocalSession(own := workspace.Workspace()))
        assert own.fetch_blob("total") == 45


def test_checkpoints_that_fail_are_an_error_after_the_whole_job(tmp_path, caplog):
    (tmp_path / "file").touch()
    with pytest.raises(RuntimeError, match=r"ran all its 3 epochs, but the checkpoints of \[0, 1, 2, 3\] failed"):
        checkpoint.JobRunner(summing_job(), MANAGERS[0](tmp_path / "file")).train(LocalSession())
    assert [record.levelno for record in caplog.records] == [logging.ERROR] * 4
    assert workspace.FetchBlob("total") == 45


@pytest.mark.parametrize("manager", MANAGERS)
def test_an_earlier_runs_checkpoint_does_not_pass_for_one_that_failed(manager, tmp_path):
    class Uploader(checkpoint.UploadTaskGroupBuilder):
        def build(self, epoch, checkpoint_manager):
            pytest.fail("there is nothing to upload")

    checkpoint.JobRunner(job := summing_job(), manager(tmp_path)).train(LocalSession(workspace.Workspace()))
    earlier, failing = (tmp_path / "worker.3").read_bytes(), manager(tmp_path)
    answers = iter([True, True, True, False])
    failing.cp_accessible = lambda epoch: next(answers)
    with pytest.raises(RuntimeError, match=r"checkpoints of \[3\] failed"):
        checkpoint.JobRunner(job, failing, upload_task_group_builder=Uploader()).train(LocalSession())
    assert (tmp_path / "worker.3.stale").read_bytes() == earlier
    with pytest.raises(RuntimeError, match=r"worker\.3"):
        checkpoint.JobRunner(job, manager(tmp_path), resume_from_epoch=3).train(LocalSession(workspace.Workspace()))
