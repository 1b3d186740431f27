"""A net and its weights as one database."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from google.protobuf.message import DecodeError

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_operator
from caffe_lite.proto.metanet_pb2 import MetaNetDef
from caffe_lite.python import scope, workspace
from caffe_lite.python.net import Net
from caffe_lite.python.nets.plans import Plan
from caffe_lite.python.predictor import predictor_py_utils as utils
from caffe_lite.python.predictor_constants import predictor_constants
from caffe_lite.python.references import BlobName, text_of
from caffe_lite.python.workspaces.handles import Workspace, as_proto

__all__ = [
    "PredictorExportMeta",
    "get_meta_net_def",
    "get_predictor_exporter_helper",
    "load_from_db",
    "predictor_constants",
    "prepare_prediction_net",
    "save_to_db",
    "set_model_info",
]

_META, _READER = predictor_constants.META_NET_DEF, predictor_constants.PREDICTOR_DBREADER


class PredictorExportMeta(utils.ExportFields):
    """What to export. Batch-norm statistics are added to the parameters. `name` tells several models in one apart.

    `extra_init_net` runs after the inputs are filled, and `global_init_net` after the parameters are loaded.
    """

    def __new__(
        cls,
        predict_net: Any,
        parameters: Iterable[BlobName],
        inputs: Iterable[BlobName],
        outputs: Iterable[BlobName],
        shapes: Mapping[Any, Sequence[int]] | None = None,
        name: str = "",
        extra_init_net: Any = None,
        global_init_net: Any = None,
        net_type: str | None = None,
        num_workers: int | None = None,
        trainer_prefix: str | None = None,
    ) -> PredictorExportMeta:
        weights, given, wanted = (list(map(text_of, names)) for names in (parameters, inputs, outputs))
        if len(set(given)) < len(given) or set(weights) & {*given, *wanted}:
            raise AssertionError(
                "the inputs must differ from each other, and no parameter may be an input or an output"
            )
        net = predict_net.Proto() if isinstance(predict_net, Net | Plan) else predict_net
        if not isinstance(net, caffe2_pb2.PlanDef):
            net = as_proto(net, caffe2_pb2.NetDef)
            weights = [blob for blob in utils.with_statistics(net, weights) if blob not in given]
        sizes = {text_of(blob): shape for blob, shape in (shapes or {}).items()}
        extra, overall = (each and as_proto(each, caffe2_pb2.NetDef) for each in (extra_init_net, global_init_net))
        fields = (net, weights, given, wanted, sizes, name, extra, overall, net_type, num_workers, trainer_prefix)
        return super().__new__(cls, *fields)

    def inputs_name(self) -> str:
        return utils.get_comp_name(predictor_constants.INPUTS_BLOB_TYPE, self.name)

    def outputs_name(self) -> str:
        return utils.get_comp_name(predictor_constants.OUTPUTS_BLOB_TYPE, self.name)

    def parameters_name(self) -> str:
        return utils.get_comp_name(predictor_constants.PARAMETERS_BLOB_TYPE, self.name)

    def global_init_name(self) -> str:
        return utils.get_comp_name(predictor_constants.GLOBAL_INIT_NET_TYPE, self.name)

    def predict_init_name(self) -> str:
        return utils.get_comp_name(predictor_constants.PREDICT_INIT_NET_TYPE, self.name)

    def predict_net_name(self) -> str:
        return utils.get_comp_name(predictor_constants.PREDICT_NET_TYPE, self.name)

    def train_init_plan_name(self) -> str:
        return self._for_trainer(predictor_constants.TRAIN_INIT_PLAN_TYPE)

    def train_plan_name(self) -> str:
        return self._for_trainer(predictor_constants.TRAIN_PLAN_TYPE)

    def _for_trainer(self, kind: str) -> str:
        return "_".join(filter(None, [self.trainer_prefix, kind, self.name]))


def get_predictor_exporter_helper(submodelNetName: str) -> PredictorExportMeta:
    """An empty PredictorExportMeta, for the names of a sub-model's parts."""
    return PredictorExportMeta(caffe2_pb2.NetDef(), [], [], [], name=submodelNetName)


