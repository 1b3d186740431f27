"""Python operators' gradients. Data that is read from a database, and counts, have none."""

from __future__ import annotations

from caffe_lite.ops import OperatorError, register, require
from caffe_lite.ops.schema.gradients import Backward, gradient_rule, no_gradient
from caffe_lite.ops.stored.callbacks import Maker, Python

no_gradient("Load", "CreateDB", "DBExists", "TensorProtosDBInput", "ImageInput", "Iter", "AtomicIter")
no_gradient("TextFileReaderRead", "IndexGet", "IndexSize", "IndexStore")


@register()
class PythonGradient(Python):
    """Calls the gradient function of a Python operator: on its inputs, its outputs and their gradients."""

    def maker(self) -> Maker:
        if (backward := self.callbacks.backward) is None:
            raise OperatorError(f"function {self.token!r} was registered without a gradient function")
        return backward


@gradient_rule("Python")
def _python_gradient(g: Backward) -> None:
    require(g.forward.callbacks.backward, "it has no gradient function; give it grad_f, or put StopGradient after it")
    inputs, outputs = g.forward.grad_input_indices, g.forward.grad_output_indices
    require(all(0 <= index < len(g.x) for index in inputs), f"grad_input_indices must be below {len(g.x)}")
    require(all(0 <= index < len(g.y) for index in outputs), f"grad_output_indices must be below {len(g.y)}")
    given = [g.dy_or_zeros(index) for index in outputs or range(len(g.y))]
    g.add("PythonGradient", [*g.x, *g.y, *given], [g.dx(index) for index in inputs or range(len(g.x))], inherit=True)
