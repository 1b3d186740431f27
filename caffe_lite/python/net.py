"""Net: builds a NetDef. `core` exports it."""

from __future__ import annotations

import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from caffe_lite.ops.schema import registry
from caffe_lite.ops.schema.gradients import GradientSlice
from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument
from caffe_lite.proto.nets import nested_operators, nets_in
from caffe_lite.python import scope
from caffe_lite.python.nets import cloning, dataflow
from caffe_lite.python.nets.definitions import NetMaker
from caffe_lite.python.nets.gradients import GradientMap, differentiate
from caffe_lite.python.nets.names_in_use import BlobIndex, NetNaming, UniqueNames
from caffe_lite.python.nets.python_ops import token_for
from caffe_lite.python.references import (
    BlobName,
    BlobNames,
    BlobReference,
    CreateOperator,
    ScopedBlobReference,
    ScopedName,
    announce,
    blob_name,
    check_method,
    scoped_names,
    text_of,
)
from caffe_lite.python.workspaces.gpus import gpu_device_type
from caffe_lite.python.workspaces.handles import Workspace
from caffe_lite.runtime.observers.base import Observer
from caffe_lite.runtime.observers.subjects import Subject

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from caffe_lite.python.schema import Field

Remap = Callable[[caffe2_pb2.OperatorDef, str, Mapping[str, str]], None]

