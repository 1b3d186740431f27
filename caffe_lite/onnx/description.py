"""What an ONNX model says of itself."""

from __future__ import annotations

from caffe_lite.onnx.inference import BFLOAT16, CODES, numpy_bfloat16
from caffe_lite.onnx.standard import protos
from caffe_lite.runtime.description import Description, Metadata, TensorInfo

_DTYPES = {code: dtype for dtype, code in CODES.items()}
_CONTAINERS = {"optional_type": "optional", "sequence_type": "seq"}


def _text(field: str | bytes) -> str:
    """Protobuf gives bytes for invalid UTF-8."""
    return field.decode(errors="replace") if isinstance(field, bytes) else field


def _axis(size: protos.TensorShapeProto.Dimension) -> int | str | None:
    if size.HasField("dim_value"):
        return size.dim_value if size.dim_value >= 0 else None
    return _text(size.dim_param) or None


def _info(value: protos.ValueInfoProto) -> TensorInfo:
    inner, containers = value.type, []
    while (kind := inner.WhichOneof("value") or "") in _CONTAINERS:
        containers.append(_CONTAINERS[kind])
        inner = getattr(inner, kind).elem_type
    declared = inner.tensor_type
    shape = tuple(map(_axis, declared.shape.dim)) if declared.HasField("shape") else None
    dtype = numpy_bfloat16() if declared.elem_type == BFLOAT16 else _DTYPES.get(declared.elem_type)
    return TensorInfo(_text(value.name), dtype, shape, tuple(containers))


def true_inputs(graph: protos.GraphProto) -> list[protos.ValueInfoProto]:
    """Older files list their weights as inputs too."""
    weights = {each.name for each in graph.initializer} | {each.values.name for each in graph.sparse_initializer}
    return [value for value in graph.input if value.name not in weights]


def describe(proto: protos.ModelProto) -> Description:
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
