#!/usr/bin/env python3
"""Compiles a .cu file to a library for the stand-in card: as hipcc, or for nvrtc.cpp, by the name that it is called."""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

SELF = Path(__file__).resolve()
BUILT = SELF.parent.parent
DEFINES = {
    "nvrtc": ["-D__CUDACC__", "-D__CUDACC_RTC__", "-D__CUDA_ARCH__=800"],
    "hipcc": ["-D__HIPCC__", "-D__HIP_PLATFORM_AMD__", "-D__HIP_DEVICE_COMPILE__", "-D__AMDGCN_WAVEFRONT_SIZE=64"],
}
# A misaligned access traps, as on a card.
FLAGS = [
    "-O2",
    "-fPIC",
    "-shared",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-fno-plt",
    "-fcf-protection=none",
]
FLAGS += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
FLAGS += ["-mfma", "-mf16c"] if {"fma", "f16c"} <= set(Path("/proc/cpuinfo").read_text().split()) else []
BOUNDS = r"STAND_IN_BOUNDS_BEGIN(.*?)STAND_IN_BOUNDS_END"
KERNEL = re.compile(rf"STAND_IN_KERNEL\s+(?:void\s+)?(?:{BOUNDS}\s+)?(?:void\s+)?(\w+)\s*\(", re.DOTALL)


def compile_kernels(source, target, folders):
    compiler = ["g++", "-std=c++17", "-x", "c++", *FLAGS]
    include = BUILT / "include"
    preprocess = [
        *compiler,
        "-E",
        *DEFINES[SELF.name],
        f"-I{include}",
        *folders,
        "-include",
        include / "device.h",
        source,
    ]
    text = subprocess.run(preprocess, stdout=subprocess.PIPE, text=True, check=True).stdout
    bounds = {name: most or 1024 for most, name in KERNEL.findall(re.sub(r"(?m)^# \d.*", "", text))}
    text = re.sub(rf"{BOUNDS}|STAND_IN_KERNEL", "", text, flags=re.DOTALL)
    entries = "".join(f'stand_in::entry<{name}>("{name}", {most}),\n' for name, most in bounds.items())
    text += 'extern "C" __attribute__((visibility("default"))) const stand_in::Kernel stand_in_kernels[] = {'
    text += entries + "{}};"
    link = [*compiler, "-", "-x", "none", f"-L{BUILT}", "-lcard", "-o", target]
    return subprocess.run(link, input=text, text=True).returncode


if __name__ == "__main__":
    words = sys.argv[1:]
    if words == ["--version"]:
        texts = [path.read_bytes() for path in (SELF, *sorted(BUILT.glob("include/**/*.h")))]
        print("stand-in", SELF.name, hashlib.sha256(b"".join(texts)).hexdigest(), *FLAGS)
    else:
        source, folders = next(w for w in words if w.endswith(".cu")), [w for w in words if w.startswith("-I")]
        sys.exit(compile_kernels(source, words[words.index("-o") + 1], folders))
