"""Waiting for another process without using up a core, and so that Ctrl-C still works."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from caffe_lite._ext.locking import check_cancelled
from caffe_lite.ops.schema.spec import OperatorError

_BUSY = 5e-4  # seconds without a pause
_LATENESS = 1 / 16  # a pause, as a share of the time waited so far


def poll(is_done: Callable[[], object], what: str, timeout: float = math.inf, longest_pause: float = 1e-3) -> None:
    started = time.monotonic()
    while not is_done():
        waited = time.monotonic() - started
        if waited > timeout:
            raise OperatorError(f"it timed out after {timeout:g} s of waiting for {what}")
        if waited > _BUSY:
            check_cancelled()
            time.sleep(min(waited * _LATENESS, longest_pause))
