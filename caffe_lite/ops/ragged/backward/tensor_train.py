"""The gradient of embedding bags whose table is a tensor train."""

from __future__ import annotations

from caffe_lite._ext.ops import ragged
from caffe_lite.ops import Kernel, Operator, Pipeline, Spec
from caffe_lite.ops.nn.linear import stacked_product
from caffe_lite.ops.ragged.tensor_train import digit_column, gather, partial_products, slices_of
from caffe_lite.ops.schema.dtypes import FLOAT32, INDICES, INT64
from caffe_lite.ops.schema.gradients import gradient_of


@gradient_of("TTSparseLengthsSum")
class TTSparseLengthsSumGradient(Operator):
    """The dense gradients of TTSparseLengthsSum's cores."""

    inputs = "core0 core1 core2 lengths product0 product1 digits dreduced"
    outputs = "dcore0 dcore1 dcore2"
    parameters = (0, 1, 2)

    def infer(self, *inputs: Spec) -> list[Spec]:
        *cores, lengths, product0, product1, digits, dreduced = inputs
        lengths.expect(*INDICES, rank=1)
        digits.expect(INT64, rank=2, shape=[*digits.shape[:1], len(cores)])
        *kept, rows = partial_products(cores, digits.shape[0])
        for given, wanted in zip((product0, product1), kept):
            given.expect(FLOAT32, shape=wanted.shape)
        dreduced.expect(FLOAT32, shape=[lengths.size, rows.shape[1]])
        return cores

    def cpu(self, *inputs: Spec) -> Kernel:
        cores, (lengths, *products, digits, dreduced) = inputs[:3], inputs[3:]
        dcores, count = self.infer_all(inputs), digits.shape[0]
        pipeline, segments = Pipeline(inputs, dcores), Spec([count], INT64)

        def add_up(dslices: Spec, column: Spec, dcore: Spec) -> None:
            kernel = ragged.ByUnsortedIds(dcore.shape[0], "Sum", "float32", dcore.size_from(1))
            pipeline.add(kernel, [dslices, *inputs[1:6], column], [dcore])

        pipeline.add(ragged.SegmentNumbers(inputs.index(lengths)), inputs, [segments])
        dafter = gather(pipeline, dreduced, segments, Spec([count, dreduced.shape[1]]))
        for place in (2, 1):
            before, column = products[place - 1], digit_column(pipeline, digits, place)
            slices = slices_of(cores[place], count)
            after, dbefore, dslices = (*before.shape[:2], slices.shape[2]), Spec(before.shape), Spec(slices.shape)
            pipeline.add(stacked_product((count,), before.shape, after, True, False), [before, dafter], [dslices])
            add_up(dslices, column, dcores[place])
            gather(pipeline, cores[place], column, slices)
            pipeline.add(stacked_product((count,), after, slices.shape, False, True), [dafter, slices], [dbefore])
            dafter = dbefore
        add_up(dafter, digit_column(pipeline, digits, 0), dcores[0])
        return pipeline.kernel()
