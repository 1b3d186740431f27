"""Writes a module and its stub for each .proto file. Needs grpcio-tools and mypy-protobuf.

protoc's own Python output refuses protobuf runtimes older than itself and claims the names `caffe2.*` in the
process-wide pool, where a real Caffe2 would collide with it; the modules written here do neither.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2

FOLDER = Path(__file__).resolve().parent.parent / "caffe_lite" / "proto"
DEVICES = ["CPU", "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP", "COMPILE_TIME_MAX_DEVICE_TYPES"]
MODULE = '''"""Caffe2's messages. Generated from {file} by scripts/generate_proto.py; do not edit."""
{imports}
from google.protobuf.internal import builder as _builder

DESCRIPTOR = {pool}.AddSerializedFile({descriptor!r})
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

'''
OWN_POOL = {
    "imports": "from google.protobuf import descriptor_pool as _descriptor_pool",
    "pool": "_descriptor_pool.DescriptorPool()",
}
SHARED_POOL = {"imports": "from caffe_lite.proto import caffe2_pb2 as _caffe2", "pool": "_caffe2.DESCRIPTOR.pool"}


def generate(source: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        described = Path(scratch) / "descriptor"
        options = [f"-I{FOLDER}", f"-o{described}", f"--mypy_out={FOLDER}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, source.name], check=True)
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(described.read_bytes()).file
    for message in file.message_type:
        for field in message.field:
            field.ClearField("json_name")
    devices, pool = (DEVICES, OWN_POOL) if source.stem == "caffe2" else ([], SHARED_POOL)
    module, stub = (FOLDER / f"{source.stem}_pb2.{suffix}" for suffix in ("py", "pyi"))
    aliases = "".join(f"{name} = PROTO_{name}\n" for name in devices)
    module.write_text(MODULE.format(file=source.name, descriptor=file.SerializeToString(), **pool) + aliases)
    types = stub.read_text().replace("import caffe2_pb2", "from caffe_lite.proto import caffe2_pb2")
    stub.write_text(types + "\n" + "".join(f"{name}: int\n" for name in devices))


if __name__ == "__main__":
    for source in FOLDER.glob("*.proto"):
        generate(source)
