"""The gradients of If, Do and While, one operator at a time. `Net.AddGradientOperators` needs none of this."""

from __future__ import annotations

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.nets import nets_in
from caffe_lite.python.nets import cloning
from caffe_lite.python.nets.gradients import GradientRegistry

gen_do_gradient = gen_if_gradient = gen_while_gradient = GradientRegistry.GetGradientForOp


def disambiguate_grad_if_op_output(grad_op: caffe2_pb2.OperatorDef, idx: int, new_grad_output: str) -> None:
    """Renames an output of an If, and in each branch that blob from its first write on."""
    old, grad_op.output[idx] = grad_op.output[idx], new_grad_output
    for branch in nets_in([grad_op]):
        first = next((at for at, op in enumerate(branch.op) if old in op.output), None)
        if first is None:
            continue
        read_before = list(branch.op[first].input)
        for op in branch.op[first:]:
            cloning.rename_in_operator(op, {old: new_grad_output})
        branch.op[first].input[:] = read_before
        branch.external_output[:] = [new_grad_output if name == old else name for name in branch.external_output]
