"""What the tests of ONNX share. Importing it skips a test module where ONNX or ONNX Runtime is missing."""

import numpy as np
import pytest

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def in_onnx_runtime(model, feeds):
    """`model` is a message or a path. Strings go in and come out as bytes."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    decode, encode = np.vectorize(bytes.decode, [object]), np.vectorize(str.encode, [object])
    outputs = session.run(None, {name: decode(x) if x.dtype == object else x for name, x in feeds.items()})
    return [encode(y) if y.dtype == object else y for y in outputs]


def parse(graph, opset=18, functions="", **weights):
    """A model from ONNX's text form of a graph, less its name."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]>'
    model = onnx.parser.parse_model(f"{header} graph {graph} {functions}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def saved(model, folder):
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def one_node(kind, inputs, outputs, feeds, weights, domain="com.microsoft", **attributes):
    """One node. `-` leaves a value out. Sizes that differ among the feeds are free."""
    inputs, outputs = ([name.strip("-") for name in names.split()] for names in (inputs, outputs))
    declared = []
    for name in dict.fromkeys(name for name in inputs if name and name not in weights):
        sizes = zip(*(each[name].shape for each in feeds))
        shape = [size[0] if len(set(size)) == 1 else f"n{'_'.join(map(str, size))}" for size in sizes]
        code = onnx.helper.np_dtype_to_tensor_dtype(feeds[0][name].dtype)
        declared.append(onnx.helper.make_tensor_value_info(name, code, shape))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, inputs, outputs, domain=domain, **attributes)],
        "graph",
        declared,
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items() if name in inputs],
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
