"""Exports the operators' own cases, and runs them in ONNX Runtime."""

import numpy as np
import pytest
from harness import Case, assert_alike, names, written_cases
from onnx_tools import in_onnx_runtime, onnx

from caffe_lite.onnx import UnsupportedError, export
from caffe_lite.onnx.exporting.builder import RULES
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.wire import SplitNet
from caffe_lite.runtime.predictor import Predictor

FIRST_OUTPUT_ONLY = ("RoIPool", "RoIPoolF")
NEEDS_MORE_FIXED = ("must be constant", "fixed size")


def is_tame(array):
    """ONNX leaves NaN, infinities, overflow and the accuracy at a huge mean to each runtime."""
    if array.dtype.kind not in "fi" or not array.size:
        return True
    values = array.astype(float)
    sizes = np.abs(values[values != 0])
    if not np.all((sizes > 1e-15) & (sizes < (1e15 if array.dtype.kind == "f" else 2**30))):
        return False
    return array.size < 8 or abs(values.mean()) < 1000


def refusal(case):
    """The words with which its export must be refused, if it must."""
    option = case.arguments.get
    if option("rotated") or (case.kind == "GenerateProposals" and case.inputs[3].shape[1] == 5):
        return "rotated boxes"
    if case.kind == "UniformFill" and len(case.inputs) > 1:
        return "bounds must be arguments"
    if case.kind == "GridSample" and case.inputs[0].ndim == 5:
        return "2 spatial dimensions"
    if case.kind == "FakeQuantize" and option("moving_rate") is not None and not option("is_test"):
        return "moving average"
    if case.kind == "DilatedAveragePool" and option("dilations"):
        return "no dilated average"
    if case.kind == "IntegerPow" and case.inputs[0].dtype == np.int64:
        return "may round"
    if case.kind == "TopK" and option("exact") and not case.inputs[1].item():
        return "k of 0"
    if option("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        return "opset 18 lacks"
    if option("soft_nms_enabled"):
        return "soft suppression"
    if case.kind == "BoxWithNMSLimit" and case.inputs[0].shape[1] == 1:
        return "no class but the background"
    if case.kind == "Cast" and case.expected()[0].dtype == object != case.inputs[0].dtype:
        return "numbers as text"
    return "test mode" if case.kind == "SpatialBN" and not option("is_test") else None


def onnx_runtime_lacks(case):
    """Valid ONNX that it has no kernel for."""
    x = case.inputs[-1] if case.kind == "Where" else case.inputs[0]
    if case.kind == "Interpolate":
        return not case.expected()[0].size or (
            case.arguments.get("mode") == "linear" and (x.ndim, case.inputs[1].size) != (4, 4)
        )
    return ("Pool" in case.kind and x.ndim > 5) or (case.kind == "Where" and x.dtype == np.int16)


def exported(case, count, fed, **options):
    """The case as a net in which only the inputs at `fed` aren't weights."""
    definition = case.definition(names("out", count))
    fixed = [at for at in range(len(case.inputs)) if at not in fed]
    init = caffe2_pb2.NetDef(op=[caffe2_pb2.OperatorDef(output=[f"in{at}"]) for at in fixed])
    net = caffe2_pb2.NetDef(op=[definition], external_input=definition.input, external_output=definition.output)
    predictor = Predictor(SplitNet(init, dict(enumerate(case.inputs[at] for at in fixed))), net)
    model = export(predictor, inputs={f"in{at}": case.inputs[at] for at in fed}, **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def suits(case):
    return type(case) is Case and case.kind in RULES and case.inputs and case.inputs[0].size


CASES = [case for case in written_cases() if suits(case) and all(map(is_tame, case.inputs))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.kind)
def test_case(case):
    """With one input of a fixed shape, and then with every input fed and its first size free."""
    expected = case.expected()[: 1 if case.kind in FIRST_OUTPUT_ONLY else None]
    places = range("Fused" in case.kind, len(case.inputs))  # a fused table must be a weight
    if words := refusal(case):
        with pytest.raises(UnsupportedError, match=f"{case.kind}: .*{words}"):
            exported(case, len(expected), places[:1], free_batch=False)
        return
    models = [exported(case, len(expected), places[:1], free_batch=False)]
    for fed in (places, places[:1]):
        try:
            models.append(exported(case, len(expected), fed))
            break
        except UnsupportedError as error:
            assert any(words in str(error) for words in NEEDS_MORE_FIXED)
    for model in [] if onnx_runtime_lacks(case) else models:
        feeds = {x.name: case.inputs[int(x.name[2:])] for x in model.graph.input}
        for got, want in zip(in_onnx_runtime(model, feeds), expected, strict=True):
            assert_alike(got, want, max(case.tolerance, 1e-5))
