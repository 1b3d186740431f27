"""Operator: the base of every schema. A subclass holds an operator's document, arguments, checks, cost and binding."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from caffe_lite._ext.blob import Blob
from caffe_lite._ext.executor import Step
from caffe_lite._ext.kernel import Kernel
from caffe_lite._ext.locking import BlobLock
from caffe_lite._ext.tensor import Tensor
from caffe_lite._ext.tensor_impl import RANK_LIMIT
from caffe_lite.ops.schema.arguments import REQUIRED, Argument
from caffe_lite.ops.schema.dtypes import Array
from caffe_lite.ops.schema.sizes import fixed_product
from caffe_lite.ops.schema.spec import OperatorError, Spec, require
from caffe_lite.proto import caffe2_pb2

# Python that does a step's work, given its input and output blobs.
Action = Callable[[Sequence[Blob], Sequence[Blob]], None]
TensorFunction = Callable[[dict[str, Tensor]], dict[str, Tensor]]

ITEM_LIMIT = 2**59 - 1  # as in TensorImpl; checked before a kernel is made with sizes that would overflow


class Cost(NamedTuple):
    flops: int
    bytes_written: int
    bytes_read: int
    params_bytes: int


class Operator:
    """One use of an operator, with its arguments read. The subclass's docstring is the operator's document."""

    # Names, in order: `name?` may be left out, `name+` stands for one or more and `name*` for any number.
    inputs: ClassVar[str] = "X"
    outputs: ClassVar[str] = "Y"
    # {output: input} where the kernel may write one over the other. Any other in-place use goes through new memory.
    in_place: ClassVar[Mapping[int, int]] = {}
    # {output: input} where the kernel only changes part of an output, which starts with the input's values.
    updates: ClassVar[Mapping[int, int]] = {}
    # The inputs that may have no value yet, and that shape inference then takes for empty vectors.
    starts_empty: ClassVar[tuple[int, ...]] = ()
    # The inputs that are learnt, for `cost`.
    parameters: ClassVar[tuple[int, ...]] = ()
    # What it does beyond its workspace, such as "call Python". A model that is opened from files may not use it.
    outside: ClassVar[str] = ""
    # What changed in each version after the first. A definition's `op_version` says which it was written for.
    changes: ClassVar[Mapping[int, str]] = {}

    def __init__(self, definition: caffe2_pb2.OperatorDef) -> None:
        self.definition = definition
        self.type = definition.type
        if definition.op_version > 1 and definition.op_version > self.version():
            raise OperatorError(
                f"it needs version {definition.op_version} of the operator, but this is {self.version()}"
            )
        self.reads, self.writes = definition.input[:], definition.output[:]  # the fields are slow to go through
        self.input_count, self.output_count = len(self.reads), len(self.writes)
        defaults, by_name, required = self._reading(self.input_count, self.output_count)
        arguments, given = definition.arg[:], {}
        for argument in arguments:
            given[argument.name] = argument
        if len(given) < len(arguments):
            self._check_repeated(given)
        self.__dict__.update(defaults)
        for name in required | given:
            for attribute, declared in by_name.get(name, ()):
                setattr(self, attribute, declared.read(given.get(name)))
        self.check_arguments()

    def _check_repeated(self, last: Mapping[str, caffe2_pb2.Argument]) -> None:
        known = {declared.name for declared in self.arguments().values()}
        for argument in self.definition.arg:
            if argument.name in known and argument != last[argument.name]:
                raise OperatorError(f"argument {argument.name!r} is given twice, with different values")

    @classmethod
    def version(cls) -> int:
        return max(cls.changes, default=1)

    @classmethod
    @cache
    def arguments(cls) -> dict[str, Argument]:
        """The declared arguments, by attribute. Any others in a definition are ignored, as in Caffe2."""
        found = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        return {name: value for name, value in found.items() if isinstance(value, Argument)}

    @classmethod
    @lru_cache(maxsize=4096)
    def _reading(
        cls, input_count: int, output_count: int
    ) -> tuple[dict[str, Any], dict[str, list[tuple[str, Argument]]], dict[str, Any]]:
        """The attributes' defaults, the attributes that each name in a definition sets, and the names required."""
        _check_count("input", input_count, cls.inputs)
        _check_count("output", output_count, cls.outputs)
        arguments = cls.arguments()
        by_name: dict[str, list[tuple[str, Argument]]] = {}
        for attribute, declared in arguments.items():
            by_name.setdefault(declared.name, []).append((attribute, declared))
        required = dict.fromkeys(declared.name for declared in arguments.values() if declared.default is REQUIRED)
        return {attribute: declared.default for attribute, declared in arguments.items()}, by_name, required

    @classmethod
    def reaches_outside(cls, definition: caffe2_pb2.OperatorDef) -> str:
        """`outside`, unless that depends on the arguments."""
        return cls.outside

    def check_arguments(self) -> None:
        """Raises OperatorError for arguments that are wrong whatever the inputs."""

    def infer(self, *inputs: Any, **_: Any) -> Spec | Sequence[Spec]:
        """Checks the inputs' Specs and gives the outputs'. Specs for optional outputs that are absent are dropped."""
        raise NotImplementedError

    def cpu(self, *inputs: Any, **_: Any) -> Kernel | Action:
        """What computes the outputs, for Specs that `infer` accepted: a Kernel, or `in_python` for a cold path."""
        raise NotImplementedError

    def flops(self, *inputs: Any, **_: Any) -> int:
        """Zero suits an operator that only moves data."""
        return 0

    @property
    def is_pure(self) -> bool:
        """False if it draws random numbers or does more than write its outputs, so that it is never folded."""
        return True

    @property
    def is_view(self) -> bool:
        """True if output 0 has exactly input 0's bytes, so that a Predictor need not copy them."""
        return False

    @property
    def is_elementwise(self) -> bool:
        """True if, given inputs of one shape, each output item depends only on the input items in its place."""
        return False

    def infer_all(self, inputs: Sequence[Spec]) -> list[Spec]:
        """`infer`, as one Spec for each of this definition's outputs."""
        found = self.infer(*inputs)
        specs = (found,) if isinstance(found, Spec) else tuple(found)
        if len(specs) < self.output_count:
            raise OperatorError(f"it has {len(specs)} outputs here, not {self.output_count}")
        named = []
        for spec, name in zip(specs, self.writes):
            if len(spec.dims) > RANK_LIMIT:
                raise OperatorError(f"a tensor has at most {RANK_LIMIT} dimensions, but an output needs {spec.rank}")
            if fixed_product(spec.dims) > ITEM_LIMIT:
                raise MemoryError(f"an output of {spec} has too many elements")
            named.append(Spec(spec.dims, spec.dtype, name))
        return named

    def cost(self, inputs: Sequence[Spec]) -> Cost:
        """An output whose size depends on the data counts as empty."""
        written = sum(spec.nbytes for spec in self.infer_all(inputs) if spec.known)
        learnt = sum(spec.nbytes for index, spec in enumerate(inputs) if index in self.parameters)
        return Cost(self.flops(*inputs), written, sum(spec.nbytes for spec in inputs), learnt)


