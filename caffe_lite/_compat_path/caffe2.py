"""Imported as `caffe2` by a child process, where it gives way to caffe_lite."""

import sys

from caffe_lite import compat

if __name__ == "caffe2":
    del sys.modules["caffe2"]
    compat.install()
