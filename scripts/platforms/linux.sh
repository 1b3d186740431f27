# build_linux.sh, CMake's options and ctest.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
prepare
script=$source/scripts/build_linux.sh

says OMIT_FAMILIES "$script" --help
refuses "no_such_cc is missing" env CC=no_such_cc "$script"
refuses "no_such_python is missing" env PYTHON=no_such_python "$script"
refuses "OMIT_FAMILIES cannot be 'nn'" "$script" --no-isolation --build-dir builds/refused -DOMIT_FAMILIES=nn

build_default
use default
runs_model python
says "Release, by CMake" installed/default/bin/caffe-lite info
ctest --test-dir "builds/full size" -N | grep -E ': gpu$' && fail "a CPU-only build would run the GPU's tests"
quietly ctest --test-dir "builds/full size" -R '^(builds|custom|predictor)$' --output-on-failure --no-tests=error
rm -rf prefix
says "python -m caffe_lite" cmake --install "builds/full size" --prefix prefix
quietly cmake --install "builds/full size" --prefix prefix --component kernels
ls prefix/caffe_lite/include/caffe_lite/operator.h prefix/lib/libcaffe_lite_kernels.a >/dev/null
PYTHONPATH=prefix runs_model python

# This one fetches its own tools, as it does for a user.
unset PYTHONPATH
rm -rf wheels/small
says "100% tests passed" "$script" --debug --preset small --test --build-dir "builds/small one" --output wheels/small \
  -DBUILD_SHARED_LIBS=ON -DINSTRUCTION_SETS=portable
use small
runs_model python
refuses OMIT_FAMILIES python -m caffe_lite ops RoIAlign
says libcaffe_lite_kernels.so readelf -d installed/small/caffe_lite/_ext/cpu.*.so
says debug_info readelf -S installed/small/caffe_lite/_ext/cpu.*.so
echo "the small Debug build passes ctest"
