# A cross-built wheel, and build_windows.bat, under Wine.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
debian gcc-mingw-w64-x86-64-win32 wine wine64
conda_forge windows --platform win-64 python=3.11 m2w64-gcc
prepare

# Wine's C library aborts NumPy, so Python's own is used.
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b'
export WINEPATH="Z:$work/windows;Z:$work/windows/Library/bin" LC_ALL=C.UTF-8
with_mingw=(env "WINEPATH=$WINEPATH;Z:$work/windows/Library/mingw-w64/bin")
trap 'wineserver -k || true' EXIT
# Under Wine, Python's output must be a pipe.
piped() { "$@" </dev/null 2>&1 | cat; }
python=(piped wine "$work/windows/python.exe")

mkdir -p wine
wineserver --persistent
wine winecfg -v win10 </dev/null &>/dev/null  # Wine's services start here, and would hold a pipe open
# This machine's pip installs for Windows many times faster than Wine's.
for_windows=(--platform win_amd64 --python-version 3.11 --only-binary=:all:)
if [[ ! -d windows_packages ]]; then
  quietly pip install "${for_windows[@]}" --target windows_packages colorama hypothesis lmdb numpy onnx pillow pip \
    beautifulsoup4 protobuf pytest rich
fi
echo '..\..\..\windows_packages' >windows/Lib/site-packages/packages.pth
quietly pip download "${for_windows[@]}" --dest windows_wheels cmake Cython ninja setuptools setuptools-scm wheel
export PIP_NO_INDEX=1 PIP_FIND_LINKS=Z:$work/windows_wheels PIP_DISABLE_PIP_VERSION_CHECK=1

# Wine starts processes and opens files slowly, so the long trials and the runs on other instruction sets are left out.
tests=(cli functions graph observers ops python runtime stored tensors test_{builds,paths,predictor}.py)

install_wheel() {
  rm -rf windows/Lib/site-packages/caffe_lite*  # under Wine, pip leaves the earlier version's files
  quietly "${python[@]}" -m pip install --no-deps --no-compile --force-reinstall "wheels/$1"/*.whl
  runs_model "${python[@]}"
}

build build_linux.sh windows windows --preset windows-cross -DTARGET_PYTHON="$work/windows"
install_wheel windows
says "Instruction set +avx" piped wine windows/Scripts/caffe-lite.exe info
tools=${SHARED:-$checkout/../shared}/tools
if [[ -d $tools ]]; then
  "${python[@]}" -B "$tools/zoo.py" check squeezenet mobilenet_v2
  "${python[@]}" -B "$tools/conformance.py" --kind forward | tail -n 20
fi
passes "${python[@]}" -- "${tests[@]}"
msvc_syntax "$source" "$work/windows/include"

# The compiler that runs under Wine is too old for the SIMD kernels. Cython has two files left to translate.
unset CMAKE_C_COMPILER_LAUNCHER
script=(wine cmd /c call 'source tree\scripts\build_windows.bat')
rsync -a --exclude=blob.c --exclude=guard.c "$source/build/cython/" cython_windows
says OMIT_FAMILIES piped "${script[@]}" --help
refuses "a C compiler is missing" piped "${script[@]}"
refuses "Python is missing" piped env PYTHON=no_such_python "${script[@]}"
refuses "unrecognized arguments" piped "${with_mingw[@]}" "${script[@]}" --no-such-option
rm -rf wheels/bat
quietly piped "${with_mingw[@]}" CFLAGS=-D_WIN32_WINNT=0x0601 "${script[@]}" --debug --preset small \
  --build-dir "builds/by bat" --output wheels/bat -DBUILD_SHARED_LIBS=ON -DINSTRUCTION_SETS=portable \
  -DCYTHON_DIR="Z:$work/cython_windows"
du -k wheels/bat/*.whl
says debug_info x86_64-w64-mingw32-objdump -h "builds/by bat"/package/caffe_lite/_ext/cpu.*.pyd
install_wheel bat
