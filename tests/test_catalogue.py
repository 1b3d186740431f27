import subprocess
import sys
from pathlib import Path

from harness import all_cases

from caffe_lite.ops import registry


def test_every_operator_has_a_case():
    assert sorted(set(registry.all_schemas()) - {case.kind for case in all_cases()}) == []


def test_spoilt_cases_give_a_result_or_a_clear_error():
    script = Path(__file__).with_name("mutations.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-600:] + done.stderr[-3000:]
