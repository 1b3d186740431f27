import os
import subprocess
import sys
from pathlib import Path

import pytest

from caffe_lite._ext import cpu

TESTS = Path(__file__).parent
PRINT_CHOICE = """
    try:
        from caffe_lite._ext import cpu
        print(cpu.ISA)
    except ImportError as error:
        print(error)
"""


@pytest.mark.parametrize("isa", [isa for isa in cpu.usable_isas() if isa != cpu.ISA])
def test_the_operators_pass_on_each_other_instruction_set(isa):
    folders = [folder for folder in (TESTS / "ops", TESTS / "graph") if folder.is_dir()]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *folders]
    done = subprocess.run(command, cwd=TESTS, env={**os.environ, "CAFFE_LITE_ISA": isa}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]


def test_the_best_instruction_set_is_the_default_and_portable_c_is_always_there(python):
    assert python(PRINT_CHOICE, CAFFE_LITE_ISA="") == cpu.usable_isas()[0]
    assert python(PRINT_CHOICE, CAFFE_LITE_ISA="portable") == "portable"


def test_an_instruction_set_that_the_cpu_lacks_is_refused(python):
    assert "CAFFE_LITE_ISA is 'mmx', but this machine runs only" in python(PRINT_CHOICE, CAFFE_LITE_ISA="mmx")
