"""OpSchema: an operator's document and signature, which Caffe2 has under `workspace.C`."""

from __future__ import annotations

import inspect
from typing import NamedTuple

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.arguments import REQUIRED
from caffe_lite.ops.schema.operator import Operator, count_range


def _described(signature: str) -> list[tuple[str, str]]:
    """Each blob's name and description. Only the operator's `doc` describes them here."""
    return [(name.rstrip("?*+"), "") for name in signature.split()]


class OpSchema:
    """`OpSchema.get("Conv")`. A count without a limit is `inf`."""

    inf = 2**31 - 1

    class Argument(NamedTuple):
        name: str
        description: str
        required: bool

    def __init__(self, schema: type[Operator]) -> None:
        self.doc = inspect.getdoc(schema)
        self.args = [
            self.Argument(each.name, each.doc, each.default is REQUIRED) for each in schema.arguments().values()
        ]
        self.input_desc, self.output_desc = _described(schema.inputs), _described(schema.outputs)
        self.min_input, self.max_input = (int(min(count, self.inf)) for count in count_range(schema.inputs))
        self.min_output, self.max_output = (int(min(count, self.inf)) for count in count_range(schema.outputs))

    @classmethod
    def get(cls, op_type: str) -> OpSchema | None:
        schema = registry.find(op_type)
        return None if schema is None else cls(schema)

    def num_inputs_allowed(self, n: int) -> bool:
        return self.min_input <= n <= self.max_input

    def num_outputs_allowed(self, n: int) -> bool:
        return self.min_output <= n <= self.max_output

    def num_inputs_outputs_allowed(self, inputs: int, outputs: int) -> bool:
        """By the signature alone; the operator's arguments may allow fewer."""
        return self.num_inputs_allowed(inputs) and self.num_outputs_allowed(outputs)
