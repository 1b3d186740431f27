#!/usr/bin/env bash
# Builds copies of the package with GCC's sanitizers, and runs spoilt input and the tests on them.
#
#   scripts/check_sanitizers.sh [STEP...]     (default: all four)
#
#   pool       the thread pool and the chains of layers under TSan, from C; needs no build of the package
#   operators  EACH (default: 400) spoilt cases for every operator under ASan and UBSan, from SEED (default: 0)
#   suite      the tests under ASan and UBSan
#   threads    the tests of threads under TSan
#
# PYTHON names an interpreter that has the build's and the tests' requirements (default: python3). The copies are kept
# in WORK (default: build/sanitizers), so that a second run compiles only what changed. It needs rsync.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)') # a runtime cannot be preloaded into a shim
work=$(realpath -m "${WORK:-$checkout/build/sanitizers}")
mkdir -p "$work"
[[ $# -gt 0 ]] || set -- pool operators suite threads

export OPENBLAS_NUM_THREADS=1
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1:die_after_fork=0

runtime() { gcc -print-file-name="lib$1.so"; }

enter_build() {
  git -C "$checkout" ls-files --cached --others --exclude-standard |
    rsync --checksum --perms --ignore-missing-args --files-from=- "$checkout" "$work/$1"
  cd "$work/$1"
  export PYTHONPATH=$PWD
  SANITIZE=$1 SETUPTOOLS_SCM_PRETEND_VERSION=0 "$python" setup.py -q build_ext --inplace
}

with_asan() { LD_PRELOAD="$(runtime asan) $(runtime stdc++)" "$python" "$@"; }

pool() {
  local kernels=$checkout/caffe_lite/_ext/kernels
  gcc -fsanitize=thread -O1 -g -I "$kernels" -o "$work/pool" "$checkout/tests/races/pool.c" \
    "$kernels"/{pool,chain,division,platform}.c -pthread
  setarch -R "$work/pool"
}

operators() {
  enter_build address
  # New memory holds NaNs, and the cap stands in for the one on address space, which ASan cannot run under.
  ASAN_OPTIONS+=:malloc_fill_byte=255:max_malloc_fill_size=65536:max_allocation_size_mb=512:quarantine_size_mb=16
  with_asan tests/support/mutations.py --each "${EACH:-400}" --seed "${SEED:-0}"
}

suite() {
  enter_build address
  PYTHONMALLOC=malloc with_asan -m pytest -q --capture=sys
}

threads() {
  enter_build thread
  # Importing ONNX Runtime starts threads in code that TSan cannot follow.
  setarch -R env LD_PRELOAD="$(runtime tsan)" "$python" -m pytest -q --capture=sys -k thread --ignore tests/gpu \
    --ignore-glob 'tests/*onnx*'
}

for step; do
  case $step in
    pool | operators | suite | threads) echo "== $step"; ("$step") ;;
    *) echo "unknown step $step" >&2 && exit 2 ;;
  esac
done
