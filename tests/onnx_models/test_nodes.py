"""ONNX's own node tests, which hold docs/onnx.md true."""

import fnmatch
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx_tools import onnx

from caffe_lite.onnx import UnsupportedError, backend
from caffe_lite.onnx.importing.builder import ANY, RULES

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
IN_PART = {kind for row in ROWS if len(row) > 2 for kind in row[0].split(", ")}
EXCEPTIONS = re.findall(r"`(\w+\*[\w*]*)`", RESULTS)


def test_the_page_lists_every_rule_with_its_dtypes():
    rules = {kind: {dtype.name for dtype in ANY if rule.takes(dtype)} for kind, rule in RULES.items()}
    assert {kind: dtypes for kind, dtypes in LISTED.items() if kind not in ("Constant", "If", "Scan")} == rules


def is_unlisted(refusal):
    kind, cause = re.match(r"(?:.*?imported: )?([\w. ]+?)(?: within \w+)?: (.*)", refusal).groups()
    if dtype := re.match(r"dtype (\w+) is unsupported", cause):
        return dtype[1] not in LISTED.get(kind, LISTED["Identity"])
    return kind in IN_PART or kind not in LISTED or "only tensors" in cause


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def run(case):
    prepared = backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        for got, want in zip(prepared.run(list(map(as_array, inputs))), map(as_array, outputs), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, case.rtol, case.atol)


@pytest.mark.skipif(onnx.__version__ != VERSION, reason=f"the page speaks of the tests of onnx {VERSION}")
def test_every_node_test_passes_or_is_accounted_for():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases()
    passed, unexplained = 0, []
    for case in cases:
        try:
            run(case)
            passed += 1
        except (UnsupportedError, AssertionError) as error:
            refused = isinstance(error, UnsupportedError) and is_unlisted(str(error))
            if not refused and not any(fnmatch.fnmatchcase(case.name, f"test_{each}") for each in EXCEPTIONS):
                unexplained.append(f"{case.name}: {error}")
    assert unexplained == []
    assert (f"{passed:,}", f"{len(cases):,}") == (PASSED, TOTAL)
