"""What a call costs beside its arithmetic, against ONNX Runtime: on a model of one small Relu for each input."""

from __future__ import annotations

import timeit
from functools import partial

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

import caffe_lite.onnx

ROUNDS, CALLS = 100, 20


def relus(count: int) -> bytes:
    inputs, outputs = (
        [helper.make_tensor_value_info(f"{side}{at}", TensorProto.FLOAT, ["batch", 4, "n", 8]) for at in range(count)]
        for side in "xy"
    )
    nodes = [helper.make_node("Relu", [x.name], [y.name]) for x, y in zip(inputs, outputs)]
    graph = helper.make_graph(nodes, "relus", inputs, outputs)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def main() -> None:
    print("Inputs  ONNX Runtime  InferenceSession.run  model.run  (microseconds)")
    for count in (1, 60):
        feed = {f"x{at}": np.ones((1, 4, 2, 8), np.float32) for at in range(count)}
        runs = []
        for engine in (onnxruntime, caffe_lite.onnx):
            options = engine.SessionOptions()
            options.intra_op_num_threads = 1
            runs.append(partial(engine.InferenceSession(relus(count), options).run, None, feed))
        runs.append(partial(caffe_lite.load(relus(count), threads=1).run, feed))
        rounds = [[timeit.timeit(run, number=CALLS) for run in runs] for _ in range(ROUNDS)]
        theirs, session, model = np.min(rounds, axis=0) / CALLS * 1e6
        print(f"{count:6}{theirs:14.1f}{session:22.1f}{model:11.1f}")


if __name__ == "__main__":
    main()
