"""ModelHelper: a net, the net that initialises its parameters, and a record of those parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from caffe_lite.ops.schema import registry
from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import scope
from caffe_lite.python.modeling import settings
from caffe_lite.python.modeling.keywords import operator_keywords, refuse_unread
from caffe_lite.python.modeling.parameter_info import ParameterInfo, ParameterTags
from caffe_lite.python.modeling.parameter_sharing import parameter_sharing_context
from caffe_lite.python.net import Net
from caffe_lite.python.nets import cloning, dataflow
from caffe_lite.python.optimizer_context import DEFAULT_OPTIM, OptimizerContext
from caffe_lite.python.references import BlobName, BlobNames, BlobReference, check_method, text_of

_STATELESS = ("CreateMutex", "CreateCommonWorld", "MPICreateCommonWorld", "CloneCommonWorld", "FileStoreHandlerCreate")
_INIT_MARK = "/param_init_net"  # ends the `debug_info` of a complete net's initialising operators


def _as_tags(tags: str | Iterable[str] | None) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags or ())


def _in_scope(params: Iterable[BlobReference], namescope: str | None) -> list[BlobReference]:
    prefix = scope.CurrentNameScope() if namescope is None else scope.as_prefix(namescope)
    return [param for param in params if str(param).startswith(prefix)]


class ModelHelper:
    """`brew` adds layers to it, and each operator is a method that adds to `net`.

    Without `init_params` the layers use parameters that exist already. `param_model` is a model whose parameters and
    init net this one shares. `arg_scope` holds default arguments for every `brew` helper.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.net = Net(self.name)
        self.param_init_net: Net = param_model.param_init_net if param_model else Net(f"{self.name}_init")
        self.params: list[BlobReference] = param_model.params if param_model else []
        self.param_to_grad: dict[BlobReference, Any] = param_model.param_to_grad if param_model else {}
        self._computed_params: list[BlobReference] = param_model._computed_params if param_model else []
        self._parameters_info: dict[BlobReference, ParameterInfo] = param_model._parameters_info if param_model else {}
        self.weights: list[BlobReference] = param_model.weights if param_model else []
        self.biases: list[BlobReference] = param_model.biases if param_model else []
        self.init_params = init_params
        self.allow_not_known_ops = allow_not_known_ops
        self.skip_sparse_optim = skip_sparse_optim
        self.gradient_ops_added = False
        self.arg_scope = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False, **(arg_scope or {})}

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> caffe2_pb2.NetDef:
        return self.net.Proto()

    def InitProto(self) -> caffe2_pb2.NetDef:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    def GetDevices(self) -> list[int]:
        """The numbers of the devices that `data_parallel_model` has built the model on."""
        if "_devices" not in vars(self):
            raise AssertionError(f"model {self.name!r} has not been through data_parallel_model")
        return list(vars(self)["_devices"])

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        check_method(self, op_type)
        if not self.allow_not_known_ops and registry.all_schemas()[op_type].parameters:
            raise AttributeError(f"{op_type} has parameters, which the model would not know of; add it with brew")
        return getattr(self.net, op_type)  # type: ignore[no-any-return]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *registry.all_schemas()]

    # Parameters

    def create_param(
        self, param_name: BlobName, shape: Sequence[int], initializer: Any, tags: str | Iterable[str] | None = None
    ) -> BlobReference:
        """A new parameter, or the one of that name. A string goes under the name scope and `ParameterSharing`."""
        if isinstance(param_name, str):
            param_name = BlobReference(parameter_sharing_context.get_parameter_name(param_name))
        elif not isinstance(param_name, BlobReference):
            raise TypeError(f"a parameter is named by a string or a BlobReference, not by {type(param_name).__name__}")
        if (known := self._parameters_info.get(param_name)) is not None:
            if known.shape is not None and not np.array_equal(known.shape, shape):
                raise AssertionError(f"parameter {known.name!r} has the shape {known.shape}, not {shape}")
            return known.blob
        info: ParameterInfo = initializer.create_param(param_name=param_name, init_net=self.param_init_net, shape=shape)
        context, tags = OptimizerContext.current(), _as_tags(tags)
        if chosen := [tag for tag in (DEFAULT_OPTIM, *tags) if context.has_optimizer(tag)]:
            info.optimizer = context.get_optimizer(chosen[-1])
        self._parameters_info[param_name] = info
        self.AddParameter(info.blob, tags)
        return info.blob

    def AddParameter(self, param: BlobReference, tags: str | Iterable[str] | None = None) -> None:
        """Records a blob that something else initialises."""
        if not isinstance(param, BlobReference):
            raise AssertionError(f"a parameter must be a BlobReference, not {param!r}")
        tags = _as_tags(tags)
        (self._computed_params if ParameterTags.COMPUTED_PARAM in tags else self.params).append(param)
        if ParameterTags.WEIGHT in tags:
            self.weights.append(param)
        if ParameterTags.BIAS in tags:
            self.biases.append(param)

    def get_param_info(self, param: BlobReference) -> ParameterInfo | None:
        return self._parameters_info.get(param)

    def GetParams(self, namescope: str | None = None, top_scope: bool = False) -> list[BlobReference]:
        """The learnt parameters in a name scope, by default the current one."""
        return _in_scope(self.params, namescope)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        return _in_scope(self._computed_params, namescope)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def GetTrainingState(self) -> list[BlobReference]:
        """What a checkpoint must hold to resume training: the parameters, and the state that the init net makes.

        The optimizers' settings are not among them. Load restores a constant only if the program had changed it.
        """
        settings.note_constants(self.param_init_net, self.net, self.GetAllParams(""))
        made = [name for operator in self.InitProto().op if operator.type not in _STATELESS for name in operator.output]
        state = [name for name in made if not settings.is_computed(self.param_init_net, name)]
        names = [*map(str, self.GetAllParams("")), *state]
        return [BlobReference(name, self.net) for name in dict.fromkeys(names)]

    def _Validate(self) -> list[str]:
        return sorted(name for name, count in Counter(map(str, self.params)).items() if count > 1)

    def Validate(self) -> None:
        if repeated := self._Validate():
            raise AssertionError(f"model {self.name!r} lists these parameters twice: {repeated}")

    # Gradients

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[BlobReference, Any]:
        """As the net's method, once; it also fills `param_to_grad`."""
        if self.gradient_ops_added:
            raise RuntimeError(f"model {self.name!r} already has its gradient operators")
        self.Validate()
        self.grad_map: dict[BlobReference, Any] = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self.param_to_grad = self.get_param_to_grad(self.params)
        self._describe(self.param_to_grad)
        return self.grad_map

    def _require_gradients(self) -> None:
        if not self.gradient_ops_added:
            raise RuntimeError(f"model {self.name!r} has no gradients yet; call AddGradientOperators first")

    def _describe(self, gradients: Mapping[BlobReference, Any]) -> list[ParameterInfo]:
        for param, gradient in gradients.items():
            if (info := self._parameters_info.get(param)) is None:
                info = self._parameters_info[param] = ParameterInfo(None, BlobReference(param, self.net))
            info.grad = gradient
        return [self._parameters_info[param] for param in gradients]

    def get_param_to_grad(self, params: Iterable[BlobReference]) -> dict[BlobReference, Any]:
        """The gradient of each of these parameters that has one."""
        self._require_gradients()
        return {param: self.grad_map[param] for param in params if param in self.grad_map}

    def GetOptimizationParamInfo(self, params: Iterable[BlobReference] | None = None) -> list[ParameterInfo]:
        """The parameters that an optimizer should update."""
        self._require_gradients()
        gradients = self.get_param_to_grad(params) if params else self.param_to_grad
        infos = self._describe({param: self.param_to_grad.get(param, own) for param, own in gradients.items()})
        return [info for info in infos if not (self.skip_sparse_optim and isinstance(info.grad, tuple))]

    # Data

    def CreateDB(self, blob_out: BlobName, db: str, db_type: str, **kwargs: Any) -> Any:
        refuse_unread("CreateDB", kwargs, operator_keywords("CreateDB"))
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self, unused_blob_in: object, blob_out: BlobNames, batch_size: int, db: str, db_type: str, **kwargs: Any
    ) -> Any:
        """Opens a database in the init net, and reads a batch from it in each run."""
        name = f"dbreader_{db}".encode(errors="backslashreplace").decode()  # a path need not be UTF-8, but a name must
        reader = self.CreateDB(name, db, db_type, **kwargs)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size)

    # Both nets as one

    def GetCompleteNet(self) -> Net:
        """The init net followed by the net. `ConstructInitTrainNetfromNet` parts them again."""
        complete = self.param_init_net.Clone(f"{self.name}_complete_net")
        for operator in complete.Proto().op:
            operator.debug_info += _INIT_MARK
        if self.Proto().HasField("type"):
            complete.Proto().type = self.Proto().type
        return complete.AppendNet(self.net)

    def ConstructInitTrainNetfromNet(self, net: Net) -> tuple[Net, Net]:
        """Makes the two parts of a complete net this model's `param_init_net` and `net`, and returns them."""

        def part(name: str, initialising: bool) -> Net:
            marks = [operator.debug_info.endswith(_INIT_MARK) for operator in net.Proto().op]
            kept = [index for index, mark in enumerate(marks) if mark == initialising]
            return net.Clone(f"{net.Name()}/{name}", op_id_mask=kept, update_external_list=True)

        self.param_init_net, self.net = part("generated_param_init_net", True), part("generated_net", False)
        return self.param_init_net, self.net


