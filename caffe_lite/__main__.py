"""`python -m caffe_lite` is the `caffe-lite` command."""

import sys

from caffe_lite.cli import main

sys.exit(main())
