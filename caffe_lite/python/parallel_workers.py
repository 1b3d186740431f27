"""Threads that call a function over and over, such as one that fills a queue, until they are stopped."""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from caffe_lite._ext.locking import BlobLock, Cancellation, Cancelled, cancellation

_SECONDS_TO_RETURN = 0.2  # for a stopped worker, before its waits are cancelled
_SECONDS_TO_END = 5.0

log = logging.getLogger("parallel_workers")


class ExternalLogger(Protocol):
    def log(self, metrics: Mapping[str, float], /) -> object: ...


class Metrics:
    """Sums by name, for the user's loggers."""

    def __init__(self, external_loggers: Sequence[ExternalLogger] | None) -> None:
        self._loggers, self._lock = external_loggers or (), BlobLock()
        self._sums: defaultdict[str, float] = defaultdict(int)

    def put_metric(self, key: str, value: float, count: bool = True) -> None:
        with self._lock:
            self._sums[key] += value
            if count:
                self._sums[f"{key}_count"] += 1

    def reset_metrics(self) -> None:
        self._sums = defaultdict(int)

    def log_metrics(self) -> None:
        for logger in self._loggers:
            try:
                logger.log(self._sums.copy())
            except Exception:
                log.exception("An external logger failed")


class State(Protocol):
    """What a group's workers share."""

    def start(self) -> None: ...
    def stop(self, failure: str | None) -> None: ...


class WorkerCoordinator:
    """One group of threads. An error in one stops all."""

    def __init__(
        self,
        worker_name: str,
        worker_ids: list[int],
        init_fun: Callable[[Any, Any], object] | None,
        state: State | None = None,
        shutdown_fun: Callable[[], object] | None = None,
    ) -> None:
        self.name, self._worker_ids, self._state = worker_name, worker_ids, state
        self._init_fun, self._shutdown_fun = init_fun, shutdown_fun
        self._threads: list[threading.Thread] = []
        self._active, self._started = True, False
        self._stopping, self._cancellation = BlobLock(), Cancellation()

    def get_worker_ids(self) -> list[int]:
        return self._worker_ids

    def is_active(self) -> bool:
        return self._active

    def add_loop(self, name: str, body: Callable[[], object]) -> None:
        self._threads.append(threading.Thread(target=self._loop, args=[body], name=f"{self.name} {name}", daemon=True))

    def init(self, global_coordinator: GlobalWorkerCoordinator) -> None:
        if self._init_fun and not self._started:
            self._init_fun(self, global_coordinator)

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        if self._state:
            self._state.start()
        for thread in self._threads:
            thread.start()

    def stop(self, failure: str | None = None) -> None:
        """Tells the threads to end."""
        with self._stopping:
            was_active, self._active = self._active, False
        if was_active and self._state:
            self._state.stop(failure)
        if was_active and self._started and self._shutdown_fun:
            self._shutdown_fun()

    def join(self) -> bool:
        """Whether the threads have ended. One that waits for a queue is woken; one that is busy is given some time."""
        self._join_within(_SECONDS_TO_RETURN)
        self._cancellation.cancel()
        left = self._join_within(_SECONDS_TO_END)
        if left:
            log.warning("These workers have not ended: %s", ", ".join(thread.name for thread in left))
        return not left

    def _join_within(self, seconds: float) -> list[threading.Thread]:
        deadline = time.monotonic() + seconds
        others = [thread for thread in self._threads if thread.is_alive() and thread is not threading.current_thread()]
        for thread in others:
            thread.join(deadline - time.monotonic())
        return [thread for thread in others if thread.is_alive()]

    def _loop(self, body: Callable[[], object]) -> None:
        cancellation.set(self._cancellation)
        try:
            while self._active:
                body()
        except Cancelled:
            pass
        except BaseException as error:
            failure = f"worker {threading.current_thread().name!r} raised {error!r}"
            log.exception("The workers stop, because %s", failure)
            self.stop(failure)


class GlobalWorkerCoordinator:
    """All the groups that one module has made. It stops them when the program exits."""

    def __init__(self) -> None:
        self._coordinators: list[WorkerCoordinator] = []
        self._fetcher_id_seq = 0
        atexit.register(self.stop)

    def add(self, coordinator: WorkerCoordinator) -> None:
        self._coordinators.append(coordinator)

    def get_new_worker_id(self) -> int:
        self._fetcher_id_seq += 1
        return self._fetcher_id_seq - 1

    def get_worker_ids(self) -> list[int]:
        return list(range(self._fetcher_id_seq))

    def start(self) -> None:
        """Calls every new group's `init_fun`, and then starts their threads."""
        for coordinator in self._coordinators:
            coordinator.init(self)
        for coordinator in self._coordinators:
            coordinator.start()

    def stop(self) -> bool:
        """Whether all the threads have ended."""
        return self._remove(list(self._coordinators))

    def stop_coordinator(self, worker_name: str) -> None:
        self._remove([each for each in self._coordinators if each.name == worker_name])

    def _remove(self, coordinators: list[WorkerCoordinator]) -> bool:
        self._coordinators = [each for each in self._coordinators if each not in coordinators]
        for coordinator in coordinators:
            coordinator.stop()
        ended = [coordinator.join() for coordinator in coordinators]
        return all(ended)


global_coordinator = GlobalWorkerCoordinator()


def init_workers(
    worker_fun: Callable[[int], object],
    num_worker_threads: int = 2,
    worker_name: str = "train",
    init_fun: Callable[[WorkerCoordinator, GlobalWorkerCoordinator], object] | None = None,
    external_loggers: Sequence[ExternalLogger] | None = None,
    shutdown_fun: Callable[[], object] | None = None,
) -> GlobalWorkerCoordinator:
    """Makes threads that each call `worker_fun(worker_id)` in a loop, from the result's `start` until its `stop`."""
    metrics = Metrics(external_loggers)

    def work(worker_id: int) -> None:
        started = time.perf_counter()
        worker_fun(worker_id)
        metrics.put_metric("worker_time", time.perf_counter() - started)
        metrics.log_metrics()

    worker_ids = [global_coordinator.get_new_worker_id() for _ in range(num_worker_threads)]
    coordinator = WorkerCoordinator(worker_name, worker_ids, init_fun, shutdown_fun=shutdown_fun)
    for worker_id in worker_ids:
        coordinator.add_loop(f"worker {worker_id}", partial(work, worker_id))
    global_coordinator.add(coordinator)
    return global_coordinator
