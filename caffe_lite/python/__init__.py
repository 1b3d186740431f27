"""Caffe2's Python API under Caffe2's names: a thin layer over the runtime."""

import sys

from caffe_lite.python.unsupported import Explaining

Explaining.adopt(sys.modules[__name__])
