"""A job of epochs, and running it from its start or from a checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from caffe_lite.python.checkpoint.managers import Manager
from caffe_lite.python.net import Net
from caffe_lite.python.nets.claims import Claiming
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.session import Session
from caffe_lite.python.task import Task, TaskGroup, TaskOutput, WorkspaceType

logger = logging.getLogger(__package__)


class Job(Claiming):
    """Four TaskGroups: `init_group`, `epoch_group` until a stop condition holds, `download_group` and `exit_group`.

    The blobs of the first stay in the workspace, and are those that are saved. `with job:` enters the second too.
    """

    def __init__(
        self,
        init_group: TaskGroup | None = None,
        epoch_group: TaskGroup | None = None,
        download_group: TaskGroup | None = None,
        exit_group: TaskGroup | None = None,
        stop_conditions: list[TaskOutput] | None = None,
        nodes_to_checkpoint: list[str] | None = None,
    ) -> None:
        self.init_group: Any = init_group or TaskGroup(WorkspaceType.GLOBAL)
        self.epoch_group: Any = epoch_group or TaskGroup()
        self.download_group: Any = download_group or TaskGroup()
        self.exit_group: Any = exit_group or TaskGroup()
        self.stop_conditions = stop_conditions or []
        self._nodes = nodes_to_checkpoint or None

    def __enter__(self) -> Job:
        self.epoch_group.__enter__()
        return super().__enter__()

    def __exit__(self, *failure: Any) -> None:
        super().__exit__(*failure)
        self.epoch_group.__exit__(*failure)

    def nodes_to_checkpoint(self) -> list[str]:
        return self.init_group.used_nodes() if self._nodes is None else self._nodes

    def add_stop_condition(self, output: BlobReference | TaskOutput) -> None:
        """The job ends after an epoch that leaves this true."""
        if isinstance(output, BlobReference):
            output = Task(group=self.epoch_group).add_output(output)
        if not isinstance(output, TaskOutput):
            raise AssertionError(f"a stop condition is a BlobReference or a TaskOutput, not {type(output).__name__}")
        self.stop_conditions.append(output)

    def compile(self, session_class: type[Session]) -> None:
        """Replaces the groups by their compiled forms."""
        self._nodes = self.nodes_to_checkpoint()
        groups = self.init_group, self.epoch_group, self.download_group, self.exit_group
        self.init_group, self.epoch_group, self.download_group, self.exit_group = map(session_class.compile, groups)


def epoch_limiter(job: Job, num_epochs: int) -> None:
    """Ends the job after this many epochs."""
    start, count = Net("epoch_counter_init"), Net("epoch_countdown")
    done = count.CountDown(start.CreateCounter([], init_count=num_epochs - 1))
    Task(start, group=job.init_group)
    job.add_stop_condition(Task(count, group=job.epoch_group).add_output(done))


class UploadTaskGroupBuilder:
    """For a JobRunner: a subclass makes the TaskGroup that copies the last checkpoint elsewhere."""

    def build(self, epoch: int, checkpoint_manager: Any) -> TaskGroup:
        raise NotImplementedError


class JobRunner:
    """Runs a job. With a manager it saves checkpoint 0 after the `init_group`, and one after each epoch."""

    def __init__(
        self,
        job: Job,
        checkpoint_manager: Any = None,
        resume_from_epoch: int | None = None,
        upload_task_group_builder: UploadTaskGroupBuilder | None = None,
    ) -> None:
        self.job, self.checkpoint_manager, self.resume_from_epoch = job, checkpoint_manager, resume_from_epoch
        self.upload_task_group_builder = upload_task_group_builder
        self._failures: dict[int, Exception] = {}  # of saving, by epoch

    @property
    def _manager(self) -> Any:
        if self.checkpoint_manager is None:
            raise ValueError("the JobRunner has no checkpoint manager")
        return self.checkpoint_manager

    def _start(self, session: Session) -> int:
        """Gives the number of epochs that are done."""
        manager, nodes = self.checkpoint_manager, self.job.nodes_to_checkpoint()
        if manager is not None:
            manager.set_params(nodes=nodes)
            self.resume_from_epoch = manager.get_resume_from_epoch_id(self.resume_from_epoch)
        if (epoch := self.resume_from_epoch) is None:
            session.run(self.job.init_group)
            if manager is not None:
                session.run(manager.init(nodes))
                self._try_saving(0, session)
        elif manager is not None:
            logger.info("resuming after epoch %d", epoch)
            session.run(manager.init(nodes, retrieve_from_epoch=epoch))
            session.run(manager.load(epoch))
            manager.report_checkpoint_stats("checkpoint_load")
        return epoch or 0

    def train(self, session: Session) -> int:
        """Gives the number of the last epoch. A checkpoint that was not saved is an error once the job is done."""
        self._failures = {}
        epoch, done = self._start(session), False
        while not done:
            epoch += 1
            session.run(self.job.epoch_group)
            logger.info("epoch %d is done", epoch)
            done = any(condition.fetch() for condition in self.job.stop_conditions)
            if self.checkpoint_manager is not None:
                self._try_saving(epoch, session)
        if self.upload_task_group_builder is not None and epoch not in self._failures:
            session.run(self.upload_task_group_builder.build(epoch, self.checkpoint_manager))
        session.run(self.job.download_group)
        session.run(self.job.exit_group)
        if self._failures:
            last = self._failures[max(self._failures)]
            raise RuntimeError(
                f"the job ran all its {epoch} epochs, but the checkpoints of {list(self._failures)} failed: {last}"
            ) from last
        return epoch

    def _try_saving(self, epoch: int, session: Session) -> None:
        """A failure must not cost the training so far."""
        try:
            self.save_checkpoints(epoch, session)
        except Exception as error:
            self._failures[epoch] = error
            logger.error("the checkpoint of epoch %d was not saved: %s", epoch, error)

    def save_checkpoints(self, epoch: int, session: Session) -> None:
        """If it fails, no database keeps the name of this epoch's."""
        manager = self._manager
        try:
            if not manager.cp_accessible(epoch=None):
                raise OSError("its metadata handler cannot reach the checkpoints")
            session.run(manager.save(epoch))
        except BaseException:
            if isinstance(manager, Manager):
                manager.set_aside(epoch)
            raise
        manager.write_checkpoint_metadata(epoch)
        manager.report_checkpoint_stats("checkpoint_save")

    def load_blobs_from_checkpoints(self, blob_names: Sequence[BlobName], epoch: int, session: Session) -> bool:
        """Loads only these blobs, from whichever node saved them. False if a node has no such checkpoint."""
        found: bool = self._manager.load_blobs_locally(self.job.nodes_to_checkpoint(), blob_names, epoch, session)
        if found:
            self._manager.report_checkpoint_stats("checkpoint_partial_load")
        return found
