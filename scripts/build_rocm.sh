#!/usr/bin/env bash
# Builds a wheel for Linux with the kernels for AMD GPUs in it. See --help.
# It needs hipcc, on PATH or in ROCM_PATH; -DROCM_ARCHS=gfx90a,gfx1030 chooses the cards.
BUILD_SCRIPT=build_rocm.sh exec "$(dirname "$0")/build_linux.sh" --preset rocm "$@"
