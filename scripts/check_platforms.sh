#!/usr/bin/env bash
# Builds and runs the package for each platform that a Debian 12 machine on x86-64 can imitate.
#
#   scripts/check_platforms.sh [PART...]     (default: every part)
#
#   syntax      the workflow, the shell scripts, and the kernels in MSVC's dialect; it builds nothing
#   linux       build_linux.sh: the default wheel, and a small Debug one with shared kernels; ctest
#   release     the sdist, a build of it by setup.py, auditwheel
#   cuda        a wheel with NVIDIA code objects; needs nvcc
#   rocm        build_rocm.sh: a wheel with AMD code objects
#   windows     a cross-built wheel and its tests under Wine; build_windows.bat under Wine
#   cpus        Nehalem, Haswell, aarch64 and mips64el under QEMU
#   versions    the oldest and the newest Python, NumPy, protobuf and Cython
#
# It installs Debian packages (through sudo, unless you are root), and needs micromamba for syntax, windows and
# versions. All else goes to CHECK_FOLDER (default: ~/.cache/caffe_lite/platforms), where later runs find it.
set -euo pipefail
folder=$(dirname "$0")/platforms
all=(syntax linux release cuda rocm windows cpus versions)
[[ $# -gt 0 ]] || set -- "${all[@]}"
for part; do
  [[ " ${all[*]} " == *" $part "* ]] && continue
  sed -n '2,/^set /s/^# \?//p' "$0"
  [[ $part == --help || $part == -h ]] && exit 0 || exit 2
done

results=()
status=0
for part; do
  echo "== $part"
  started=$SECONDS
  if bash "$folder/$part.sh"; then result=passed; else result=FAILED status=1; fi
  results+=("$(printf '%-11s %s in %d s' "$part" "$result" $((SECONDS - started)))")
done
printf '%s\n' "${results[@]}"
exit $status
