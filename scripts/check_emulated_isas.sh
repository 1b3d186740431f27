#!/usr/bin/env bash
# Runs a command on a copy of the package whose AVX-512 kernels are emulated, for a CPU that has only AVX2.
#
#   scripts/check_emulated_isas.sh [COMMAND...]     (default: the tests of the operators, passes and Predictor)
#
# It needs Debian's gcc and libsimde-dev, and `python setup.py build_ext --inplace` first.
# PYTHON names the interpreter (default: python3).
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
[[ $# -gt 0 ]] || set -- "$python" -m pytest -q tests/ops tests/graph tests/test_predictor.py

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$checkout"/{caffe_lite,examples,tests,pyproject.toml} "$work"
cd "$work"

kernels=caffe_lite/_ext/kernels
headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
extension=caffe_lite/_ext/cpu$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
flags=(-O1 -fPIC -fno-math-errno -fwrapv -fno-strict-aliasing -fvisibility=hidden -I "$kernels")

mv "$kernels/dispatch.c" tests/emulation
for source in "$kernels"/isa/*.c; do
  ${CC:-gcc} "${flags[@]}" -mavx2 -mfma -mf16c -Wno-psabi -DCL_ISA_AVX512 -isystem tests/emulation -c "$source"
done
${CC:-gcc} "${flags[@]}" -I "$headers" -shared -o "$extension" "$checkout/build/cython/caffe_lite/_ext/cpu.c" \
  "$kernels"/*.c tests/emulation/detection.c ./*.o -pthread -lm

export PYTHONPATH=$work CAFFE_LITE_ISA=avx512
"$python" -c 'from caffe_lite._ext import cpu; print("Emulating", cpu.ISA)'
"$@"
