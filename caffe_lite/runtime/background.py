"""BackgroundPlan: a plan on a thread of its own."""

from __future__ import annotations

import atexit
import logging
import os
import threading

from caffe_lite._ext.locking import Cancellation, Cancelled, Condition, cancellation
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.plans import abandon_queues, run_plan
from caffe_lite.runtime.workspace import Workspace

_SECONDS_AT_EXIT = 5  # for the nets in progress to end

_running: set[BackgroundPlan] = set()


class BackgroundPlan:
    """It is cancelled when the program exits. An error is logged, and kept for `wait`."""

    def __init__(self, plan: caffe2_pb2.PlanDef, workspace: Workspace) -> None:
        own = caffe2_pb2.PlanDef()
        own.CopyFrom(plan)
        self._cancellation, self._ended = Cancellation(), Condition()
        self._error: BaseException | None = None
        _running.add(self)
        threading.Thread(target=self._run, args=[own, workspace], name=f"plan {plan.name}", daemon=True).start()

    def _run(self, plan: caffe2_pb2.PlanDef, workspace: Workspace) -> None:
        cancellation.set(self._cancellation)
        try:
            run_plan(plan, workspace)
        except Cancelled:
            self._error = RuntimeError(f"plan {plan.name!r} was cancelled")
        except BaseException as error:
            self._error = error
            logging.getLogger("caffe_lite").error("plan %r failed in the background: %s", plan.name, error)
            abandon_queues(plan, workspace, error)
        _running.discard(self)
        self._ended.notify()

    def is_done(self) -> bool:
        return self not in _running

    def is_succeeded(self) -> bool:
        if not self.is_done():
            raise RuntimeError("the plan is still running; ask is_done() first, or call wait()")
        return self._error is None

    def wait(self, timeout: float | None = None) -> bool:
        """False if the seconds pass before the plan ends. It raises the plan's error."""
        ended = self._ended.wait(self.is_done, timeout)
        if ended and self._error is not None:
            raise self._error
        return ended

    def cancel(self) -> None:
        """Ends the plan at its next wait, or before its next net."""
        self._cancellation.cancel()


@atexit.register
def _end_all() -> None:
    plans = list(_running)
    for plan in plans:
        plan.cancel()
    for plan in plans:
        plan._ended.wait(plan.is_done, _SECONDS_AT_EXIT / len(plans))


def _after_fork() -> None:
    for plan in _running:
        plan._error = RuntimeError("the plan runs only in the parent of this process")
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
