"""The net that is being written, and what a rule sees of its layer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from caffe_lite.graph.autodiff.history import Names
from caffe_lite.ops.schema.dtypes import FLOAT32, Array, DType
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.caffe_pb2 import LayerParameter


class LayerError(ValueError):
    """Why a layer cannot be translated."""


class UnknownRankError(LayerError):
    """Which may only follow from another layer's error."""


def need(condition: object, cause: str) -> None:
    if not condition:
        raise LayerError(cause)


class Draft:
    """Sizes are left open, so that the net takes any image; of each blob only the rank is followed."""

    def __init__(self, name: str, blobs: Iterable[str], is_test: bool) -> None:
        self.net, self.is_test = caffe2_pb2.NetDef(name=name), is_test
        self.weights: dict[str, Array] = {}  # float32, but for some constants of int64
        self.inputs: dict[str, Sequence[int] | None] = {}  # with their declared shapes
        self.outputs: list[str] = []
        self.ranks: dict[str, int | None] = {}
        self.shared: dict[tuple[str, tuple[int, ...]], str] = {}  # the weights that layers share, by their name there
        self.names = Names(())
        self.names.taken.update(blobs)

    def add_input(self, name: str, shape: Sequence[int] | None, rank: int | None = None) -> None:
        self.inputs[name], self.ranks[name] = shape, rank if shape is None else len(shape)


class Layer:
    """`layer.Relu(x)` adds an operator and gives its output. A rule that changes the rank sets `top_rank`."""

    def __init__(self, draft: Draft, definition: LayerParameter, blobs: Sequence[Array]) -> None:
        self.draft, self.definition, self.trained = draft, definition, blobs
        self.bottoms, self.tops = list(definition.bottom), list(definition.top)
        self.top_rank = draft.ranks.get(self.bottoms[0]) if self.bottoms else None

    @property
    def x(self) -> str:
        return self.bottoms[0]

    @property
    def top(self) -> str:
        return self.tops[0]

    @property
    def rank(self) -> int:
        """Of the first bottom."""
        if (rank := self.draft.ranks.get(self.x)) is None:
            raise UnknownRankError(f"it must know how many axes {self.x!r} has: declare the shapes of the net's inputs")
        return rank

    def axis(self, axis: int) -> int:
        """Counted from the front."""
        rank = self.rank if axis < 0 else self.draft.ranks.get(self.x)
        need(rank is None or -rank <= axis < rank, f"{self.x!r} has {rank} axes, and no axis {axis}")
        return axis if rank is None else axis % rank

    def blobs(self, count: int) -> Sequence[Array]:
        """The trained ones. They are checked for each layer, since Caffe would go on with random values."""
        need(self.trained or not count, "the caffemodel has no weights for it")
        need(len(self.trained) == count, f"the caffemodel has {len(self.trained)} blobs for it, not {count}")
        return self.trained

    def weight(self, suffix: str, array: Array, index: int | None = None) -> str:
        """A parameter that is named after the top. `index` is its blob's place, if other layers may share it."""
        specs = self.definition.param
        key = (specs[index].name if index is not None and index < len(specs) else "", array.shape)
        if key[0] and key in self.draft.shared and np.array_equal(array, self.draft.weights[self.draft.shared[key]]):
            return self.draft.shared[key]
        name = self.draft.shared[key] = self.draft.names.unused(self.top + suffix)
        self.draft.weights[name] = array
        return name

    def constant(self, values: ArrayLike, dtype: DType = FLOAT32) -> str:
        name = self.temporary("constant")
        with np.errstate(over="ignore"):
            self.draft.weights[name] = np.asarray(values, dtype)
        return name

    def temporary(self, word: str) -> str:
        return self.draft.names.unused(f"_{self.top}_{word}")

    def add(self, kind: str, inputs: Sequence[str], outputs: Sequence[str] = (), /, **arguments: object) -> str:
        outputs = outputs or [self.temporary(kind.lower())]
        operator = make_operator(kind, inputs, outputs, arguments)
        operator.name = self.definition.name
        self.draft.net.op.append(operator)
        return outputs[0]

    def __getattr__(self, kind: str) -> Callable[..., str]:
        if not kind[0].isupper():
            raise AttributeError(kind)
        return lambda *inputs, **arguments: self.add(kind, inputs, **arguments)

    def cast(self, x: str, dtype: str) -> str:
        return self.Cast(x, to=caffe2_pb2.TensorProto.DataType.Value(dtype.upper()))

    def join(self, parts: Sequence[str], axis: int) -> str:
        return self.add("Concat", parts, [self.temporary("concat"), self.temporary("dims")], axis=axis)

    def reshape(self, x: str, shape: Sequence[int] | str) -> str:
        outputs = [self.temporary("reshape"), self.temporary("dims")]
        if isinstance(shape, str):
            return self.add("Reshape", [x, shape], outputs)
        return self.add("Reshape", [x], outputs, shape=shape)

    def affine(self, x: str, scale: float, shift: float) -> str:
        x = x if scale == 1 else self.Scale(x, scale=scale)
        return x if shift == 0 else self.Add(x, self.constant(shift))

    def to_last(self, x: str, axis: int) -> str:
        """With that axis of the first bottom's moved behind all others."""
        order = [*range(axis), *range(axis + 1, self.rank), axis]
        return x if axis == self.rank - 1 else self.Transpose(x, axes=order)


Rule = Callable[[Layer], str | None]
Given = TypeVar("Given", bound=Rule)
RULES: dict[str, tuple[Rule, range, range]] = {}
ANY = range(1, 1 << 31)


def translates(*types: str, bottoms: int | range = 1, tops: int | range = 1) -> Callable[[Given], Given]:
    """A rule adds the operators and gives the blob that is to be the top, or else writes its tops itself."""

    def register(rule: Given) -> Given:
        counts = [count if isinstance(count, range) else range(count, count + 1) for count in (bottoms, tops)]
        RULES.update(dict.fromkeys(types, (rule, counts[0], counts[1])))
        return rule

    return register
