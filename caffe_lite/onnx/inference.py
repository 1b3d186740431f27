"""Terms as ONNX's types, and ONNX's own checks and shape inference for one node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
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
FOUR_BITS = {21: UINT8, 22: INT8}  # by code; such weights are held a byte each, and can only be dequantized
Inputs = Sequence[Term | None]
Attributes = Mapping[str, protos.AttributeProto]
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
    check_rank(len(sizes := described.tensor_type.shape.dim[:]))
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

    def term(self, draft: Draft) -> Term:
        return Term(draft, self.dtype, self.shape, is_sequence=self.is_sequence, is_optional=self.is_optional)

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


_Given = tuple[_Type, bytes | None]  # an input's type, and its values if they may matter
Answers = dict[object, list[_Type | None]]


def type_of(term: Term) -> protos.TypeProto:
    return _Type.of(term).proto()


@lru_cache(maxsize=1024)
def schema_of(kind: str, opset: int) -> Any:
    """None if ONNX has no such operator. Each request to it would make a copy."""
    return schemas.get_schema(kind, opset) if schemas.has_schema(kind, opset) else None


def plain_node(node: protos.NodeProto, inputs: Inputs, attributes: Attributes) -> protos.NodeProto:
    """The node as it would be outside a function."""
    plain = protos.NodeProto(op_type=node.op_type, attribute=attributes.values())
    plain.input.extend([f"x{at}" if term else "" for at, term in enumerate(inputs)])
    plain.output.extend([f"y{at}" if name else "" for at, name in enumerate(node.output[:])])
    for name, attribute in zip(attributes, plain.attribute):
        attribute.name = name
    return plain


def _given(kind: str, at: int, x: Term) -> _Given:
    # Pad's inference cannot read the int32 axes that its schema allows, and TopK's refuses a k of 0.
    readable = x.is_small and (kind, x.dtype) != ("Pad", INT32) and kind != "TopK"
    described = _Type.of(x)
    if kind == "STFT" and not at and x.shape and x.rank == 2:  # as PyTorch exports a real signal
        described = described._replace(shape=(*x.shape, 1))
    return described, x.array.tobytes() if readable and x.array is not None else None


def infer(
    draft: Draft,
    schema: Any,
    node: protos.NodeProto,
    inputs: Inputs,
    attributes: Attributes,
    opset: int,
    answers: Answers | None = None,
) -> list[Term | None]:
    """New terms for the node's outputs; None for those that it leaves out, or whose type ONNX doesn't tell.

    `answers` remembers ONNX's, since a model's layers repeat each other.
    """
    kind, answers = node.op_type, {} if answers is None else answers
    if kind == "GroupNormalization" and schema.deprecated:  # ONNX has withdrawn this form, but models hold it
        return [x and Term(draft, x.dtype, x.shape) for x in inputs[:1]]
    given = tuple([_given(kind, at, x) if x else None for at, x in enumerate(inputs)])
    settings = [(name, attribute.SerializeToString()) for name, attribute in attributes.items()]
    question = kind, opset, given, *settings, *map(bool, node.output[:])
    if question not in answers:
        plain = plain_node(node, inputs, attributes)
        types = _output_types(schema, opset, plain, {name: x for name, x in zip(plain.input[:], given) if x})
        answers[question] = [_Type.of(term_of(draft, types[y])) if y in types else None for y in plain.output[:]]
    return [each and each.term(draft) for each in answers[question]]


def _output_types(
    schema: Any, opset: int, node: protos.NodeProto, inputs: Mapping[str, _Given]
) -> dict[str, protos.TypeProto]:
    types = {name: each.proto().SerializeToString() for name, (each, _) in inputs.items()}
    values = {
        name: protos.TensorProto(
            data_type=CODES[each.dtype], dims=cast(Any, each.shape), raw_data=raw
        ).SerializeToString()
        for name, (each, raw) in inputs.items()
        if raw is not None
    }
    try:
        found = schema._infer_node_outputs(node.SerializeToString(), types, values, {}, {"": opset}, protos.IR_VERSION)
    except (*CHECK_ERRORS, RuntimeError, IndexError) as error:
        raise MisfitError(f"ONNX's checks fail: {' '.join(str(error).split())[:200]}") from None
    return {name: protos.TypeProto.FromString(each) for name, each in found.items() if name and each}
