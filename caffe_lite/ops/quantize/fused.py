"""Tables whose rows each hold small codes and then their own scale and bias, and the operators that read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from caffe_lite._ext.ops import quantize, ragged
from caffe_lite.ops import Kernel, Operator, Spec, register, require
from caffe_lite.ops.ragged.segments import SUMS, LengthsReduction
from caffe_lite.ops.schema.dtypes import FLOAT16, FLOAT32, INDICES, INT32, UINT8, DType


@dataclass(frozen=True)
class Layout:
    bits: int
    coefficient: DType

    def __str__(self) -> str:
        order = ", lowest bits first" if self.bits < 8 else ""
        return (
            f"A fused row is uint8: {self.bits}-bit codes{order}, then a scale and a bias as {self.coefficient}.\n"
            "An item is its code times the scale, plus the bias."
        )

    def fused_bytes(self, x: Spec) -> int:
        per_byte = 8 // self.bits
        require(x.shape[-1] % per_byte == 0, f"the last dimension of {x} must be a multiple of {per_byte}")
        return x.shape[-1] // per_byte + 2 * self.coefficient.itemsize

    def width(self, fused: Spec) -> int:
        fused.expect(UINT8, min_rank=1)
        codes = fused.shape[-1] - 2 * self.coefficient.itemsize
        require(codes >= 0, f"the rows of {fused} are too short to hold a scale and a bias")
        return codes * 8 // self.bits


LAYOUTS = {8: Layout(8, FLOAT32), 4: Layout(4, FLOAT16), 2: Layout(2, FLOAT16)}


class Fuse(Operator):
    """Quantizes each row of {dtype} [..., width] to the nearest of even steps from its least item to its greatest."""

    outputs = "fused"
    layout: ClassVar[Layout]
    dtype: ClassVar[DType]
    widens: ClassVar[bool] = False  # whether the rows are stored as 8-bit ones

    def infer(self, x: Spec) -> Spec:
        x.expect(self.dtype, min_rank=1)
        return Spec([*x.shape[:-1], (LAYOUTS[8] if self.widens else self.layout).fused_bytes(x)], UINT8)

    def cpu(self, x: Spec) -> Kernel:
        greedy = self.layout.bits < 8 and self.definition.engine == "GREEDY"
        return quantize.Fuse(self.layout.bits, self.layout.coefficient == FLOAT16, greedy, self.widens)

    def flops(self, x: Spec) -> int:
        return x.size


class Unfuse(Operator):
    """Restores fused rows to {dtype} [..., width]."""

    inputs = "fused"
    layout: ClassVar[Layout]
    dtype: ClassVar[DType]

    def infer(self, fused: Spec) -> Spec:
        return Spec([*fused.shape[:-1], self.layout.width(fused)], self.dtype)

    def cpu(self, fused: Spec) -> Kernel:
        return quantize.Unfuse(self.layout.bits, self.layout.coefficient == FLOAT16)

    def flops(self, fused: Spec) -> int:
        return 2 * self.infer(fused).size


@register()
class GatherFused8BitRowwise(Operator):
    """Restores the rows that `indices` [n] names, of FloatToFused8BitRowwiseQuantized's matrix, as [n, width]."""

    inputs = "fused indices"
    outputs = "gathered"
    parameters = (0,)

    def infer(self, fused: Spec, indices: Spec) -> Spec:
        fused.expect(rank=2)
        indices.expect(*INDICES, rank=1)
        return Spec([indices.size, LAYOUTS[8].width(fused)])

    def cpu(self, *_: Spec) -> Kernel:
        return quantize.Unfuse(8, False)

    def flops(self, fused: Spec, indices: Spec) -> int:
        return 2 * self.infer(fused, indices).size


class FusedBags(LengthsReduction):
    layout: ClassVar[Layout]

    def rows(self, data: Spec) -> tuple[str, tuple[int, ...]]:
        data.expect(rank=2)
        return f"fused{self.layout.bits}", (self.layout.width(data),)

    def flops(self, *inputs: Spec) -> int:
        return 2 * inputs[self.indices].size * self.layout.width(inputs[0])


