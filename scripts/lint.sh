#!/usr/bin/env bash
# Static checks. Needs the `lint` extra, and the package built in place (for caffe_lite/_version.py).
set -euo pipefail
cd "$(dirname "$0")/.."
ruff check .
ruff format --check .
find caffe_lite \( -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi' \) -print0 | xargs -0 cython-lint
mypy
