"""Caffe2's messages. Generated from caffe2_legacy.proto by scripts/generate_proto.py; do not edit."""
from caffe_lite.proto import caffe2_pb2 as _caffe2
from google.protobuf.internal import builder as _builder

DESCRIPTOR = _caffe2.DESCRIPTOR.pool.AddSerializedFile(b'\n\x13caffe2_legacy.proto\x12\x06caffe2"\x86\x01\n\nCaffeDatum\x12\x10\n\x08channels\x18\x01 \x01(\x05\x12\x0e\n\x06height\x18\x02 \x01(\x05\x12\r\n\x05width\x18\x03 \x01(\x05\x12\x0c\n\x04data\x18\x04 \x01(\x0c\x12\r\n\x05label\x18\x05 \x01(\x05\x12\x12\n\nfloat_data\x18\x06 \x03(\x02\x12\x16\n\x07encoded\x18\x07 \x01(\x08:\x05false*J\n\rLegacyPadding\x12\n\n\x06NOTSET\x10\x00\x12\t\n\x05VALID\x10\x01\x12\x08\n\x04SAME\x10\x02\x12\x18\n\x14CAFFE_LEGACY_POOLING\x10\x03')
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

