"""What an operator's GPU binding is written with: `on_gpu`, and the Launches in which it records its launches."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from caffe_lite._ext.tensor import Tensor
from caffe_lite.ops.execution.gpu_commands import Command, Copy, Launch, Pointer, pointer
from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.dtypes import INT64, Array, DType, name_of
from caffe_lite.ops.schema.operator import Action, Operator
from caffe_lite.ops.schema.spec import Spec, tensor_of

if TYPE_CHECKING:
    from caffe_lite.gpu.cublas import Cublas

GpuBinding = Callable[..., None]
AnyBinding = TypeVar("AnyBinding", bound=GpuBinding)

# The operand that stands for the record in which kernels report bad data.
RECORD = Spec([3], INT64)

_bindings: dict[str, GpuBinding] = {}


def on_gpu(*names: str) -> Callable[[AnyBinding], AnyBinding]:
    """Registers `function(operator, plan, *input Specs)` for these operators, in a module of `ops/<family>/gpu/`.

    It is called after `infer` has accepted the inputs, and again only when their shapes, or values that it read,
    change.
    """

    def decorate(binding: AnyBinding) -> AnyBinding:
        for name in names:
            if _bindings.setdefault(name, binding) is not binding:
                raise ValueError(f"operator {name} has two GPU bindings")
        return binding

    return decorate


def replace_binding(name: str, binding: GpuBinding | None) -> None:
    """For a custom operator, which may be defined again."""
    _bindings.pop(name, None)
    if binding:
        _bindings[name] = binding


def find_binding(name: str) -> GpuBinding | None:
    return registry.search(_bindings, name, registry.parts("gpu"))


def bound_names() -> list[str]:
    for package in registry.parts("gpu"):
        registry.load(package)
    return sorted(_bindings)


def binding_for(operator: Operator) -> GpuBinding | None:
    """One that only reshapes or copies needs none of its own. One that only the compiler makes has a method, `gpu`."""
    own: GpuBinding | None = getattr(type(operator), "gpu", None)
    return own or find_binding(operator.type) or (_copy if operator.is_view and operator.output_count == 1 else None)


def _copy(operator: Operator, plan: Launches, x: Spec, *others: Spec) -> None:
    plan.copy(x, plan.outputs[0])


def has_binding(name: str, schema: type[Operator]) -> bool:
    """Whether some use of this operator runs on a GPU without the CPU's help."""
    from caffe_lite.ops.tensor.views import View

    return bool(find_binding(name) or issubclass(schema, View) or getattr(schema, "any_device", False))


class NoKernelError(Exception):
    """A binding has no kernel for these inputs, which the message describes; the operator then runs on the CPU."""


class Site(Protocol):
    """What a Launches asks of the step that it is made for."""

    @property
    def device(self) -> str: ...
    @property
    def lanes(self) -> int: ...
    @property
    def processors(self) -> int: ...
    @property
    def tf32(self) -> bool: ...
    def cublas(self) -> Cublas | None: ...
    def check(self, prefix: str, template: str) -> int: ...
    def execute(self, plan: Launches, commands: Sequence[Command]) -> None: ...
    def download(self, plan: Launches, start: Pointer, count: int, dtype: DType) -> Array: ...


def _three(sizes: int | Sequence[int]) -> tuple[int, ...]:
    return (*map(int, sizes if isinstance(sizes, Sequence) else [sizes]), 1, 1)[:3]


