"""Terms as ONNX's types, and ONNX's own checks and shape inference for one node."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.onnx.draft import Dims, Draft, MisfitError, Term, UnsupportedError
from caffe_lite.ops.schema.dtypes import BY_CODE, BYTES, INT32, DType

CODES: dict[DType, int] = {dtype: helper.np_dtype_to_tensor_dtype(dtype) for dtype in BY_CODE.values()}
_NUMBERS = {code: dtype for dtype, code in CODES.items() if dtype != BYTES}


def dtype_of(code: int) -> DType:
    if code not in _NUMBERS:
        names = onnx.TensorProto.DataType
        raise UnsupportedError(f"dtype {names.Name(code).lower() if code in names.values() else code} is unsupported")
    return _NUMBERS[code]


def check_rank(rank: int) -> int:
    if rank > RANK_LIMIT:
        raise UnsupportedError(f"a tensor has at most {RANK_LIMIT} dimensions, not {rank:,}")
    return rank


def dims_of(described: onnx.TypeProto) -> Dims | None:
    if not described.tensor_type.HasField("shape"):
        return None
    check_rank(len(sizes := described.tensor_type.shape.dim))
    return tuple(size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in sizes)


def term_of(draft: Draft, described: onnx.TypeProto) -> Term:
    if (kind := described.WhichOneof("value")) != "tensor_type":
        raise UnsupportedError(f"only tensors are supported, not {(kind or 'untyped').removesuffix('_type')} values")
    code = described.tensor_type.elem_type
    return Term(draft, BYTES if code == CODES[BYTES] and draft.takes_strings else dtype_of(code), dims_of(described))


def type_of(term: Term) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(CODES[term.dtype], term.shape)


def infer(
    draft: Draft, schema: onnx.defs.OpSchema, node: onnx.NodeProto, inputs: Sequence[Term | None], opset: int
) -> list[Term | None]:
    """New terms for the node's outputs; None for those that it leaves out, or whose type ONNX doesn't tell."""
    named = {name: term for name, term in zip(node.input, inputs) if term}
    small = {name: x.array for name, x in named.items() if x.array is not None and x.is_small}
    if node.op_type == "Pad":  # its inference cannot read the int32 axes that its schema allows
        small = {name: array for name, array in small.items() if array.dtype != INT32}
    try:
        types = onnx.shape_inference.infer_node_outputs(
            schema,
            node,
            {name: type_of(term) for name, term in named.items()},
            {name: numpy_helper.from_array(array) for name, array in small.items()},
            opset_imports=[helper.make_opsetid("", opset)],
        )
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, IndexError) as error:
        raise MisfitError(f"ONNX's checks fail: {' '.join(str(error).split())[:200]}") from None
    found = [types.get(name) if name else None for name in node.output]
    return [term_of(draft, each) if each is not None and each.ByteSize() else None for each in found]
