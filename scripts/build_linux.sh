#!/usr/bin/env bash
# Builds a wheel for Linux. See --help.
set -euo pipefail
python=${PYTHON:-python3}

need() {
  command -v "$1" >/dev/null || { echo "error: $1 is missing. $2" >&2; exit 1; }
}

need "$python" "Install Python 3.10 or later, or set PYTHON to it."
if [[ " $* " != *" --help "* && " $* " != *" -h "* ]]; then
  read -r compiler _ <<<"${CC:-cc}"
  need "$compiler" "Install GCC or Clang, or set CC to a C compiler."
fi
exec "$python" "$(dirname "$0")/build_wheel.py" "${BUILD_SCRIPT:-build_linux.sh}" "$@"
