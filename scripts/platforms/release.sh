# The sdist, setup.py's options, and auditwheel.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
prepare

git -C "$checkout" ls-files | grep -v '^\.' | while read -r file; do
  [[ -f $source/$file ]] || fail "the sdist lacks $file"
done
# The small libcaffe2_detectron_ops_gpu.so is text.
find "$source" -path "$source/build" -prune -o -size +1 -print | grep -E '\.(so|pyd|dll|cubin|hsaco)$' &&
  fail "the sdist has binaries"
du -k sdist/*.tar.gz

rm -rf wheels/setup wheels/repaired*
CC="ccache gcc" BUILD_TYPE=Debug OMIT_FAMILIES=optional BUILD_SHARED_LIBS=ON INSTRUCTION_SETS=portable \
  quietly python -m build --wheel --no-isolation --outdir wheels/setup "$source"
build_default
for name in setup default; do
  quietly auditwheel repair --wheel-dir "wheels/repaired-$name" "wheels/$name"/*.whl
  du -k "wheels/repaired-$name"/*manylinux*.whl
  use "repaired-$name"
  runs_model python
  ls "$PYTHONPATH"/caffe_lite/{include/caffe_lite/operator.h,gpu/sources/common.cuh,py.typed} >/dev/null
done
use repaired-setup
says "Debug, by setup.py" python -m caffe_lite info
refuses OMIT_FAMILIES python -m caffe_lite ops RoIAlign
