# That the sanitizers' builds work as docs/building.md says, on a small build and a few tests.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
prepare

library() { gcc -print-file-name="lib$1.so"; }

build build_linux.sh address address --preset small -DSANITIZE=address -DINSTRUCTION_SETS=portable
use address
says __asan_report nm -D installed/address/caffe_lite/_ext/cpu.*.so
passes env LD_PRELOAD="$(library asan) $(library stdc++)" PYTHONMALLOC=malloc \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 python -- --capture=sys test_predictor.py ops/tensor

build build_linux.sh thread thread --preset small -DSANITIZE=thread -DINSTRUCTION_SETS=portable
use thread
says __tsan_write nm -D installed/thread/caffe_lite/_ext/cpu.*.so
passes setarch -R env LD_PRELOAD="$(library tsan)" TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0 \
  python -- --capture=sys test_predictor.py
