#!/usr/bin/env bash
# On a machine with a card, offline: builds in place, runs the GPU tests and compute-sanitizer, and times the kernels.
# usage: gpu_check.sh [OPTIONS OF benchmarks/gpu_speed.py]
# The python3 on PATH needs the build's packages, the extra `test`, and `cuda` or `cuda12` for NVIDIA; PyTorch is optional.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
summary=() failed=0

# Runs a command under a title and a limit in seconds, and notes how it ended. The limits add up to under 10 minutes.
step() {
  local title=$1 limit=$2 started=$SECONDS result=passed
  shift 2
  echo "== $title"
  timeout "$limit" "$@" || { result="FAILED with status $?" failed=1; }
  summary+=("$title: $result, in $((SECONDS - started)) s")
}

step build 120 python3 setup.py -q build_ext --inplace
step compile 70 python3 -c '
from caffe_lite import gpu
kinds = [kind for kind in gpu.KINDS if gpu.count(kind)]
if not kinds:
    raise SystemExit("there is no GPU: " + "; ".join(map(gpu.missing, gpu.KINDS)))
card = gpu.get(kinds[0])
print(card.driver.model, "with graphs:", card.driver.can_capture, "and cuBLASLt:", getattr(card.cublas, "version", card.cublas))
card.compile_all()'

if ((!failed)); then
  step tests 140 python3 -m pytest -q tests/{gpu,custom,functions}
  sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
  if [[ $sanitizer ]]; then
    # Without the pool each tensor has an allocation of its own size. Some tests provoke errors of the API on purpose.
    checked=(env CAFFE_LITE_GPU_POOL=0 "$sanitizer" --error-exitcode 1 --report-api-errors no)
    step memcheck 120 "${checked[@]}" --tool memcheck python3 -m pytest -q \
      tests/gpu/test_{operators,sizes,products,replays,cublas}.py
    step racecheck 60 "${checked[@]}" --tool racecheck python3 -m pytest -q tests/gpu/test_{sizes,products}.py
  else
    summary+=("compute-sanitizer: NOT RUN, it is not installed")
  fi
  step timings 80 python3 benchmarks/gpu_speed.py "$@"
fi
printf '%s\n' "== summary" "${summary[@]}"
exit "$failed"
