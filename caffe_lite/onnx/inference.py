"""Terms as ONNX's types, and ONNX's own checks and shape inference for one node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.onnx.draft import Dims, Draft, MisfitError, Term, UnsupportedError, need
from caffe_lite.onnx.standard import CHECK_ERRORS, protos, schemas
from caffe_lite.ops.schema.dtypes import (
    BOOL,
    BYTES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT8,
    UINT16,
    DType,
)

CODES: dict[DType, int] = {
    FLOAT32: 1, UINT8: 2, INT8: 3, UINT16: 4, INT16: 5, INT32: 6, INT64: 7, BYTES: 8, BOOL: 9, FLOAT16: 10, FLOAT64: 11,
}  # fmt: skip
_NUMBERS = {code: dtype for dtype, code in CODES.items() if dtype != BYTES}
BFLOAT16 = 16  # the code; such values are held as float32
_NUMBERS[BFLOAT16] = FLOAT32
FOUR_BITS = {21: UINT8, 22: INT8}  # by code; such weights are held a byte each, for DequantizeLinear alone
Answers = dict[object, dict[str, protos.TypeProto]]
NO_STRINGS = "strings are outside the scope of caffe_lite; tokenize the text before the model"


def dtype_of(code: int) -> DType:
    need(code != CODES[BYTES], NO_STRINGS)
    if code not in _NUMBERS:
        names = protos.TensorProto.DataType
        raise UnsupportedError(f"dtype {names.Name(code).lower() if code in names.values() else code} is unsupported")
    return _NUMBERS[code]


def numpy_bfloat16() -> DType:
    """The dtype of such inputs and outputs, which NumPy itself lacks."""
    from onnx.helper import tensor_dtype_to_np_dtype

    return tensor_dtype_to_np_dtype(BFLOAT16)


def check_rank(rank: int) -> int:
    if rank > RANK_LIMIT:
        raise UnsupportedError(f"a tensor has at most {RANK_LIMIT} dimensions, not {rank:,}")
    return rank


def dims_of(described: protos.TypeProto) -> Dims | None:
    if not described.tensor_type.HasField("shape"):
        return None
    check_rank(len(sizes := described.tensor_type.shape.dim))
    return tuple(size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in sizes)


def term_of(draft: Draft, described: protos.TypeProto) -> Term:
    kind = described.WhichOneof("value") or "untyped"
    if kind in ("sequence_type", "optional_type"):
        term = term_of(draft, getattr(described, kind).elem_type)
        need(term.is_tensor or (kind == "optional_type" and not term.is_optional), "nested containers are unsupported")
        term.is_sequence, term.is_optional = term.is_sequence or kind == "sequence_type", kind == "optional_type"
        return term
    need(kind == "tensor_type", f"{kind.removesuffix('_type')} values are unsupported")
    code = described.tensor_type.elem_type
    return Term(draft, BYTES if code == CODES[BYTES] and draft.takes_strings else dtype_of(code), dims_of(described))


class _Type(NamedTuple):
    """What ONNX's type for a term says, as a key."""

    dtype: DType
    shape: Dims | None
    is_sequence: bool
    is_optional: bool

    @classmethod
    def of(cls, term: Term) -> _Type:
        return cls(term.dtype, term.shape, term.is_sequence, term.is_optional)

    def proto(self) -> protos.TypeProto:
        whole = protos.TypeProto()
        present = whole.optional_type.elem_type if self.is_optional else whole
        tensor = (present.sequence_type.elem_type if self.is_sequence else present).tensor_type
        tensor.elem_type = CODES[self.dtype]
        if self.shape is not None:
            tensor.shape.SetInParent()
            for size in self.shape:
                tensor.shape.dim.add(dim_value=size)
        return whole


def type_of(term: Term) -> protos.TypeProto:
    return _Type.of(term).proto()


def infer(
    draft: Draft,
    schema: Any,
    node: protos.NodeProto,
    inputs: Sequence[Term | None],
    opset: int,
    answers: Answers | None = None,
) -> list[Term | None]:
    """New terms for the node's outputs; None for those that it leaves out, or whose type ONNX doesn't tell.

    `answers` remembers ONNX's, since a model's layers repeat each other.
    """
    if schema.deprecated and schema.name == "GroupNormalization":  # ONNX has withdrawn this form, but models hold it
        return [x and Term(draft, x.dtype, x.shape) for x in inputs[:1]]
    given: list[tuple[str, _Type, bytes | None]] = []
    for name, x in zip(node.input, inputs):
        if x:
            # Pad's inference cannot read the int32 axes that its schema allows, and TopK's refuses a k of 0.
            readable = x.is_small and (node.op_type, x.dtype) != ("Pad", INT32) and node.op_type != "TopK"
            described = _Type.of(x)
            if node.op_type == "STFT" and not given and x.shape and x.rank == 2:  # as PyTorch exports a real signal
                described = described._replace(shape=(*x.shape, 1))
            given.append((name, described, x.array.tobytes() if readable and x.array is not None else None))
    answers, question = {} if answers is None else answers, (schema.name, opset, node.SerializeToString(), tuple(given))
    if (types := answers.get(question)) is None:
        types = answers[question] = _output_types(*question)
    return [term_of(draft, types[name]) if name in types else None for name in node.output]


def _output_types(
    kind: str, opset: int, node: bytes, inputs: tuple[tuple[str, _Type, bytes | None], ...]
) -> dict[str, protos.TypeProto]:
    types = {name: each.proto().SerializeToString() for name, each, _ in inputs}
    values = {
        name: protos.TensorProto(
            data_type=CODES[each.dtype], dims=cast(Any, each.shape), raw_data=raw
        ).SerializeToString()
        for name, each, raw in inputs
        if raw is not None
    }
    schema = schemas.get_schema(kind, opset)
    try:
        found = schema._infer_node_outputs(node, types, values, {}, {"": opset}, protos.IR_VERSION)
    except (*CHECK_ERRORS, RuntimeError, IndexError) as error:
        raise MisfitError(f"ONNX's checks fail: {' '.join(str(error).split())[:200]}") from None
    return {name: protos.TypeProto.FromString(each) for name, each in found.items() if name and each}
