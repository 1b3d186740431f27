"""Builders of well-known models, and pretrained models by name.

`from caffe2.python.models import squeezenet` has `init_net` and `predict_net`. Each pretrained model is a folder in
`$CAFFE2_MODELS`, by default `~/.caffe2/models`. Nothing is downloaded.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from pathlib import Path
from types import ModuleType, SimpleNamespace

from caffe_lite.proto import caffe2_pb2
from caffe_lite.proto.files import find_nets
from caffe_lite.python.utils import TryReadProtoWithClass


def __getattr__(name: str) -> ModuleType | SimpleNamespace:
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")  # before a folder of the same name
    folder = Path(os.environ.get("CAFFE2_MODELS", "~/.caffe2/models")).expanduser() / name
    if name.startswith("_") or not folder.is_dir():
        raise AttributeError(f"there is no model in {folder}")
    init_net, predict_net = (TryReadProtoWithClass(caffe2_pb2.NetDef, path.read_bytes()) for path in find_nets(folder))
    return SimpleNamespace(init_net=init_net, predict_net=predict_net)