def ExtractPredictorNet(
    net_proto: caffe2_pb2.NetDef,
    input_blobs: Iterable[BlobName],
    output_blobs: Iterable[BlobName],
    device: caffe2_pb2.DeviceOption | None = None,
    renames: Mapping[Any, Any] | None = None,
    disabled_inputs: Iterable[BlobName] | None = None,
) -> tuple[Net, list[str]]:
    """The part of a net from its first use of the inputs to its last write of the outputs, and that part's parameters.

    Operators that depend on `disabled_inputs`, such as labels, are left out.
    """
    inputs, outputs = list(map(text_of, input_blobs)), list(map(text_of, output_blobs))
    names = cloning.as_texts(renames)
    operators = [op for op in net_proto.op if not (op.type == "StopGradient" and op.input == op.output)]
    given, wanted = set(inputs), set(outputs)
    reading = [index for index, operator in enumerate(operators) if not given.isdisjoint(operator.input)]
    writing = [index for index, operator in enumerate(operators) if not wanted.isdisjoint(operator.output)]
    if not (reading and writing):
        missing = f"reads {inputs}" if not reading else f"writes {outputs}"
        raise ValueError(f"no operator of net {net_proto.name!r} {missing}")

    proto = caffe2_pb2.NetDef(name=f"{net_proto.name}_predict")
    disabled = set(map(text_of, disabled_inputs or ()))
    for operator in operators[reading[0] : writing[-1] + 1]:
        if not disabled.isdisjoint(operator.input):
            disabled.update(operator.output)
        elif any(argument.name == "is_test" and not argument.i for argument in operator.arg):
            raise ValueError(f"{operator.type} is in training mode; extract from a model built with is_test=True")
        else:
            proto.op.append(operator)
            disabled.difference_update(operator.output)
    if lost := disabled.intersection(outputs):
        raise ValueError(f"the outputs {sorted(lost)} depend on disabled inputs")
    parameters = [name for name in dataflow.free_ends(proto)[0] if name not in given]
    proto.external_input[:], proto.external_output[:] = inputs + parameters, outputs
    cloning.rename_blobs(proto, names)
    _drop_backward_steps(proto)
    if device is not None:
        _move(proto, device)
    return Net(proto, inplace=True), [names.get(name, name) for name in parameters]


def _drop_backward_steps(net: caffe2_pb2.NetDef) -> None:
    """Without its backward step net, a RecurrentNetwork keeps nothing for a gradient."""
    for operator in net.op:
        for argument in list(operator.arg):
            if operator.type == "RecurrentNetwork" and argument.name == "backward_step_net":
                operator.arg.remove(argument)
            elif argument.HasField("n"):
                _drop_backward_steps(argument.n)


def _move(net: caffe2_pb2.NetDef, device: caffe2_pb2.DeviceOption) -> None:
    for operator in net.op:
        operator.device_option.device_type, operator.device_option.device_id = device.device_type, device.device_id
        for argument in operator.arg:
            if argument.HasField("n"):
                _move(argument.n, device)
