"""The ONNX nodes that exporters emit, alone or in their usual company, beside ONNX Runtime.

A case is a graph's body in ONNX's text syntax, whose outputs are `y` and `z`. Values with capital names are
initializers, and the others are inputs whose first size is free. node_cases.py has them.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import caffe_lite.onnx
from suites import OURS, Cases, Work, magnitudes, node_cases

OPSET = 20


def model_of(body: str, values: dict[str, np.ndarray], outputs: list[str]) -> bytes:
    graph = onnx.parser.parse_graph(f"timed () => ({', '.join(outputs)}) {{ {body} }}")
    for name, array in values.items():
        if name.isupper():
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            shape = [f"rows{len(array)}", *array.shape[1:]] if array.ndim and len(array) > 1 else array.shape
            graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", OPSET)])
    return onnx.shape_inference.infer_shapes(model).SerializeToString()


def session(engine: str, threads: int, model: bytes) -> Any:
    module: Any = caffe_lite.onnx if engine == OURS else onnxruntime
    options = module.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return module.InferenceSession(model, options)


def inference(engine: str, threads: int, body: str, values: dict[str, Any]) -> Work:
    arrays = {name: np.array(value) for name, value in values.items()}
    feed = {name: array for name, array in arrays.items() if not name.isupper()}
    model = model_of(body, arrays, ["y", "z"] if body.startswith("y, z") else ["y"])
    run = partial(session(engine, threads, model).run, None, feed)
    return Work(run, magnitudes(run()))


def cases(engine: str, threads: int) -> Cases:
    for family in node_cases.FAMILIES:
        for size, scale in (("small", 1), ("large", 8)):
            for label, body, values in family(scale):
                yield f"{family.__name__}: {label}, {size}", partial(inference, engine, threads, body, values)
