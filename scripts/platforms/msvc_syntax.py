"""`msvc_syntax.py WINDOWS_HEADERS [PYTHON_HEADERS]`: has clang-cl parse the C, with the flags that MSVC would get.

With Python's headers it parses the extensions, which must have been translated; without, the kernels.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from building import BUILD, ROOT
from building.options import Options
from building.plan import Plan, extension_sources

windows, *python = sys.argv[1:]
command = ["clang-cl-15", "/Zs", "-Werror=vla", "-Werror=pointer-arith", "-Werror=implicit-function-declaration"]
command += [f"/I{BUILD['include']}", f"/imsvc{windows}/windows", f"/imsvc{windows}/msvcrt"]
# The Windows SDK has the first four, which Wine's headers lack; they define the last, which Clang has built in.
command += ["/D_abs64=llabs", "/Dfmaf=__builtin_fmaf", "/DReadAcquire64=*"]
command += ["/DInterlockedExchange64=_InterlockedExchange64", "/D_InterlockedCompareExchange128=unused_in_wine"]
plan = Plan(Options.parse({}), "msvc", "amd64")
if python:
    flags = [f"/imsvc{python[0]}", "-Wno-tautological-compare", *plan.flags("compile")]
    jobs = [[*flags, f"build/cython/{source.removesuffix('.pyx')}.c"] for source in extension_sources(plan.options)]
else:
    jobs = [
        ["-Werror=gnu", *unit.flags, *(f"/D{name}" for name in unit.defines), source]
        for unit in plan.units()
        for source in unit.sources
    ]
with ThreadPoolExecutor(os.cpu_count()) as pool:
    failed = sum(pool.map(lambda job: subprocess.run([*command, *job], cwd=ROOT).returncode != 0, jobs))
print(f"clang-cl accepts {len(jobs) - failed} of {len(jobs)} compilations")
sys.exit(failed > 0)
