"""CNNModelHelper: a ModelHelper with `brew`'s helpers as methods, as in Caffe2's oldest programs."""

from __future__ import annotations

from typing import Any

from caffe_lite.proto import caffe2_pb2
from caffe_lite.python import brew
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.initializers import Fill


class CNNModelHelper(ModelHelper):
    """`model.Conv(...)` is `brew.conv(model, ...)`."""

    XavierInit: Fill = ("XavierFill", {})
    MSRAInit: Fill = ("MSRAFill", {})
    ZeroInit: Fill = ("ConstantFill", {})

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise ValueError(f"the order is NCHW or NHWC, not {order!r}")
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search, self.ws_nbytes_limit = cudnn_exhaustive_search, ws_nbytes_limit
        defaults = {"order": order, "use_cudnn": use_cudnn, "cudnn_exhaustive_search": cudnn_exhaustive_search}
        if ws_nbytes_limit:
            defaults["ws_nbytes_limit"] = ws_nbytes_limit
        super().__init__(name or "CNN", init_params, True, skip_sparse_optim, param_model, defaults)

    def ConstantInit(self, value: float) -> Fill:
        return "ConstantFill", {"value": value}

    @property
    def CPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CPU)

    @property
    def GPU(self) -> caffe2_pb2.DeviceOption:
        return caffe2_pb2.DeviceOption(device_type=caffe2_pb2.CUDA, device_id=0)

    def PadImage(self, blob_in: Any, blob_out: Any, **kwargs: Any) -> Any:
        return self.net.PadImage(blob_in, blob_out, **{"order": self.order, **kwargs})

    Accuracy = brew.accuracy
    AddWeightDecay = brew.add_weight_decay
    AveragePool = brew.average_pool
    Concat = DepthConcat = brew.concat
    Conv = brew.conv
    ConvNd = brew.conv_nd
    ConvTranspose = brew.conv_transpose
    Dropout = brew.dropout
    FC = brew.fc
    FC_Decomp = brew.fc_decomp
    GroupConv = brew.group_conv
    GroupConv_Deprecated = brew.group_conv_deprecated
    InstanceNorm = brew.instance_norm
    ImageInput = brew.image_input
    Iter = brew.iter
    LRN = brew.lrn
    MaxPool = brew.max_pool
    MaxPoolWithIndex = brew.max_pool_with_index
    PackedFC = brew.packed_fc
    PRelu = brew.prelu
    Relu = brew.relu
    Softmax = brew.softmax
    SpatialBN = brew.spatial_bn
    SpatialGN = brew.spatial_gn
    Sum = brew.sum
    Transpose = brew.transpose
