"""The tasks that save and load a job's blobs: one database for each node and epoch."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from caffe_lite.python.net_builder import ops
from caffe_lite.python.references import BlobName, BlobReference
from caffe_lite.python.session import Session
from caffe_lite.python.task import Node, Task, TaskGroup, TaskOutput, WorkspaceType


def get_ckpt_filename(node_name: str, epoch: int) -> str:
    return f"{node_name}.{epoch}"


def db_name(epoch: int, node_name: str, db_prefix: str, path_prefix: str | None = None) -> str:
    """A checkpoint's path: in the folder `db_prefix`, or else straight after the text `path_prefix`."""
    name = get_ckpt_filename(node_name, epoch)
    return path_prefix + name if path_prefix else os.path.join(db_prefix, name)


class Manager:
    """What a JobRunner needs. A `metadata_handler` is told of each checkpoint, and may choose the one to resume."""

    def __init__(self, db_prefix: str, db_type: str, metadata_handler: Any = None) -> None:
        self._db_prefix, self._db_type, self._metadata_handler = db_prefix, db_type, metadata_handler
        self._path_prefix: str | None = None
        self._path_type: str | None = None

    def _managers(self, nodes: Sequence[Any] | None = None) -> list[CheckpointManager]:
        """One for each node."""
        raise NotImplementedError

    def _node_names(self, nodes: Sequence[Any]) -> list[str]:
        return list(map(str, nodes))

    def set_params(self, nodes: Sequence[Any], path_prefix: str | None = None, path_type: str | None = None) -> None:
        self._path_prefix, self._path_type = path_prefix or self._path_prefix, path_type or self._path_type
        if self._metadata_handler is not None:
            self._metadata_handler.set_params(
                db_prefix=self._db_prefix,
                db_type=self._db_type,
                node_names=self._node_names(nodes),
                path_prefix=self._path_prefix,
                path_type=self._path_type,
            )

    def get_resume_from_epoch_id(self, user_epoch: int | None = None) -> Any:
        handler = self._metadata_handler
        return user_epoch if handler is None else handler.last_epoch(user_epoch=user_epoch)

    def cp_accessible(self, epoch: int | None = None) -> Any:
        return self._metadata_handler is None or self._metadata_handler.cp_accessible(epoch)

    def write_checkpoint_metadata(self, epoch: int) -> None:
        if self._metadata_handler is not None:
            self._metadata_handler.write(epoch=epoch)

    def report_checkpoint_stats(self, action_name: str) -> None:
        """Tells the handler the nanoseconds that the last saving or loading took, by database."""
        if self._metadata_handler is not None:
            stats: dict[str, int] = {}
            for manager in self._managers():
                manager.collect_checkpoint_stats(stats)
            self._metadata_handler.report(action_name, stats)

    def set_aside(self, epoch: int) -> None:
        """Renames the epoch's databases, so that neither an earlier run's nor only some nodes' pass for this run's."""
        for path in filter(os.path.lexists, (manager._path(epoch) for manager in self._managers())):
            names = (f"{path}.stale{number or ''}" for number in count())
            try:
                os.rename(path, next(name for name in names if not os.path.lexists(name)))
            except OSError as error:
                raise OSError(f"do not resume from {path}, which could be neither replaced nor renamed") from error

    def load_blobs_locally(
        self, nodes: Sequence[Any], blob_names: Sequence[BlobName], epoch: int, session: Session
    ) -> bool:
        """Loads those of the blobs that each node saved. False, with nothing loaded, if a database is missing."""
        managers = self._managers(nodes)
        for manager in managers:
            session.run(question := manager.check_db_exists(epoch))
            if not question.outputs()[0].fetch():
                return False
        for manager in managers:
            session.run(manager.load_blobs_from_checkpoint(blob_names, epoch))
        return True


