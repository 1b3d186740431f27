"""The gradient of the tensor-train layer."""

from __future__ import annotations

import numpy as np

from caffe_lite._ext.ops import layers as native
from caffe_lite._ext.ops.engines import Constant, StridedCopy
from caffe_lite.ops import Kernel, Pipeline, Spec
from caffe_lite.ops.engines.reduction import reduce
from caffe_lite.ops.nn.backward.base import expect_like
from caffe_lite.ops.nn.tensor_train import TrainLayer, transposing
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("TT")
class TTGradient(TrainLayer):
    """The gradients of TT."""

    inputs = "X cores dY"
    outputs = "dX db dcores"
    parameters = (1,)

    def infer(self, x: Spec, cores: Spec, dy: Spec) -> list[Spec]:
        expect_like(self.result_of(x, cores), dy)
        return [x, Spec(dy.shape[1:]), cores]

    def cpu(self, x: Spec, cores: Spec, dy: Spec) -> Kernel:
        dx, db, dcores = outputs = self.infer_all([x, cores, dy])
        pipeline = Pipeline([x, cores, dy], outputs)
        pipeline.add(reduce("sum", dy, [0]), [dy], [db])
        if dy.size == 0:
            pipeline.add(Constant(np.float32(0)), [], [dcores])
            return pipeline.kernel()
        steps, states = self.contractions(x.shape[0]), [x]
        for step in steps[:-1]:
            states.append(self.contract(pipeline, step, states[-1], cores))
        dstate = transposing(pipeline, dy, dy.shape[0], dy.shape[1])
        for step, state in zip(reversed(steps), reversed(states)):
            dproduct = transposing(pipeline, dstate, step.outputs, step.rows * step.rank)
            dcore, dstate = Spec([step.depth, step.columns]), dx if state is x else Spec([step.rows, step.depth])
            pipeline.add(
                native.MatMul(step.depth, step.columns, step.rows, transposed_a=True), [state, dproduct], [dcore]
            )
            pipeline.add(StridedCopy([dcore.size], [1], [1], 0, step.start), [dcore], [dcores])
            backward = native.MatMul(step.rows, step.depth, step.columns, start=step.start, transposed_b=True)
            pipeline.add(backward, [dproduct, cores], [dstate])
        return pipeline.kernel()

    def flops(self, x: Spec, *_: Spec) -> int:
        return 3 * super().flops(x)
