"""ONNX's own node tests, which hold docs/onnx.md true."""

import fnmatch
import re
import warnings
from pathlib import Path

import numpy as np
from onnx_tools import onnx

from caffe_lite.onnx import UnsupportedError, backend
from caffe_lite.onnx.importing import control
from caffe_lite.onnx.importing.builder import ANY
from caffe_lite.onnx.importing.catalogue import all_rules

PAGE = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
OPERATORS, RESULTS = PAGE.partition("### Operators")[2].split("### ONNX's node tests")
PASSED, TOTAL, VERSION = re.search(r"\*\*([\d,]+) of the ([\d,]+)\*\* node tests of onnx ([\d.]+\d)", RESULTS).groups()
GROUPS = {"floats": "float32 float16", "integers": "int8 uint8 int16 uint16 int32 int64"}

ROWS = [line.strip("| ").split(" | ") for line in OPERATORS.splitlines() if re.match(r"\| (?!Operators)", line)]
LISTED = {
    kind: {dtype for word in row[1].split(", ") for dtype in GROUPS.get(word, word).split()}
    for row in ROWS
    for kind in row[0].split(", ")
}
EXCEPTIONS = re.findall(r"`(\w+\*[\w*]*)`", RESULTS)


def test_the_page_lists_every_rule_with_its_dtypes():
    rules = {kind: {dtype.name for dtype in ANY if rule.takes(dtype)} for kind, rule in all_rules().items()}
    assert {kind: dtypes for kind, dtypes in LISTED.items() if kind not in ("Constant", *control.RULES)} == rules


def as_value(value):
    """An array, a list for a sequence, or None for an empty optional."""
    if isinstance(value, list):
        return list(map(as_value, value))
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def compare(got, want, case):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            compare(*pair, case)
    elif want is None:
        assert got is None
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.name == "bfloat16":  # with the tolerance that ONNX's own runner gives it
            np.testing.assert_allclose(got.astype(float), want.astype(float), max(case.rtol, 2**-6), case.atol)
        else:
            np.testing.assert_allclose(got, want, case.rtol, case.atol)


def run(case):
    prepared = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        compare(prepared.run(as_value(list(inputs))), as_value(list(outputs)), case)


def test_every_node_test_passes_or_is_refused():
    """The page's count holds for its version of onnx. Another has other tests, of which a like share must pass."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases()
    passed, wrong = 0, []
    for case in cases:
        try:
            run(case)
            passed += 1
        except UnsupportedError:
            pass
        except AssertionError as error:
            if not any(fnmatch.fnmatchcase(case.name, f"test_{each}") for each in EXCEPTIONS):
                wrong.append(f"{case.name}: {error}")
    assert wrong == []
    promised, total = (int(count.replace(",", "")) for count in (PASSED, TOTAL))
    assert passed >= (promised if onnx.__version__ == VERSION else 0.9 * promised / total * len(cases))
