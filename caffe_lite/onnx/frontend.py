"""Export under the names that `caffe2.python.onnx.frontend` gave it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from caffe_lite.onnx.exporting import export
from caffe_lite.proto import caffe2_pb2
from caffe_lite.runtime.predictor import Predictor

ValueInfo = Mapping[str, tuple[int, Sequence[int]]]


class Caffe2Frontend:
    @classmethod
    def caffe2_net_to_onnx_model(
        cls,
        predict_net: caffe2_pb2.NetDef,
        init_net: caffe2_pb2.NetDef | None = None,
        value_info: ValueInfo | None = None,
    ) -> onnx.ModelProto:
        """`value_info` gives an ONNX dtype code and a shape for each input, which the model is then fixed to."""
        if not isinstance(value_info or {}, Mapping):
            raise ValueError("value_info must be a dict of each input's (dtype code, shape)")
        predictor = Predictor(init_net or b"", predict_net)
        examples = {
            str(name): np.broadcast_to(np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(code)), shape)
            for name, (code, shape) in (value_info or {}).items()
            if str(name) in (*predict_net.external_input, *predictor.input_names)
        }
        return export(predictor, inputs=examples, free_batch=False)

    @classmethod
    def caffe2_net_to_onnx_graph(
        cls,
        predict_net: caffe2_pb2.NetDef,
        init_net: caffe2_pb2.NetDef | None = None,
        value_info: ValueInfo | None = None,
    ) -> onnx.GraphProto:
        return cls.caffe2_net_to_onnx_model(predict_net, init_net, value_info).graph


caffe2_net_to_onnx_model = Caffe2Frontend.caffe2_net_to_onnx_model
caffe2_net_to_onnx_graph = Caffe2Frontend.caffe2_net_to_onnx_graph
