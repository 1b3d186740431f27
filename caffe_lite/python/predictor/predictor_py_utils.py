"""Reading and editing a MetaNetDef: the named nets, plans and lists of blobs of an exported predictor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.arguments import make_argument, make_operator
from caffe_lite.proto.metanet_pb2 import MetaNetDef
from caffe_lite.python import scope
from caffe_lite.python.nets.dataflow import free_ends
from caffe_lite.python.references import BlobName, text_of
from caffe_lite.python.workspaces.handles import Workspace
from caffe_lite.runtime.inputs import record_names


class ExportFields(NamedTuple):
    """What a PredictorExportMeta holds."""

    predict_net: caffe2_pb2.NetDef | caffe2_pb2.PlanDef
    parameters: list[str]
    inputs: list[str]
    outputs: list[str]
    shapes: dict[str, Sequence[int]]
    name: str
    extra_init_net: caffe2_pb2.NetDef | None
    global_init_net: caffe2_pb2.NetDef | None
    net_type: str | None
    num_workers: int | None
    trainer_prefix: str | None


def with_statistics(net: caffe2_pb2.NetDef, parameters: Iterable[BlobName]) -> list[str]:
    """The parameters and the running means and variances that the net reads, which `model.params` lacks."""
    outer = set(free_ends(net)[0])
    statistics = [name for op in net.op if op.type == "SpatialBN" for name in op.input[3:5] if name in outer]
    return list(dict.fromkeys([*map(text_of, parameters), *statistics]))


def create_predict_net(predictor_export_meta: ExportFields) -> caffe2_pb2.NetDef:
    meta, source = predictor_export_meta, predictor_export_meta.predict_net
    if not isinstance(source, caffe2_pb2.NetDef):
        raise TypeError("only a net can be exported as a predict net, not a plan")
    net = caffe2_pb2.NetDef(
        name=source.name or "predict",
        op=source.op,
        arg=source.arg,
        partition_info=source.partition_info,
        external_input=[*meta.inputs, *meta.parameters],
        external_output=meta.outputs,
        type=meta.net_type,
        num_workers=meta.num_workers,
    )
    record_names(net, meta.inputs)
    return net


def create_predict_init_net(ws: Workspace, predictor_export_meta: ExportFields) -> caffe2_pb2.NetDef:
    """Fills the inputs and outputs with zeros, in the shapes that are given or that they have in the workspace."""
    meta = predictor_export_meta
    net = caffe2_pb2.NetDef(name="predict-init", external_input=dict.fromkeys([*meta.inputs, *meta.outputs]))
    for name in net.external_input:
        blob = ws.runtime.find_blob(name)
        if name not in meta.shapes and not (blob and blob.is_tensor()):
            raise RuntimeError(f"the shape of blob {name!r} is unknown: run the net first, or put it in `shapes`")
        shape = meta.shapes[name] if name in meta.shapes else ws.runtime.get_blob(name).get().shape
        net.op.append(make_operator("ConstantFill", [], [name], {"shape": shape, "value": 0.0}))
        if (device := scope.CurrentDeviceScope()) is not None:
            net.op[-1].device_option.CopyFrom(device)
    if meta.extra_init_net is not None:
        net.op.extend(meta.extra_init_net.op)
    return net


def get_comp_name(string: str, name: str | None) -> str:
    return f"{string}_{name}" if name else string


def to_first_match_dict(kv_list: Iterable[Any]) -> dict[str, Any]:
    return {entry.key: entry.value for entry in reversed(list(kv_list))}


def GetPlan(meta_net_def: MetaNetDef, key: str) -> Any:
    return to_first_match_dict(meta_net_def.plans).get(key)


def GetNet(meta_net_def: MetaNetDef, key: str) -> Any:
    return to_first_match_dict(meta_net_def.nets).get(key)


GetPlanOriginal, GetNetOriginal = GetPlan, GetNet


def GetBlobs(meta_net_def: MetaNetDef, key: str) -> Any:
    return to_first_match_dict(meta_net_def.blobs).get(key, [])


def GetBlobsByTypePrefix(meta_net_def: MetaNetDef, blob_type_prefix: str) -> list[str]:
    lists = (entry.value for entry in meta_net_def.blobs if entry.key.startswith(blob_type_prefix))
    return list(dict.fromkeys(name for names in lists for name in names))


def GetApplicationSpecificInfoDict(meta_net_def: MetaNetDef) -> dict[str, str]:
    return to_first_match_dict(meta_net_def.applicationSpecificInfo)


def GetApplicationSpecificInfo(meta_net_def: MetaNetDef, key: str) -> str | None:
    return GetApplicationSpecificInfoDict(meta_net_def).get(key)


def GetBlobsOrder(meta_net_def: MetaNetDef) -> Any:
    return meta_net_def.blobsOrder


def GetArgumentByName(net_def: caffe2_pb2.NetDef, arg_name: str) -> caffe2_pb2.Argument | None:
    return next((argument for argument in net_def.arg if argument.name == arg_name), None)


def AddBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[BlobName]) -> None:
    entry = next((entry for entry in meta_net_def.blobs if entry.key == blob_name), None)
    (entry or meta_net_def.blobs.add(key=blob_name)).value.extend(map(text_of, blob_def))


def ReplaceBlobs(meta_net_def: MetaNetDef, blob_name: str, blob_def: Iterable[BlobName]) -> None:
    to_first_match_dict(meta_net_def.blobs)[blob_name][:] = list(map(text_of, blob_def))


def AddPlan(meta_net_def: MetaNetDef, plan_name: str, plan_def: caffe2_pb2.PlanDef) -> None:
    meta_net_def.plans.add(key=plan_name, value=plan_def)


def AddNet(meta_net_def: MetaNetDef, net_name: str, net_def: caffe2_pb2.NetDef) -> None:
    meta_net_def.nets.add(key=net_name, value=net_def)


def SetBlobsOrder(meta_net_def: MetaNetDef, blobs_order: Iterable[BlobName]) -> None:
    meta_net_def.blobsOrder.extend(map(text_of, blobs_order))


def SetPreLoadBlobs(meta_net_def: MetaNetDef, pre_load_blobs: Iterable[BlobName]) -> None:
    meta_net_def.preLoadBlobs.extend(map(text_of, pre_load_blobs))


def SetRequestOnlyEmbeddings(meta_net_def: MetaNetDef, request_only_embeddings: Iterable[BlobName]) -> None:
    meta_net_def.requestOnlyEmbeddings.extend(map(text_of, request_only_embeddings))


def SetTensorBoundShapes(meta_net_def: MetaNetDef, tensor_bound_shapes: caffe2_pb2.TensorBoundShapes) -> None:
    meta_net_def.tensorBoundShapes.CopyFrom(tensor_bound_shapes)


def SetAOTConfig(meta_net_def: MetaNetDef, aot_config: caffe2_pb2.AOTConfig) -> None:
    meta_net_def.aotConfig.CopyFrom(aot_config)


def AddModelIdArg(meta_net_def: MetaNetDef, net_def: caffe2_pb2.NetDef) -> None:
    """Gives the net the model's id, if it has one, as its argument `model_id`."""
    if model_id := meta_net_def.modelInfo.modelId:
        argument = GetArgumentByName(net_def, "model_id") or net_def.arg.add()
        argument.CopyFrom(make_argument("model_id", int(model_id)))
