# A wheel with code objects for AMD GPUs. They are compiled, and not run: the model runs on the CPU.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
debian hipcc
prepare

says "usage: build_rocm.sh" "$source/scripts/build_rocm.sh" --help
build build_rocm.sh "full size" rocm
holds_code_objects rocm hip gfx90a gfx1030