def _trains_on_cpu_devices(net: object) -> bool:
    """Such a net of `data_parallel_model` stays on the CPU under RunAllOnGPU, and so must the state that it resumes."""
    operators = net.op if isinstance(net, caffe2_pb2.NetDef) else ()
    return any(re.match(r"cpu_\d+/", name) for each in operators if each.is_gradient_op for name in each.output)


def get_meta_net_def(
    predictor_export_meta: PredictorExportMeta, ws: Workspace | None = None, db_type: str | None = None
) -> MetaNetDef:
    meta, described = predictor_export_meta, MetaNetDef()
    load = make_operator("Load", [_READER], meta.parameters)
    if (device := scope.CurrentDeviceScope()) is not None:
        load.device_option.CopyFrom(device)
    operators = [load, *(meta.global_init_net.op if meta.global_init_net else ())]
    loader = caffe2_pb2.NetDef(name="global-init", op=operators, external_input=[_READER], external_output=load.output)
    filler = utils.create_predict_init_net(ws or Workspace.current, meta)
    if device is None and _trains_on_cpu_devices(meta.predict_net):
        for operator in (*loader.op, *filler.op):
            if not operator.HasField("device_option"):
                operator.device_option.device_type = caffe2_pb2.CPU
    utils.AddNet(described, meta.predict_init_name(), filler)
    utils.AddNet(described, meta.global_init_name(), loader)
    utils.AddNet(described, meta.predict_net_name(), utils.create_predict_net(meta))
    utils.AddBlobs(described, meta.parameters_name(), meta.parameters)
    utils.AddBlobs(described, meta.inputs_name(), meta.inputs)
    utils.AddBlobs(described, meta.outputs_name(), meta.outputs)
    return described


def set_model_info(meta_net_def: MetaNetDef, project_str: str, model_class_str: str, version: str) -> None:
    info = meta_net_def.modelInfo
    info.project, info.modelClass, info.version = project_str, model_class_str, version


def save_to_db(
    db_type: str,
    db_destination: str | os.PathLike[str],
    predictor_export_meta: PredictorExportMeta,
    use_ideep: bool = False,
    **kwargs: Any,
) -> None:
    """Saves the current workspace's parameters and the nets. Other keywords are arguments of Save."""
    workspace.FeedBlob(_META, get_meta_net_def(predictor_export_meta).SerializeToString())
    arguments = {"db": os.fspath(db_destination), "db_type": db_type, "absolute_path": True, **kwargs}
    workspace.RunOperatorOnce(make_operator("Save", [_META, *predictor_export_meta.parameters], [], arguments))


def load_from_db(
    filename: str | os.PathLike[str], db_type: str, device_option: caffe2_pb2.DeviceOption | None = None, **kwargs: Any
) -> MetaNetDef:
    """The nets, on this device or the device scope's. The workspace gets the reader that the global init net needs."""
    arguments = {"db": os.fspath(filename), "db_type": db_type, **kwargs}
    workspace.RunOperatorOnce(make_operator("CreateDB", [], [_READER], arguments))
    workspace.RunOperatorOnce(make_operator("Load", [_READER], [_META]))
    try:
        described = MetaNetDef.FromString(workspace.FetchBlob(_META))
    except (DecodeError, TypeError):
        raise RuntimeError(f"{filename} is corrupt: its {_META} is not a MetaNetDef") from None
    if (device := device_option or scope.CurrentDeviceScope()) is not None:
        for entry in described.nets:
            for operator in entry.value.op:
                operator.device_option.CopyFrom(device)
    return described


def prepare_prediction_net(
    filename: str | os.PathLike[str], db_type: str, device_option: caffe2_pb2.DeviceOption | None = None
) -> Net:
    """Loads the parameters into the current workspace, and creates the predict net there."""
    described, names = load_from_db(filename, db_type, device_option), predictor_constants
    kinds = names.GLOBAL_INIT_NET_TYPE, names.PREDICT_INIT_NET_TYPE, names.PREDICT_NET_TYPE
    *initializers, predict = nets = [utils.GetNet(described, kind) for kind in kinds]
    if None in nets:
        raise RuntimeError(f"{filename} has no {kinds[nets.index(None)]}, only {[net.key for net in described.nets]}")
    for initializer in initializers:
        workspace.RunNetOnce(initializer)
    net = Net(predict)
    workspace.CreateNet(net)
    return net
