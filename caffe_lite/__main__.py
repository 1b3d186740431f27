"""The `caffe-lite` command as a process, which `python -m caffe_lite` is too."""

import gc
import sys


def process() -> int:
    """Nearly all that it makes lasts until it ends, so looking for garbage would take a fifth of a short run."""
    gc.set_threshold(100_000)
    from caffe_lite.cli import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(process())
