"""Running several things at once, so that they end together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial

from caffe_lite._ext.locking import Cancellation, Cancelled, Condition, cancellation, check_cancelled

Work = Callable[[], object]


class _Team:
    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self.begun: list[Work] = []
        self.ended: list[Work] = []
        self.changed = Condition()
        self.cancellation = Cancellation(cancellation.get())

    def do(self, work: Work) -> None:
        cancellation.set(self.cancellation)
        check_cancelled()
        work()

    def do_in_thread(self, work: Work) -> None:
        self.begun.append(work)
        try:
            self.do(work)
        except BaseException as error:
            self.errors.append(error)
            self.cancellation.cancel()
        self.ended.append(work)
        self.changed.notify()

    def stop(self) -> None:
        """A thread that has yet to begin will do nothing."""
        self.cancellation.cancel()
        cancellation.set(None)
        self.changed.wait(lambda: len(self.ended) == len(self.begun))


def run_together(works: Sequence[Work], own: Work | None = None, *, name: str) -> None:
    """Runs each of `works` on a new thread, and `own` on this one. It holds no locks while it waits for them.

    The first error, or Ctrl-C, cancels the others, and is raised once they have ended.
    """
    team = _Team()
    try:
        for index, work in enumerate(works):
            threading.Thread(target=team.do_in_thread, args=[work], name=f"{name} {index}").start()
        if own:
            copy_context().run(team.do, own)
        team.changed.wait(lambda: len(team.ended) == len(works))
    except BaseException as error:
        copy_context().run(team.stop)
        if not (isinstance(error, Cancelled) and team.errors):
            raise
    if team.errors:
        raise next((error for error in team.errors if not isinstance(error, Cancelled)), team.errors[0])


def run_in_rounds(works: Sequence[Work], lead: Callable[[Work], object], *, name: str) -> None:
    """As `run_together`, but `lead` is given a function that has each thread do its work once, and waits for them."""
    rounds, over = 0, False
    done: list[Work] = []
    started, finished = Condition(), Condition()

    def serve(work: Work) -> None:
        served = 0
        while started.wait(lambda: over or rounds > served) and not over:  # noqa: B023
            work()
            served += 1
            done.append(work)
            if len(done) == len(works):
                finished.notify()

    def run_round() -> None:
        nonlocal rounds
        done.clear()
        rounds += 1
        started.notify()
        finished.wait(lambda: len(done) == len(works))

    def own() -> None:
        nonlocal over
        lead(run_round)
        over = True
        started.notify()

    run_together([partial(serve, work) for work in works], own, name=name)
