"""The `caffe-lite` command as a process, which `python -m caffe_lite` is too."""

import atexit
import gc
import sys
from contextlib import suppress

from caffe_lite._ext.cpu import exit_process
from caffe_lite.gpu.exiting import wait_for_calls


def _leave(statuses: list[int]) -> None:
    """Python would go on to take every module apart. A failure to write is left for it to report."""
    with suppress(OSError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if statuses:
            wait_for_calls()
            exit_process(statuses[0])


def process() -> int:
    """Nearly all that it makes lasts until it ends, so freeing it and looking for garbage would only take time."""
    gc.set_threshold(100_000)
    statuses: list[int] = []
    atexit.register(_leave, statuses)  # first, so that it runs last
    from caffe_lite.cli import main

    statuses.append(main())
    return statuses[0]


if __name__ == "__main__":
    sys.exit(process())
