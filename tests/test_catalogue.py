from harness import all_cases, is_gradient, run_definition, written_cases
from resizing import Resizing

from caffe_lite.graph.autodiff import CONTROL_RULES
from caffe_lite.ops import BlobOperator
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import find_rule
from caffe_lite.ops.schema.homes import HOMES

# The operators from floats to floats that have no gradient rule, by the ground for that.
WITHOUT_GRADIENTS = {
    "a measurement": "Accuracy APMeter ChannelMoments MultiClassAccuracy Perplexity Quantile SelfBinningHistogram",
    "preparing input data": "NormalizePlanarYUV WeightedSample PackedInt8BGRANHWCToNCHWCStylizerPreprocess",
    "decoding text": "CTCBeamSearchDecoder HSoftmaxSearch SwapBestPath",
    "running imported ONNX models": "BicubicGridSample CumProd CumSum DFT DeformedPatches Det DilatedAveragePool"
    " DilatedMaxPool DoubleFunction GatherND Interpolate MelWeightMatrix ReduceProd Remainder ScatterElements"
    " ScatterND",
    "running ONNX's recurrent layers": "GRULayer LSTMLayer QuantizedLSTMLayer RNNLayer",
    "choosing and decoding detections": "BBoxTransform BoxWithNMSLimit CollectAndDistributeFpnRpnProposals"
    " CollectRpnProposals DistributeFpnProposals GenerateProposals GenerateProposalsCPP HeatmapMaxKeypoint",
    "reading and writing cuDNN's weights": "RecurrentParamGet RecurrentParamSet",
    "fused for inference": "ConcatBatchMatMulBatchGatherOp InferenceLSTM",
    "8-bit inference": "DequantizeLinear DynamicQuantizeLinear",
    "sharing memory": "UnsafeCoalesce",
}

# The operators that run in Python, or are bound there for each new leading size. Remove names; add none.
NEED_PYTHON = {
    "in some cases": "Append DequantizeLinear Cast ConstantFill GivenTensorStringFill",  # the last three make strings
    "to make strings": "HSoftmaxSearch HuffmanTreeHierarchy StringJoin",
    "for float64": "BatchMatMul BatchMatMulGradient LayerNorm LayerNormGradient MatMul Mish MishGradient RMSNorm"
    " RMSNormGradient",
}


def is_part_of_training(schema):
    return is_gradient(schema) or ".optimizer." in schema.__module__


def maps_floats_to_floats(case):
    if not any(array.dtype.kind == "f" for array in case.inputs):
        return False
    outputs = run_definition(case.definition([f"out{at}" for at in range(len(case.expected()))]), case.inputs)
    return any(output.dtype.kind == "f" for output in outputs)


def test_every_operator_on_floats_has_a_gradient_or_a_ground_for_none():
    candidates = {
        name
        for name, schema in registry.all_schemas().items()
        if not (find_rule(name) or name in CONTROL_RULES or is_part_of_training(schema))
        and not issubclass(schema, BlobOperator)
    }
    lacking = {case.kind for case in written_cases() if case.kind in candidates and maps_floats_to_floats(case)}
    assert sorted(lacking) == sorted(" ".join(WITHOUT_GRADIENTS.values()).split())


def test_a_new_leading_size_needs_no_python():
    cases = [case for case in all_cases() if case.is_resizable]
    slow = [case for case in cases if Resizing(case.setting()[2], case.inputs).needs_python()]
    others = {case.kind for case in slow if not any(array.dtype == float for array in case.inputs)}
    assert sorted(others) == sorted(f"{NEED_PYTHON['in some cases']} {NEED_PYTHON['to make strings']}".split())
    assert sorted({case.kind for case in slow} - others) == sorted(NEED_PYTHON["for float64"].split())


def test_every_operator_has_a_case():
    assert sorted(set(registry.all_schemas()) - {case.kind for case in all_cases()}) == [
        "Fail",
        "ThrowException",
    ]  # no results


def test_the_index_of_modules_is_current():
    current = {module: names.split() for module, names in HOMES.items()} == registry.homes()
    assert current, "run scripts/generate_operator_docs.py"


def test_finding_an_operator_imports_its_own_module_alone(python):
    code = "import sys; from caffe_lite.ops.schema import registry; registry.find('Sqr'); print(*sys.modules)"
    assert [name for name in python(code).split() if name.startswith("caffe_lite.ops.math.")] == [
        "caffe_lite.ops.math.unary"
    ]


def test_an_operator_that_the_index_lacks_is_found(python):
    code = "from caffe_lite.ops.schema import registry; registry.HOMES.clear(); print(registry.find('Sqr').__name__)"
    assert python(code) == "Sqr"
