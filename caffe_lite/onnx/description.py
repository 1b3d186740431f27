"""What an ONNX model says of itself."""

from __future__ import annotations

import onnx
from onnx import helper

from caffe_lite.runtime.description import Description, Metadata, TensorInfo


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for invalid UTF-8."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field


def _axis(size: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if size.HasField("dim_value"):
        return size.dim_value if size.dim_value >= 0 else None
    return _text(size.dim_param) or None


def _info(value: onnx.ValueInfoProto) -> TensorInfo:
    declared = value.type.tensor_type
    typed = declared.elem_type in helper.get_all_tensor_dtypes()
    dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type) if typed else None
    shape = tuple(map(_axis, declared.shape.dim)) if declared.HasField("shape") else None
    return TensorInfo(_text(value.name), dtype, shape)


def true_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older files list their weights as inputs too."""
    weights = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in weights]


def describe(proto: onnx.ModelProto) -> Description:
    graph = proto.graph
    metadata = Metadata(
        name=_text(graph.name),
        description=_text(proto.doc_string),
        graph_description=_text(graph.doc_string),
        domain=_text(proto.domain),
        version=proto.model_version if proto.HasField("model_version") else None,
        producer=_text(proto.producer_name),
        producer_version=_text(proto.producer_version),
        opsets={_text(each.domain) or "ai.onnx": each.version for each in proto.opset_import},
        properties={_text(each.key): _text(each.value) for each in proto.metadata_props},
    )
    return Description(list(map(_info, true_inputs(graph))), list(map(_info, graph.output)), metadata)
