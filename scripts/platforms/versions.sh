# The oldest versions that pyproject.toml allows, and the newest that there are. Each is a Debug build by setup.py.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
prepare

# try NAME PYTHON_VERSION REQUIREMENT...
try() {
  local python=$work/$1/bin/python
  conda_forge "$1" "$2" pip
  quietly "$python" -m pip install --upgrade "${@:3}" hypothesis pillow pytest
  rsync -rlp --checksum --delete --exclude=/build --exclude=__pycache__ "$source/" "$1/source"
  CC="ccache gcc" BUILD_TYPE=Debug INSTRUCTION_SETS=portable \
    quietly "$python" -m pip install --no-build-isolation --no-deps --force-reinstall "$1/source"
  COLUMNS=200 "$python" -m caffe_lite info | grep -E '^(Python|Libraries) '
  runs_model "$python"
  passes "$python" -- cli graph observers ops python runtime stored tensors test_{paths,predictor}.py
}

try oldest python=3.10 'numpy==1.23.*' 'protobuf==4.21.*' 'rich==13.0.*' 'Cython==3.1.*' 'setuptools==77.*' \
  'setuptools-scm==8.0.*' 'beautifulsoup4==4.11.*'
try newest python beautifulsoup4 numpy protobuf rich Cython setuptools setuptools-scm
