#!/usr/bin/env bash
# Installs the package outside the checkout in each of the ways that users do, and runs the bundled model.
#
#   scripts/check_install.sh [wheel] [git] [cmake]     (default: all three; each is a full build)
#
#   wheel   a wheel that is built from the sdist
#   git     pip on a git+file:// URL, so only what is committed
#   cmake   CMakeLists.txt and its install step
#
# PYTHON names the interpreter (default: python3).
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
ways=("$@")
[[ $# -gt 0 ]] || ways=(wheel git cmake)
for way in "${ways[@]}"; do
  [[ $way =~ ^(wheel|git|cmake)$ ]] || { echo "usage: $0 [wheel] [git] [cmake]" >&2; exit 2; }
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

install_wheel() {
  pip install -q build
  python -m build --outdir dist "$checkout" > build.log 2>&1 || { cat build.log >&2; exit 1; }
  du -k dist/*
  pip install -q dist/*.whl
}

install_git() {
  pip install -q "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
}

install_cmake() {
  pip install -q Cython "setuptools>=77" setuptools-scm beautifulsoup4 numpy protobuf rich
  cmake -S "$checkout" -B cmake-build -DPython_EXECUTABLE="$(command -v python)" --log-level=WARNING
  cmake --build cmake-build --parallel "$(getconf _NPROCESSORS_ONLN)" > build.log
  cmake --install cmake-build --prefix "$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')" > build.log
}

for way in "${ways[@]}"; do
  (
    echo "== $way"
    "${PYTHON:-python3}" -m venv "$way-venv"
    PATH=$work/$way-venv/bin:$PATH
    "install_$way"
    command=(caffe-lite)
    [[ $way != cmake ]] || command=(python -m caffe_lite)  # CMake installs no launcher
    model=$checkout/examples/fashion_mnist
    "${command[@]}" --version
    "${command[@]}" run "$model" --input "data=$model/sneaker.npy" --top 1 > answer.txt
    cat answer.txt
    grep -qi sneaker answer.txt
  )
done
echo "Each install ran the model: ${ways[*]}"
