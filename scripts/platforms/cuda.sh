# A wheel with code objects for NVIDIA GPUs. They are compiled, and not run.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
prepare

build build_linux.sh "full size" cuda --preset cuda -DCUDA_ARCHS=sm_80
holds_code_objects cuda cuda sm_80
says ': gpu$' ctest --test-dir "builds/full size" -N
