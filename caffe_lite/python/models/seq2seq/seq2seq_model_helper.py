"""A ModelHelper that also stores values that are not learnt, such as the learning rate."""

from __future__ import annotations

from typing import Any

from caffe_lite.python import scope
from caffe_lite.python.model_helper import ModelHelper
from caffe_lite.python.modeling.initializers import Fill
from caffe_lite.python.references import BlobName, BlobReference


class Seq2SeqModelHelper(ModelHelper):
    def __init__(
        self,
        init_params: bool = True,
        *,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        **kwargs: Any,
    ) -> None:
        defaults = {"order": "NHWC", "use_cudnn": use_cudnn, "cudnn_exhaustive_search": cudnn_exhaustive_search}
        if ws_nbytes_limit:
            defaults["ws_nbytes_limit"] = ws_nbytes_limit
        super().__init__(init_params=init_params, arg_scope=defaults, **kwargs)
        self.non_trainable_params: list[BlobReference] = []

    def AddParam(
        self, name: BlobName, init: Fill | None = None, init_value: float | str | None = None, trainable: bool = True
    ) -> BlobReference:
        """A parameter from `init`, which is a fill operator and its arguments, or of the one item `init_value`."""
        if init_value is not None:
            if init is not None:
                raise AssertionError(f"parameter {name!r} takes init or init_value, not both")
            init = "ConstantFill", {"shape": [1], "value": init_value}
        if not self.init_params:
            param = BlobReference(self.net.AddExternalInput(name), self.net)
        elif init is None:
            raise AssertionError(f"parameter {name!r} needs init or init_value")
        else:
            param = BlobReference(getattr(self.param_init_net, init[0])([], name, **init[1]), self.param_init_net)
        (self.params if trainable else self.non_trainable_params).append(param)
        return param

    def GetNonTrainableParams(self, namescope: str | None = None) -> list[BlobReference]:
        """Those directly in a name scope, by default the current one. Outside all scopes, every one."""
        prefix = scope.CurrentNameScope() if namescope is None else scope.as_prefix(namescope)
        return [param for param in self.non_trainable_params if prefix in ("", param.GetNameScope())]

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return super().GetAllParams(namescope) + self.GetNonTrainableParams(namescope)
