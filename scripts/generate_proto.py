"""Writes caffe2_pb2.py and its stub from caffe2.proto. Needs grpcio-tools and mypy-protobuf.

protoc's own Python output refuses protobuf runtimes older than itself and claims the names `caffe2.*` in the
process-wide pool, where a real Caffe2 would collide with it; the module written here does neither.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2

FOLDER = Path(__file__).resolve().parent.parent / "caffe_lite" / "proto"
DEVICES = ["CPU", "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP", "COMPILE_TIME_MAX_DEVICE_TYPES"]
MODULE = '''"""Caffe2's messages. Generated from caffe2.proto by scripts/generate_proto.py; do not edit."""
from google.protobuf import descriptor_pool as _descriptor_pool
from google.protobuf.internal import builder as _builder

DESCRIPTOR = _descriptor_pool.DescriptorPool().AddSerializedFile({descriptor!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

'''


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        described = Path(scratch) / "descriptor"
        options = [f"-I{FOLDER}", f"-o{described}", f"--mypy_out={FOLDER}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, "caffe2.proto"], check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(described.read_bytes()).file
    for message in file.message_type:
        for field in message.field:
            field.ClearField("json_name")
    aliases = "".join(f"{name} = PROTO_{name}\n" for name in DEVICES)
    (FOLDER / "caffe2_pb2.py").write_text(MODULE.format(descriptor=file.SerializeToString()) + aliases)
    with open(FOLDER / "caffe2_pb2.pyi", "a") as stub:
        stub.write("\n" + "".join(f"{name}: int\n" for name in DEVICES))


if __name__ == "__main__":
    main()