class CheckpointManager(Manager):
    """Saves the blobs that one node has after a job's `init_group`, to `db_prefix/node_name.epoch`."""

    BLOB_NAMES = "blob_names"  # the blob that lists them

    def __init__(self, db_prefix: str, node_name: str, db_type: str, metadata_handler: Any = None) -> None:
        super().__init__(db_prefix, db_type, metadata_handler)
        self._node_name = str(node_name)
        self._names: TaskOutput | None = None
        self._timings: dict[str, TaskOutput] = {}  # of the last task, by its database

    def _managers(self, nodes: Sequence[Any] | None = None) -> list[CheckpointManager]:
        return [self]

    def _node_names(self, nodes: Sequence[Any]) -> list[str]:
        return [self._node_name]

    def _path(self, epoch: int, path_prefix: str | None = None) -> str:
        return db_name(epoch, self._node_name, self._db_prefix, path_prefix)

    def _load(self, blobs: Sequence[BlobName], path: str, db_type: str | None, **options: bool) -> None:
        ops.Load([], blobs, db=os.fsencode(path), db_type=db_type or self._db_type, absolute_path=True, **options)

    @contextmanager
    def _timed_task(self, name: str, path: str) -> Iterator[Task]:
        with Task(name=name) as task:
            timer = ops.TimerBegin([], counter_name=self._node_name)
            yield task
            self._timings = {path: task.add_output(ops.TimerGetAndEnd(timer))}

    def init(
        self,
        nodes: Sequence[Any] | None = None,
        retrieve_from_epoch: int | None = None,
        path_prefix: str | None = None,
        path_type: str | None = None,
    ) -> Task:
        """The task that lists the blobs to save: those of the workspace, or those of an epoch's checkpoint."""
        if nodes is not None and len(nodes) > 1:
            raise AssertionError(f"a CheckpointManager serves one node; use a MultiNodeCheckpointManager for {nodes}")
        names = BlobReference(self.BLOB_NAMES)
        with Task() as task:
            if retrieve_from_epoch is None:
                ops.GetAllBlobNames([], names, include_shared=False)
            else:
                self._load([names], self._path(retrieve_from_epoch, path_prefix), path_type)
            self._names = task.add_output(names)
        return task

    def blob_list(self) -> list[bytes]:
        if self._names is None:
            raise AssertionError("the checkpoint manager knows no blobs until the task from `init` has run")
        return list(self._names.fetch())

    def _blobs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self.blob_list()]

    def save(self, epoch: int) -> Task:
        """Makes the folder, if it is missing."""
        path = self._path(epoch)
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with self._timed_task("checkpoint_save", path) as task:
            ops.Save(self._blobs(), [], db=os.fsencode(path), db_type=self._db_type, absolute_path=True)
        return task

    def load(self, epoch: int, path_prefix: str | None = None, path_type: str | None = None) -> Task:
        with self._timed_task("checkpoint_load", path := self._path(epoch, path_prefix)) as task:
            self._load(self._blobs(), path, path_type, keep_device=True)
        return task

    def load_blobs_from_checkpoint(self, blob_names: Sequence[BlobName], epoch: int) -> Task:
        """The task that loads those of these blobs that the checkpoint has."""
        with self._timed_task("checkpoint_partial_load", path := self._path(epoch)) as task:
            self._load(blob_names, path, None, allow_incomplete=True)
        return task

    def check_db_exists(self, epoch: int) -> Task:
        with Task() as task:
            path = os.fsencode(self._path(epoch))
            task.add_output(ops.DBExists([], 1, db_name=path, db_type=self._db_type, absolute_path=True))
        return task

    def collect_checkpoint_stats(self, stats: dict[str, int]) -> None:
        stats.update({path: nanoseconds.fetch().item() for path, nanoseconds in self._timings.items()})


class MultiNodeCheckpointManager(Manager):
    """A CheckpointManager for each of a job's nodes. It gives TaskGroups where that gives Tasks."""

    def __init__(self, db_prefix: str, db_type: str, metadata_handler: Any = None) -> None:
        super().__init__(db_prefix, db_type, metadata_handler)
        self._node_managers: list[tuple[Any, CheckpointManager]] = []
        self._is_initialized = False

    def _managers(self, nodes: Sequence[Any] | None = None) -> list[CheckpointManager]:
        if nodes is not None and not self._node_managers:
            self._node_managers = [(node, CheckpointManager(self._db_prefix, node, self._db_type)) for node in nodes]
        known = [str(node) for node, _ in self._node_managers]
        if nodes is not None and known != self._node_names(nodes):
            raise AssertionError(f"the checkpoint manager serves the nodes {known}, not {self._node_names(nodes)}")
        return [manager for _, manager in self._node_managers]

    def _on_each_node(self, add_task: Callable[[CheckpointManager], Task]) -> TaskGroup:
        if not self._is_initialized:
            raise AssertionError("the checkpoint manager knows no nodes until `init` is called")
        with TaskGroup(WorkspaceType.GLOBAL) as group:
            for node, manager in self._node_managers:
                with Node(node):
                    add_task(manager)
        return group

    def init(
        self,
        nodes: Sequence[Any],
        retrieve_from_epoch: int | None = None,
        path_prefix: str | None = None,
        path_type: str | None = None,
    ) -> TaskGroup:
        """A manager that is used again from scratch keeps its list, since the workspace has more blobs by then."""
        self._managers(nodes)
        if self._is_initialized and retrieve_from_epoch is None:
            return TaskGroup(WorkspaceType.GLOBAL)
        self._is_initialized = True
        return self._on_each_node(lambda manager: manager.init(None, retrieve_from_epoch, path_prefix, path_type))

    def save(self, epoch: int) -> TaskGroup:
        return self._on_each_node(lambda manager: manager.save(epoch))

    def load(self, epoch: int, path_prefix: str | None = None, path_type: str | None = None) -> TaskGroup:
        return self._on_each_node(lambda manager: manager.load(epoch, path_prefix, path_type))

    def get_ckpt_db_name(self, node_name: str, epoch: int) -> str | None:
        return next((each._path(epoch) for each in self._managers() if each._node_name == node_name), None)