_net_names = UniqueNames()
_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _callers_line() -> str:
    """`file:line:function` of the innermost call from outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}:{frame.f_code.co_name}"


def _record_under(prefix: str, names: Iterable[str]) -> Any:
    from caffe_lite.python import schema

    blobs = {name.removeprefix(prefix): BlobReference(name) for name in names if name.startswith(prefix)}
    return schema.from_column_list(list(blobs), col_blobs=list(blobs.values()))


def _renamed_record(record: Field | None, names: Mapping[str, str]) -> Field | None:
    if record is None:
        return None
    record = record.clone()
    for column in record.all_scalars():
        column.set_value(BlobReference(names.get(str(column()), column())))
    return record


class Net(NetMaker):
    """Net(name), or Net(proto) on a copy of a NetDef. A name that another Net has taken gets a suffix.

    Each operator is a method: `net.FC(["x", "w", "b"], "y", axis=1)`. The outputs may be names, a count, or left out
    for one. It returns a BlobReference, a tuple of them, or None. An input that the net doesn't define yet becomes an
    external input.
    """

    def __init__(self, name_or_proto: str | caffe2_pb2.NetDef, inplace: bool = False) -> None:
        if isinstance(name_or_proto, str):
            self._net = caffe2_pb2.NetDef(name=name_or_proto)
        elif not isinstance(name_or_proto, caffe2_pb2.NetDef):
            raise TypeError(f"a Net is made from a name or a NetDef, not from {type(name_or_proto).__name__}")
        elif inplace:
            self._net = name_or_proto
        else:
            self._net = caffe2_pb2.NetDef()
            self._net.CopyFrom(name_or_proto)
        self._known = BlobIndex()
        self._origins: dict[tuple[str, ...], list[str]] = {}  # the lines that added operators, by type and outputs
        self._reserved: set[str] = set()
        self._attributes: defaultdict[str, list[Any]] = defaultdict(list)
        self._input_record: Any = None
        self._output_record: Any = None
        numbered = re.compile(re.escape(self._net.name) + r"_blob_(\d+)")
        matches = [numbered.match(name) for name in self.UsedBlobNames()]
        self._next_number = max((int(match[1]) + 1 for match in matches if match), default=0)
        self._net.name = _net_names.take(NetNaming.prefixed(self._net.name))

    def Proto(self) -> caffe2_pb2.NetDef:
        """The NetDef itself, which may be edited."""
        self._known.hand_out()
        return self._net

    def Name(self) -> str:
        return self._net.name

    def __str__(self) -> str:
        return self._net.name

    def __repr__(self) -> str:
        return f"<Net {self._net.name!r} of {len(self._net.op)} operators>"

    @property
    def _index(self) -> BlobIndex:
        if self._known.stale:
            self._known.refresh(self._net)
        return self._known

    # Operators

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        check_method(self, op_type)
        return partial(self._add_operator, op_type)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *registry.all_schemas()]

    def _add_operator(
        self, op_type: str, /, inputs: BlobNames, outputs: BlobNames | int | None = None, **kwargs: Any
    ) -> Any:
        if outputs is None:
            outputs = self.NextName(op_type)
        elif isinstance(outputs, int):
            outputs = [self.NextName(op_type, index) for index in range(outputs)]
        operator = CreateOperator(op_type, inputs, outputs, **kwargs)
        written = operator.output[:]
        self._extend([operator], operator.input[:])
        self._origins.setdefault((op_type, *written), []).append(_callers_line())
        results = tuple([BlobReference(name, self) for name in written])
        return results[0] if len(results) == 1 else results or None

    def extend_ops(self, new_ops: Iterable[caffe2_pb2.OperatorDef]) -> None:
        self._extend(list(new_ops))

    def _extend(self, operators: Sequence[caffe2_pb2.OperatorDef], needed: Iterable[str] = ()) -> None:
        """Those of the `needed` blobs that the net doesn't define yet become external inputs."""
        index = self._index
        self._net.external_input.extend([name for name in dict.fromkeys(needed) if not self.BlobIsDefined(name)])
        self._net.op.extend(operators)
        index.catch_up(self._net)

    def insert_op_at_idx(self, op: caffe2_pb2.OperatorDef, op_idx: int) -> None:
        index = self._index
        self._net.op.insert(op_idx, op)
        index.note_inserted(op)

    def reroute_tensor(
        self,
        tensor: BlobName,
        new_producer: caffe2_pb2.OperatorDef,
        can_modify: Iterable[caffe2_pb2.OperatorDef] | None = None,
    ) -> int:
        """Inserts an operator that reads `tensor`, as early as its inputs allow.

        Its first output then takes the place of `tensor` among the external outputs, and among the inputs of the later
        operators that are in `can_modify`. Returns the number of those.
        """
        old, new = text_of(tensor), new_producer.output[0]
        if old not in new_producer.input:
            raise AssertionError(f"the new {new_producer.type} does not read {old!r}")
        operators, chosen = self.Proto().op, list(can_modify or ())
        first_writers = {name: at for at, op in reversed(list(enumerate(operators))) for name in op.output}
        computed = [name for name in new_producer.input if not self.is_external_input(name)]
        place = 1 + max((first_writers.get(name, -1) for name in computed), default=-1)
        if any(op in chosen and old in op.input and old not in op.output for op in operators[:place]):
            raise AssertionError(f"an operator reads {old!r} before all inputs of the new {new_producer.type} exist")
        readers = [op for op in operators[place:] if op in chosen and old in op.input]
        for op in readers:
            cloning.remap_input(op, {old: new})
        self.insert_op_at_idx(new_producer, place)
        self.Proto().external_output[:] = [new if name == old else name for name in self._net.external_output]
        return len(readers)

    def PopulateProtoWithFileName(self) -> None:
        """Names each operator `file:line:function` for the program's line that added it, which errors then show."""
        lines = {key: iter(each) for key, each in self._origins.items()}
        for operator in self._net.op:
            if line := next(lines.get((operator.type, *operator.output), iter(())), None):
                operator.name = line

    def AppendNet(self, net: Net, device_option: caffe2_pb2.DeviceOption | None = None) -> Net:
        """Adds the other net's operators, on this device if one is given, and its external inputs and outputs."""
        other, first = net._net, len(self._net.op)
        self._net.external_output.extend([name for name in other.external_output if not self.is_external_output(name)])
        self._extend(list(other.op), other.external_input)
        if device_option is not None:
            for operator in self._net.op[first:]:
                operator.device_option.CopyFrom(device_option)
        return self

    def Const(self, array: ArrayLike, blob_out: BlobName | None = None, dtype: DTypeLike | None = None) -> Any:
        """A blob with these values: as bool, bytes, int64, int32 for narrower integers, or else float32."""
        values = np.asarray(array, dtype)
        integers = "Int" if np.can_cast(values.dtype, np.int32) else "Int64"
        kinds = {"b": "Bool", "i": integers, "u": integers, "S": "String", "U": "String", "O": "String"}
        fill = f"GivenTensor{kinds.get(values.dtype.kind, '')}Fill"
        return self._add_operator(fill, [], blob_out or 1, shape=values.shape, values=values)

    def Python(
        self,
        f: Any,
        grad_f: Any = None,
        python_func_type: Callable[[Any], Any] | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Sequence[int] | None = None,
        grad_input_indices: Sequence[int] | None = None,
    ) -> Callable[..., Any]:
        """An operator method that calls `f(inputs, outputs)` on lists of TensorCPU: `net.Python(f)(["x"], ["y"])`.

        `grad_f` gets the inputs, the outputs and their gradients, and writes the inputs' gradients.
        """
        token = token_for(f, grad_f, python_func_type, pass_workspace)
        add = partial(self._add_operator, "Python", token=token)
        return partial(add, grad_output_indices=grad_output_indices, grad_input_indices=grad_input_indices)

    def LogInfo(self, *msg_or_blobs: object) -> None:
        """Prints each message or blob when the net runs."""
        for item in msg_or_blobs:
            blob = item if isinstance(item, BlobReference) else self.Const(str(item), self.NextName("log"))
            self._add_operator("Print", blob, [])

    # Gradients

    def AddGradientOperators(self, ys: Any, skip: int = 0) -> GradientMap:
        """Adds the backward pass of the operators from `skip` on, and returns each blob's gradient.

        `ys` lists the blobs whose sum is differentiated, or maps each to the blob that holds its gradient.
        Where an operator overwrites an input that its own gradient needs, a Copy is put before it.
        """
        if isinstance(ys, Mapping | list | tuple):
            self._check_defined(y for y in ys if not isinstance(ys, Mapping) or ys[y] is None)
        index, first = self._index, range(len(self._net.op))[skip:].start
        operators, gradients = differentiate(self._net.op, ys, skip, may_edit=True)
        index.catch_up(self._net, first)
        self.extend_ops(operators)
        for operator in operators:
            announce(operator)
        return gradients

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        """A sparse gradient with each index once, and the "sum" or "mean" of its rows."""
        if aggregator.lower() not in ("sum", "mean"):
            raise ValueError(f"the aggregator must be 'sum' or 'mean', not {aggregator!r}")
        indices, places = self._add_operator("Unique", [g.indices], 2)
        values = self._add_operator(f"UnsortedSegment{aggregator.capitalize()}", [g.values, places], 1)
        return GradientSlice(indices, values)

    # Blobs

    def BlobIsDefined(self, blob: BlobName) -> bool:
        """Whether it is an external input or some operator's output."""
        name, index = text_of(blob), self._index
        return name in index.written or name in index.inputs

    def UsesBlob(self, blob: BlobName) -> bool:
        """Whether it is an external input or some operator's input."""
        name, index = text_of(blob), self._index
        return name in index.inputs or name in index.used

    def UsedBlobNames(self) -> set[str]:
        names = {*self._net.external_input, *self._net.external_output}
        return names.union(*(operator.input for operator in self._net.op), self._index.written)

    def filled_shape(self, blob: BlobName) -> list[int] | None:
        """The `shape` argument of the first fill that makes this blob from no input."""
        return self._index.shapes.get(text_of(blob))

    def GetBlobRef(self, blob_name: BlobName) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"net {self.Name()!r} does not define blob {text_of(blob_name)!r}")
        return BlobReference(blob_name, self)

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name that, under the current name scope, the net doesn't define."""
        if not prefix:
            self._next_number += 1
            return f"{self._net.name}_blob_{self._next_number - 1}"
        base, end = f"{self._net.name}/{prefix}", "" if output_id is None else f":{output_id}"

        def numbered(number: int) -> str:
            return f"{base}_{number}{end}" if number > 1 else base + end

        key = (scope.CurrentNameScope(), base, end)
        number = self._index.tried.get(key, 1)
        while self.BlobIsDefined(ScopedName(numbered(number))):
            number += 1
        self._index.tried[key] = number
        return numbered(number)

    def NextBlob(self, prefix: str = "unnamed") -> BlobReference:
        """A blob that the net doesn't define, and that no earlier call gave."""
        name = base = text_of(prefix)
        number = self._index.tried.get(base, 0)
        while name in self._reserved or self.BlobIsDefined(name):
            name, number = f"{base}_auto_{number}", number + 1
        self._index.tried[base] = number
        self._reserved.add(name)
        return BlobReference(name)

    def NextScopedBlob(self, prefix: str = "unnamed") -> BlobReference:
        return self.NextBlob(ScopedName(prefix))

    # External inputs and outputs

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name) for name in self._net.external_output]

    def is_external_input(self, blob: BlobName) -> bool:
        return text_of(blob) in self._index.inputs

    def is_external_output(self, blob: BlobName) -> bool:
        return text_of(blob) in self._index.outputs

    def AddExternalInput(self, *inputs: BlobName) -> Any:
        """Returns a BlobReference, or a list for several. The name scope does not apply."""
        for name in map(text_of, inputs):
            if name in self._index.inputs:
                raise AssertionError(f"net {self.Name()!r} already has the external input {name!r}")
            self._net.external_input.append(name)
            self._known.catch_up(self._net)
        references = [BlobReference(name, self) for name in inputs]
        return references[0] if len(references) == 1 else references

    def AddExternalOutput(self, *outputs: BlobName) -> None:
        self._check_defined(outputs)
        self._net.external_output.extend(map(text_of, outputs))
        self._index.catch_up(self._net)

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: str) -> list[BlobReference]:
        return [self.AddExternalInput(ScopedBlobReference(name)) for name in inputs]

    def AddScopedExternalOutputs(self, *outputs: str) -> None:
        self.AddExternalOutput(*scoped_names(outputs))

    def _check_defined(self, blobs: Iterable[BlobName]) -> None:
        for blob in blobs:
            if not self.BlobIsDefined(blob):
                raise AssertionError(f"net {self.Name()!r} does not define blob {text_of(blob)!r}")

    # Records

    def input_record(self) -> Any:
        return self._input_record

    def output_record(self) -> Any:
        return self._output_record

    def set_input_record(self, input_record: Field) -> Any:
        """Makes a record's blobs external inputs. A schema gets new blobs, under the net's name. Gives the record."""
        from caffe_lite.python import schema

        self._check_same_blobs(self._input_record, input_record, "input")
        if not input_record.has_blobs():
            with scope.NameScope(self.Name()):
                input_record = schema.NewRecord(self, input_record)
        self._extend_ends(self._net.external_input, self._index.inputs, input_record)
        self._input_record = input_record
        return input_record

    def set_output_record(self, record: Field) -> None:
        self._check_same_blobs(self._output_record, record, "output")
        self._check_defined(record.field_blobs())
        self._extend_ends(self._net.external_output, self._index.outputs, record)
        self._output_record = record

    def AppendOutputRecordField(self, field_name: str, record: Field) -> None:
        from caffe_lite.python import schema

        if self._output_record is None:
            raise AssertionError(f"net {self.Name()!r} has no output record to add a field to")
        longer = self._output_record + schema.Struct((field_name, record))
        self._check_defined(record.field_blobs())
        self._extend_ends(self._net.external_output, self._index.outputs, record)
        self._output_record = longer

    def recover_input_record_by_prefix(self, prefix: str) -> None:
        """Takes what follows the prefix in the external inputs' names for the columns of the input record."""
        if record := _record_under(prefix, self._net.external_input):
            self.set_input_record(record)

    def recover_output_record_by_prefix(self, prefix: str) -> None:
        if record := _record_under(prefix, self._net.external_output):
            self.set_output_record(record)

    def _check_same_blobs(self, old: Field | None, new: Field, end: str) -> None:
        if old is not None and not (new.has_blobs() and set(new.field_blobs()) == set(old.field_blobs())):
            raise AssertionError(f"net {self.Name()!r} has an {end} record already, with other blobs")

    def _extend_ends(self, ends: Any, present: set[str], record: Field) -> None:
        ends.extend([name for name in dict.fromkeys(map(blob_name, record.field_blobs())) if name not in present])
        self._known.catch_up(self._net)

    # Copies

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Any] | None = None,
        op_id_mask: Iterable[int] | None = None,
        remap_funcs: Mapping[str, Remap] | None = None,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> Net:
        """A copy with blobs renamed, and only the operators at `op_id_mask`.

        `remap_funcs[type](operator, prefix, blob_remap)` may edit each copied operator. `update_external_list` works
        the external inputs and outputs out anew.
        """
        names = cloning.as_texts(blob_remap)
        proto = cloning.renamed_copy(self._net, names, op_id_mask)
        proto.name = name
        for operator in proto.op:
            if remap_funcs and operator.type in remap_funcs:
                remap_funcs[operator.type](operator, scope.as_prefix(name), names)
        if update_external_list:
            proto.external_input[:], proto.external_output[:] = dataflow.free_ends(proto)
        clone = Net(proto, inplace=True)
        clone._attributes.update({key: list(values) for key, values in self._attributes.items()})
        if keep_schema:
            clone._input_record = _renamed_record(self._input_record, names)
            clone._output_record = _renamed_record(self._output_record, names)
        return clone

    def ClonePartial(
        self,
        name: str,
        inputs: Mapping[Any, Any] | Sequence[Any],
        outputs: Sequence[BlobName],
        remap_funcs: Mapping[str, Remap] | None = None,
    ) -> tuple[Net, list[BlobReference]]:
        """A copy of the operators that lead from `inputs` to `outputs`, and its outputs.

        `inputs` holds names, or maps them to new ones. The blobs that the copy writes get the prefix `name/`.
        """
        if not isinstance(inputs, Mapping):
            inputs = dict(each if isinstance(each, tuple) else (each, each) for each in inputs)
        wanted = list(map(text_of, outputs))
        self._check_defined(wanted)
        kept, names, read = cloning.part_between(self._net, cloning.as_texts(inputs), wanted, scope.as_prefix(name))
        clone = self.Clone(name, names, kept, remap_funcs)
        proto = clone.Proto()
        proto.external_input[:], proto.external_output[:] = read, [names[blob] for blob in wanted]
        return clone, [BlobReference(blob, clone) for blob in proto.external_output]

    # Settings

    def AddArgument(self, arg_name: str, arg_value: object) -> None:
        self._net.arg.append(make_argument(arg_name, arg_value))

    def add_attribute(self, name: str, obj: object) -> None:
        """Attaches any object to the Net. Clones have it too; the NetDef does not."""
        self._attributes[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        return self._attributes.get(name, [])

    def set_rand_seed(self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False) -> None:
        """Seeds each operator so far: with `seed` plus its place, plus a hash of its definition, or plus nothing."""
        if sequence_seed and seed_on_op_def:
            raise AssertionError("choose one of sequence_seed and seed_on_op_def")
        for index, operator in enumerate(self._net.op):
            operator.device_option.ClearField("random_seed")
            step = zlib.crc32(operator.SerializeToString()) if seed_on_op_def else index if sequence_seed else 0
            operator.device_option.random_seed = (seed + step) % 2**32

    def AddObserver(self, observer_type: str | Observer) -> Any:
        """Observes the net that CreateNet made of this one in the current workspace; returns the observer."""
        return self._created().AddObserver(observer_type)

    def RemoveObserver(self, observer: Observer) -> None:
        self._created().RemoveObserver(observer)

    def NumObservers(self) -> int:
        return self._created().NumObservers()

    def _created(self) -> Subject:
        return Workspace.current.get_net(self.Name())

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """The step nets of its recurrent operators too. Other nets inside operators follow those by themselves."""
        recurrent = [op for op in nested_operators(self._net.op) if op.type.startswith("RecurrentNetwork")]
        for net in (self._net, *nets_in(recurrent)):
            net.device_option.CopyFrom(caffe2_pb2.DeviceOption(device_type=gpu_device_type(), device_id=gpu_id))
            for operator in net.op if use_cudnn else ():
                operator.engine = "CUDNN"

    def RunAllOnMKL(self) -> None:
        self._net.device_option.CopyFrom(caffe2_pb2.DeviceOption(device_type=caffe2_pb2.MKLDNN))

    def RunAllOnIDEEP(self) -> None:
        self._net.device_option.CopyFrom(caffe2_pb2.DeviceOption(device_type=caffe2_pb2.IDEEP))
