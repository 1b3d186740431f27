"""Caffe2's messages. Generated from hsm.proto by scripts/generate_proto.py; do not edit."""
from caffe_lite.proto import caffe2_pb2 as _caffe2
from google.protobuf.internal import builder as _builder

DESCRIPTOR = _caffe2.DESCRIPTOR.pool.AddSerializedFile(b'\n\thsm.proto\x12\x06caffe2"p\n\tNodeProto\x12#\n\x08children\x18\x01 \x03(\x0b2\x11.caffe2.NodeProto\x12\x10\n\x08word_ids\x18\x02 \x03(\x05\x12\x0e\n\x06offset\x18\x03 \x01(\x05\x12\x0c\n\x04name\x18\x04 \x01(\t\x12\x0e\n\x06scores\x18\x05 \x03(\x02"1\n\tTreeProto\x12$\n\troot_node\x18\x01 \x01(\x0b2\x11.caffe2.NodeProto"@\n\x0eHierarchyProto\x12\x0c\n\x04size\x18\x01 \x01(\x05\x12 \n\x05paths\x18\x02 \x03(\x0b2\x11.caffe2.PathProto"G\n\tPathProto\x12\x0f\n\x07word_id\x18\x01 \x01(\x05\x12)\n\npath_nodes\x18\x02 \x03(\x0b2\x15.caffe2.PathNodeProto">\n\rPathNodeProto\x12\r\n\x05index\x18\x01 \x01(\x05\x12\x0e\n\x06length\x18\x02 \x01(\x05\x12\x0e\n\x06target\x18\x03 \x01(\x05')
_builder.BuildMessageAndEnumDescriptors(DESCRIPTOR, globals())
_builder.BuildTopDescriptorsAndMessages(DESCRIPTOR, __name__, globals())