class Launches:
    """The work of one operator on a GPU, recorded once and replayed on every run.

    An operand is an input's Spec, one of `outputs`, a result of `table`, `derived` or `packed`, any other Spec (which
    is then an uninitialised temporary), or a `Spec.viewed` or an `at` of one of those. A whole operand starts
    at a multiple of 16 bytes. An input that is on the CPU is copied to the GPU if it is used as an operand.
    """

    def __init__(self, operator: Operator, inputs: Sequence[Spec], outputs: Sequence[Spec], site: Site) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.device = site.device
        self.lanes = site.lanes  # the threads in a warp: 32 or 64
        self.processors = site.processors  # multiprocessors, or compute units
        self.tf32 = site.tf32  # whether the user lets products round their float32 operands to that
        # As in Operator. A binding whose kernel cannot write over its input sets it to {}.
        self.in_place: Mapping[int, int] = operator.in_place
        self.commands: list[Command] = []
        self.host_outputs: dict[int, Array] = {}
        self.reusable = True
        self.action: Action | None = None  # in place of commands, for an operator on the tensors themselves
        self._site = site

    def launch(
        self, source: str, kernel: str, grid: int | Sequence[int], block: int | Sequence[int], *arguments: Any
    ) -> None:
        """Launches the `extern "C"` function `kernel` of cuda/`source`.cu; an empty grid launches nothing.

        `source` may also be the absolute path of a .cu file.

        | Argument | Parameter |
        |---|---|
        | an operand, None | a pointer, a null pointer |
        | int, float, bool | long long, float, int |
        | a NumPy scalar | its own type |
        | a tuple of arguments | a struct of them, by value |
        | a NumPy array, in a tuple | a fixed-size array in that struct |
        | a function without parameters | what it returns, asked anew on every run: for random keys |
        """
        if all(_three(grid)):
            self.commands.append(Launch(source, kernel, _three(grid), _three(block), arguments))

    def cublas(self) -> Cublas | None:
        """The card's, if it has it; for a LibraryProduct among the commands."""
        return self._site.cublas()

    def blocks(self, count: int, per_block: int = 256) -> int:
        """The grid for a kernel that strides over `count` items: no more blocks than fill the card a few times."""
        return min(-(-count // per_block), self.processors * 32)

    def at(self, operand: Spec, item: int) -> Pointer:
        """The address of one of an operand's items."""
        return Pointer(operand.base or operand, item * operand.dtype.itemsize)

    def copy(self, source: Spec | Pointer, target: Spec | Pointer, nbytes: int | None = None) -> None:
        """By default all of `source`. Does nothing when the target lies on the source."""
        if nbytes is None:
            assert isinstance(source, Spec)
            nbytes = source.nbytes
        if nbytes:
            self.commands.append(Copy(pointer(target), pointer(source), nbytes))

    def zero(self, target: Spec) -> None:
        if target.nbytes:
            self.commands.append(Copy(pointer(target), None, target.nbytes))

    def repeatable(self, record: Callable[[], None]) -> Callable[[], None]:
        """A function that adds what `record` records, with the same temporaries each time; for a loop's body."""
        outer, self.commands = self.commands, []
        record()
        body, self.commands = self.commands, outer
        return lambda: self.commands.extend(body)

    def table(self, values: Array) -> Spec:
        """An operand with these constant values."""
        return Spec.of(tensor_of(values, self.device))

    def derived(self, weight: Spec, key: Hashable, make: Callable[[Array], Array]) -> Spec:
        """An operand that holds `make(weight.value)`, kept until the weight changes. Making it waits for the GPU."""
        return Spec.of(weight.derive((self.device, key), lambda values: tensor_of(make(values), self.device)))

    def packed(self, weight: Spec, key: Hashable, like: Spec, fill: Callable[[Spec], None]) -> Spec:
        """As `derived`, without the host: `fill(operand)` records the launches that write an operand like `like`."""

        def make() -> Tensor:
            tensor = Tensor(like.shape, like.dtype, self.device)
            tensor.allocate()
            recorded, self.commands = self.commands, []
            fill(Spec.of(tensor))
            self._site.execute(self, self.commands)
            self.commands = recorded
            return tensor

        return Spec.of(weight.keep((self.device, key), make))

    def check(self, culprit: Spec | None, message: str) -> tuple[Spec, int]:
        """The argument for a kernel's `struct Check { long long* record; long long code; }`.

        To refuse its data a kernel swaps `record[0]` atomically from 0 to `code`, and if that succeeds stores two
        numbers in `record[1]` and `record[2]`, for the message's `{}` or `{0}` and `{1}`. The error is raised at the
        next wait, so this kernel and those after it must still stay in bounds.
        """
        return RECORD, self._site.check("" if culprit is None else f"{culprit.name!r}: ", message)

    def read(self, operand: Spec, first: int = 0, count: int | None = None) -> list[Any]:
        """Runs what is recorded so far, waits, raises any failed `check`, and gives some of an operand's items.

        A binding that reads is called anew on every run.
        """
        self.reusable = False
        recorded, self.commands = self.commands, []
        self._site.execute(self, recorded)
        count = operand.size - first if count is None else count
        return list(self._site.download(self, self.at(operand, first), count, operand.dtype).tolist())

    def size_output(self, index: int, *sizes: int) -> Spec:
        """Replaces, in order, the Nones in an output's inferred shape; gives the operand."""
        spec, given = self.outputs[index], iter(sizes)
        self.outputs[index] = Spec([next(given) if size is None else size for size in spec.dims], spec.dtype, spec.name)
        return self.outputs[index]

    def host_output(self, index: int, values: Any) -> None:
        """Gives an output, if the operator has it, values that follow from shapes alone. It stays on the CPU."""
        if index < len(self.outputs):
            spec = self.outputs[index]
            self.host_outputs[index] = np.array(values, spec.dtype).reshape(spec.shape if spec.known else -1)

    def require(self, condition: object, form: str) -> None:
        """Declines unless the condition holds; `form` completes "it has no kernel for ...". Not after a `read`."""
        if not condition:
            raise NoKernelError(form)

    def expect(self, operand: Spec, *dtypes: DType) -> None:
        """Declines any other dtype."""
        self.require(operand.dtype in dtypes, name_of(operand.dtype))

    def close(self) -> None:
        """Lets go of the inputs' memory, once the binding has returned."""
        del self._site
        for spec in self.inputs:
            spec.tensor = None
