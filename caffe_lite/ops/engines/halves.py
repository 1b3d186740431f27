"""The 16-bit formats of the operators that sum products: narrow storage, and float32 arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.ops import tensor
from caffe_lite.ops.engines.pipeline import Pipeline
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, UINT16, Array, DType
from caffe_lite.ops.schema.operator import Operator
from caffe_lite.ops.schema.spec import Spec

Schema = TypeVar("Schema", bound=type[Operator])

BFLOAT16 = UINT16  # its bits; only the compiler gives a product those
FORMATS = {"float16": FLOAT16, "bfloat16": BFLOAT16}


def narrowed(values: Array, dtype: DType) -> Array:
    """From float32, rounded to the nearest, and ties to even."""
    if dtype != BFLOAT16:
        return values.astype(dtype)
    bits = values.view(np.uint32)
    return np.where(np.isnan(values), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(dtype)


def widened(values: Array) -> Array:
    return (values.astype(np.uint32) << 16).view(FLOAT32) if values.dtype == BFLOAT16 else values.astype(FLOAT32)


def shapes_of(*operands: Spec) -> list[Spec]:
    """As float32, for asking a schema about sizes."""
    return [Spec(x.shape, FLOAT32, x.name) for x in operands]


def _stand_ins(inputs: Sequence[Spec]) -> list[Spec]:
    found = shapes_of(*inputs)
    for x, wide in zip(inputs, found):
        x.expect(FLOAT16)
        wide.changing = True  # its values are not at hand, so a kernel must read them itself
    return found


def _between_casts(operator: Operator, inputs: Sequence[Spec]) -> Kernel:
    wide, outputs = _stand_ins(inputs), operator.infer_all(inputs)
    pipeline, results, kernel = Pipeline(inputs, outputs), operator.infer_all(wide), operator.cpu(*wide)
    assert isinstance(kernel, Kernel)
    for x, y in zip(inputs, wide):
        pipeline.add(tensor.Cast(), [x], [y])
    pipeline.add(kernel, wide, results)
    for x, y in zip(results, outputs):
        pipeline.add(tensor.Cast(), [x], [y])
    return pipeline.kernel()


def takes_float16(schema: Schema) -> Schema:
    """Lets an operator on float32 take inputs that are all float16; its outputs are then float16 too."""
    plain: Any = schema
    infer, cpu, flops = plain.infer, plain.cpu, plain.flops

    @wraps(infer)
    def infer_either(self: Operator, x: Spec, *others: Spec) -> Any:
        if x.dtype != FLOAT16:
            return infer(self, x, *others)
        found = infer(self, *_stand_ins([x, *others]))
        return Spec(found.dims, FLOAT16) if isinstance(found, Spec) else [Spec(y.dims, FLOAT16) for y in found]

    @wraps(cpu)
    def cpu_either(self: Operator, *inputs: Spec) -> Any:
        return _between_casts(self, inputs) if inputs[0].dtype == FLOAT16 else cpu(self, *inputs)

    @wraps(flops)
    def flops_either(self: Operator, *inputs: Spec) -> Any:
        return flops(self, *(_stand_ins(inputs) if inputs[0].dtype == FLOAT16 else inputs))

    plain.infer, plain.cpu, plain.flops = infer_either, cpu_either, flops_either
    return schema