class PrunedBags(FusedBags):
    extra_inputs = ("mapping",)
    grouping_doc = (
        f"{FusedBags.grouping_doc}\nThe table is pruned: int32 `mapping` gives each index's row, or -1 for a row of "
        "zeros. A mapping of just [0] leaves the indices as they are."
    )
    engine = ragged.ByLengthsPruned

    def infer(self, *inputs: Spec) -> Spec:
        inputs[-1].expect(INT32, rank=1)
        return super().infer(*inputs[:-1])


@register()
class SparseLengthsSumSparseLookup(Operator):
    """Turns a lookup in a pruned table into a plain one: each index becomes its item of the int32 `mapping`.

    Those that become -1 are left out, with their weights. A mapping of just [0] leaves the indices as they are.
    """

    inputs = "indices lengths mapping weights?"
    outputs = "rows new_lengths new_weights?"

    def check_arguments(self) -> None:
        require(self.output_count == self.input_count - 1, "it takes an output for the weights just if it has them")

    def infer(self, indices: Spec, lengths: Spec, mapping: Spec, weights: Spec | None = None) -> list[Spec]:
        indices.expect(*INDICES, rank=1)
        lengths.expect(*INDICES, rank=1)
        mapping.expect(INT32, rank=1)
        if weights is not None:
            weights.expect(FLOAT32, shape=indices.shape)
        return [Spec([None], indices.dtype), lengths, Spec([None])]

    def cpu(self, *_: Spec) -> Kernel:
        return ragged.RemapIds()


# The names that the loops below register, by their base class.
DEFINED: dict[type[Operator], list[str]] = {Fuse: [], Unfuse: [], FusedBags: [], PrunedBags: []}


def _define_conversions(stem: str, layout: Layout, half: str) -> None:
    for word, dtype in ("Float", FLOAT32), (half, FLOAT16):
        for name, base in (f"{word}To{stem}", Fuse), (f"{stem}To{word}", Unfuse):
            document = f"{str(base.__doc__).format(dtype=dtype)}\n\n{layout}"
            if base is Fuse and layout.bits < 8:
                document += "\nThe engine GREEDY narrows each row's range where that lowers the squared error."
            register()(type(name, (base,), {"__doc__": document, "layout": layout, "dtype": dtype}))
            DEFINED[base].append(name)


def _define_fakes(layout: Layout) -> None:
    for word, dtype in ("Float", FLOAT32), ("Half", FLOAT16):
        stem = f"{word}ToFused{layout.bits}Bit"
        name = f"{stem}FakeRowwiseQuantized"
        document = f"The values of {stem}RowwiseQuantized, in the fused rows of FloatToFused8BitRowwiseQuantized."
        register()(type(name, (Fuse,), {"__doc__": document, "layout": layout, "dtype": dtype, "widens": True}))
        DEFINED[Fuse].append(name)


def _define_bags(layout: Layout) -> None:
    data_doc = f"`data` is a matrix of fused rows. {layout}"
    for base, suffix in (FusedBags, f"Fused{layout.bits}BitRowwise"), (PrunedBags, f"{layout.bits}BitRowwiseSparse"):
        for reducer in SUMS:
            name = f"SparseLengths{reducer}{suffix}"
            base.define(name, reducer, sparse=True, layout=layout, data_doc=data_doc)
            DEFINED[base].append(name)


_define_conversions("Fused8BitRowwiseQuantizedHalfScaleBias", Layout(8, FLOAT16), "HalfFloat")
for _bits, _layout in LAYOUTS.items():
    _define_conversions(f"Fused{_bits}BitRowwiseQuantized", _layout, "HalfFloat" if _bits == 8 else "Half")
    _define_bags(_layout)
    if _bits < 8:
        _define_fakes(_layout)
