# What the parts of check_platforms.sh share. They build from the unpacked sdist, in a folder with a space in its name
# and no git, so each also shows that the sdist is complete.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=${CHECK_FOLDER:-${XDG_CACHE_HOME:-$HOME/.cache}/caffe_lite/platforms}
mkdir -p "$work"
cd "$work"
work=$PWD
source="$work/source tree"
unset PYTHONPATH
export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work OPENBLAS_NUM_THREADS=1

fail() {
  echo "error: $*" >&2
  exit 1
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { tail -n 60 <<<"$output" >&2; fail "this failed: $*"; }
}

# says PATTERN COMMAND...: it must succeed and print this.
says() {
  local output
  output=$(COLUMNS=200 "${@:2}" 2>&1) || fail "this failed: ${*:2}"$'\n'"$output"
  grep -qE -- "$1" <<<"$output" || fail "no '$1' from: ${*:2}"$'\n'"$output"
}

# refuses PATTERN COMMAND...: it must fail and print this.
refuses() {
  local output
  output=$("${@:2}" 2>&1) && fail "this should have failed: ${*:2}"
  grep -qE -- "$1" <<<"$output" || fail "no '$1' from: ${*:2}"$'\n'"$output"
}

debian() { quietly "$checkout/scripts/install_debian.sh" "$@"; }

# conda_forge FOLDER ARGUMENT...: makes an environment, once.
conda_forge() {
  [[ -f $1/conda-meta/history ]] && return
  command -v micromamba >/dev/null || fail "this part needs micromamba on PATH, to install ${*:2} from conda-forge"
  quietly micromamba create -y -p "$work/$1" --override-channels -c conda-forge "${@:2}"
}

# Puts the tools on PATH, and brings $source up to date. Unchanged files keep their times, so builds are incremental.
prepare() {
  debian build-essential ccache rsync unzip
  exec 9>lock && flock 9  # parts may run side by side
  [[ -d tools ]] || "${PYTHON:-python3}" -m venv tools
  PATH=$work/tools/bin:$PATH
  quietly pip install auditwheel build cmake Cython ninja patchelf 'setuptools>=77' setuptools-scm wheel \
    beautifulsoup4 hypothesis numpy pillow protobuf pytest rich
  rm -rf sdist
  quietly python -m build --sdist --no-isolation --outdir sdist "$checkout"
  tar -C sdist -xf sdist/*.tar.gz
  rsync -rlp --checksum --delete --exclude=/build --exclude=__pycache__ sdist/*/ "$source"
  exec 9>&-
}

# build SCRIPT BUILD_FOLDER NAME ARGUMENT...: leaves a wheel in wheels/NAME.
build() {
  rm -rf "wheels/$3"
  quietly "$source/scripts/$1" --no-isolation --build-dir "builds/$2" --output "wheels/$3" "${@:4}"
  du -k "wheels/$3"/*.whl
}

# The default wheel. The GPU wheels share its build folder, and so its compiled C.
build_default() {
  build build_linux.sh "full size" default
}

# use NAME: from here on, Python imports the wheel in wheels/NAME.
use() {
  rm -rf "installed/$1"
  quietly pip install --no-deps --target "installed/$1" "wheels/$1"/*.whl
  export PYTHONPATH=$work/installed/$1
}

# runs_model PYTHON...
runs_model() {
  local model="source tree/examples/fashion_mnist"
  says Sneaker "$@" -m caffe_lite run "$model" --input "data=$model/sneaker.npy" --top 1
}

# passes PYTHON... -- PYTEST_ARGUMENT...: paths are relative to tests/.
passes() {
  local command=()
  while [[ $1 != -- ]]; do command+=("$1") && shift; done
  (cd "$source/tests" && "${command[@]}" -m pytest -q --tb=short -p no:cacheprovider "${@:2}") 2>&1 |
    grep --line-buffered -vE '^[.sxFE]+ +\[ *[0-9]+%\]'
}

# holds_code_objects NAME KIND ARCHITECTURE...: the wheel has one for each .cu file, and needs no compiler.
holds_code_objects() {
  use "$1"
  python "$source/scripts/platforms/code_objects.py" "${@:2}"
  says "${*: -1}" python -m caffe_lite info
  runs_model python
}

# msvc_syntax SOURCE_FOLDER [PYTHON_HEADERS]. Wine's headers stand in for the Windows SDK's.
msvc_syntax() {
  debian clang-15 clang-tools-15
  if [[ ! -d wine_headers ]]; then
    quietly apt-get download libwine-dev
    dpkg -x libwine-dev_*.deb wine_headers
    rm libwine-dev_*.deb
  fi
  "${PYTHON:-python3}" "$1/scripts/platforms/msvc_syntax.py" "$work/wine_headers/usr/include/wine/wine" "${@:2}"
}