class Runnable(Protocol):
    def run(self, times: int = 1) -> None: ...


class Scope(Protocol):
    """What a BlobOperator may ask of its workspace."""

    root_folder: str
    confined: bool

    @property
    def lock(self) -> BlobLock: ...
    def lock_on(
        self, reads: Sequence[Blob] = (), writes: Sequence[Blob] = (), steps: Sequence[Step] = ()
    ) -> BlobLock: ...
    def blob_names(self, *, shared: bool = True) -> list[str]: ...
    def find_blob(self, name: str) -> Blob | None: ...
    def create_blob(self, name: str) -> Blob: ...
    def share_blob(self, name: str, blob: Blob) -> None: ...
    def create_local_blob(self, name: str) -> Blob: ...
    def make_net(self, definition: caffe2_pb2.NetDef) -> Runnable: ...
    def child(self, forwarded: Mapping[str, str] | None = None) -> Scope: ...
    def compile(
        self, operators: Sequence[Operator], constants: Mapping[str, Tensor], outputs: Sequence[str]
    ) -> TensorFunction: ...


class BlobOperator(Operator):
    """An operator on the blobs themselves, which need not hold tensors, or on its workspace.

    Its net has locked the blobs that it names; for any others it takes `scope.lock`. An input that is no tensor counts
    as written, unless its class has `thread_safe = True`. It waits for other threads only through `_ext/locking.pyx`.
    """

    # Whether it takes tensors on any device. If not, it is lent copies on the CPU of the inputs that are on a GPU.
    any_device: ClassVar[bool] = False
    # Whether its outputs only declare what its nets write. If not, it may go by their names, so those must differ.
    declares_outputs: ClassVar[bool] = False
    # Whether it touches only the blobs that it or its nets name. If not, a Predictor leaves its net uncompiled.
    keeps_to_its_blobs: ClassVar[bool] = False
    # Whether it finds blobs by names that neither it nor its nets declare.
    finds_blobs: ClassVar[bool] = False
    # Whether its action keeps nothing from run to run, so that it may serve RunOperatorOnce again.
    stateless: ClassVar[bool] = False

    def __init__(self, definition: caffe2_pb2.OperatorDef) -> None:
        distinct = len(set(definition.output[:])) == len(definition.output)
        require(distinct or self.declares_outputs, "two outputs have the same name")
        super().__init__(definition)

    def prepare(self, scope: Scope) -> Action:
        """Called once, when the net is created. An operator that has nothing to prepare defines only `run`."""
        return self.run

    def run(self, inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        raise NotImplementedError

    def shortcut(self, inputs: Sequence[Blob]) -> tuple[Kernel, Sequence[Spec]] | None:
        """A kernel and its outputs, to run instead of the action for as long as the tensors keep their shapes."""
        return None

    def infer(self, *inputs: Any, **_: Any) -> Spec | Sequence[Spec]:
        """By default nothing is known of the outputs."""
        return [Spec([None])] * self.output_count

    @property
    def is_pure(self) -> bool:
        return False


def in_python(compute: Callable[..., Array | Sequence[Array]]) -> Action:
    """An Action that gives `compute` the inputs as read-only arrays, and copies what it returns to the outputs."""

    def action(inputs: Sequence[Blob], outputs: Sequence[Blob]) -> None:
        results = compute(*(blob.get().numpy(writable=False) for blob in inputs))
        arrays = [np.array(result) for result in (results if isinstance(results, list | tuple) else [results])]
        for blob, array in zip(outputs, arrays):
            blob.get_mutable_tensor().copy_from(array)

    return action


@cache
def count_range(signature: str) -> tuple[int, float]:
    """The fewest and the most blobs that a value of `inputs` or `outputs` allows."""
    names = signature.split()
    unbounded = any(name[-1] in "+*" for name in names)
    return sum(name[-1] not in "?*" for name in names), math.inf if unbounded else len(names)


def _check_count(what: str, count: int, signature: str) -> None:
    fewest, most = count_range(signature)
    if not fewest <= count <= most:
        wanted = fewest if fewest == most else f"at least {fewest}" if most == math.inf else f"{fewest} to {most}"
        raise OperatorError(f"it takes {wanted} {what}{'s' * (most != 1)} ({signature or 'none'}), not {count}")
