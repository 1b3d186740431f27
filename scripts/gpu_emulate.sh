#!/usr/bin/env bash
# Runs a command with a stand-in for a GPU driver, which runs the real kernels on the CPU: see docs/gpu.md.
# usage: gpu_emulate.sh cuda|hip COMMAND...
# Needs Linux, g++ and make. The first run with cuda fetches NVIDIA's headers and PyCUDA from PyPI.
set -euo pipefail
if [[ $# -lt 2 || ! $1 =~ ^(cuda|hip)$ ]]; then
  echo "usage: $0 cuda|hip COMMAND..." >&2
  exit 2
fi
kind=$1
shift
sources=$(cd "$(dirname "$0")/../tests/gpu/stand_in" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/caffe_lite/stand_in
toolkit=$cache/cuda-13.0
python=python3
[[ $(basename "$1") == python* ]] && python=$1

# Keeps the headers of NVIDIA's wheels, which the stand-in and PyCUDA are compiled against, and cuda-pathfinder.
fetch_headers() (
  work=$(mktemp -d)
  trap 'rm -rf "$work" "$toolkit.part"' EXIT
  "$python" -m pip download -q --no-deps -d "$work" cuda-pathfinder 'nvidia-cublas==13.1.*' \
    nvidia-cuda-{runtime,nvrtc,crt,cccl,profiler-api}=='13.0.*'
  "$python" - "$work" <<'END'
import pathlib, sys, zipfile
for path in pathlib.Path(sys.argv[1]).glob("*.whl"):
    with zipfile.ZipFile(path) as wheel:
        wheel.extractall(sys.argv[1], [name for name in wheel.namelist() if "/lib/" not in name])
END
  mkdir -p "$toolkit.part/python"
  mv "$work/nvidia/cu13/include" "$toolkit.part"
  mv "$work/cuda" "$toolkit.part/python"
  mv "$toolkit.part" "$toolkit"
)

# Builds PyCUDA for this Python into a folder, linked to an empty libcuda.so.1 in place of the driver.
build_pycuda() (
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  echo "building PyCUDA into $1; this takes a few minutes, once" >&2
  "$python" -m venv venv
  venv/bin/pip install -q numpy setuptools wheel
  venv/bin/pip download -q --no-deps --no-build-isolation --no-binary pycuda pycuda==2026.1
  tar xf pycuda-*.tar.gz --strip-components=1
  gcc -shared -Wl,-soname,libcuda.so.1 -x c /dev/null -o libcuda.so
  printf '%s\n' "CUDA_ROOT='$toolkit'" "CUDA_ENABLE_CURAND=False" "CUDADRV_LIB_DIR=['$work']" \
    "CXXFLAGS=['-O0', '-g0', '-w']" "LDFLAGS=['-Wl,--no-as-needed', '-L$work', '-lcuda']" >siteconf.py
  rm -rf "$1.part"
  venv/bin/pip install -q --no-build-isolation --no-deps --target "$1.part" .
  mv "$1.part" "$1"
)

# The folder that holds this Python's own PyCUDA, or else the one for ours.
pycuda=$("$python" -c '
import importlib.util, pathlib, sys
found = importlib.util.find_spec("pycuda")
ours = f"{sys.argv[1]}/pycuda-{sys.implementation.cache_tag}"
print(pathlib.Path(found.origin).parents[1] if found else ours)' "$cache")
built=$cache/$(cd "$sources" && find . -type f ! -name '*.pyc' | sort | xargs cat | sha256sum | cut -c1-16)
mkdir -p "$built"
(
  flock 9
  [[ $kind == hip || -d $toolkit ]] || fetch_headers
  [[ $kind == hip || -d $pycuda ]] || build_pycuda "$pycuda"
  [[ -f $built/Makefile ]] || cp -r "$sources"/. "$built"
  make -s -C "$built" "$kind" TOOLKIT="$toolkit" PYCUDA="$pycuda"
) 9>"$cache/lock" >&2

if [[ $kind == cuda ]]; then
  export CUDA_PATH=$toolkit CUDA_HOME=$toolkit PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$toolkit/python
  [[ $pycuda != "$cache"/* ]] || PYTHONPATH=$pycuda:$PYTHONPATH
fi
export LD_LIBRARY_PATH=$built/$kind.d${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} PATH=$built/$kind.d:$PATH
exec "$@"
