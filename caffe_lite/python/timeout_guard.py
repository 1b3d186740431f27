"""Ends a process that is stuck: first as Ctrl-C would, and if that doesn't help, by aborting it."""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

SECONDS_TO_EXIT = 10.0

log = logging.getLogger("timeout_guard")


def _stacks() -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    frames = {ident: frame for ident, frame in sys._current_frames().items() if ident != threading.get_ident()}
    return "".join(
        f"\nThread {names.get(ident, ident)}:\n{''.join(traceback.format_stack(frame))}"
        for ident, frame in frames.items()
    )


def _end_process(timeout_secs: float) -> None:
    log.error("Process %d did not finish a call within %g seconds.%s", os.getpid(), timeout_secs, _stacks())
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(SECONDS_TO_EXIT)
    log.error("It has not exited after %g more seconds, and is aborted.%s", SECONDS_TO_EXIT, _stacks())
    os.abort()


def _started_timer(timeout_secs: float) -> threading.Timer:
    timer = threading.Timer(min(timeout_secs, threading.TIMEOUT_MAX), _end_process, [timeout_secs])
    timer.daemon = True
    timer.start()
    return timer


@contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    """Ends the process unless the `with` block is left within so many seconds."""
    timer = _started_timer(timeout_secs)
    try:
        yield
    finally:
        timer.cancel()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """Ends the process if it is still there after so many seconds."""
    _started_timer(timeout_secs)
