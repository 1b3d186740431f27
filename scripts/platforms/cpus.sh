# Older x86 CPUs and other architectures, under QEMU.
# shellcheck shell=bash source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"
debian qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mips64el-linux-gnuabi64 libc6-dev-mips64el-cross
prepare
unset OPENBLAS_CORETYPE

build_default
use default
for pair in Nehalem:portable Haswell:avx2; do
  python=(qemu-x86_64 -cpu "${pair%:*}" "$work/tools/bin/python")
  says "Instruction set +${pair#*:}" "${python[@]}" -m caffe_lite info
  runs_model "${python[@]}"
  echo "${pair%:*} runs the model on ${pair#*:}"
done

# unpack_python ARCHITECTURE: Debian's Python for it, in a folder. This machine's own package lists aren't touched.
unpack_python() {
  [[ -d roots/$1 ]] && return
  local state=$work/roots/$1.apt package
  local apt=(apt-get -o "APT::Architecture=$1" -o "APT::Architectures=$1" -o "Dir::State=$state"
    -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o APT::Sandbox::User=root)
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  quietly "${apt[@]}" update
  quietly "${apt[@]}" install -y --download-only --no-install-recommends \
    libpython3-dev python3-{bs4,hypothesis,numpy,protobuf,pytest,rich}
  for package in "$state"/archives/*.deb; do dpkg -x "$package" "$state/root"; done
  mv "$state/root" "roots/$1"
  rm -r "$state"
}

kernel_tests=(
  ops/nn/test_{convolution,convolution_gradients,linear,patches,pooling,row_norms}.py
  ops/math/test_{binary,reductions,unary}.py ops/{detection/test_regions,features/test_columns}.py
  ops/{optimizer/test_updates,quantize/test_fused,ragged/test_segments,sequence/test_steps}.py ops/sampling
  ops/{arrays/test_spectra,sequence/test_layers}.py
)

# emulate ARCHITECTURE TRIPLE INSTRUCTION_SET [PYTEST_OPTION...]: tests the kernels and the passes, in a Debug build.
emulate() {
  local root=$work/roots/$1 machine=${2%%-*}
  unpack_python "$1"
  build build_linux.sh "$1" "$1" --debug -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$machine" \
    -DCMAKE_C_COMPILER="$2-gcc" -DCMAKE_C_FLAGS="-idirafter '$root/usr/include'" -DTARGET_PYTHON="$root/usr"
  export PYTHONPATH=$work/builds/$1/package
  # The C library must be the loader's own: with the unpacked one, starting a thread never returns.
  local libraries=/usr/$2/lib:$root/lib/$2:$root/usr/lib/$2:$root/usr/lib/$2/blas:$root/usr/lib/$2/lapack
  local python=("qemu-$machine" -L "/usr/$2" -E "LD_LIBRARY_PATH=$libraries" "$root/usr/bin/python3")
  says "Instruction set +$3" "${python[@]}" -m caffe_lite info
  runs_model "${python[@]}"
  passes "${python[@]}" -- "${@:4}" "${kernel_tests[@]}" graph/test_{attention,dynamic_quantization,fusing,integers,memory}.py
}

emulate arm64 aarch64-linux-gnu neon
# Under this emulator NumPy itself raises a RuntimeWarning in every operation on floats.
emulate mips64el mips64el-linux-gnuabi64 portable --every 3 -W ignore::RuntimeWarning
